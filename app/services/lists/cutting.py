"""From scores to a list: filters, paging, caps, slots for new campaigns, and labels."""

import binascii
import math
from base64 import b64decode, urlsafe_b64encode
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from app.domain.errors import InvalidError
from app.domain.options import MAX_LIMIT, NEW_HOURS, Filters, ListOptions
from app.models.arrays import UNKNOWN, Mask, Rows
from app.models.scoring import Reason
from app.models.trending import Trending
from app.services.lists.asking import Scored, rows_of
from app.services.view.catalogue import MARK
from app.services.view.people import NO_TASTE
from app.services.view.view import Moment

FALLBACK = "trending"
HOUR = 3600.0
MOST_REASONS = 3


def source_of(at: Moment, model: str) -> str:
    """The default is the trending list when that validates best, and must then say so."""
    return FALLBACK if type(at.frame.scorers.get(model)) is Trending else model


class Listing(NamedTuple):
    scored: Scored
    positions: Rows
    scores: list[float]
    placed: int  # how many, from the front, the model placed; the fallback placed the rest
    next_cursor: str | None

    def project_ids(self) -> list[str]:
        ids = self.scored.at.frame.layout.ids
        return [ids[position] for position in self.positions.tolist()]

    def sources(self) -> list[str]:
        personal = 0 if self.is_fallback() else self.placed
        return [self.scored.model] * personal + [FALLBACK] * (len(self.scores) - personal)

    def is_fallback(self) -> bool:
        return not self.placed or source_of(self.scored.at, self.scored.model) == FALLBACK

    def reasons(self) -> list[list[Reason]]:
        placed, filled = self.positions[: self.placed], self.positions[self.placed :]
        found = self.scored.explain(placed) if len(placed) else []
        found += self.scored.at.frame.scorers[FALLBACK].backer_reasons(NO_TASTE, filled)
        return [reasons[:MOST_REASONS] for reasons in found]


def narrow(at: Moment, eligible: Mask, filters: Filters) -> None:
    """Take what the filters reject out of `eligible`."""
    view, frame, now = at
    projects, rows = frame.board.projects, frame.board.project_rows
    for wanted, names, codes in (
        (filters.category, view.catalogue.categories, projects.category),
        (filters.location, view.catalogue.places, projects.location),
    ):
        if wanted:
            eligible &= np.isin(codes[rows], list({names.row(name.strip()) for name in wanted} - {UNKNOWN}))
    if filters.ending_within_hours is not None:
        eligible &= projects.closes[rows] <= now + filters.ending_within_hours * HOUR
    if filters.min_hours_left is not None:
        eligible &= projects.closes[rows] >= now + filters.min_hours_left * HOUR
    if filters.exclude:
        frame.selector.strike(eligible, rows_of(at, filters.exclude))


def cut(scored: Scored, options: ListOptions) -> Listing:
    """Exactly min(limit, eligible) items, best first. The pages of one list end at MAX_LIMIT items."""
    if options.narrows:
        narrow(scored.at, scored.eligible, options)
    # A cursor names what has been shown, not an offset, so pledges between pages cannot repeat or skip.
    shown = _skip_shown(scored, options.cursor) if options.cursor else b""
    frame, left = scored.at.frame, MAX_LIMIT - len(shown) // MARK.itemsize
    limit = min(options.limit, left)
    wanted = len(scored.eligible) if options.reshapes else limit
    positions, scores, placed = frame.selector.best(scored.scores, scored.floor, scored.eligible, wanted)
    if options.reshapes:
        kept = _reshaped(scored, positions, options, limit)
        positions, scores, placed = positions[kept], scores[kept], int(np.searchsorted(kept, placed))
    shown += frame.layout.marks.take(positions).tobytes()
    more = len(positions) == limit < left
    next_cursor = urlsafe_b64encode(shown).rstrip(b"=").decode() if more else None
    return Listing(scored, positions, scores.tolist(), placed, next_cursor)


def rerank(scored: Scored, project_ids: Collection[str], filters: Filters) -> Listing:
    """All of these projects that are eligible, in the order that a list would have them."""
    selector, others = scored.at.frame.selector, np.ones_like(scored.eligible)
    selector.strike(others, rows_of(scored.at, project_ids))
    scored.eligible[others] = False
    narrow(scored.at, scored.eligible, filters)
    positions, scores, placed = selector.best(scored.scores, scored.floor, scored.eligible, len(project_ids))
    return Listing(scored, positions, scores.tolist(), placed, None)


def _skip_shown(scored: Scored, cursor: str) -> bytes:
    try:
        shown = b64decode(cursor + "=" * (-len(cursor) % 4), altchars=b"-_", validate=True)
        marks = np.frombuffer(shown, MARK)
    except (binascii.Error, ValueError):
        marks = None
    if marks is None or len(marks) >= MAX_LIMIT:
        raise InvalidError("cursor: it is not the next_cursor of a list")
    scored.eligible[np.isin(scored.at.frame.layout.marks, marks)] = False
    return shown


def _reshaped(scored: Scored, ranking: Rows, options: ListOptions, limit: int) -> Rows:
    """The places in a full ranking to keep, ascending."""
    projects, rows = scored.at.frame.board.projects, scored.at.frame.board.project_rows[ranking]
    caps = [
        (cap, codes[rows].tolist(), Counter[int]())
        for cap, codes in (
            (options.max_per_creator, projects.creator),
            (options.max_per_category, projects.category),
        )
        if cap
    ]
    kept: set[int] = set()

    def take(allowed: Mask, up_to: int, capped: bool) -> None:
        for place in np.flatnonzero(allowed).tolist():
            if len(kept) >= up_to:
                return
            full = capped and any(
                codes[place] != UNKNOWN and used[codes[place]] >= cap for cap, codes, used in caps
            )
            if not full and place not in kept:
                kept.add(place)
                for _, codes, used in caps:
                    used[codes[place]] += 1

    everything = np.ones(len(ranking), bool)
    new_slots = math.ceil(round(options.new_share * limit, 6))
    take(projects.opens[rows] >= scored.at.now - NEW_HOURS * HOUR, new_slots, capped=True)
    take(everything, limit, capped=True)
    take(everything, limit, capped=False)
    return np.array(sorted(kept), np.int32)
