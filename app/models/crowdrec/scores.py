"""The kernels behind Eq. 5.11. Every loop over candidates is written so that it compiles to vector code."""

from typing import NamedTuple

import numpy as np

from app.data.candidates import Candidates
from app.models.own_projects import (
    LONE_COUNT,
    LONE_TOTAL,
    TOTAL,
    Sizes,
    add_member,
    cap_at_neutral,
    take_mean,
)
from app.models.priors import CATEGORY, CREATOR, PLACE, BoundPriors, Priors, add_local, add_shares
from app.numerics.arrays import UNKNOWN, Floats, Offsets, Rows, kernel

PRODUCT, AVERAGE, LEAST_MISERY = range(3)
# With the three priors, the terms that `combine` can leave out. PREFERENCE is all four.
TOPICS, PREFERENCE, NOTHING = range(PLACE + 1, PLACE + 4)
LEAST_MASS = 1e-7  # less of psi than this under a member's gamma means that it touches no open project
LOG_2 = 0.6931471805599453


class Columns(NamedTuple):
    """What `combine` needs of the candidates, whatever the fit's settings."""

    code_index: Rows
    local: Floats
    categories: Rows  # by project row, as are the next two
    creators: Rows
    places: Rows
    sizes: Sizes

    @classmethod
    def of(cls, priors: Priors, candidates: Candidates) -> "Columns":
        bound, projects = BoundPriors(priors, candidates), candidates.projects
        codes = projects.category, projects.creator, projects.location
        return cls(bound.code_index, bound.local, *codes, Sizes.of(candidates))


@kernel(fastmath=True)
def _mass(shares: Floats, unused: Floats, psi: Floats) -> float:
    total = np.float32(0)
    for index in range(len(psi)):
        total += (shares[index] + unused[index]) * psi[index]
    return float(total)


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
    columns: Columns,
    indptr: Offsets,
    histories: Rows,
    locations: Rows,
    alone: Floats,
    settings: tuple[float, float, bool],
    aggregation: int,
    private: bool,
    left_out: int,
) -> Floats:
    """Eq. 5.11's log score, from each member's P(v | b) / psi[v]. `status` holds psi and (1 + w) log psi.

    A term that is `left_out` adds nothing but keeps its place in every normaliser, so the fall in the
    score is exactly what it contributed. `private` applies `own_projects.py` to the members' pledges.
    """
    code_index, local, categories, creators, places, sizes = columns
    beta1, beta2, use_priors = settings
    count, members, index_of = len(topical), len(alone), sizes.index_of
    personal, unused = np.zeros(count, np.float32), np.zeros(count, np.float32)
    tally, backed = np.zeros(count + 1, np.int32), np.zeros(count, np.bool_)
    sums, twos = np.zeros((3, count), np.float32), np.zeros(count, np.int32)
    scores: Floats = sums[TOTAL]
    for index in range(count if aggregation == PRODUCT else 0):
        scores[index] = 1.0
    for member in range(members):
        history, home, mass = histories[indptr[member] : indptr[member + 1]], locations[member], 0.0
        if use_priors:
            out = unused if left_out == CATEGORY else personal
            add_shares(out, code_index[CATEGORY], categories, history, tally)
            add_shares(
                unused if left_out == CREATOR else personal, code_index[CREATOR], creators, history, tally
            )
            add_local(unused if left_out == PLACE else personal, code_index[PLACE], local, home)
            mass = _mass(personal, unused, status[0])
        for row in history[: len(history) if private and use_priors else 0]:
            index = index_of[row]
            if index >= 0:
                # The pledge's part of gamma. It keeps its place in the normaliser, as it does for the rest.
                near = local[index] if 0 <= home == places[row] else 0.0
                part = near + (categories[row] >= 0) + (creators[row] >= 0)
                personal[index] = max(personal[index] - part / len(history), 0.0)
        follow, own = (1 - alone[member]) / (1 + beta1), alone[member] / (1 + beta2)
        by_topic = np.float32(0 if left_out in (TOPICS, PREFERENCE) else follow)
        by_prior = np.float32(0 if left_out == PREFERENCE or mass < LEAST_MASS else own / mass)
        constant = np.float32(follow * beta1 + own * (beta2 + (mass < LEAST_MASS)))
        for index in range(count):
            personal[index] = by_topic * topical[index] + by_prior * personal[index]
        if private:
            cap_at_neutral(personal, history, sizes, backed)
        for index in range(count):
            personal[index] += constant
        lone = index_of[history[0]] if private and len(history) == 1 else UNKNOWN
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
            personal[index] = unused[index] = 0
    if aggregation == AVERAGE:
        take_mean(sums, members)
    for index in range(count):
        scores[index] = _log(scores[index], twos[index])
    if aggregation == PRODUCT:
        take_mean(sums, members)
    for index in range(count):
        scores[index] += status[1, index]
    return scores
