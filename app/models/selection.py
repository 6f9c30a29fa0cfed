"""The one eligibility rule and the one top-N routine."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from app.models.arrays import UNKNOWN, Floats, Mask, Offsets, Rows, kernel
from app.models.scoring import Board

ExcludeBacked = Literal["all", "any"]

NOISE_BITS = 7  # scores that agree to about five digits are a tie, so float noise cannot reorder them


@kernel()
def _eligible(
    window: np.ndarray, creators: Rows, position_of: Rows, now: float, backed_rows: Rows, creator: int
) -> Mask:
    opens, closes = window[0], window[1]
    mask = np.empty(len(creators), np.bool_)
    for position in range(len(mask)):
        mask[position] = (opens[position] <= now) & (now < closes[position]) & (creators[position] != creator)
    for project_row in backed_rows:
        if position_of[project_row] >= 0:
            mask[position_of[project_row]] = False
    return mask


@kernel()
def _sift_down(heap: Offsets, size: int, at: int) -> None:
    key = heap[at]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and heap[child + 1] < heap[child]:
            child += 1
        if key <= heap[child]:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = key


@kernel()
def _magnitude(bits: int) -> int:
    return ((bits & 0x7FFFFFFF) + (1 << NOISE_BITS - 1)) >> NOISE_BITS


@kernel()
def rounded(scores: Floats, positions: Rows) -> Floats:
    """Scores as `top` compared them, so that those of a list never rise."""
    picked = np.empty(len(positions), np.float32)
    bits = picked.view(np.int32)
    for place, position in enumerate(positions):
        picked[place] = scores[position]
        bits[place] = (bits[place] >> 31 << 31) | (_magnitude(bits[place]) << NOISE_BITS)
    return picked


@kernel()
def top(scores: Floats, floor: float, mask: Mask, id_order: Rows, by_id: Rows, limit: int) -> Rows:
    """The best `limit` positions that `mask` allows and that score above `floor`; ties go by id."""
    bits = scores.view(np.int32)
    heap = np.empty(min(limit, len(scores)), np.int64)
    size, last = 0, len(scores) - 1
    bar = np.float32(floor)
    for position in range(len(scores) if limit else 0):
        if scores[position] <= bar or not mask[position] or np.isnan(scores[position]):
            continue
        magnitude = _magnitude(bits[position])
        key = (np.int64(-magnitude if bits[position] < 0 else magnitude) << 32) + last - id_order[position]
        if size < len(heap):
            heap[size] = key
            size += 1
            if size < len(heap):
                continue
            for at in range(size // 2 - 1, -1, -1):
                _sift_down(heap, size, at)
        elif key > heap[0]:
            heap[0] = key
            _sift_down(heap, size, 0)
        # Only a score that could still tie with the worst one kept is worth a look.
        worst = scores[by_id[last - (heap[0] & 0xFFFFFFFF)]]
        bar = max(np.float32(floor), np.float32(worst - abs(worst) * 1e-4 - 1e-37))
    best = np.empty(size, np.int32)
    for place, key in enumerate(np.sort(heap[:size])):
        best[size - 1 - place] = by_id[last - (key & 0xFFFFFFFF)]
    return best


class Selector:
    """Applies eligibility and cuts lists, for one board."""

    def __init__(self, board: Board) -> None:
        rows, projects = board.project_rows, board.projects
        self.position_of = np.full(len(projects), UNKNOWN, np.int32)
        self.position_of[rows] = np.arange(len(rows))
        self.fallback_scores = board.psi.astype(np.float32)
        self._window = np.array([projects.opens[rows], projects.closes[rows]])
        # A project with no creator is nobody's own, not even an unknown caller's.
        self._creators = np.where(projects.creator[rows] == UNKNOWN, UNKNOWN - 1, projects.creator[rows])
        self._by_id = np.argsort(board.id_order).astype(np.int32)
        self._id_order = np.argsort(self._by_id).astype(np.int32)

    def eligible(self, now: float, backed_rows: Rows, creator: int = UNKNOWN) -> Mask:
        """Open by the clock, not already backed, and not the caller's own; shape (positions,)."""
        return _eligible(self._window, self._creators, self.position_of, now, backed_rows, creator)

    def eligible_for_group(
        self,
        now: float,
        chosen_rows: Rows,
        members: Sequence[tuple[Rows, int]],
        exclude_backed: ExcludeBacked = "all",
    ) -> Mask:
        """The same rule, given the backed rows and the creator code of every member, unknown ones too.

        A project goes when the group chose it, or when all (or any) of the members backed or own it.
        """
        mask = self.eligible(now, chosen_rows)
        if not members:
            return mask
        backed = self.position_of[np.concatenate([rows for rows, _ in members])]
        barred = np.bincount(backed[backed >= 0], minlength=len(mask))
        for rows, creator in members:
            if creator != UNKNOWN:
                own = self._creators == creator
                positions = self.position_of[rows]
                own[positions[positions >= 0]] = False
                barred += own
        mask &= barred < (len(members) if exclude_backed == "all" else 1)
        return mask

    def best(self, scores: Floats | None, floor: float, mask: Mask, limit: int) -> tuple[Rows, int]:
        """Exactly min(limit, eligible) positions, and how many of them, from the front, the model placed.

        Live psi places the rest.
        """
        if scores is None:
            return top(self.fallback_scores, 0.0, mask, self._id_order, self._by_id, limit), 0
        placed = top(scores, floor, mask, self._id_order, self._by_id, limit)
        if len(placed) == limit:
            return placed, limit
        rest = mask.copy()
        rest[placed] = False
        filled, _ = self.best(None, floor, rest, limit - len(placed))
        return np.concatenate((placed, filled)), len(placed)
