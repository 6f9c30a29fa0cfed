"""Trying lists out: whom to try, what they backed, and a shelf before it is stored. Nothing is counted."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from app.data.vocabulary import Vocabulary
from app.domain.options import GroupOptions
from app.domain.rows import is_alias
from app.domain.shelves import Shelf
from app.numerics.arrays import Doubles, Rows
from app.serving.explanations import DropReason, why_dropped
from app.serving.plans import Plan
from app.serving.postprocess import PINNED, RankedList
from app.serving.scoring import Caller
from app.serving.view import RequestContext

SAMPLES, DRAWN = 6, 200
MOST_PROJECTS = 20

WhyUnplaced = Literal[DropReason, "not_in_effect", "no_place"]


def _samples(fitted: Vocabulary, newer: Sequence[str], size_of: Callable[[str], int]) -> dict[str, int]:
    """Some ids with their sizes, spread from the smallest size to the largest. Size 0 is left out."""
    rows = random.Random(0).sample(range(len(fitted)), min(DRAWN, len(fitted)))
    ids = {*map(fitted.id, rows), *newer}
    by_size = defaultdict(list)
    for one in sorted(ids):
        if not is_alias(one) and (size := size_of(one)):
            by_size[size].append(one)
    most = -(-SAMPLES // max(len(by_size), 1))  # of one size, since most backers have a single pledge
    sized = [(size, one) for size in sorted(by_size) for one in by_size[size][:most]]
    places = np.linspace(0, len(sized) - 1, min(SAMPLES, len(sized))).round().astype(int)
    return {sized[at][1]: sized[at][0] for at in places}


def sample_backers(context: RequestContext) -> dict[str, int]:
    """With how many projects each has backed. Nobody who opted out is among them."""
    view, state, _ = context
    store = view.backer_store

    def size_of(backer_id: str) -> int:
        return 0 if backer_id in store.merged else len(store.profile(backer_id, state).history.project_rows)

    return _samples(view.snapshot.names.backers, list(islice(store.backed.changes, DRAWN)), size_of)


def sample_groups(context: RequestContext) -> dict[str, int]:
    """With how many members each has."""
    store, names = context.view.backer_store, context.view.snapshot.names
    return _samples(names.groups, list(islice(store.members, DRAWN)), store.group_size)


class Backed(NamedTuple):
    total: int
    latest_ids: list[str]


def _backed(context: RequestContext, rows: Rows, times: Doubles) -> Backed:
    latest = rows[np.argsort(-times, kind="stable")[:MOST_PROJECTS]]
    return Backed(len(rows), list(map(context.view.catalogue.ids.id, latest.tolist())))


def backed_by(context: RequestContext, backer_id: str) -> Backed:
    view, state, _ = context
    row = view.snapshot.names.backers.row(backer_id)
    return _backed(context, *view.backer_store.backed.of(backer_id, row, len(state.selector.index_of)))


def chosen_by(context: RequestContext, group_id: str) -> Backed:
    return _backed(context, *context.view.backer_store.group(group_id, context.state)[1:])


def plan_preview(context: RequestContext, caller: Caller, shelf: Shelf) -> Plan[GroupOptions]:
    """As if the shelf were stored and no experiment ran. It has no name, so nothing can be counted for it."""
    if caller.backer_id is not None:
        caller = caller._replace(backer_id=context.view.backer_store.current_id(caller.backer_id))
    return Plan(caller, shelf.model or "default", GroupOptions(**shelf.options), shelf, None, None, None)


class UnplacedPin(NamedTuple):
    project_id: str
    reason: WhyUnplaced
    filter: str | None = None


def unplaced_pins(context: RequestContext, plan: Plan[GroupOptions], ranked: RankedList) -> list[UnplacedPin]:
    pins = plan.shelf.pins if plan.shelf else []
    listed = zip(ranked.project_ids(), ranked.sources(), strict=True)
    placed = {project_id for project_id, source in listed if source == PINNED}
    if not (ids := list(dict.fromkeys(pin.project_id for pin in pins if pin.project_id not in placed))):
        return []
    in_effect = {pin.project_id for pin in pins if pin.applies_at(context.now)}
    eligible = set(plan.rerank(context, ids).project_ids())
    return [
        UnplacedPin(one, "no_place" if one in in_effect else "not_in_effect")
        if one in eligible
        else UnplacedPin(*why_dropped(context, [one], plan)[0])
        for one in ids
    ]
