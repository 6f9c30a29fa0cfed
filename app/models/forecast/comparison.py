"""How a campaign compares with the most similar ended ones, when they were at its stage."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from app.data.dataset import Projects
from app.data.funding import Funding, FundingHistory, lengths_of, stages_of, times_of
from app.numerics.arrays import Doubles, Floats, Mask, Rows

STAGES = np.linspace(0, 1, 21) ** 1.5  # closer together at the start, where curves bend most
MOST_KEPT = 1_000
NEIGHBOURS = 30
OTHER_CATEGORY = 0.7  # as far apart as twice the goal


class Comparison(NamedTuple):
    campaigns: int
    median_funded: float
    ahead_of: float
    success_rate: float


@dataclass(frozen=True)
class EndedCampaigns:
    """The latest first."""

    log_goals: Doubles = field(default_factory=lambda: np.empty(0))
    log_lengths: Doubles = field(default_factory=lambda: np.empty(0))
    categories: Rows = field(default_factory=lambda: np.empty(0, np.int32))
    succeeded: Mask = field(default_factory=lambda: np.empty(0, bool))
    funded: Floats = field(default_factory=lambda: np.empty((0, len(STAGES)), np.float32))

    @classmethod
    def of(cls, history: FundingHistory, rows: Rows) -> "EndedCampaigns":
        projects, rows = history.projects, rows[:MOST_KEPT]
        curves = history.at(rows, times_of(projects, rows, STAGES)).funded.reshape(-1, len(STAGES))
        logs = np.log(projects.goal[rows]), np.log(lengths_of(projects, rows))
        return cls(*logs, projects.category[rows], history.succeeded[rows], curves.astype(np.float32))

    def compare(self, projects: Projects, funding: Funding) -> list[Comparison | None]:
        """With those nearest in goal, length and category. None where there are too few."""
        if (count := len(self.succeeded)) < NEIGHBOURS:
            return [None] * len(funding)
        rows = funding.project_rows
        distances = (
            np.abs(np.log(projects.goal[rows, None]) - self.log_goals)
            + np.abs(np.log(lengths_of(projects, rows))[:, None] - self.log_lengths)
            + OTHER_CATEGORY * (projects.category[rows, None] != self.categories)
            + 1e-9 * np.arange(count)  # ties go to the latest
        )
        nearest = np.argpartition(distances, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS]
        place = np.interp(stages_of(projects, rows, funding.time), STAGES, np.arange(len(STAGES)))[:, None]
        before = np.minimum(place.astype(int), len(STAGES) - 2)
        start, end = self.funded[nearest, before], self.funded[nearest, before + 1]
        theirs = start + (place - before) * (end - start)
        ahead = (funding.funded[:, None] > theirs + 1e-6).mean(axis=1)
        figures = np.column_stack((np.median(theirs, axis=1), ahead, self.succeeded[nearest].mean(axis=1)))
        return [Comparison(NEIGHBOURS, *one) for one in figures.tolist()]
