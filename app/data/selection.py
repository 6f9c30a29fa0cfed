"""The one eligibility rule, and top-N selection among the eligible candidates."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from app.data.candidates import Candidates
from app.domain.options import ExcludeBacked
from app.numerics.arrays import UNKNOWN, Floats, Mask, Offsets, Rows, joined, kernel
from app.numerics.topn import rounded, top

_NO_SCORES = np.empty(0, np.float32)


@kernel(inline="always")
def _exclude(mask: Mask, index_of: Rows, project_rows: Rows) -> None:
    for project_row in project_rows:
        if project_row < len(index_of) and index_of[project_row] >= 0:
            mask[index_of[project_row]] = False


@kernel(inline="always")
def _for_caller(mask: Mask, creators: Rows, index_of: Rows, excluded_rows: Rows, creator: int) -> None:
    if creator != UNKNOWN:
        for index in range(len(mask)):
            mask[index] &= creators[index] != creator
    _exclude(mask, index_of, excluded_rows)


@kernel()
def _eligible(is_open: Mask, creators: Rows, index_of: Rows, excluded_rows: Rows, creator: int) -> Mask:
    mask = is_open.copy()
    _for_caller(mask, creators, index_of, excluded_rows, creator)
    return mask


@kernel()
def _for_members(
    mask: Mask, creators: Rows, index_of: Rows, indptr: Offsets, excluded_rows: Rows, own: Rows, enough: int
) -> None:
    """Exclude what at least `enough` of the members have backed or own."""
    counts = np.zeros(len(mask), np.int32)
    for member, creator in enumerate(own):
        for index in range(len(mask) if creator != UNKNOWN else 0):
            counts[index] += creators[index] == creator
        for edge in range(indptr[member], indptr[member + 1]):
            index = index_of[excluded_rows[edge]]
            if index >= 0 and (creator == UNKNOWN or creators[index] != creator):
                counts[index] += 1
    for index in range(len(mask)):
        mask[index] &= counts[index] < enough


@kernel()
def _best(
    scores: Floats, floor: float, fallback: Floats, mask: Mask, id_order: Rows, by_id: Rows, limit: int
) -> tuple[Rows, Floats, int]:
    """Empty `scores` say that the model knows nothing."""
    placed = top(scores, floor, mask, id_order, by_id, limit)
    if len(placed) == limit:
        return placed, rounded(scores, placed), limit
    rest = mask.copy()
    for index in placed:
        rest[index] = False
    filled = top(fallback, 0.0, rest, id_order, by_id, limit - len(placed))
    if not len(placed):
        return filled, rounded(fallback, filled) * np.float32(len(scores) == 0), 0
    # The fallback's items get the model's own "no evidence", so that the scores of a list never rise.
    values = rounded(scores, placed)
    lowest = np.full(len(filled), min(values[-1], np.float32(0.0)), np.float32)
    return np.concatenate((placed, filled)), np.concatenate((values, lowest)), len(placed)


class Lists(NamedTuple):
    """The lists of many callers. Those that are short end in UNKNOWN."""

    indices: Rows  # (callers, limit)
    scores: Floats  # (callers, limit)
    placed: Rows  # (callers,)

    @classmethod
    def blank(cls, callers: int, limit: int) -> "Lists":
        shape = callers, limit
        return cls(
            np.full(shape, UNKNOWN, np.int32), np.zeros(shape, np.float32), np.zeros(callers, np.int32)
        )


class Exclusions(NamedTuple):
    """What eligibility needs to know of many callers."""

    indptr: Offsets  # (callers + 1,)
    excluded_rows: Rows
    creators: Rows  # (callers,)

    @classmethod
    def of(cls, exclusions: Sequence[tuple[Rows, int]]) -> "Exclusions":
        indptr, rows = joined([np.empty(0, np.int32), *(rows for rows, _ in exclusions)])
        return cls(indptr[1:], rows, np.array([creator for _, creator in exclusions], np.int32))

    def with_more(self, indptr: Offsets, project_rows: Rows) -> "Exclusions":
        """Takes more rows for each caller, in CSR form."""
        if not len(project_rows):
            return self
        rows = np.insert(self.excluded_rows, np.repeat(self.indptr[1:], np.diff(indptr)), project_rows)
        return Exclusions(self.indptr + indptr, rows, self.creators)


@kernel()
def _best_of_many(
    scores: Floats,
    known: Mask,
    floor: float,
    base_mask: Mask,
    exclusions: Exclusions,
    first: int,
    lists: Lists,
    selector: Any,
) -> None:
    creators, index_of, fallback, id_order, by_id = selector
    mask, (indptr, excluded_rows, own) = np.empty_like(base_mask), exclusions
    for at in range(len(known)):
        caller = first + at
        for index in range(len(mask)):
            mask[index] = base_mask[index]
        _for_caller(mask, creators, index_of, excluded_rows[indptr[caller] : indptr[caller + 1]], own[caller])
        theirs = scores[at, : len(mask) if known[at] else 0]
        indices, values, placed = _best(
            theirs, floor, fallback, mask, id_order, by_id, lists.indices.shape[1]
        )
        lists.placed[caller] = placed
        for place in range(len(indices)):
            lists.indices[caller, place], lists.scores[caller, place] = indices[place], values[place]


class Selector:
    """Applies eligibility and selects the top N, for one set of candidates."""

    def __init__(self, candidates: Candidates) -> None:
        rows, projects = candidates.project_rows, candidates.projects
        self.index_of = candidates.index_of
        self._open_at, self._is_open = partial(projects.is_open, rows), candidates.is_open
        # No candidate opens or closes between these times.
        times, now = np.concatenate((projects.opens[rows], projects.closes[rows])), candidates.now
        self._since = float(times.max(initial=-np.inf, where=times <= now))
        self._until = float(times.min(initial=np.inf, where=times > now))
        self._creators = projects.creator[rows]
        self._by_id = np.argsort(candidates.id_order).astype(np.int32)
        self._id_order = np.argsort(self._by_id).astype(np.int32)

    def eligible(self, now: float, backed_rows: Rows, creator: int = UNKNOWN) -> Mask:
        """Open by the clock, not already backed, and not the caller's own; shape (candidates,)."""
        is_open = self._is_open if self._since <= now < self._until else self._open_at(now)
        return _eligible(is_open, self._creators, self.index_of, backed_rows, creator)

    def eligible_for_group(
        self, now: float, chosen_rows: Rows, members: Exclusions, exclude_backed: ExcludeBacked = "all"
    ) -> Mask:
        """The same rule, given what every member backed and created, unknown ones too.

        A project goes when the group chose it, or when all (or any) of the members backed or own it.
        """
        mask = self.eligible(now, chosen_rows)
        enough = max(len(members.creators), 1) if exclude_backed == "all" else 1
        _for_members(mask, self._creators, self.index_of, *members, enough)
        return mask

    def exclude(self, mask: Mask, project_rows: Rows) -> None:
        """Take these projects out of a mask."""
        _exclude(mask, self.index_of, project_rows)

    def mask_of(self, project_rows: Rows) -> Mask:
        _exclude(others := np.ones(len(self._creators), bool), self.index_of, project_rows)
        return ~others

    def best(
        self, scores: Floats | None, floor: float, fallback: Floats, mask: Mask, limit: int
    ) -> tuple[Rows, Floats, int]:
        """Exactly min(limit, eligible) indices, their scores, and how many of them the model placed.

        `fallback`, which is positive, places the rest.
        """
        known = _NO_SCORES if scores is None else scores
        return _best(known, float(floor), fallback, mask, self._id_order, self._by_id, limit)

    def best_of_many(
        self,
        scores: Floats,
        known: Mask,
        floor: float,
        fallback: Floats,
        base_mask: Mask,
        exclusions: Exclusions,
        first: int,
        lists: Lists,
    ) -> None:
        """Fill in the lists of the callers from `first` on, given their rows of scores.

        `base_mask` is what a caller who has backed nothing would be eligible for.
        """
        arrays = self._creators, self.index_of, fallback, self._id_order, self._by_id
        _best_of_many(scores, known, float(floor), base_mask, exclusions, first, lists, arrays)
