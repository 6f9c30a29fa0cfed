"""The projects that a list may hold, with their status: live, or as a dataset's pledges imply it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.data.dataset import Dataset, Projects
from app.data.status import FAST_HALF_LIVES, HALF_LIVES, StatusParams, live_psi, momentum_of, sigma
from app.data.text.index import TextIndex
from app.data.visits import Visits, recent_log, recent_momentum, visits_of
from app.numerics.arrays import Doubles, Mask, Rows, inverse_index

CLOSED_PSI = 1e-12  # keeps logarithms finite for the candidates that are not open


@dataclass(frozen=True)
class Candidates:
    """The candidates and their status at one moment. Scores are arrays over them.

    Those that a model is bound to start with those that it was fitted with, closed since or not, so a
    fitted matrix's columns need no translation. Newer candidates follow. `projects` may have more rows than
    the fit saw, and codes that it never met.
    """

    now: float
    projects: Projects  # by project row, candidate or not
    project_rows: Rows  # (candidates,)
    id_order: Rows  # (candidates,) the rank of each id, which breaks ties
    sigma: Doubles  # (candidates,)
    backers: Doubles  # (candidates,) distinct backers; a group's own choice counts as one
    weighted_backers: Doubles  # (candidates,) tiny and refunded pledges count for less; see amounts.py
    momentum: Doubles  # (half-lives, candidates)
    visits: Visits
    params: StatusParams
    given_psi: Doubles | None = None  # in place of the live one, for ablations
    texts: TextIndex | None = None  # in place of the fitted index, with the writes since
    attention: Doubles | None = None  # (counts, candidates); see interactions.py

    def __len__(self) -> int:
        return len(self.project_rows)

    @cached_property
    def is_open(self) -> Mask:
        return np.asarray(self.projects.is_open(self.project_rows, self.now))

    @cached_property
    def index_of(self) -> Rows:
        """Each project row's candidate index, or UNKNOWN."""
        return inverse_index(len(self.projects), self.project_rows)

    @cached_property
    def psi(self) -> Doubles:
        """Live psi, the trending score: it sums to 1 over the open candidates, and is never 0."""
        return self.psi_for([self.params.half_life])[0] if self.given_psi is None else self.given_psi

    def psi_for(self, half_lives: list[float]) -> Doubles:
        """Shape (half-lives, candidates), for some of `TRENDING_HALF_LIVES`."""
        counts = dict(zip([*HALF_LIVES, np.inf], [*self.momentum, self.weighted_backers], strict=True))
        if fast := [half_life for half_life in half_lives if half_life in FAST_HALF_LIVES]:
            found = recent_momentum(self.visits, self.index_of, len(self), self.now, np.array(fast))
            counts.update(zip(fast, found, strict=True))
        momentum = np.array([counts[half_life] for half_life in half_lives]) * self.is_open
        status = self.sigma * self.is_open, self.weighted_backers * self.is_open
        return np.maximum(live_psi(*status, momentum, self.params), CLOSED_PSI)

    def with_half_life(self, half_life: float) -> "Candidates":
        """With that half-life in psi."""
        same = half_life == self.params.half_life
        return self if same else replace(self, params=replace(self.params, half_life=half_life))


def funds_of(dataset: Dataset) -> tuple[Doubles, Doubles]:
    """The money of each project row, and the claims of each limited tier."""
    pledges = dataset.pledges
    pledged = np.bincount(pledges.project_row, pledges.amount, len(dataset.projects)).astype(np.float64)
    tiers = pledges.reward_row[pledges.reward_row >= 0]
    claimed = np.bincount(tiers, minlength=len(dataset.rewards.limit)).astype(np.float64)
    reported = dataset.reported
    return (pledged + reported.pledged, claimed + reported.claimed) if reported else (pledged, claimed)


def funding_of(dataset: Dataset, funds: tuple[Doubles, Doubles] | None = None) -> tuple[Doubles, Doubles]:
    """pledged/goal and the sold-out share of limited tiers, by project row."""
    (pledged, claimed), rewards, count = funds or funds_of(dataset), dataset.rewards, len(dataset.projects)
    gone = np.bincount(rewards.project_row, claimed >= rewards.limit, count)
    limited = np.bincount(rewards.project_row, minlength=count)
    return np.maximum(pledged, 0.0) / dataset.projects.goal, gone / np.maximum(limited, 1)


def backer_sums(indices: Rows, weights: Doubles, times: Doubles, count: int, now: float) -> Doubles:
    """Backers, weighted backers and then momentum, given some first pledges; shape (sums, candidates)."""
    parts = (None, weights, *momentum_of(weights, times, now))
    return np.array([np.bincount(indices, part, count) for part in parts], float)


def candidates_of(dataset: Dataset, project_rows: Rows, now: float, params: StatusParams) -> Candidates:
    """As all of the dataset's pledges imply them. Split the dataset first to look back in time."""
    backings = dataset.backings(project_rows)
    indices = inverse_index(len(dataset.projects), project_rows)[backings.project_rows]
    sums = backer_sums(indices, backings.weights, backings.times, len(project_rows), now)
    status = sigma(*funding_of(dataset), params)[project_rows], sums[0], sums[1], sums[2:]
    visits = visits_of(recent_log(dataset, now))
    return Candidates(now, dataset.projects, project_rows, project_rows, *status, visits, params)
