"""The recent walk: one round trip from a history's projects, through their backers, to recent pledges."""

import numpy as np
import scipy.sparse as sp

from app.data.history import History
from app.evaluation.baselines.aggregation import MemberAggregator
from app.evaluation.baselines.fit_context import FitContext, interactions
from app.evaluation.baselines.non_personalised import decayed
from app.numerics.arrays import Floats, spans


class RecentWalk(MemberAggregator):
    """Each step is to a uniform neighbour, and the last is weighted by the decay of its pledge."""

    def __init__(self, context: FitContext, half_life_hours: float = 168) -> None:
        matrix, backed = context.cached(interactions), context.past.backed
        weights = decayed(context, half_life_hours) / np.diff(backed.indptr)[backed.owner_rows()]
        onward = sp.csr_array((weights, backed.project_rows, backed.indptr), matrix.shape)
        back = sp.diags_array(1 / np.maximum(matrix.sum(axis=0), 1)) @ matrix.T
        self._trips = (back @ onward[:, context.candidates.project_rows]).tocsr()
        self._indptr = self._trips.indptr.astype(np.int64)

    def backer(self, history: History) -> Floats | None:
        if not len(history.project_rows):
            return None
        trips, cells = self._trips, spans(self._indptr, history.project_rows)
        return np.bincount(trips.indices[cells], trips.data[cells], trips.shape[1]).astype(np.float32)
