"""Top-N selection, with ties broken by id."""

import numpy as np

from app.numerics.arrays import Floats, Mask, Offsets, Rows, kernel

NOISE_BITS = 7  # scores that agree to about five digits are a tie, so float noise cannot reorder them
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
def top(scores: Floats, floor: float, mask: Mask, id_order: Rows, by_id: Rows, limit: int) -> Rows:
    """The indices of the `limit` best scores that `mask` allows and that are above `floor`; ties go by id."""
    maxima, threshold = _lane_maxima(scores, mask), np.float32(floor)
    for maximum in maxima:  # if `limit` lanes reach a score, nothing below it can be in the top
        if maximum > threshold:
            reaching = np.int32(0)
            for lane in range(len(maxima)):
                reaching = np.int32(reaching + (maxima[lane] >= maximum))
            if reaching >= limit:
                threshold = np.maximum(threshold, _just_below(maximum))

    bits, heap = scores.view(np.int32), np.empty(min(limit, len(scores)), np.int64)
    size, last = 0, len(scores) - 1
    for lane in range(LANES if len(heap) else 0):
        for index in range(lane, len(scores) if maxima[lane] > threshold else 0, LANES):
            if not (scores[np.uint64(index)] > threshold and mask[index]):
                continue
            magnitude = _magnitude(bits[index])
            key = (np.int64(-magnitude if bits[index] < 0 else magnitude) << 32) + last - id_order[index]
            if size < len(heap):
                size += 1
                at = size - 1
                while at and key < heap[(at - 1) // 2]:
                    heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
                heap[at] = key
            elif key > heap[0]:
                heap[0] = key
                _sift_down(heap, size, 0)
                threshold = np.maximum(threshold, _just_below(scores[by_id[last - (heap[0] & 0xFFFFFFFF)]]))

    best = np.empty(size, np.int32)
    for rank in range(size - 1, -1, -1):
        best[rank] = by_id[last - (heap[0] & 0xFFFFFFFF)]
        heap[0] = heap[rank]
        _sift_down(heap, rank, 0)
    return best
