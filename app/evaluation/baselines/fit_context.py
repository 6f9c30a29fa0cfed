"""What a method is fitted from, and the fits that several methods share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from app.data.candidates import Candidates
from app.data.dataset import Dataset
from app.models.registry import ModelParams, Models, Scorers, fit_models
from app.numerics.parallel import Threads

Fit = TypeVar("Fit")


@dataclass(frozen=True)
class FitContext:
    """The training data and parameters of one fold. It is not thread-safe."""

    past: Dataset
    candidates: Candidates
    params: ModelParams
    neighbours: int  # K of the item-based methods; 0 keeps every neighbour
    _fits: dict[object, Any] = field(default_factory=dict, init=False)

    def cached(self, fit: Callable[["FitContext"], Fit]) -> Fit:
        """`fit(self)`, computed at the first call."""
        if fit not in self._fits:
            self._fits[fit] = fit(self)
        return cast(Fit, self._fits[fit])


def served_models(context: FitContext) -> Models:
    # Folds already run in parallel, so each uses one thread.
    return fit_models(context.past, context.candidates, context.params, runner=Threads(1))


def served_scorers(context: FitContext) -> Scorers:
    return context.cached(served_models).bind(context.candidates)


def interactions(context: FitContext) -> Any:
    """The sparse 0/1 matrix of backers by projects."""
    backed = context.past.backed
    ones = np.ones(len(backed.project_rows), np.float32)
    return sp.csr_array((ones, backed.project_rows, backed.indptr), (len(backed), len(context.past.projects)))
