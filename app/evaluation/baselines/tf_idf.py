"""The text-based method: squared cosine similarity of TF-IDF vectors."""

import numpy as np
import scipy.sparse as sp

from app.data.history import History
from app.data.text.table import blank, terms_of
from app.evaluation.baselines.aggregation import MemberAggregator
from app.evaluation.baselines.fit_context import FitContext
from app.models.audience import history_sums
from app.numerics.arrays import Floats


class TfIdf(MemberAggregator):
    """A project scores its mean similarity to those in the history."""

    def __init__(self, context: FitContext) -> None:
        past = context.past
        self._backed, self._candidates = past.backed, context.candidates.project_rows
        terms, weights = terms_of(past.texts.table if past.texts else blank(len(past.projects)))
        rows, ranks = np.nonzero(weights)
        known, columns = np.unique(terms[rows, ranks], return_inverse=True)
        self._vectors = sp.csr_array((weights[rows, ranks], (rows, columns)), (len(terms), len(known)))
        self._by_term = self._vectors[self._candidates].T.tocsr()

    def backer(self, history: History) -> Floats | None:
        if not len(rows := history.project_rows):
            return None
        return np.asarray((self._vectors[rows] @ self._by_term).power(2).sum(axis=0) / len(rows), np.float32)

    def audience(self, index: int) -> Floats:
        row = int(self._candidates[index])
        return history_sums(self._backed, (self._vectors @ self._vectors[[row]].toarray()[0]) ** 2, row)
