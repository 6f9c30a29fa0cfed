"""A page: several lists for one caller, with no project in two of them."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from app.domain.options import MAX_LIMIT, Filters, GroupOptions
from app.serving.plans import Plan
from app.serving.postprocess import RankedList, apply_filters, cursor_of, top_n
from app.serving.scoring import Scored, rows_of
from app.serving.view import RequestContext


def _remembering(scored: Scored) -> Scored:
    """So that lists which need more than the first shortlist share that too."""
    some = scored.shortlisted
    return scored if some is None else scored._replace(shortlisted=some._replace(again=cache(some.again)))


def fill_page(
    context: RequestContext, plans: Sequence[Plan[GroupOptions]], filters: Filters
) -> list[RankedList]:
    """Earlier lists choose first. Each model scores once, however many lists it serves."""
    state = context.state
    scores: dict[object, Scored] = {}
    lists: list[RankedList] = []
    unused = np.ones(len(state.candidates), bool)
    apply_filters(context, unused, filters)
    if subjects := [plan.caller.similar_to for plan in plans if plan.caller.similar_to is not None]:
        state.selector.exclude(unused, rows_of(context, subjects))
    for plan in plans:
        key = plan.model, plan.caller.similar_to, plan.options.aggregation, plan.options.exclude_backed
        if (scored := scores.get(key)) is None:
            scored = scores[key] = _remembering(plan.score(context))
        lists.append(top_n(scored.among(unused), plan.options, plan.shelf, plan.caller, with_cursor=False))
        unused.put(lists[-1].indices, False)
    # The next page of any list must not repeat the others either.
    shown = state.index.hashes.take(np.concatenate([ranked.indices for ranked in lists]))
    cursor = cursor_of(shown.tobytes()) if len(shown) < MAX_LIMIT else None
    return [
        RankedList(*ranked[:4], cursor, ranked.promoted)
        if len(ranked.scores) == plan.options.limit
        else ranked
        for ranked, plan in zip(lists, plans, strict=True)
    ]
