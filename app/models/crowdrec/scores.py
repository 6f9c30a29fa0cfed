"""The kernels behind Eq. 5.11. Every loop over candidates is written so that it compiles to vector code."""

import numpy as np

from app.models.crowdrec.folding import HISTORY_LENGTH, LOCATION
from app.models.own_projects import (
    LONE_COUNT,
    LONE_TOTAL,
    TOTAL,
    Sizes,
    add_member,
    cap_at_neutral,
    take_mean,
)
from app.models.priors import CATEGORY, CREATOR, PLACE, add_local, add_shares, first_at_least
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Mask, Rows, kernel

PRODUCT, AVERAGE, LEAST_MISERY = range(3)
# With the three priors, the terms that `combine` can leave out. PREFERENCE is those four and p[b, v].
TOPICS, PREFERENCE, NOTHING = range(PLACE + 1, PLACE + 4)
LOG_2 = 0.6931471805599453


@kernel(fastmath=True)
def topic_term(theta: Doubles, ratios: Floats, out: Floats) -> None:
    """Add theta . (m[k, v] / m[k, .]) over the fit's candidates to the front of `out`."""
    for topic in range(len(theta)):
        weight, row = np.float32(theta[topic]), ratios[topic]
        for index in range(len(row)):
            out[index] += weight * row[index]


@kernel(inline="always")
def _split(value: np.float32) -> tuple[np.float32, np.int32]:
    """The mantissa, in [sqrt(1/2), sqrt(2)), and the binary exponent of a positive number."""
    bits = np.float32(value).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)
    return np.int32(bits - (exponent << 23)).view(np.float32), exponent


@kernel(inline="always")
def _log(value: np.float32, twos: np.int32) -> np.float32:
    """log(value 2^twos) to float32's precision, by the series for atanh; libm's log does not vectorise."""
    mantissa, exponent = _split(value)
    one = np.float32(1)
    ratio = (mantissa - one) / (mantissa + one)
    square = ratio * ratio
    series = one + square * (np.float32(1 / 3) + square * (np.float32(1 / 5) + square * np.float32(1 / 7)))
    return np.float32(2) * ratio * series + np.float32(np.int32(exponent + twos)) * np.float32(LOG_2)


@kernel(fastmath={"contract"})
def combine(
    topical: Floats,
    status: Floats,
    code_index: Rows,
    local: Floats,
    is_open: Mask,
    categories: Rows,
    creators: Rows,
    places: Rows,
    sizes: Sizes,
    members: Rows,
    histories: Rows,
    totals: Doubles,
    picked_rows: Rows,
    picks: Floats,
    settings: tuple[float, float, float, float, float, float, bool],
    aggregation: int,
    in_group: bool,
    left_out: int,
) -> Floats:
    """Eq. 5.11's log score. `status` holds psi and w log psi; `count_topics` gives `totals` and the picks.

    A term that is `left_out` adds nothing but keeps its place in every normaliser, so the fall in the
    score is exactly what it contributed. `in_group` applies `own_projects.py` to the members' pledges.
    """
    beta1, beta2, rho0, rho1, mass, open_count, use_priors = settings
    count, psi, index_of = len(topical), status[0], sizes.index_of
    personal, unused = np.zeros(count, np.float32), np.zeros(count, np.float32)
    tally, backed = np.zeros(count + 1, np.int32), np.zeros(count, np.bool_)
    sums, twos = np.zeros((3, count), np.float32), np.zeros(count, np.int32)
    scores: Floats = sums[TOTAL]
    for index in range(count if aggregation == PRODUCT else 0):
        scores[index] = 1.0
    entry = pick = 0
    for member in range(len(members)):
        history = histories[entry : entry + members[member, HISTORY_LENGTH]]
        entry += len(history)
        total = 0.0
        if use_priors:
            out = unused if left_out == CATEGORY else personal
            total += add_shares(out, code_index[CATEGORY], categories, history, tally)
            out = unused if left_out == CREATOR else personal
            total += add_shares(out, code_index[CREATOR], creators, history, tally)
            out = unused if left_out == PLACE else personal
            total += add_local(out, code_index[PLACE], local, is_open, members[member, LOCATION])
        # `personal` times `unit`, plus `even`, is p[b, v] + gamma[b, v].
        unit, even = (mass / total, 0.0) if total > 0 else (1.0, mass / open_count)
        while pick < totals[member, 2]:
            row = picked_rows[pick]
            at = first_at_least(history, row, 0, len(history))
            if index_of[row] >= 0 and not (in_group and at < len(history) and history[at] == row):
                personal[index_of[row]] += picks[pick] / unit
            pick += 1
        for row in history[: len(history) if in_group and use_priors else 0]:
            index, home = index_of[row], members[member, LOCATION]
            if index >= 0:
                # The pledge's part of gamma. It keeps its place in the normaliser, as it does for the rest.
                near = local[index] if 0 <= home == places[row] else 0.0
                part = near + (categories[row] >= 0) + (creators[row] >= 0)
                personal[index] = max(personal[index] - part / len(history), 0.0)
        alone = (totals[member, 0] + rho1) / (totals[member, 1] + rho0 + rho1)
        follow, own = (1 - alone) / (1 + beta1), alone / (1 + beta2)
        by_psi = np.float32(follow * beta1 + own * beta2)
        by_topic = np.float32(0 if left_out in (TOPICS, PREFERENCE) else follow)
        own /= totals[member, 0] + mass
        by_personal, constant = (
            np.float32(0 if left_out == PREFERENCE else own * unit),
            np.float32(own * even),
        )
        for index in range(count):
            personal[index] = by_topic * topical[index] + by_personal * personal[index]
        if in_group:
            cap_at_neutral(personal, history, sizes, backed)
        for index in range(count):
            personal[index] += constant + by_psi * psi[index]
        lone = index_of[history[0]] if in_group and len(history) == 1 else UNKNOWN
        if aggregation == PRODUCT:
            if lone >= 0:
                sums[LONE_TOTAL, lone] += np.log(personal[lone])
                sums[LONE_COUNT, lone] += 1
                personal[lone] = 1.0
            # The exponent is kept apart, so one logarithm serves any number of members.
            for index in range(count):
                scores[index], exponent = _split(scores[index] * personal[index])
                twos[index] += exponent
        else:
            add_member(sums, personal, lone, aggregation == LEAST_MISERY, member == 0)
        for index in range(count):
            personal[index] = 0
    if aggregation == AVERAGE:
        take_mean(sums, len(members))
    for index in range(count):
        scores[index] = _log(scores[index], twos[index])
    if aggregation == PRODUCT:
        take_mean(sums, len(members))
    for index in range(count):
        scores[index] += status[1, index]
    return scores
