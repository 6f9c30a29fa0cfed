"""Fitting the ranker, and the fitted ranker."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.models.arrays import Doubles
from app.models.dataset import Dataset
from app.models.parallel import Progress, Runner, silent
from app.models.ranker.graphs import table_bytes
from app.models.ranker.learning import choose
from app.models.ranker.lessons import Lesson, is_timed, look_back
from app.models.ranker.scorer import RankerScorer
from app.models.ranker.signals import Evidence, Signals, fit_evidence
from app.models.ranker.weights import fixed_weights
from app.models.scoring import Board
from app.models.status import StatusParams
from app.models.tables import Table
from app.models.walk import fit_walk


@dataclass(frozen=True)
class Ranker:
    evidence: Evidence
    group_walk: Table  # PersonalRank's table over the groups' choices
    backer_weights: Doubles | None  # None: trending validated better
    group_weights: Doubles | None

    @classmethod
    def unfitted(cls, board: Board) -> "Ranker":
        """Status and metadata alone, with the fixed weights."""
        timed = bool(board.momentum.any())
        return cls(Evidence.empty(), Table.zeros(), fixed_weights(timed, False), fixed_weights(timed, True))

    def bind(self, walk: Table, board: Board) -> RankerScorer:
        signals = Signals(self.evidence, walk, self.group_walk, board)
        return RankerScorer(signals, self.backer_weights, self.group_weights)


def fit_ranker(
    dataset: Dataset,
    board: Board,
    damping: float,
    status: StatusParams,
    seed: int,
    *,
    runner: Runner | None = None,
    progress: Progress = silent,
) -> tuple[Ranker, dict[str, Any]]:
    """The ranker, and its validation figures for backers and for groups."""
    progress("ranker: validation", 0.0)
    random, timed = np.random.default_rng(seed), is_timed(dataset)
    of_backers: list[Lesson] = []
    of_groups: list[Lesson] = []
    for done, backers, groups in look_back(dataset, board, damping, status, random):
        of_backers += [backers] if backers else []
        of_groups += [groups] if groups else []
        progress("ranker: validation", done)
    backer_weights, backer_figures = choose(of_backers, timed, False, random)
    group_weights, group_figures = choose(of_groups, timed, True, random)
    if backer_weights is None and not group_figures:
        group_weights = None  # the backers' verdict is the only one there is

    group_walk, count = Table.zeros(), len(dataset.projects)
    if len(dataset.chosen.times):
        walk = fit_walk(
            dataset.chosen, count, board.project_rows, damping, runner=runner, max_bytes=table_bytes(count)
        )
        group_walk = Table(walk.values, walk.positions, walk.width)
    ranker = Ranker(fit_evidence(dataset, board), group_walk, backer_weights, group_weights)
    return ranker, {"backers": backer_figures, "groups": group_figures}
