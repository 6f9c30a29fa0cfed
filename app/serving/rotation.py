"""Which new campaigns get a list's slots for them: a weighted draw that every replica repeats exactly.

A campaign has full weight until it has had its first audience. After that its response decides.
"""

import math
from hashlib import blake2b
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from app.data.interactions import ATTENTION
from app.domain.clauses import parse_clause
from app.domain.options import NEW_HOURS
from app.numerics.arrays import DAY, Doubles, Mask, Rows, kernel
from app.serving.filters import HOUR, Columns
from app.serving.scoring import Caller
from app.serving.view import RequestContext

FIRST_AUDIENCE = 300.0  # people who were shown it
FIRST_HOURS = 24.0  # instead, where the platform reports no impressions
PRIOR_BACKERS = 2.0  # so that one backer more or less does not decide
FULL_RESPONSE = 2.0  # this many times the newcomers' mean rate keeps the full weight
LEAST_WEIGHT = 0.05
WORTH = {"views_7d": 0.05, "intents_7d": 0.3}  # of a backer
ANONYMOUS_SECONDS = 60.0  # for which callers with no identity share a draw

_MULTIPLIER, _HALF, _LOG_RANGE = np.uint64(0x9E3779B97F4A7C15), np.uint64(32), math.log(2**64)

IS_NEW = (parse_clause(f"hours_open<={NEW_HOURS}"),)


def weights_of(hours: Doubles, backers: Doubles, attention: Doubles) -> Doubles:
    """For the open newcomers. `attention` has a row for each count of `ATTENTION`."""
    counts = dict(zip(ATTENTION, attention, strict=True))
    responses = backers + sum(worth * counts[name] for name, worth in WORTH.items())
    shown = counts["impressions_7d"]
    audiences = shown / FIRST_AUDIENCE if shown.sum() >= FIRST_AUDIENCE else hours / FIRST_HOURS
    # A gamma-Poisson estimate of each one's rate of response, over that of them all.
    expected = audiences * responses.sum() / max(audiences.sum(), 1e-9)
    rates = (responses + PRIOR_BACKERS) / (expected + PRIOR_BACKERS)
    return np.where(audiences < 1.0, 1.0, np.clip(rates / FULL_RESPONSE, LEAST_WEIGHT, 1.0))


@kernel()
def _race(keys: NDArray[np.uint64], weights: Doubles, seed: np.uint64) -> Doubles:
    times = np.empty(len(keys))
    for at, key in enumerate(keys):
        mixed = (key ^ seed) * _MULTIPLIER
        mixed = (mixed ^ mixed >> _HALF) * _MULTIPLIER
        times[at] = (_LOG_RANGE - np.log(mixed + 0.5)) / weights[at]
    return times


def draw(keys: NDArray[np.uint64], weights: Doubles, seed: int) -> Doubles:
    """An exponential race: ordering by the result samples by weight, without replacement.

    Each time depends on its own key alone, so a launch or a filter reshuffles none of the others.
    """
    return _race(keys, weights, np.uint64(seed))


def seed_of(caller: Caller, given: str | None, now: float) -> int:
    """A known caller keeps their draw for a day."""
    group = (
        caller.group if caller.group is None or isinstance(caller.group, str) else sorted(set(caller.group))
    )
    who = given or caller.backer_id or group
    parts = (who, now // DAY) if who else (caller.similar_to, sorted(caller.viewed), now // ANONYMOUS_SECONDS)
    return int.from_bytes(blake2b(ascii(parts).encode(), digest_size=8).digest())


class Newcomers(NamedTuple):
    mask: Mask  # over the candidates, open or not
    indices: Rows
    keys: NDArray[np.uint64]
    weights: Doubles

    def drawn(self, seed: int) -> Rows:
        return self.indices.take(draw(self.keys, self.weights, seed).argsort())


_OF_STATE = WeakKeyDictionary[Columns, Newcomers]()


def newcomers(context: RequestContext) -> Newcomers:
    """Made once for each state, and again if a campaign stops being new meanwhile."""
    _, state, now = context
    mask, found = state.columns.mask(IS_NEW, now), _OF_STATE.get(state.columns)
    if found is None or found.mask is not mask:
        candidates, indices = state.candidates, np.flatnonzero(mask).astype(np.int32)
        rows, is_open = candidates.project_rows[indices], candidates.is_open[indices]
        hours, weights = (candidates.now - candidates.projects.opens[rows]) / HOUR, np.ones(len(indices))
        counts = candidates.attention
        attention = (
            np.zeros((len(ATTENTION), is_open.sum())) if counts is None else counts[:, indices[is_open]]
        )
        weights[is_open] = weights_of(
            hours[is_open], candidates.weighted_backers[indices[is_open]], attention
        )
        keys = state.index.hashes[indices].astype("S8").view("<u8")
        found = _OF_STATE[state.columns] = Newcomers(mask, indices, keys, weights)
    return found
