"""The candidates of a list: with live status, or with that which a dataset's pledges imply."""

from dataclasses import dataclass

import numpy as np

from app.data.dataset import Dataset, Projects
from app.data.status import StatusParams, live_psi, momentum_of, sigma
from app.numerics.arrays import Doubles, Mask, Rows, inverse_index


@dataclass(frozen=True)
class Candidates:
    """The candidates and their status at one moment. Scores are arrays by candidate index.

    Those that a model is bound to start with the ones that it was fitted with, closed since or not,
    so a fitted table's columns need no translation. Newer candidates follow them.
    `projects` may have more rows than the fit saw, and codes that it never met.
    """

    now: float
    projects: Projects  # by project row, candidate or not
    project_rows: Rows  # (candidates,)
    id_order: Rows  # (candidates,) the rank of each id, which breaks ties
    is_open: Mask  # (candidates,) at `now`
    sigma: Doubles  # (candidates,)
    backers: Doubles  # (candidates,) distinct backers; a group's own choice counts as one
    weighted_backers: Doubles  # (candidates,) tiny and refunded pledges count for less; see amounts.py
    momentum: Doubles  # (half-lives, candidates)
    psi: Doubles  # (candidates,) live psi: sums to 1 over the open ones, and is never 0
    params: StatusParams

    def __len__(self) -> int:
        return len(self.project_rows)


CLOSED_PSI = 1e-12  # keeps logarithms finite for candidates that are not open


def make_candidates(
    now: float,
    projects: Projects,
    project_rows: Rows,
    id_order: Rows,
    sigmas: Doubles,
    backers: Doubles,
    weighted_backers: Doubles,
    momentum: Doubles,
    params: StatusParams,
) -> Candidates:
    is_open = projects.is_open(project_rows, now)
    psi = np.full(len(project_rows), CLOSED_PSI)
    live = live_psi(sigmas[is_open], weighted_backers[is_open], momentum[:, is_open], params)
    psi[is_open] = np.maximum(live, CLOSED_PSI)
    return Candidates(
        now,
        projects,
        project_rows,
        id_order,
        is_open,
        sigmas,
        backers,
        weighted_backers,
        momentum,
        psi,
        params,
    )


def funding_of(dataset: Dataset) -> tuple[Doubles, Doubles]:
    """pledged/goal and the sold-out share of limited tiers, by project row."""
    pledges, rewards, count = dataset.pledges, dataset.rewards, len(dataset.projects)
    pledged = np.bincount(pledges.project_row, pledges.amount, count).astype(np.float64)
    claimed = np.bincount(pledges.reward_row[pledges.reward_row >= 0], minlength=len(rewards.limit)) * 1.0
    if reported := dataset.reported:
        pledged, claimed = np.maximum(pledged + reported.pledged, 0.0), claimed + reported.claimed
    gone = np.bincount(rewards.project_row, claimed >= rewards.limit, count)
    limited = np.bincount(rewards.project_row, minlength=count)
    return pledged / dataset.projects.goal, gone / np.maximum(limited, 1)


def candidates_of(dataset: Dataset, project_rows: Rows, now: float, params: StatusParams) -> Candidates:
    """With the status that all of the dataset's pledges imply. Filter it first to look back in time."""
    backings, count = dataset.backings(project_rows), len(project_rows)
    indices = inverse_index(len(dataset.projects), project_rows)[backings.project_rows]
    parts = (None, backings.weights, *momentum_of(backings.weights, backings.times, now))
    sums = np.array([np.bincount(indices, part, count) for part in parts], float)
    sigmas = sigma(*funding_of(dataset), params)[project_rows]
    rows = project_rows, project_rows
    return make_candidates(now, dataset.projects, *rows, sigmas, sums[0], sums[1], sums[2:], params)
