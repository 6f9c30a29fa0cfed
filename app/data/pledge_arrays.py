"""Steps from the stored pledges' columns to the arrays of a dataset. `tally.py` has the running versions."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.amounts import NO_CURRENCY, UsualAmounts, campaign_currency, pledge_weights, usual_in
from app.data.dataset import Rewards
from app.data.vocabulary import Vocabulary
from app.numerics.arrays import UNKNOWN, Doubles, Rows


def limited_tiers(
    tier_keys: Any, limits: Doubles, project_rows: Rows, reward_codes: Rows
) -> tuple[Rewards, Rows]:
    """The tiers, given their ascending (project, reward) keys, and each pledge's row among them."""
    keys = np.append(tier_keys, np.iinfo(np.int64).max)
    claims = np.flatnonzero(reward_codes != UNKNOWN)
    claimed = pair_keys(project_rows[claims], reward_codes[claims])
    found, rows = np.searchsorted(keys, claimed), np.full(len(project_rows), UNKNOWN, np.int32)
    rows[claims] = np.where(keys[found] == claimed, found, UNKNOWN)
    return Rewards((keys[:-1] >> 32).astype(np.int32), limits), rows


def pair_keys(high: Rows, low: Rows) -> Any:
    """One number that sorts as the pair does. `low` may be UNKNOWN."""
    keys = np.left_shift(high, 32, dtype=np.int64)
    keys += low
    keys += 1
    return keys


def money_and_weights(
    amounts: Doubles,
    paid_in: Rows,
    project_rows: Rows,
    own: Rows,
    currencies: Vocabulary,
    usual: UsualAmounts,
) -> tuple[Doubles, Doubles]:
    """What each pledge adds to its project's total, and its weight. `own` is each project's currency."""
    names, active = [*currencies.ids(), NO_CURRENCY], ~(amounts < 0)
    paid_in = np.where(paid_in == UNKNOWN, own[project_rows], paid_in)
    weights = pledge_weights(amounts, usual_in(usual, names)[paid_in]) * active

    voting = active & (paid_in != UNKNOWN) & (own[project_rows] == UNKNOWN)
    votes: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for pair, count in zip(
        *np.unique(pair_keys(project_rows[voting], paid_in[voting]), return_counts=True), strict=True
    ):
        votes[pair >> 32][names[(pair & 0xFFFFFFFF) - 1]] = count
    counted_in = own.copy()
    for project_row, pledges in votes.items():
        counted_in[project_row] = currencies.row(campaign_currency(None, pledges) or NO_CURRENCY)
    counted = (paid_in == UNKNOWN) | (paid_in == counted_in[project_rows])
    return np.fmax(amounts, 0.0) * counted, np.abs(weights)


def surplus(
    totals: Doubles, as_of: Doubles, rows: Rows, values: Doubles, times: Doubles, leads: NDArray[Any]
) -> Doubles:
    """By how much the platform's totals (NaN: none) exceed the pledges that they cover.

    `as_of` is in microseconds, and so are `leads`: by how much the platform's time follows ours.
    """
    covered = np.flatnonzero(np.append(~np.isnan(totals), False)[rows])
    covered = covered[~(np.rint(times[covered] * 1e6) + leads[covered] > as_of[rows[covered]])]
    return np.nan_to_num(totals - np.bincount(rows[covered], values[covered], len(totals)))


def canonical_order(pairs: Any, *others: NDArray[Any]) -> Any:
    """By pair, and then by the other keys in turn. Few pairs repeat, so only those need the slow sort."""
    order = np.argsort(pairs)
    ascending = pairs[order]
    same = ascending[1:] == ascending[:-1]
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    rows = order[tied]
    order[tied] = rows[np.lexsort([key[rows] for key in (pairs, *others)[::-1]])]
    return order
