"""The metrics of one method's scores on one test case."""

from collections.abc import Sequence

import numpy as np

from app.evaluation.cases import EvalCase
from app.evaluation.options import MAX_RANK, Options
from app.numerics.arrays import DAY, Doubles, Floats, Rows
from app.numerics.ranking_metrics import dcg, ndcg, ranks_of
from app.numerics.topn import rounded, top

AT_CUTOFF = ("precision", "recall", "success", "dcg", "ndcg")
AGE_BANDS = {"under 3 days": 3 * DAY, "3 to 14 days": 14 * DAY, "14 to 60 days": 60 * DAY, "older": np.inf}


def metric_names(cutoffs: Sequence[int]) -> list[str]:
    return [f"{name}@{cutoff}" for cutoff in cutoffs for name in AT_CUTOFF] + ["mrr", "filled", "popularity"]


def accuracy(ranks: Doubles, cutoffs: Sequence[int]) -> list[float]:
    """`AT_CUTOFF` at each cutoff, then the reciprocal rank of the first hit, from ascending ranks."""
    values: list[float] = []
    for cutoff in cutoffs:
        hits = int(np.searchsorted(ranks, cutoff, "right"))
        if hits:
            values += [hits / cutoff, hits / len(ranks), 1.0, dcg(ranks, cutoff), ndcg(ranks, cutoff)]
        else:
            values += [0.0] * len(AT_CUTOFF)
    return [*values, float(1 / ranks[0])]


class CaseMetrics:
    """Ranks only the case's eligible items."""

    def __init__(self, case: EvalCase, popularity: Doubles, options: Options) -> None:
        self.items = np.flatnonzero(case.eligible).astype(np.int32)
        self._relevant = np.searchsorted(self.items, case.relevant).astype(np.int32)
        self._order = np.arange(len(self.items), dtype=np.int32)
        self._popularity, self._limit, self._cutoffs = popularity, options.limit, options.cutoffs
        bands = np.searchsorted(list(AGE_BANDS.values()), case.ages, "right")
        self._by_age = [self._relevant[bands == band] for band in range(len(AGE_BANDS))]

    def measure(self, scores: Floats | None, floor: float) -> tuple[list[float], Rows]:
        """The metrics, then NDCG in each age band, NaN where undefined; and the items of the list."""
        # Rounded as served lists are, so that float noise does not win a tie.
        count = len(self.items)
        scores = np.full(count, -np.inf, np.float32) if scores is None else rounded(scores, self.items)
        if count > MAX_RANK:
            floor = max(floor, float(np.partition(scores, -MAX_RANK - 1)[-MAX_RANK - 1]))
        ranked = scores > floor
        listed = self.items[top(scores, floor, ranked, self._order, self._order, self._limit)]
        ranks = ranks_of(scores, floor, ranked, self._relevant)
        values = accuracy(ranks, self._cutoffs)
        values.append(len(listed) / min(self._limit, count))
        values.append(self._popularity[listed].sum() / len(listed) if len(listed) else np.nan)

        ranked[self._relevant] = False  # a hit of another age neither helps nor hinders
        for relevant in self._by_age:
            if not len(relevant):
                values.append(np.nan)
            elif ranks[0] > self._limit:
                values.append(0.0)
            else:
                values.append(ndcg(ranks_of(scores, floor, ranked, relevant), self._limit))
        return values, listed
