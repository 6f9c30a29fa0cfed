"""From scores to a list: filters, a shelf's rules, paging, and labels."""

import binascii
from base64 import b64decode, urlsafe_b64encode
from collections.abc import Collection, Mapping
from itertools import compress
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from app.data.selection import Selector
from app.domain.errors import InvalidError
from app.domain.options import MAX_LIMIT, Filters, ListOptions
from app.domain.shelves import Shelf
from app.models.scorer import Reason
from app.numerics.arrays import UNKNOWN, Floats, Mask, Rows
from app.serving.backer_store import NO_HISTORY
from app.serving.evidence import with_evidence
from app.serving.rotation import seed_of
from app.serving.rules import adjusted, pinned
from app.serving.scoring import ANYONE, Caller, Scored, rows_of
from app.serving.shortlisting import first_enough
from app.serving.slots import choose
from app.serving.state import ID_HASH
from app.serving.view import RequestContext, View

FALLBACK = "trending"
PINNED, BOOSTED, NEW = PROMOTIONS = "pinned", "boosted", "new"
MOST_REASONS = 3


class RankedList(NamedTuple):
    scored: Scored
    indices: Rows
    scores: list[float]
    by_model: list[bool]  # whether the model ranked each one; the fallback ranked the rest
    next_cursor: str | None = None
    promoted: Mapping[int, str] = MappingProxyType({})  # by candidate index: what placed it instead

    def project_ids(self) -> list[str]:
        ids = self.scored.context.state.index.ids
        return [ids[index] for index in self.indices.tolist()]

    def sources(self) -> list[str]:
        model = self.scored.model
        sources = [model if by_model else FALLBACK for by_model in self.by_model]
        return list(map(self.promoted.get, self.indices.tolist(), sources)) if self.promoted else sources

    def is_fallback(self) -> bool:
        return not any(self.by_model) or self.scored.model == FALLBACK

    def reasons(self) -> list[list[Reason]]:
        scored, by_model = self.scored, np.array(self.by_model, bool)
        fallback = scored.context.state.scorers.fallback(scored.model)
        placed = iter(scored.explain(self.indices[by_model]) if by_model.any() else ())
        is_known = self.indices < len(fallback.scores)  # an amended state has more
        filled = iter(fallback.backer_reasons(NO_HISTORY, self.indices[~by_model & is_known]))
        found = [
            next(placed) if is_placed else next(filled) if has_any else []
            for is_placed, has_any in zip(self.by_model, is_known.tolist(), strict=True)
        ]
        if (view := scored.context.view).deleted_projects:
            found = [_without_deleted(view, reasons) for reasons in found]
        state, indices = scored.context.state, self.indices.tolist()
        return [with_evidence(state, *item)[:MOST_REASONS] for item in zip(indices, found, strict=True)]


def _without_deleted(view: View, reasons: list[Reason]) -> list[Reason]:
    def may_name(row: int) -> bool:
        return row == UNKNOWN or view.catalogue.ids.id(row) not in view.deleted_projects

    kept = (reason for reason in reasons if may_name(reason.project_row))
    return [reason._replace(typical_rows=tuple(filter(may_name, reason.typical_rows))) for reason in kept]


def apply_filters(
    context: RequestContext,
    eligible: Mask,
    filters: Filters,
    shelf: Shelf | None = None,
    selector: Selector | None = None,
) -> None:
    """Take what the filters or the shelf reject out of `eligible`. Neither can undo the other.

    `selector` is the one that made `eligible`, where that covers only a shortlist.
    """
    selector = selector or context.state.selector
    if clauses := filters.clauses:
        eligible &= selector.take(context.state.columns.mask(clauses, context.now))
    if filters.exclude:
        selector.exclude(eligible, rows_of(context, filters.exclude))
    if shelf is not None and (clauses := shelf.all_clauses):
        eligible &= selector.take(context.state.columns.mask(clauses, context.now))


def needs_choosing(options: ListOptions) -> bool:
    """Whether something other than the scores may decide what is in the list."""
    return bool(options.max_per_creator or options.max_per_category or options.new_share)


def top_n(
    scored: Scored,
    options: ListOptions,
    shelf: Shelf | None = None,
    caller: Caller = ANYONE,
    with_cursor: bool = True,
) -> RankedList:
    """Exactly min(limit, eligible) items, best first. The pages of one list end at MAX_LIMIT items."""
    if scored.shortlisted and (options.new_share or (shelf and shelf.pins)):
        scored = scored.whole()  # these place campaigns whatever their scores
    if scored.shortlisted is None and (ranked := _top_n(scored, options, shelf, caller, with_cursor)):
        return ranked
    return first_enough(lambda attempt: _top_n(scored.at(attempt), options, shelf, caller, with_cursor))


