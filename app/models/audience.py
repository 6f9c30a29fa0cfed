"""The backers most likely to back a project."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.data.dataset import Edges, Projects
from app.models.personalrank.walk import WalkMatrix
from app.models.similar import shared_metadata
from app.numerics.arrays import DAY, UNKNOWN, Doubles, Floats, Offsets, Rows, kernel

ACTIVITY_HALF_LIFE = 3 * DAY
IDLE_WEIGHT = 0.03  # of a long-idle backer; one who has just pledged weighs 1 more


@kernel()
def _scores(
    indptr: Offsets,
    project_rows: Rows,
    times: Doubles,
    affinity: Floats,
    project_row: int,
    average: bool,
    now: float,
) -> Floats:
    scores = np.zeros(len(indptr) - 1, np.float32)
    for owner in range(len(scores)):
        total, backed, latest = 0.0, False, -np.inf
        for edge in range(indptr[owner], indptr[owner + 1]):
            total += affinity[project_rows[edge]]
            backed |= project_rows[edge] == project_row
            latest = times[edge] if times[edge] > latest else latest
        if average:  # divide by one more than the length, so that three of three outweighs one of one
            total /= indptr[owner + 1] - indptr[owner] + 1
        if total and not backed:
            idle = max(now - latest, 0.0) / ACTIVITY_HALF_LIFE
            scores[owner] = total if np.isnan(now) else total * (IDLE_WEIGHT + np.exp2(-idle))
    return scores


def history_sums(histories: Edges, weights: Floats, project_row: int) -> Floats:
    """Each history's plain sum of weights, or 0 where it holds the project itself."""
    edges = histories.indptr, histories.project_rows, histories.times
    return _scores(*edges, weights, project_row, False, np.nan)


@dataclass(frozen=True)
class Affinity:
    """What each project in a history says about backing one project."""

    source: Literal["walk", "priors"]
    project_row: int
    weights: Floats  # (projects,)

    @classmethod
    def of(cls, walk: WalkMatrix | None, projects: Projects, project_row: int, index: int) -> "Affinity":
        """From the walk where it has the project's column, else from shared metadata.

        By the walk's symmetry, a history's sum of column v is in proportion to d S[v] Q.
        """
        if walk is not None and index != UNKNOWN and np.count_nonzero(visits := walk.column(index)) > 1:
            return cls("walk", project_row, np.pad(visits, (0, len(projects) - len(visits))))
        shared = shared_metadata(projects, project_row, slice(None)).values()
        return cls("priors", project_row, sum(shared, np.zeros(len(projects), np.float32)))

    def scores(self, histories: Edges, now: float) -> Floats:
        """Scores decay with the time since a backer's last pledge. The project's own backers score 0."""
        edges = histories.indptr, histories.project_rows, histories.times
        return _scores(*edges, self.weights, self.project_row, self.source == "priors", now)
