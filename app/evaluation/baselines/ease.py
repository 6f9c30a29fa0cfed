"""EASE (Steck, 2019): a ridge regression of each project's column on all the others.

With X the 0/1 matrix of backers by projects and P = (X'X + regularisation I)^-1, project i adds
-P[i, j] / P[j, j] to the score of project j.
"""

import numpy as np
from scipy.linalg import inv

from app.data.history import History
from app.evaluation.baselines.aggregation import MemberAggregator
from app.evaluation.baselines.fit_context import FitContext, interactions
from app.numerics.arrays import Floats, Rows, inverse_index

MAX_PROJECTS = 3_000  # the inverse takes time in the cube of the projects
CLOSED_WEIGHT = 0.1  # a closed project can only be evidence, so it needs more backers to be kept


def _gram(context: FitContext) -> tuple[Rows, Floats]:
    """The rows of the most backed projects, and X'X over them."""
    matrix = context.cached(interactions)
    backers = matrix.sum(axis=0) * np.where(context.candidates.index_of >= 0, 1.0, CLOSED_WEIGHT)
    rows = np.argsort(-backers, kind="stable")[: min(np.count_nonzero(backers), MAX_PROJECTS)]
    kept = matrix[:, rows]
    return rows.astype(np.int32), (kept.T @ kept).toarray()


class Ease(MemberAggregator):
    """A project that the model leaves out scores 0."""

    floor = -np.inf

    def __init__(self, context: FitContext, regularisation: float = 300) -> None:
        rows, gram = context.cached(_gram)
        precision = inv(gram + regularisation * np.eye(len(rows), dtype=np.float32))
        weights = -precision / np.diag(precision)
        np.fill_diagonal(weights, 0.0)
        indices = context.candidates.index_of[rows]
        self._weights, self._indices = np.ascontiguousarray(weights[:, indices >= 0]), indices[indices >= 0]
        self._place_of, self._count = inverse_index(len(context.past.projects), rows), len(context.candidates)

    def backer(self, history: History) -> Floats | None:
        places = self._place_of[history.project_rows]
        if not len(places := places[places >= 0]):
            return None
        scores = np.zeros(self._count, np.float32)
        scores[self._indices] = self._weights[places].sum(axis=0)
        return scores
