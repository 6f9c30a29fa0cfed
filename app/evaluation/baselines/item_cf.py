"""Item-based collaborative filtering: a project scores its mean similarity to those in the history.

Each backed project scores only its K nearest candidates. The methods differ in their similarity.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from app.data.history import History
from app.evaluation.baselines.aggregation import MemberAggregator
from app.evaluation.baselines.fit_context import FitContext, interactions
from app.models.audience import history_sums
from app.models.personalrank.walk import WalkMatrix, fit_walk
from app.numerics.arrays import Floats, Rows, spans
from app.numerics.parallel import Threads

NEIGHBOURS = 40
BLOCK_CELLS = 1 << 22

Similarity = Callable[[Rows], Floats]
"""From some project rows to a new array of shape (rows, candidates), with nothing negative."""


class ItemKNN(MemberAggregator):
    def __init__(self, context: FitContext, similarity: Similarity, neighbours: int) -> None:
        """With `neighbours` 0, all are kept."""
        self._backed, self._candidates = context.past.backed, context.candidates.project_rows
        rows = np.arange(len(context.past.projects), dtype=np.int32)
        blocks = np.array_split(rows, len(rows) * len(self._candidates) // BLOCK_CELLS + 1)
        nearest = [self._nearest(block, similarity(block), neighbours) for block in blocks]
        self._matrix = sp.vstack(nearest, format="csr")
        self._indptr, self._columns = self._matrix.indptr.astype(np.int64), self._matrix.tocsc()

    def _nearest(self, rows: Rows, block: Floats, count: int) -> sp.csr_array:
        """Those that tie with the last neighbour stay too, so that the order of ids decides nothing."""
        block[rows[:, None] == self._candidates] = 0.0
        if 0 < count < block.shape[1]:
            block[block < np.partition(block, -count, axis=1)[:, -count, None]] = 0.0
        return sp.csr_array(block)

    def backer(self, history: History) -> Floats | None:
        if not len(history.project_rows):
            return None
        cells = spans(self._indptr, history.project_rows)
        sums = np.bincount(self._matrix.indices[cells], self._matrix.data[cells], len(self._candidates))
        return (sums / len(history.project_rows)).astype(np.float32)

    def audience(self, index: int) -> Floats:
        affinity = self._columns[:, [index]].toarray().ravel()
        return history_sums(self._backed, affinity, int(self._candidates[index]))


def cosine_cf(context: FitContext, neighbours: int = NEIGHBOURS) -> ItemKNN:
    """Similarity is shared backers over the geometric mean of the two projects' backers."""
    matrix = context.cached(interactions)
    unit = (matrix @ sp.diags_array(np.maximum(matrix.sum(axis=0), 1) ** -0.5)).tocsc()
    by_project, candidates = unit.T, unit[:, context.candidates.project_rows].tocsr()
    return ItemKNN(context, lambda rows: (by_project[rows] @ candidates).toarray(), neighbours)


def _walk(context: FitContext) -> WalkMatrix:
    past, rows = context.past, context.candidates.project_rows
    return fit_walk(past.backed, len(past.projects), rows, context.params.damping, runner=Threads(1))


def graph_cf(context: FitContext, neighbours: int = NEIGHBOURS) -> ItemKNN:
    """Similarity is the walk from one project to the other. With no pruning to K, this is PersonalRank."""
    walk, indices = context.cached(_walk), np.arange(len(context.candidates), dtype=np.int32)
    return ItemKNN(context, lambda rows: walk.entries(rows, indices) * np.float32(walk.damping), neighbours)
