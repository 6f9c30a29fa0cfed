"""Top-N selection, with ties broken by id."""

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from app.numerics.arrays import Floats, Mask, Offsets, Rows, kernel
from app.numerics.intrinsics import BLOCK, alloca_row, bits_above, borrowed

NOISE_BITS = 7  # scores that agree to about five digits are a tie, so float noise cannot reorder them
MOST_COUNTED = 48  # keys; so few are ranked quicker by counting, which has no branches, than by a heap
LANES = BLOCK  # lane i holds the scores at i, i + LANES, i + 2 LANES and so on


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
def rounded(scores: Floats, indices: Rows) -> Floats:
    """Scores as `top` compared them, so that those of a list never rise."""
    picked = np.empty(len(indices), np.float32)
    bits = picked.view(np.int32)
    for rank, index in enumerate(indices):
        picked[rank] = scores[index]
        bits[rank] = (bits[rank] >> 31 << 31) | (_magnitude(bits[rank]) << NOISE_BITS)
    return picked


@kernel(inline="always")
def _just_below(score: np.float32) -> np.float32:
    """A lower bound on the scores that tie with `score` after rounding."""
    return np.float32(score - abs(score) * 1e-4 - 1e-37)


@kernel()
def _threshold(scores: Floats, floor: float, mask: Mask, limit: int) -> np.float32:
    """If `limit` lanes reach a score, nothing below it can be in the top. The loops vectorise."""
    maxima, masked = numba.carray(alloca_row(scores), LANES), np.float32(-np.inf)
    for lane in range(LANES):
        maxima[lane] = masked
    for block in range(len(scores) // LANES):
        for lane in range(LANES):
            at = np.uint64(block * LANES + lane)
            score, allowed, maximum = scores[at], mask[at], maxima[lane]
            score = score if allowed else masked
            maxima[lane] = score if score > maximum else maximum
    reached = masked
    for lane in range(LANES):
        maximum, reaching = maxima[lane], np.int32(0)
        for other in range(LANES):
            reaching = np.int32(reaching + (maxima[other] >= maximum))
        reached = maximum if (reaching >= limit) & (maximum > reached) else reached
    bound = _just_below(reached)
    return bound if bound > floor else np.float32(floor)


@kernel()
def _contenders(scores: Floats, threshold: np.float32, mask: Mask) -> Offsets:
    found, size, whole = np.empty(len(scores), np.int64), 0, len(scores) // LANES * LANES
    allowed = mask.view(np.uint8)
    for start in range(0, whole, LANES):
        bits = bits_above(scores, start, threshold) & bits_above(allowed, start, np.uint8(0))
        while bits:
            found[np.uint64(size)] = start + trailing_zeros(bits)
            size, bits = size + 1, bits & bits - 1
    for index in range(whole, len(scores)):
        found[np.uint64(size)] = index
        size += (scores[np.uint64(index)] > threshold) & mask[np.uint64(index)]
    return found[:size]


@kernel()
def top(scores: Floats, floor: float, mask: Mask, id_order: Rows, by_id: Rows, limit: int) -> Rows:
    """The indices of the `limit` best scores that `mask` allows and that are above `floor`; ties go by id."""
    scores, mask, id_order, by_id = borrowed((scores, mask, id_order, by_id))
    keys = _contenders(scores, _threshold(scores, floor, mask, limit), mask)
    bits, last = scores.view(np.int32), len(scores) - 1
    for at, index in enumerate(keys):
        magnitude = _magnitude(bits[index])
        keys[at] = (np.int64(-magnitude if bits[index] < 0 else magnitude) << 32) + last - id_order[index]
    size = min(limit, len(keys))
    best = np.empty(size + 1, np.int32)
    if len(keys) <= MOST_COUNTED:
        for key in keys:
            rank = 0
            for at in range(len(keys)):
                rank += keys[at] > key
            best[min(rank, size)] = by_id[last - (key & 0xFFFFFFFF)]
        return best[:size]
    for at in range(size // 2 - 1, -1, -1):
        _sift_down(keys, size, at)
    for at in range(size, len(keys)):
        if keys[at] > keys[0]:
            keys[0] = keys[at]
            _sift_down(keys, size, 0)
    for rank in range(size - 1, -1, -1):
        best[rank] = by_id[last - (keys[0] & 0xFFFFFFFF)]
        keys[0] = keys[rank]
        _sift_down(keys, rank, 0)
    return best[:size]
