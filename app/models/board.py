"""Boards: from live status, or as the pledges of a dataset imply them at some moment."""

import numpy as np

from app.models.arrays import Doubles, Rows, positions_of
from app.models.dataset import Dataset, Projects
from app.models.scoring import Board
from app.models.status import StatusParams, decay, live_psi, sigma

CLOSED_PSI = 1e-12  # keeps logarithms finite at positions that are not open


def make_board(
    now: float,
    projects: Projects,
    project_rows: Rows,
    id_order: Rows,
    sigmas: Doubles,
    backers: Doubles,
    momentum: Doubles,
    params: StatusParams,
) -> Board:
    is_open = (projects.opens[project_rows] <= now) & (now < projects.closes[project_rows])
    psi = np.full(len(project_rows), CLOSED_PSI)
    live = live_psi(sigmas[is_open], backers[is_open], momentum[:, is_open], params)
    psi[is_open] = np.maximum(live, CLOSED_PSI)
    return Board(now, projects, project_rows, id_order, is_open, sigmas, backers, momentum, psi)


def funding_of(dataset: Dataset) -> tuple[Doubles, Doubles]:
    """pledged/goal and the sold-out share of limited tiers, by project row, from the pledges alone."""
    pledges, rewards, count = dataset.pledges, dataset.rewards, len(dataset.projects)
    funded = np.bincount(pledges.project_row, pledges.amount, count) / dataset.projects.goal
    claimed = np.bincount(pledges.reward_row[pledges.reward_row >= 0], minlength=len(rewards.limit))
    gone = np.bincount(rewards.project_row, claimed >= rewards.limit, count)
    return funded, gone / np.maximum(np.bincount(rewards.project_row, minlength=count), 1)


def board_of(dataset: Dataset, project_rows: Rows, now: float, params: StatusParams) -> Board:
    """The board that all of the dataset's pledges imply. Cut the dataset first to look back in time."""
    own_choices = dataset.where(dataset.pledges.backer_row < 0).chosen
    count = len(dataset.projects)
    position_of = positions_of(count, project_rows)
    positions = position_of[np.concatenate((dataset.backed.project_rows, own_choices.project_rows))]
    times = np.concatenate((dataset.backed.times, own_choices.times))[positions >= 0]
    positions = positions[positions >= 0]
    backers = np.bincount(positions, minlength=len(project_rows)).astype(np.float64)
    momentum = np.array([np.bincount(positions, part, len(backers)) for part in decay(times, now)], float)
    sigmas = sigma(*funding_of(dataset), params)[project_rows]
    return make_board(now, dataset.projects, project_rows, project_rows, sigmas, backers, momentum, params)
