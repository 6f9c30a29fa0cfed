"""Whether a new fit may replace the active one."""

import math
from typing import Any

import numpy as np

from app.models.registry import Models
from app.numerics.arrays import DAY

CLEARLY_WORSE = 0.7  # of the active snapshot's figure


CLEAR_ERRORS = 3.0


PATIENCE = 3 * DAY  # an active snapshot older than this is worse than any sound new one


def regression(candidate: Models, active: Models) -> str | None:
    """Why `candidate` must not replace `active`, if there is a reason."""
    ranker = candidate.ranker
    tables = candidate.walk, ranker.group_walk, ranker.fitted.cooccurrence, ranker.fitted.group_cooccurrence
    weights = [sum(theirs.values()) for theirs in ranker.weights.values()]
    if not np.isfinite([table.values.sum() for table in tables] + weights).all():
        return "its tables or weights have values that are not finite"
    if (ranker.fitted.stats.fitted_at or 0.0) - (active.ranker.fitted.stats.fitted_at or 0.0) > PATIENCE:
        return None
    for audience, new in candidate.validation.items():
        if new and (old := active.validation.get(audience)) and _is_clearly_worse(new, old):
            before, after = (figures["ndcg"][figures["chosen"]] for figures in (old, new))
            return (
                f"its NDCG@10 for {audience} fell from {before:.3f} to {after:.3f}, far more than trending's"
            )
    return None


def _is_clearly_worse(new: dict[str, Any], old: dict[str, Any]) -> bool:
    """The two were marked on different days. Trending shows how much harder the later ones were."""
    before, after = (figures["ndcg"][figures["chosen"]] for figures in (old, new))
    ease = min(new["ndcg"]["trending"] / max(old["ndcg"]["trending"], 1e-9), 1.0)
    noise = math.hypot(new["standard_error"], ease * old["standard_error"])
    return bool(after < min(CLEARLY_WORSE * ease * before, ease * before - CLEAR_ERRORS * noise))
