"""Boards: from live status, or as the pledges of a dataset imply them at some moment."""

import numpy as np

from app.models.arrays import Doubles, Rows, positions_of
from app.models.dataset import Dataset, Projects
from app.models.scoring import Board
from app.models.status import StatusParams, live_psi, momentum_of, sigma

CLOSED_PSI = 1e-12  # keeps logarithms finite at positions that are not open


def make_board(
    now: float,
    projects: Projects,
    project_rows: Rows,
    id_order: Rows,
    sigmas: Doubles,
    backers: Doubles,
    weighted_backers: Doubles,
    momentum: Doubles,
    params: StatusParams,
) -> Board:
    is_open = (projects.opens[project_rows] <= now) & (now < projects.closes[project_rows])
    psi = np.full(len(project_rows), CLOSED_PSI)
    live = live_psi(sigmas[is_open], weighted_backers[is_open], momentum[:, is_open], params)
    psi[is_open] = np.maximum(live, CLOSED_PSI)
    return Board(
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


def board_of(dataset: Dataset, project_rows: Rows, now: float, params: StatusParams) -> Board:
    """The board that all of the dataset's pledges imply. Cut the dataset first to look back in time."""
    backings, count = dataset.backings(project_rows), len(project_rows)
    positions = positions_of(len(dataset.projects), project_rows)[backings.project_rows]
    parts = (None, backings.weights, *momentum_of(backings.weights, backings.times, now))
    sums = np.array([np.bincount(positions, part, count) for part in parts], float)
    sigmas = sigma(*funding_of(dataset), params)[project_rows]
    rows = project_rows, project_rows
    return make_board(now, dataset.projects, *rows, sigmas, sums[0], sums[1], sums[2:], params)
