"""How much more of a category, creator or place a history holds than the platform does."""

import numpy as np

from app.numerics.arrays import Doubles, Floats, Rows, kernel

PSEUDO_PLEDGES = 3.0  # how many pledges of a history it takes to outweigh the platform's mix of a code


@kernel()
def index_codes(codes: Rows, mass: Doubles, order: Rows, firsts: Rows, shares: Floats) -> None:
    """Sort the candidates by code into `order`, those with none first, and put each code's start in `firsts`.

    `shares` receives the part of the coded candidates' `mass` that each one's code holds; 0 if none.
    """
    totals, coded = np.zeros(len(firsts)), 1e-30
    for index, code in enumerate(codes):
        firsts[code + 1] += 1
        totals[code + 1] += mass[index] if code >= 0 else 0.0
        coded += mass[index] if code >= 0 else 0.0
    placed = 0
    for slot in range(len(firsts)):
        placed, firsts[slot] = placed + firsts[slot], placed
    for index, code in enumerate(codes):
        order[firsts[code + 1]] = index
        firsts[code + 1] += 1
        shares[index] = totals[code + 1] / coded


@kernel(fastmath=True)
def add_code_lift(
    out: Floats,
    weight: float,
    codes: Rows,
    order: Rows,
    firsts: Rows,
    shares: Floats,
    gains: Floats,
    history: Rows,
    counts: Rows,
) -> bool:
    """Add the log lift of each candidate's code, where it is positive, times the candidate's gain.

    The coded candidates then lose its mean over them, so having metadata is worth nothing by itself. Returns
    whether there was any. `counts` is scratch over the candidates, all zeros before and after.
    """
    coded, mean, last = 0, 0.0, len(firsts) - 1
    for row in history:
        code = codes[row]
        coded += code >= 0
        if 0 <= code < last and firsts[code] < firsts[code + 1]:
            counts[firsts[code]] += 1
    for row in history:
        code = codes[row]
        if 0 <= code < last and firsts[code] < firsts[code + 1] and counts[firsts[code]]:
            first, stop = np.uint32(firsts[code]), np.uint32(firsts[code + 1])
            usual = shares[order[first]]
            times_usual = (counts[first] / usual + PSEUDO_PLEDGES) / (coded + PSEUDO_PLEDGES)
            counts[first] = 0
            if times_usual > 1.001:
                lift = np.float32(weight * np.log(times_usual))
                mean += lift * usual
                for at in range(first, stop):
                    index = np.uint32(order[at])
                    out[index] += lift * gains[index]
    for at in range(len(out) if mean else 0):
        out[at] -= np.float32(mean) * np.float32(shares[at] > 0)
    return mean > 0
