"""The one eligibility rule, and top-N selection among the eligible candidates."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from app.data.candidates import Candidates
from app.data.dataset import Projects
from app.domain.options import ExcludeBacked
from app.numerics.arrays import UNKNOWN, Floats, Mask, Offsets, Rows, inverse_index, joined, kernel
from app.numerics.buffers import Buffers
from app.numerics.topn import rounded, top

LEADERS = 128  # times the depth: the shortlist of a ranking that is the same for everyone
LEAST_TO_RETRIEVE = 12_000  # candidates; among fewer, a list scores them all
DEPTHS = 1, 4  # of the shortlists that a list tries before it does so

_NO_SCORES, _NO_ROWS = np.empty(0, np.float32), np.empty(0, np.int32)

Value = TypeVar("Value", bound=np.generic)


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


def _steady_times(projects: Projects, rows: Rows, now: float) -> tuple[float, float]:
    """The times around now between which none of these projects opens or closes."""
    times = np.concatenate((projects.opens[rows], projects.closes[rows]))
    return float(times[times <= now].max(initial=-np.inf)), float(times[times > now].min(initial=np.inf))


class Shortlist(NamedTuple):
    """The candidates that were worth scoring. No other is expected to score above `bar`."""

    indices: Rows
    scores: Floats | None  # None: the model knows nothing of the caller
    bar: float


class Selector:
    """Applies eligibility and selects the top N, for one set of candidates."""

    def __init__(self, candidates: Candidates) -> None:
        rows, projects = candidates.project_rows, candidates.projects
        self.index_of = candidates.index_of
        self.project_rows, self._projects, self._is_open = rows, projects, candidates.is_open
        self.retrieves = len(rows) >= LEAST_TO_RETRIEVE
        self._leaders: dict[tuple[int, int], tuple[Floats, Shortlist]] = {}
        self._since, self._until = _steady_times(projects, rows, candidates.now)
        self._creators = projects.creator[rows]
        self._by_id = np.argsort(candidates.id_order).astype(np.int32)
        self._id_order = inverse_index(len(rows), self._by_id)

    def amended(self, candidates: Candidates, rows: Rows, now: float, buffers: Buffers) -> "Selector":
        """For the same candidates and any after them, which come last in ties. Only `rows` were written."""
        other, projects, size = copy(self), candidates.projects, len(candidates)
        other.index_of, other.project_rows = candidates.index_of, candidates.project_rows
        other._projects, other._is_open, other._id_order = projects, candidates.is_open, candidates.id_order
        since, until = _steady_times(projects, rows, now)
        other._since, other._until = max(since, self._since), min(until, self._until)
        places = np.arange(len(self._by_id), size)
        other._by_id = buffers.updated("by_id", self._by_id, size, places, places)
        theirs = candidates.index_of[rows], projects.creator[rows]
        other._creators = buffers.updated("creators", self._creators, size, *theirs)
        return other

    def take(self, values: NDArray[Value]) -> NDArray[Value]:
        """Given a value for each candidate, those of the candidates that this selects among."""
        return values

    def candidate_indices(self, indices: Rows) -> Rows:
        """Of what `best` selected."""
        return indices

    def narrowed(self, shortlist: Shortlist) -> tuple["Selector", Floats]:
        """One for the shortlist's candidates that reach its bar, and their scores."""
        indices, scores, bar = shortlist
        assert scores is not None
        kept = np.flatnonzero(scores >= bar)
        kept = kept.take(self._id_order.take(indices.take(kept)).argsort())
        return _Narrowed(self, indices.take(kept)), scores.take(kept)

    def leaders(self, fallback: Floats, depth: int) -> Shortlist:
        """The start of a ranking that lasts as long as this selector does."""
        found = self._leaders.get((id(fallback), depth))
        if found is None or found[0] is not fallback:  # as in another process
            indices = self.best(None, 0.0, fallback, self._is_open, LEADERS * depth)[0]
            bar = float(fallback[indices].min(initial=np.inf))
            found = self._leaders[id(fallback), depth] = fallback, Shortlist(indices, fallback[indices], bar)
        return found[1]

    def eligible(self, now: float, backed_rows: Rows, creator: int = UNKNOWN) -> Mask:
        """Open by the clock, not already backed, and not the caller's own; shape (candidates,)."""
        is_same = self._since <= now < self._until
        is_open = self._is_open if is_same else self._projects.is_open(self.project_rows, now)
        return self.for_caller(is_open, backed_rows, creator)

    def for_caller(self, mask: Mask, excluded_rows: Rows, creator: int) -> Mask:
        """A copy, without those projects and the caller's own."""
        return _eligible(mask, self._creators, self.index_of, excluded_rows, creator)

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


class _Narrowed(Selector):
    """For single lists among a few candidates, which are in the order of their ids. Masks cover only them."""

    def __init__(self, of_all: Selector, indices: Rows) -> None:
        self.__dict__.update(of_all.__dict__)
        self._indices, self.project_rows = indices, of_all.project_rows.take(indices)
        self._is_open, self._creators = of_all._is_open.take(indices), of_all._creators.take(indices)
        self._by_id = self._id_order = np.arange(len(indices), dtype=np.int32)

    def take(self, values: NDArray[Value]) -> NDArray[Value]:
        return values.take(self._indices)

    def candidate_indices(self, indices: Rows) -> Rows:
        return self._indices.take(indices)

    def for_caller(self, mask: Mask, excluded_rows: Rows, creator: int) -> Mask:
        self.exclude(mask := super().for_caller(mask, _NO_ROWS, creator), excluded_rows)
        return mask

    def exclude(self, mask: Mask, project_rows: Rows) -> None:
        if len(project_rows):
            mask &= (project_rows[:, None] != self.project_rows).all(axis=0)
