"""A model's scores for a history or a group, where a shortlist of the candidates is enough."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple, TypeVar

import numpy as np

from app.data.history import GroupQuery, History
from app.data.selection import DEPTHS, Selector
from app.models.ranker.scorer import RankerScorer
from app.models.registry import Scorers
from app.models.trending import Trending
from app.numerics.arrays import UNKNOWN, Floats
from app.serving.history_store import NO_ROWS, NO_TIMES

RETRIEVING = "default", "trending"  # the other models always score every candidate

Made = TypeVar("Made", bound=tuple[object, ...])


class Narrowing(NamedTuple):
    selector: Selector  # for the shortlist, which the arrays cover
    scores: Floats | None  # None: the model knows nothing of the caller
    fallback: Floats
    bar: float  # in the fallback's units if there are no scores


def shortlisted(
    scorers: Scorers, selector: Selector, model: str, query: History | GroupQuery, attempt: int
) -> Narrowing | None:
    """Each attempt goes deeper. None says to score every candidate."""
    scorer, fallback = scorers[model], scorers.fallback(model)
    if model not in RETRIEVING or attempt >= len(DEPTHS):
        return None
    if isinstance(scorer, Trending):
        leaders = selector.leaders(scorer.scores, DEPTHS[attempt])
        narrowed, scores = selector.narrowed(leaders)
        return Narrowing(narrowed, scores, scores, leaders.bar)
    assert isinstance(scorer, RankerScorer)
    if isinstance(query, History):
        found = scorer.shortlist(query, DEPTHS[attempt])
    else:
        found = None if attempt else scorer.group_shortlist(query)
    if found is None:
        return None
    if found.scores is None:
        narrowed, scores = selector.narrowed(leaders := selector.leaders(fallback.scores, DEPTHS[attempt]))
        return Narrowing(narrowed, None, scores, leaders.bar)
    narrowed, scores = selector.narrowed(found)
    return Narrowing(narrowed, scores, narrowed.take(fallback.scores), found.bar)


def first_enough(attempt: Callable[[int], Made | None]) -> Made:
    """`attempt` gives None where its shortlist has too few. The last has every candidate, and never does."""
    return next(filter(None, map(attempt, count())))


def prepare(scorers: Scorers, selector: Selector) -> None:
    """Make what all the shortlists of a state share, and compile their kernels, so that no request has to."""
    somebody = History(UNKNOWN, np.zeros(1, np.int32), np.zeros(1), UNKNOWN)
    shortlisted(scorers, selector, "default", somebody, 0)
    for model in RETRIEVING:
        for attempt in range(len(DEPTHS)):
            shortlisted(scorers, selector, model, History(UNKNOWN, NO_ROWS, NO_TIMES, UNKNOWN), attempt)
