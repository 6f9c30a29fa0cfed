"""Alternating least squares from the `implicit` package, as a baseline from outside the papers."""

import numpy as np
import scipy.sparse as sp

from app.data.history import History
from app.evaluation.baselines.aggregation import MemberAggregator
from app.evaluation.baselines.fit_context import FitContext, interactions
from app.numerics.arrays import Floats

FACTORS = 64
ITERATIONS = 10


class Als(MemberAggregator):
    floor = -np.inf

    def __init__(self, context: FitContext, regularisation: float = 50, confidence: float = 5) -> None:
        from implicit.cpu.als import AlternatingLeastSquares
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(
                factors=FACTORS,
                regularization=regularisation,
                alpha=confidence,
                iterations=ITERATIONS,
                num_threads=1,
                random_state=context.params.seed,
            )
            model.fit(sp.csr_matrix(context.cached(interactions), copy=True), show_progress=False)
        self._backers, self._projects = model.user_factors, model.item_factors
        self._candidates, self._confidence = self._projects[context.candidates.project_rows], confidence
        self._gram = self._projects.T @ self._projects + regularisation * np.eye(FACTORS)

    def backer(self, history: History) -> Floats | None:
        """Fold-in: solves for the backer's factors as the fit does, so that any history can be scored."""
        backed = self._projects[history.project_rows]
        if not backed.any():
            return None
        system = self._gram + (self._confidence - 1) * backed.T @ backed
        factors = np.linalg.solve(system, self._confidence * backed.sum(axis=0))
        return np.asarray(self._candidates @ factors.astype(np.float32))

    def audience(self, index: int) -> Floats:
        return np.asarray(self._backers @ self._candidates[index])
