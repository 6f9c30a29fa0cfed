"""Marks for one method's answer to one question."""

from collections.abc import Sequence

import numpy as np

from app.evaluation.cases import TestCase
from app.evaluation.options import DEPTH, Options
from app.numerics.arrays import DAY, Doubles, Floats, Rows
from app.numerics.ranking_metrics import dcg, ndcg, ranks_of
from app.numerics.topn import rounded, top

AT_CUTOFF = ("precision", "recall", "success", "dcg", "ndcg")
AGE_BANDS = {"under 3 days": 3 * DAY, "3 to 14 days": 14 * DAY, "14 to 60 days": 60 * DAY, "older": np.inf}


def metric_names(cutoffs: Sequence[int]) -> list[str]:
    return [f"{name}@{cutoff}" for cutoff in cutoffs for name in AT_CUTOFF] + ["mrr", "filled", "popularity"]


def accuracy(ranks: Doubles, cutoffs: Sequence[int]) -> list[float]:
    """`AT_CUTOFF` at each cutoff, then the reciprocal rank of the first hit, from ascending ranks."""
    marks: list[float] = []
    for cutoff in cutoffs:
        hits = int(np.searchsorted(ranks, cutoff, "right"))
        if hits:
            marks += [hits / cutoff, hits / len(ranks), 1.0, dcg(ranks, cutoff), ndcg(ranks, cutoff)]
        else:
            marks += [0.0] * len(AT_CUTOFF)
    return [*marks, float(1 / ranks[0])]


class CaseMetrics:
    """Works on the question's eligible items alone."""

    def __init__(self, case: TestCase, popularity: Doubles, options: Options) -> None:
        self.items = np.flatnonzero(case.eligible).astype(np.int32)
        self._wanted = np.searchsorted(self.items, case.wanted).astype(np.int32)
        self._order = np.arange(len(self.items), dtype=np.int32)
        self._popularity, self._limit, self._cutoffs = popularity, options.limit, options.cutoffs
        bands = np.searchsorted(list(AGE_BANDS.values()), case.ages, "right")
        self._by_age = [self._wanted[bands == band] for band in range(len(AGE_BANDS))]

    def mark(self, scores: Floats | None, floor: float) -> tuple[list[float], Rows]:
        """The metrics, then NDCG in each age band, NaN where undefined; and the items of the list."""
        # Rounded as served lists are, so that float noise does not win a tie.
        scores = (
            np.full(len(self.items), -np.inf, np.float32) if scores is None else rounded(scores, self.items)
        )
        if len(scores) > DEPTH:
            floor = max(floor, float(np.partition(scores, -DEPTH - 1)[-DEPTH - 1]))
        placed = scores > floor
        listed = self.items[top(scores, floor, placed, self._order, self._order, self._limit)]
        ranks = ranks_of(scores, floor, placed, self._wanted)
        marks = accuracy(ranks, self._cutoffs)
        marks.append(len(listed) / min(self._limit, len(scores)))
        marks.append(self._popularity[listed].sum() / len(listed) if len(listed) else np.nan)

        placed[self._wanted] = False  # a hit of another age neither helps nor hinders
        for wanted in self._by_age:
            if not len(wanted):
                marks.append(np.nan)
            elif ranks[0] > self._limit:
                marks.append(0.0)
            else:
                marks.append(ndcg(ranks_of(scores, floor, placed, wanted), self._limit))
        return marks, listed
