"""What a method is fitted from, and the fits that several methods share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from app.models.dataset import Dataset
from app.models.parallel import Threads
from app.models.scoring import Board, Explainer
from app.models.suite import ModelParams, Models, fit_models

Fit = TypeVar("Fit")


@dataclass(frozen=True)
class Lesson:
    """All that a method may know. It belongs to one thread."""

    past: Dataset
    board: Board
    params: ModelParams
    neighbours: int  # K of the item-based methods; 0 keeps every neighbour
    _fits: dict[object, Any] = field(default_factory=dict, init=False)

    def once(self, fit: Callable[["Lesson"], Fit]) -> Fit:
        """`fit(self)`, computed at the first call."""
        if fit not in self._fits:
            self._fits[fit] = fit(self)
        return cast(Fit, self._fits[fit])


def served_models(lesson: Lesson) -> Models:
    # Folds already run side by side, so each one keeps to a thread.
    return fit_models(lesson.past, lesson.board, lesson.params, runner=Threads(1))


def served_scorers(lesson: Lesson) -> dict[str, Explainer]:
    return lesson.once(served_models).bind(lesson.board)


def backings(lesson: Lesson) -> Any:
    """The sparse 0/1 matrix of backers by projects."""
    backed = lesson.past.backed
    ones = np.ones(len(backed.project_rows), np.float32)
    return sp.csr_array((ones, backed.project_rows, backed.starts), (len(backed), len(lesson.past.projects)))
