"""User-based collaborative filtering, which CrowdRec's group baselines aggregate."""

import numpy as np

from app.data.history import History
from app.evaluation.baselines.aggregation import Aggregate, MemberAggregator, average
from app.evaluation.baselines.fit_context import FitContext, interactions
from app.numerics.arrays import Floats, spans


class UserKNN(MemberAggregator):
    """A project scores the share of the nearest backers who backed it, each weighted by their cosine."""

    def __init__(self, context: FitContext, backers: int = 100, aggregate: Aggregate = average) -> None:
        by_project = context.cached(interactions).tocsc()
        self._indptr, self._backer_rows = by_project.indptr.astype(np.int64), by_project.indices
        self._backed, self._k, self.aggregate = context.past.backed, backers, aggregate
        self._lengths = np.diff(self._backed.indptr)
        self._candidates, self._projects = context.candidates.project_rows, len(context.past.projects)

    def backer(self, history: History) -> Floats | None:
        co_backers = self._backer_rows[spans(self._indptr, history.project_rows)]
        rows, shared = np.unique(co_backers, return_counts=True)
        # On sparse data the nearest backers are those who backed nothing else, and so have nothing to offer.
        useful = (shared < self._lengths[rows]) & (rows != history.backer_row)
        rows, shared = rows[useful].astype(np.int32), shared[useful]
        if not len(rows):
            return None
        cosines = np.sqrt(shared**2 / (self._lengths[rows] * len(history.project_rows)))
        if len(rows) > self._k:
            near = cosines >= np.partition(cosines, -self._k)[-self._k]
            rows, cosines = rows[near], cosines[near]
        theirs = self._backed.project_rows[spans(self._backed.indptr, rows)]
        votes = np.bincount(theirs, np.repeat(cosines / cosines.sum(), self._lengths[rows]), self._projects)
        return votes[self._candidates].astype(np.float32)
