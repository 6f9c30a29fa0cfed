"""Ranking metrics. They start from ranks, so that ties earn no credit and unlisted projects are misses."""

import numpy as np

from app.numerics.arrays import Doubles, Floats, Mask, Rows


def ranks_of(scores: Floats | None, floor: float, eligible: Mask, relevant: Rows) -> Doubles:
    """The 1-based ranks of the relevant items, ascending. Each ranks behind the others that tie with it.

    A rank is infinite where the score is not above `floor`.
    """
    if scores is None:
        return np.full(len(relevant), np.inf)
    others = eligible.copy()
    others[relevant] = False
    best_first = -np.sort(-scores[relevant])
    ahead = (scores[others] >= best_first[:, None]).sum(axis=1)
    return np.where(best_first > floor, ahead + np.arange(1.0, len(relevant) + 1), np.inf)


def dcg(ranks: Doubles, limit: int) -> float:
    return float((1.0 / np.log2(ranks[ranks <= limit] + 1.0)).sum())


def ndcg(ranks: Doubles, limit: int) -> float:
    return dcg(ranks, limit) / dcg(np.arange(1.0, len(ranks) + 1), limit)


def standard_error(values: Doubles) -> float:
    """Of the mean; 0 for fewer than two values."""
    return float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0
