"""The one eligibility rule, and the cut of what it allows to a list."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from app.models.arrays import UNKNOWN, Doubles, Floats, Mask, Offsets, Rows, joined, kernel, positions_of
from app.models.scoring import Board
from app.models.topn import rounded, top

ExcludeBacked = Literal["all", "any"]

_NO_SCORES = np.empty(0, np.float32)


@kernel(inline="always")
def _strike(mask: Mask, position_of: Rows, project_rows: Rows) -> None:
    for project_row in project_rows:
        if project_row < len(position_of) and position_of[project_row] >= 0:
            mask[position_of[project_row]] = False


@kernel(inline="always")
def _for_caller(mask: Mask, creators: Rows, position_of: Rows, barred_rows: Rows, creator: int) -> None:
    if creator != UNKNOWN:
        for position in range(len(mask)):
            mask[position] &= creators[position] != creator
    _strike(mask, position_of, barred_rows)


@kernel()
def _eligible(
    window: Doubles, creators: Rows, position_of: Rows, now: float, barred_rows: Rows, creator: int
) -> Mask:
    opens, closes = window[0], window[1]
    mask = np.empty(len(creators), np.bool_)
    for position in range(len(mask)):
        mask[position] = (opens[position] <= now) & (now < closes[position])
    _for_caller(mask, creators, position_of, barred_rows, creator)
    return mask


@kernel()
def _for_members(
    mask: Mask, creators: Rows, position_of: Rows, starts: Offsets, barred_rows: Rows, own: Rows, enough: int
) -> None:
    """Strike what at least `enough` of the members are barred from."""
    barring = np.zeros(len(mask), np.int32)
    for member, creator in enumerate(own):
        for position in range(len(mask) if creator != UNKNOWN else 0):
            barring[position] += creators[position] == creator
        for edge in range(starts[member], starts[member + 1]):
            position = position_of[barred_rows[edge]]
            if position >= 0 and (creator == UNKNOWN or creators[position] != creator):
                barring[position] += 1
    for position in range(len(mask)):
        mask[position] &= barring[position] < enough


@kernel()
def _best(
    scores: Floats, floor: float, fallback: Floats, mask: Mask, id_order: Rows, by_id: Rows, limit: int
) -> tuple[Rows, Floats, int]:
    """Empty `scores` say that the model knows nothing."""
    placed = top(scores, floor, mask, id_order, by_id, limit)
    if len(placed) == limit:
        return placed, rounded(scores, placed), limit
    rest = mask.copy()
    for position in placed:
        rest[position] = False
    filled = top(fallback, 0.0, rest, id_order, by_id, limit - len(placed))
    if not len(placed):
        return filled, rounded(fallback, filled) * np.float32(len(scores) == 0), 0
    # The fallback's items get the model's own "no evidence", so that the scores of a list never rise.
    values = rounded(scores, placed)
    lowest = np.full(len(filled), min(values[-1], np.float32(0.0)), np.float32)
    return np.concatenate((placed, filled)), np.concatenate((values, lowest)), len(placed)


class Lists(NamedTuple):
    """The lists of many callers. Those that are short end in UNKNOWN."""

    positions: Rows  # (callers, limit)
    scores: Floats  # (callers, limit)
    placed: Rows  # (callers,)

    @classmethod
    def blank(cls, callers: int, limit: int) -> "Lists":
        shape = callers, limit
        return cls(
            np.full(shape, UNKNOWN, np.int32), np.zeros(shape, np.float32), np.zeros(callers, np.int32)
        )


class Callers(NamedTuple):
    """What eligibility needs to know of many callers."""

    starts: Offsets  # (callers + 1,)
    barred_rows: Rows
    creators: Rows  # (callers,)

    @classmethod
    def of(cls, callers: Sequence[tuple[Rows, int]]) -> "Callers":
        starts, rows = joined([np.empty(0, np.int32), *(rows for rows, _ in callers)])
        return cls(starts[1:], rows, np.array([creator for _, creator in callers], np.int32))


@kernel()
def _best_of_many(
    scores: Floats,
    known: Mask,
    floor: float,
    offered: Mask,
    callers: Callers,
    first: int,
    lists: Lists,
    selector: Any,
) -> None:
    creators, position_of, fallback, id_order, by_id = selector
    mask, (starts, barred_rows, own) = np.empty_like(offered), callers
    for at in range(len(known)):
        caller = first + at
        for position in range(len(mask)):
            mask[position] = offered[position]
        _for_caller(
            mask, creators, position_of, barred_rows[starts[caller] : starts[caller + 1]], own[caller]
        )
        theirs = scores[at, : len(mask) if known[at] else 0]
        positions, values, placed = _best(
            theirs, floor, fallback, mask, id_order, by_id, lists.positions.shape[1]
        )
        lists.placed[caller] = placed
        for place in range(len(positions)):
            lists.positions[caller, place], lists.scores[caller, place] = positions[place], values[place]


class Selector:
    """Applies eligibility and cuts lists, for one board."""

    def __init__(self, board: Board) -> None:
        rows, projects = board.project_rows, board.projects
        self.position_of = positions_of(len(projects), rows)
        self._fallback = board.psi.astype(np.float32)
        self._window = np.array([projects.opens[rows], projects.closes[rows]])
        self._creators = projects.creator[rows]
        self._by_id = np.argsort(board.id_order).astype(np.int32)
        self._id_order = np.argsort(self._by_id).astype(np.int32)

    def eligible(self, now: float, backed_rows: Rows, creator: int = UNKNOWN) -> Mask:
        """Open by the clock, not already backed, and not the caller's own; shape (positions,)."""
        return _eligible(self._window, self._creators, self.position_of, now, backed_rows, creator)

    def eligible_for_group(
        self, now: float, chosen_rows: Rows, members: Callers, exclude_backed: ExcludeBacked = "all"
    ) -> Mask:
        """The same rule, given what every member backed and created, unknown ones too.

        A project goes when the group chose it, or when all (or any) of the members backed or own it.
        """
        mask = self.eligible(now, chosen_rows)
        enough = max(len(members.creators), 1) if exclude_backed == "all" else 1
        _for_members(mask, self._creators, self.position_of, *members, enough)
        return mask

    def strike(self, mask: Mask, project_rows: Rows) -> None:
        """Take these projects out of a mask."""
        _strike(mask, self.position_of, project_rows)

    def best(self, scores: Floats | None, floor: float, mask: Mask, limit: int) -> tuple[Rows, Floats, int]:
        """Exactly min(limit, eligible) positions, their scores, and how many of them the model placed.

        Live psi places the rest.
        """
        known = _NO_SCORES if scores is None else scores
        return _best(known, float(floor), self._fallback, mask, self._id_order, self._by_id, limit)

    def best_of_many(
        self,
        scores: Floats,
        known: Mask,
        floor: float,
        offered: Mask,
        callers: Callers,
        first: int,
        lists: Lists,
    ) -> None:
        """Fill in the lists of the callers from `first` on, given their rows of scores.

        `offered` is what a caller who has backed nothing would be eligible for.
        """
        arrays = self._creators, self.position_of, self._fallback, self._id_order, self._by_id
        _best_of_many(scores, known, float(floor), offered, callers, first, lists, arrays)
