"""Top-N selection, with ties broken by id."""

import numpy as np

from app.numerics.arrays import Floats, Mask, Offsets, Rows, kernel
from app.numerics.intrinsics import borrowed

NOISE_BITS = 7  # scores that agree to about five digits are a tie, so float noise cannot reorder them
MOST_COUNTED = 48  # keys; so few are ranked quicker by counting, which has no branches, than by a heap
LANES = 64  # SIMD lanes: lane i holds the scores at i, i + LANES, i + 2 LANES and so on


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
def _just_below(score: float) -> np.float32:
    """A lower bound on the scores that tie with `score` after rounding."""
    return np.float32(score - abs(score) * 1e-4 - 1e-37)


@kernel()
def _lane_maxima(scores: Floats, mask: Mask) -> Floats:
    """The highest allowed score in each lane. The loop has no branches, so it vectorises."""
    maxima, masked = np.full(LANES, -np.inf, np.float32), np.float32(-np.inf)
    for start in range(0, len(scores), LANES):
        for lane in range(min(LANES, len(scores) - start)):
            at = np.uint64(start + lane)
            score, allowed, maximum = scores[at], mask[at], maxima[lane]
            score = score if allowed else masked
            maxima[lane] = score if score > maximum else maximum
    return maxima


@kernel()
def _contenders(scores: Floats, floor: float, mask: Mask, limit: int) -> Offsets:
    """The indices that may be in the top: if `limit` lanes reach a score, nothing below it can be."""
    maxima, threshold = _lane_maxima(scores, mask), np.float32(floor)
    for maximum in maxima:
        reaching = np.int32(0)
        for lane in range(LANES):
            reaching = np.int32(reaching + (maxima[lane] >= maximum))
        bound = _just_below(maximum) if reaching >= limit else threshold
        threshold = bound if bound > threshold else threshold
    lanes, count, size = np.empty(LANES, np.uint64), 0, 0
    for lane in range(LANES):
        lanes[np.uint64(count)] = lane
        count += maxima[lane] > threshold
    found = np.empty(count * (len(scores) // LANES + 1), np.int64)
    for index in lanes[:count]:
        while index < np.uint64(len(scores)):
            found[np.uint64(size)] = index
            size += (scores[index] > threshold) & mask[index]
            index += np.uint64(LANES)
    return found[:size]


@kernel()
def top(scores: Floats, floor: float, mask: Mask, id_order: Rows, by_id: Rows, limit: int) -> Rows:
    """The indices of the `limit` best scores that `mask` allows and that are above `floor`; ties go by id."""
    scores, mask, id_order, by_id = borrowed((scores, mask, id_order, by_id))
    keys, bits, last = _contenders(scores, floor, mask, limit), scores.view(np.int32), len(scores) - 1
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
