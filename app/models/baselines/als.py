"""Alternating least squares from the `implicit` package, as a peer from outside the papers."""

import numpy as np
import scipy.sparse as sp

from app.models.arrays import Floats
from app.models.baselines.lesson import Lesson, backings
from app.models.baselines.members import ByMembers
from app.models.scoring import Taste

FACTORS = 64
REGULARIZATION = 50.0
CONFIDENCE = 5.0
ITERATIONS = 10


class Als(ByMembers):
    floor = -np.inf

    def __init__(self, lesson: Lesson) -> None:
        from implicit.cpu.als import AlternatingLeastSquares
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(
                factors=FACTORS,
                regularization=REGULARIZATION,
                alpha=CONFIDENCE,
                iterations=ITERATIONS,
                num_threads=1,
                random_state=lesson.params.seed,
            )
            model.fit(sp.csr_matrix(lesson.once(backings), copy=True), show_progress=False)
        self._backers, self._projects = model.user_factors, model.item_factors
        self._candidates = self._projects[lesson.board.project_rows]
        self._gram = self._projects.T @ self._projects + REGULARIZATION * np.eye(FACTORS)

    def backer(self, taste: Taste) -> Floats | None:
        """Solves for the backer's factors as the fit does, so that any history can be scored."""
        backed = self._projects[taste.project_rows]
        if not backed.any():
            return None
        system = self._gram + (CONFIDENCE - 1) * backed.T @ backed
        factors = np.linalg.solve(system, CONFIDENCE * backed.sum(axis=0))
        return np.asarray(self._candidates @ factors.astype(np.float32))

    def audience(self, position: int) -> Floats:
        return np.asarray(self._backers @ self._candidates[position])
