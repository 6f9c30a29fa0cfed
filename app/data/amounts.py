"""What a pledge's money is worth: toward its campaign's total, and toward counting as a backer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median_high

import numpy as np

from app.numerics.arrays import Doubles

FULL_WEIGHT = 0.25  # the part of the usual amount from which a pledge counts as a whole backer
LEAST_CAMPAIGNS = 3  # in a currency, for one campaign's pledges not to set its usual amount
NO_CURRENCY = ""

UsualAmounts = Mapping[str, float]
"""By currency."""


def median_amounts(pledges: Iterable[tuple[str, str, float]]) -> dict[str, float]:
    """From the project, currency and amount of some pledges: the median of the campaigns' medians.

    A flood of pledges to one campaign cannot move that. As a power of two, it rarely changes.
    """
    amounts: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for project_id, currency, amount in pledges:
        amounts[currency][project_id].append(amount)
    medians = {
        currency: median_high(map(median_high, by_project.values()))
        for currency, by_project in sorted(amounts.items())
        if len(by_project) >= LEAST_CAMPAIGNS
    }
    return {
        currency: float(2 ** np.round(np.log2(usual))) for currency, usual in medians.items() if usual > 0
    }


def usual_in(usual: UsualAmounts, currencies: Sequence[str]) -> Doubles:
    """A rare currency gets the smallest usual amount, or paying in one would be a way round it."""
    smallest = min(usual.values(), default=np.nan)
    return np.array([usual.get(currency, smallest) for currency in currencies], float)


def pledge_weights(amounts: Doubles, usual: Doubles) -> Doubles:
    """It falls with the square of the money below FULL_WEIGHT, so splitting a sum between accounts loses.

    A pledge weighs 1 where either amount is NaN.
    """
    return np.fmin(amounts / (FULL_WEIGHT * usual), 1.0) ** 2


def campaign_currency(own: str | None, pledges: Mapping[str, int]) -> str | None:
    """The project's own, or else that of most of its pledges, given their number in each."""
    named = [currency for currency in sorted(pledges) if currency != NO_CURRENCY and pledges[currency]]
    return own or max(named, key=pledges.__getitem__, default=None)
