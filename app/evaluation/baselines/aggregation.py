"""Score aggregation: a group's scores from those of its members."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from app.data.history import GroupQuery, History
from app.numerics.arrays import UNKNOWN, Floats

Aggregate = Callable[[Floats], Floats]
"""From shape (members, candidates) to (candidates,)."""

DISAGREEMENT_WEIGHT = 0.2


def average(scores: Floats) -> Floats:
    return np.asarray(scores.mean(axis=0))


def least_misery(scores: Floats) -> Floats:
    return np.asarray(scores.min(axis=0))


def relevance_disagreement(scores: Floats) -> Floats:
    """A weighted mean score, less the mean absolute difference over pairs of members."""
    count = len(scores)
    # In sorted order, each score is the larger of a pair once for each one before it.
    signs = 2 * np.arange(count, dtype=np.float32) - (count - 1)
    disagreement = signs @ np.sort(scores, axis=0) / max(count * (count - 1) // 2, 1)
    return np.asarray((1 - DISAGREEMENT_WEIGHT) * average(scores) - DISAGREEMENT_WEIGHT * disagreement)


def as_one_backer(query: GroupQuery) -> History:
    """The group's own choices, as if one newcomer had backed them."""
    return History(UNKNOWN, query.project_rows, query.times, UNKNOWN)


class MemberAggregator(ABC):
    """Scores a group by aggregating its members' scores; with no known member, by its own choices."""

    floor = 0.0
    aggregate: Aggregate = staticmethod(average)

    @abstractmethod
    def backer(self, history: History) -> Floats | None: ...

    def group(self, query: GroupQuery) -> Floats | None:
        known = [scores for member in query.members if (scores := self.backer(member)) is not None]
        return self.aggregate(np.array(known)) if known else self.backer(as_one_backer(query))
