"""The "recently viewed" strip that most platforms have."""

import numpy as np

from app.data.history import GroupQuery, History
from app.data.interactions import CHECKOUT, IMPRESSION, UNFOLLOW
from app.evaluation.baselines.fit_context import FitContext
from app.evaluation.baselines.non_personalised import HOUR
from app.numerics.arrays import Floats


class LatestViewed:
    """What they opened, the latest first, and then trending. A checkout counts as some hours more recent."""

    floor = 0.0

    def __init__(self, context: FitContext, checkout_hours: float = 24) -> None:
        self._candidates, self._bonus = context.candidates, checkout_hours * HOUR

    def backer(self, history: History) -> Floats:
        scores = self._candidates.psi.astype(np.float32)
        if history.browsing:
            events = history.browsing.events
            indices = self._candidates.index_of[events["project"]]
            kept = (indices >= 0) & ~np.isin(events["kind"], (IMPRESSION, UNFOLLOW))
            times = (events["micros"] / 1e6 + self._bonus * (events["kind"] == CHECKOUT))[kept]
            np.maximum.at(scores, indices[kept], 2 + times.argsort(kind="stable").argsort())
        return scores

    def group(self, query: GroupQuery) -> Floats:
        return self._candidates.psi.astype(np.float32)