def _top_n(
    scored: Scored, options: ListOptions, shelf: Shelf | None, caller: Caller, with_cursor: bool
) -> RankedList | None:
    """None if a shortlist has too few."""
    context, eligible, selector = scored.context, scored.eligible, scored.selector
    apply_filters(context, eligible, options, shelf, selector)
    # A cursor names what has been shown, not an offset, so pledges between pages cannot repeat or skip.
    shown = _skip_shown(scored, options.cursor) if options.cursor else b""
    left = MAX_LIMIT - len(shown) // ID_HASH.itemsize
    limit, pins = min(options.limit, left), {}
    drawn: Collection[int] = ()
    if shelf is not None:
        scored, pins = adjusted(scored, shelf), {} if shown else pinned(context, shelf, eligible, limit)
    if pins or needs_choosing(options):
        seed = seed_of(caller, options.seed, context.now) if options.new_share else 0
        kept, drawn = choose(scored, options, limit, pins, seed)
        eligible = np.zeros(len(eligible), bool)
        eligible.put(kept, True)
    indices, scores, placed = scored.best(eligible, limit)
    if len(indices) < limit and scored.shortlisted:
        return None
    next_cursor = None
    if with_cursor and len(indices) == limit < left:
        hashes = context.state.index.hashes.take(selector.candidate_indices(indices))
        next_cursor = cursor_of(shown + hashes.tobytes())
    return _labelled(scored, indices, scores, placed, next_cursor, pins, drawn)


def rerank(
    scored: Scored, project_ids: Collection[str] | None, filters: Filters, shelf: Shelf | None = None
) -> RankedList:
    """All of these projects that are eligible, in the order that a list would have them. None names all."""
    scored = scored.whole()
    context, pins, eligible = scored.context, {}, scored.eligible.copy()
    if project_ids is not None:
        eligible &= context.state.selector.mask_of(rows_of(context, project_ids))
    limit = len(eligible if project_ids is None else project_ids)
    apply_filters(context, eligible, filters, shelf)
    if shelf is not None:
        scored, pins = adjusted(scored, shelf), pinned(context, shelf, eligible, limit)
    return _labelled(scored, *scored.best(eligible, limit), None, pins, ())


def _labelled(
    scored: Scored,
    indices: Rows,
    scores: Floats,
    placed: int,
    next_cursor: str | None,
    pins: Mapping[int, int],
    drawn: Collection[int],
) -> RankedList:
    """Takes the items in the order of their scores, and moves the pinned ones to their places."""
    by_model = [True] * placed + [False] * (len(indices) - placed)
    is_boosted = None if scored.boosted is None else scored.boosted.take(indices)
    if scored.shortlisted:
        indices = scored.selector.candidate_indices(indices)
    if is_boosted is None and not pins and not drawn:
        return RankedList(scored, indices, scores.tolist(), by_model, next_cursor)
    listed = indices.tolist()
    boosted = () if is_boosted is None else compress(listed, is_boosted.tolist())
    promoted = dict.fromkeys(boosted, BOOSTED) | dict.fromkeys(drawn, NEW) | dict.fromkeys(pins, PINNED)
    if pins:
        order = [rank for rank, index in enumerate(listed) if index not in pins]
        # A pinned item takes its neighbour's score, so that the scores of a list still never rise.
        values = list(map(scores.item, order))
        for index in sorted(pins, key=pins.__getitem__):
            order.insert(place := pins[index], listed.index(index))
            values.insert(place, values[min(place, len(values) - 1)] if values else scores.item(0))
        return RankedList(
            scored, indices.take(order), values, [by_model[at] for at in order], next_cursor, promoted
        )
    return RankedList(scored, indices, scores.tolist(), by_model, next_cursor, promoted)


def cursor_of(id_hashes: bytes) -> str:
    return urlsafe_b64encode(id_hashes).rstrip(b"=").decode()


def _skip_shown(scored: Scored, cursor: str) -> bytes:
    try:
        shown = b64decode(cursor + "=" * (-len(cursor) % 4), altchars=b"-_", validate=True)
        hashes = np.frombuffer(shown, ID_HASH)
    except (binascii.Error, ValueError):
        hashes = None
    if hashes is None or len(hashes) >= MAX_LIMIT:
        raise InvalidError("cursor: it is not the next_cursor of a list")
    scored.eligible[np.isin(scored.selector.take(scored.context.state.index.hashes), hashes)] = False
    return shown
