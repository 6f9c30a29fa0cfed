"""Random numbers for kernels, from a counter, so that a seed gives one result on any thread."""

import numpy as np

from app.numerics.arrays import kernel


@kernel(inline="always")
def uniforms(counter: int) -> tuple[float, float]:
    """Two independent numbers in (0, 1): the halves of SplitMix64's output at that position."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    high, low = np.int64(bits >> np.uint64(32)), np.int64(bits & np.uint64(0xFFFFFFFF))
    return (high + 0.5) * 2.0**-32, (low + 0.5) * 2.0**-32


def new_counter(rng: np.random.Generator) -> int:
    """The start of a stretch of counters that no other stretch is likely to overlap."""
    return int(rng.integers(1 << 62))
