"""The metrics of one method's scores on one test case."""

from collections.abc import Sequence

import numpy as np

from app.evaluation.cases import EvalCase
from app.evaluation.options import MAX_RANK, Options
from app.numerics.arrays import DAY, Doubles, Floats, Mask, Rows
from app.numerics.ranking_metrics import dcg, ndcg, ranks_of
from app.numerics.topn import rounded, top

AT_CUTOFF = ("precision", "recall", "success", "dcg", "ndcg")
AGE_BANDS = {"under 3 days": 3 * DAY, "3 to 14 days": 14 * DAY, "14 to 60 days": 60 * DAY, "older": np.inf}

Tier = tuple[Floats, float, Mask]
"""Scores, their floor, and the items that they rank."""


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
        self._all, self._is_other = np.ones((2, len(self.items)), bool)
        self._is_other[self._relevant] = False
        self._popularity, self._limit, self._cutoffs = popularity, options.limit, options.cutoffs
        bands = np.searchsorted(list(AGE_BANDS.values()), case.ages, "right")
        self._by_age = [self._relevant[bands == band] for band in range(len(AGE_BANDS))]

    def _ranked(self, scores: Floats | None, floor: float, among: Mask) -> Tier:
        # Rounded as served lists are, so that float noise does not win a tie.
        count = len(self.items)
        scores = np.full(count, -np.inf, np.float32) if scores is None else rounded(scores, self.items)
        return scores, floor, among & (scores > floor)

    def _tiers(self, scores: Floats | None, floor: float, fallback: Floats | None) -> list[Tier]:
        """As in a served list, the fallback ranks what the method has no evidence for."""
        own = self._ranked(scores, floor, self._all)
        return [own] if fallback is None or own[2].all() else [own, self._ranked(fallback, 0.0, ~own[2])]

    def _ranks(self, tiers: list[Tier], relevant: Rows) -> Doubles:
        """Ascending. The case's other relevant items neither help nor hinder."""
        ranks, found, ahead = np.full(len(relevant), np.inf), 0, 0
        for scores, floor, ranked in tiers:
            others, theirs = ranked & self._is_other, relevant[ranked[relevant]]
            if len(theirs):
                ranks[found : found + len(theirs)] = ahead + found + ranks_of(scores, floor, others, theirs)
            found, ahead = found + len(theirs), ahead + int(np.count_nonzero(others))
        ranks[ranks > MAX_RANK] = np.inf
        return ranks

    def ndcg(self, scores: Floats | None, floor: float, fallback: Floats | None = None) -> float:
        return ndcg(self._ranks(self._tiers(scores, floor, fallback), self._relevant), self._limit)

    def measure(
        self, scores: Floats | None, floor: float, fallback: Floats | None = None
    ) -> tuple[list[float], Rows]:
        """The metrics, then NDCG in each age band, NaN where undefined; and the items of the list."""
        tiers = self._tiers(scores, floor, fallback)
        parts = [top(*tier, self._order, self._order, self._limit) for tier in tiers]
        listed, ranks = self.items[np.concatenate(parts)[: self._limit]], self._ranks(tiers, self._relevant)
        values = accuracy(ranks, self._cutoffs)
        values.append(len(parts[0]) / min(self._limit, len(self.items)))
        values.append(self._popularity[listed].sum() / len(listed) if len(listed) else np.nan)
        for relevant in self._by_age:
            if not len(relevant):
                values.append(np.nan)
            elif ranks[0] > self._limit:
                values.append(0.0)
            else:
                is_all = len(relevant) == len(ranks)
                values.append(ndcg(ranks if is_all else self._ranks(tiers, relevant), self._limit))
        return values, listed
