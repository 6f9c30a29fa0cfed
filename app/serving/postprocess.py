"""From scores to a list: filters, paging, caps, slots for new campaigns, and labels."""

import binascii
import math
from base64 import b64decode, urlsafe_b64encode
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from app.domain.clauses import parse_clause
from app.domain.errors import InvalidError
from app.domain.options import MAX_LIMIT, NEW_HOURS, Filters, ListOptions
from app.models.scorer import Reason
from app.models.trending import Trending
from app.numerics.arrays import UNKNOWN, Mask, Rows
from app.serving.backer_store import NO_HISTORY
from app.serving.catalogue import ID_HASH
from app.serving.scoring import Scored, rows_of
from app.serving.view import RequestContext, View

FALLBACK = "trending"
IS_NEW = parse_clause(f"hours_open<={NEW_HOURS}")
MOST_REASONS = 3


def source_of(context: RequestContext, model: str) -> str:
    """The default is the trending list when that validates best, and must then say so."""
    return FALLBACK if type(context.state.scorers.get(model)) is Trending else model


class RankedList(NamedTuple):
    scored: Scored
    indices: Rows
    scores: list[float]
    placed: int  # how many, from the front, the model placed; the fallback placed the rest
    next_cursor: str | None

    def project_ids(self) -> list[str]:
        ids = self.scored.context.state.index.ids
        return [ids[index] for index in self.indices.tolist()]

    def sources(self) -> list[str]:
        personal = 0 if self.is_fallback() else self.placed
        return [self.scored.model] * personal + [FALLBACK] * (len(self.scores) - personal)

    def is_fallback(self) -> bool:
        return not self.placed or source_of(self.scored.context, self.scored.model) == FALLBACK

    def reasons(self) -> list[list[Reason]]:
        placed, filled = self.indices[: self.placed], self.indices[self.placed :]
        found = self.scored.explain(placed) if len(placed) else []
        found += self.scored.context.state.scorers.fallback(self.scored.model).backer_reasons(
            NO_HISTORY, filled
        )
        if (view := self.scored.context.view).deleted_projects:
            found = [_without_deleted(view, reasons) for reasons in found]
        return [reasons[:MOST_REASONS] for reasons in found]


def _without_deleted(view: View, reasons: list[Reason]) -> list[Reason]:
    def may_name(row: int) -> bool:
        return row == UNKNOWN or view.catalogue.ids.id(row) not in view.deleted_projects

    kept = (reason for reason in reasons if may_name(reason.project_row))
    return [reason._replace(typical_rows=tuple(filter(may_name, reason.typical_rows))) for reason in kept]


def apply_filters(context: RequestContext, eligible: Mask, filters: Filters) -> None:
    """Take what the filters reject out of `eligible`."""
    if clauses := filters.clauses:
        eligible &= context.state.columns.mask(clauses, context.now)
    if filters.exclude:
        context.state.selector.exclude(eligible, rows_of(context, filters.exclude))


def top_n(scored: Scored, options: ListOptions) -> RankedList:
    """Exactly min(limit, eligible) items, best first. The pages of one list end at MAX_LIMIT items."""
    apply_filters(scored.context, scored.eligible, options)
    # A cursor names what has been shown, not an offset, so pledges between pages cannot repeat or skip.
    shown = _skip_shown(scored, options.cursor) if options.cursor else b""
    state, left = scored.context.state, MAX_LIMIT - len(shown) // ID_HASH.itemsize
    limit = min(options.limit, left)
    wanted = len(scored.eligible) if options.needs_full_ranking else limit
    indices, scores, placed = scored.best(scored.eligible, wanted)
    if options.needs_full_ranking:
        kept = _with_caps_and_slots(scored, indices, options, limit)
        indices, scores, placed = indices[kept], scores[kept], int(np.searchsorted(kept, placed))
    shown += state.index.hashes.take(indices).tobytes()
    more = len(indices) == limit < left
    next_cursor = urlsafe_b64encode(shown).rstrip(b"=").decode() if more else None
    return RankedList(scored, indices, scores.tolist(), placed, next_cursor)


def rerank(scored: Scored, project_ids: Collection[str], filters: Filters) -> RankedList:
    """All of these projects that are eligible, in the order that a list would have them."""
    others = np.ones(len(scored.eligible), bool)
    scored.context.state.selector.exclude(others, rows_of(scored.context, project_ids))
    eligible = scored.eligible & ~others
    apply_filters(scored.context, eligible, filters)
    indices, scores, placed = scored.best(eligible, len(project_ids))
    return RankedList(scored, indices, scores.tolist(), placed, None)


def _skip_shown(scored: Scored, cursor: str) -> bytes:
    try:
        shown = b64decode(cursor + "=" * (-len(cursor) % 4), altchars=b"-_", validate=True)
        hashes = np.frombuffer(shown, ID_HASH)
    except (binascii.Error, ValueError):
        hashes = None
    if hashes is None or len(hashes) >= MAX_LIMIT:
        raise InvalidError("cursor: it is not the next_cursor of a list")
    scored.eligible[np.isin(scored.context.state.index.hashes, hashes)] = False
    return shown


def _with_caps_and_slots(scored: Scored, ranking: Rows, options: ListOptions, limit: int) -> Rows:
    """The ranks in a full ranking to keep, ascending."""
    columns = scored.context.state.columns
    limits = {"creator": options.max_per_creator, "category": options.max_per_category}
    caps = [
        (cap, columns.of_projects(name)[ranking].tolist(), Counter[int]())
        for name, cap in limits.items()
        if cap
    ]
    kept: set[int] = set()

    def take(allowed: Mask, up_to: int, capped: bool) -> None:
        for rank in np.flatnonzero(allowed).tolist():
            if len(kept) >= up_to:
                return
            full = capped and any(
                codes[rank] != UNKNOWN and used[codes[rank]] >= cap for cap, codes, used in caps
            )
            if not full and rank not in kept:
                kept.add(rank)
                for _, codes, used in caps:
                    used[codes[rank]] += 1

    everything = np.ones(len(ranking), bool)
    new_slots = math.ceil(round(options.new_share * limit, 6))
    take(columns.mask((IS_NEW,), scored.context.now)[ranking], new_slots, capped=True)
    take(everything, limit, capped=True)
    take(everything, limit, capped=False)
    return np.array(sorted(kept), np.int32)
