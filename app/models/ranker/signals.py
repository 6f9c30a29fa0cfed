"""What the ranker learns from a dataset, and the same bound to a board."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.models.arrays import Doubles, Floats, Mask, Rows, positions_of
from app.models.dataset import Dataset, Edges
from app.models.priors import Priors, fit_priors
from app.models.ranker import kernels
from app.models.ranker.graphs import Steps, circle_edges, fit_steps
from app.models.ranker.standing import (
    ABSENCES,
    Traits,
    fit_traits,
    log_share,
    padded,
    status_signals,
    unseen_shares,
)
from app.models.ranker.weights import TASTE
from app.models.scoring import Board, Taste, Tastes
from app.models.tables import Table

PSEUDO_STEPS, PSEUDO_CIRCLE_STEPS = 1.0, 0.1  # added to both sides of a lift, so that chance is not taste
COLD_GAIN, COLD_BACKERS = 2.0, 5.0  # metadata counts this much more where walks have few backers to go on
UNSOLVED = np.zeros((0, 0), np.float32)


@dataclass(frozen=True)
class Evidence:
    """All that the signals need, apart from the walks."""

    traits: Traits
    priors: Priors
    steps: Steps
    circles: Steps  # the same over the choices that members of several groups took part in
    chosen: Doubles  # (fitted positions,) how many groups chose each

    @classmethod
    def empty(cls) -> "Evidence":
        table, nothing = Table.zeros(), np.zeros(0)
        steps = Steps(table.values, table.positions, 0, nothing)
        even = Priors(np.full(1, 0.5, np.float32))
        return cls(Traits(None, *[nothing] * 5), even, steps, steps, nothing)


def fit_evidence(dataset: Dataset, board: Board) -> Evidence:
    count, rows, circles = len(dataset.projects), board.project_rows, circle_edges(dataset)
    return Evidence(
        fit_traits(dataset, board),
        fit_priors(dataset),
        fit_steps(dataset.backed, count, rows, board.now),
        fit_steps(circles, count, rows, board.now) if len(circles.times) else Evidence.empty().circles,
        np.bincount(dataset.chosen.project_rows, minlength=count)[rows].astype(np.float64),
    )


def pack(tastes: Sequence[Taste]) -> tuple[Edges, Rows]:
    """The histories, of which there is at least one, and the locations."""
    packed = Tastes.of(tastes)
    return Edges(packed.starts, packed.project_rows, packed.times), packed.locations


def blend_of(start: Floats, weights: Doubles) -> Floats:
    """What `score_many` takes: scores to start from, then the weights of `TASTE`, the missing ones 0."""
    blend = np.zeros(len(start) + len(TASTE), np.float32)
    blend[: len(start)], blend[len(start) : len(start) + len(weights)] = start, weights
    return blend


def score_histories(
    bound: kernels.Bound, blend: Floats, histories: Edges, locations: Rows, solved: Floats = UNSOLVED
) -> tuple[Floats, Mask]:
    out = np.empty((len(locations), len(blend) - len(TASTE)), np.float32)
    parts = histories.starts, histories.project_rows, histories.times
    return out, kernels.score_many(bound, blend, *parts, locations, solved, out)


def each_signal(
    bound: kernels.Bound, width: int, count: int, histories: Edges, locations: Rows, solved: Floats = UNSOLVED
) -> tuple[Floats, Mask]:
    """The first `count` signals of `TASTE`, shape (signals, histories, positions), and who had any."""
    nothing = np.zeros(width, np.float32)
    signals, known = np.empty((count, len(locations), width), np.float32), np.zeros(len(locations), bool)
    for signal, weights in zip(signals, np.eye(count), strict=True):
        walked = solved if weights[0] else UNSOLVED
        signal[:], spoke = score_histories(bound, blend_of(nothing, weights), histories, locations, walked)
        known |= spoke
    return signals, known


class Signals:
    """Evidence and walks over the positions of one board."""

    def __init__(self, evidence: Evidence, walk: Table, group_walk: Table, board: Board) -> None:
        self.board, self.walk, self.steps = board, walk, evidence.steps
        self._evidence, self._group_walk = evidence, group_walk
        self.status = status_signals(evidence.traits, board)

        projects, rows = board.projects, board.project_rows
        backers = padded(evidence.traits.backers, board)
        columns = np.zeros((kernels.UNSEEN_SHARES + len(ABSENCES), len(board)), np.float32)
        columns[kernels.COLD] = 1.0 + COLD_GAIN * COLD_BACKERS / (COLD_BACKERS + backers)
        columns[kernels.LOCAL] = evidence.priors.local_share_of(projects.category[rows])
        columns[kernels.UNSEEN_SHARES :] = unseen_shares(evidence.traits, board)

        codes = projects.category, projects.creator, projects.location
        placed = np.array([column[rows] for column in codes])
        index = np.empty((kernels.KINDS, len(board)), np.int32)
        firsts = np.zeros((kernels.KINDS, placed.max(initial=0) + 2), np.int32)
        mass = backers + backers.sum() / max(len(board), 1) + 1.0
        for kind in range(kernels.KINDS):
            kernels.index_codes(
                placed[kind], mass, index[kind], firsts[kind], columns[kernels.CODE_SHARES + kind]
            )
        self._columns, self._places = columns, (index, firsts, *codes, positions_of(len(projects), rows))
        self.of_backers = self._over(walk, evidence.steps, backers, PSEUDO_STEPS)

    def _over(self, walk: Table, steps: Steps, counts: Doubles, pseudo: float) -> kernels.Bound:
        columns = self._columns.copy()
        for row, totals in (kernels.WALK_SHARE, counts), (kernels.STEP_SHARE, padded(steps.sums, self.board)):
            columns[row] = totals / max(totals.sum(), 1e-30)
        tables = walk.values, walk.positions, steps.values, steps.positions
        return (*tables, columns, *self._places, pseudo, float(self.board.now))

    @cached_property
    def of_groups(self) -> kernels.Bound:
        chosen = padded(self._evidence.chosen, self.board)
        return self._over(self._group_walk, self._evidence.circles, chosen, PSEUDO_CIRCLE_STEPS)

    @cached_property
    def chosen(self) -> Floats:
        return log_share(padded(self._evidence.chosen, self.board)).astype(np.float32)
