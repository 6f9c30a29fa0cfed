"""A shelf's rules. They change scores and positions, and never what is eligible."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from app.domain.errors import InvalidError
from app.domain.shelves import MAX_FACTOR, Shelf
from app.models.own_projects import TIE
from app.numerics.arrays import Floats, Mask
from app.serving.scoring import Scored
from app.serving.view import RequestContext

MOST_LIFT = 2 * math.log(MAX_FACTOR)  # of all the rules together, so that no score overflows or becomes 0


def _lifts(scored: Scored, shelf: Shelf) -> Iterator[tuple[Floats, float]]:
    """Each with the most that it gives any candidate."""
    (_, state, now), take = scored.context, scored.selector.take
    for boost in shelf.boosts:
        if boost.applies_at(now):
            # Its names were known when it was stored. Losing one since must not take the shelf down.
            with suppress(InvalidError):
                lift = math.log(boost.factor)
                yield take(state.columns.mask(boost.clauses, now)) * np.float32(lift), max(lift, 0.0)
    if shelf.funding_impact:
        lifts = state.columns.forecasts.lift(shelf.funding_impact)
        yield take(lifts), float(lifts.max(initial=0.0)) if scored.shortlisted else math.inf


def adjusted(scored: Scored, shelf: Shelf) -> Scored:
    """The one place where a shelf changes scores. A lift is the log of a factor, for each candidate.

    Of a shortlist, what a lift could put behind a candidate outside it stops being eligible.
    """
    if not (shelf.boosts or shelf.funding_impact) or not (found := list(_lifts(scored, shelf))):
        return scored
    lifts, most = zip(*found, strict=True)
    lift = lifts[0] if len(lifts) == 1 else np.clip(np.sum(lifts, axis=0), -MOST_LIFT, MOST_LIFT)
    scored = _lifted(scored, lift)
    if some := scored.shortlisted:
        reach = min(sum(most), MOST_LIFT)
        if scored.scores is not None and scored.floor == -np.inf:
            scored.eligible[scored.scores <= some.bar + reach] = False
        else:
            scored.eligible[scored.fallback() <= some.bar * math.exp(reach) * (1 + TIE)] = False
    return scored


def _lifted(scored: Scored, lift: Floats) -> Scored:
    """A model with no floor scores in logarithms. The others, and every fallback, score in plain numbers."""
    scores, fallback = scored.scores, scored.adjusted_fallback
    in_logs = scores is not None and scored.floor == -np.inf
    if not in_logs or scored.context.state.is_amended:  # otherwise the model places every candidate
        fallback = scored.fallback() * (factor := np.exp(lift))
    if scores is not None:
        scores = scores + lift if in_logs else scores * factor
    return scored._replace(scores=scores, adjusted_fallback=fallback, boosted=lift > 0)


def pinned(context: RequestContext, shelf: Shelf, eligible: Mask, limit: int) -> dict[int, int]:
    """The place, from 0 and under `limit`, of each candidate index that is pinned. Earlier rules win."""
    places: dict[int, int] = {}
    index_of = context.state.selector.index_of
    for pin in shelf.pins:
        row = context.view.catalogue.ids.row(pin.project_id)
        index = index_of.item(row) if 0 <= row < len(index_of) else -1
        if index >= 0 and eligible[index] and index not in places and pin.applies_at(context.now):
            place = pin.position - 1
            while place in places.values():
                place += 1
            if place < limit:
                places[index] = place
    return places
