"""User-based collaborative filtering, which CrowdRec's group baselines aggregate."""

import numpy as np

from app.data.history import History
from app.evaluation.baselines.aggregation import ByMembers
from app.evaluation.baselines.fit_context import FitContext, backings
from app.numerics.arrays import Floats, spans

PEERS = 100  # on validation days, accuracy is level from 50 to 1,000


class UserNeighbours(ByMembers):
    """A project scores the share of the nearest backers who backed it, each weighted by their cosine."""

    def __init__(self, context: FitContext, peers: int = PEERS) -> None:
        by_project = context.once(backings).tocsc()
        self._crowd_indptr, self._crowds = by_project.indptr.astype(np.int64), by_project.indices
        self._backed, self._peers = context.past.backed, peers
        self._lengths = np.diff(self._backed.indptr)
        self._candidates, self._projects = context.candidates.project_rows, len(context.past.projects)

    def backer(self, history: History) -> Floats | None:
        met = self._crowds[spans(self._crowd_indptr, history.project_rows)]
        rows, shared = np.unique(met, return_counts=True)
        # On sparse data the nearest backers are those who backed nothing else, and so have nothing to offer.
        offers = (shared < self._lengths[rows]) & (rows != history.backer_row)
        rows, shared = rows[offers].astype(np.int32), shared[offers]
        if not len(rows):
            return None
        cosines = np.sqrt(shared**2 / (self._lengths[rows] * len(history.project_rows)))
        if len(rows) > self._peers:
            near = cosines >= np.partition(cosines, -self._peers)[-self._peers]
            rows, cosines = rows[near], cosines[near]
        theirs = self._backed.project_rows[spans(self._backed.indptr, rows)]
        votes = np.bincount(theirs, np.repeat(cosines / cosines.sum(), self._lengths[rows]), self._projects)
        return votes[self._candidates].astype(np.float32)
