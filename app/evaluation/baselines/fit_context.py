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
    """The training data and parameters of one fold, and its candidates at one moment. Not thread-safe."""

    past: Dataset
    candidates: Candidates
    params: ModelParams
    start: "FitContext | None" = None  # the context at the fold's start, if this one is later
    _results: dict[object, Any] = field(default_factory=dict, init=False)

    def at(self, candidates: Candidates) -> "FitContext":
        """The same fits, with the status of another moment. What was made for this one is dropped."""
        if candidates is self.candidates:
            return self
        if self.start:
            self._results.clear()
        return FitContext(self.past, candidates, self.params, self.start or self)

    def clear(self) -> None:
        """Results refer to their context, and the collector would leave such cycles until memory ran out."""
        self._results.clear()
        if self.start:
            self.start.clear()

    def cached(self, fit: Callable[..., Fit], **settings: Any) -> Fit:
        """`fit(context, **settings)` at the fold's start, computed at the first call."""
        return (self.start or self).live(fit, **settings)

    def live(self, bind: Callable[..., Fit], **settings: Any) -> Fit:
        """The same at this moment."""
        if (key := (bind, *settings.items())) not in self._results:
            self._results[key] = bind(self, **settings)
        return cast(Fit, self._results[key])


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
