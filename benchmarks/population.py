"""A simulated population with known effects, judged each day by the product's own analysis."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from app.numerics.arrays import Doubles
from app.numerics.sequential import Sample
from app.services.verdicts import Analysis, ArmSamples, analyse
from app.store.sql.outcomes import CAPPED_ONE_IN

MORE_PLEDGES, REFUNDED, MEAN_DELAY_DAYS = 0.3, 0.05, 1.0
NAMES = ("control", "b", "c")

Amounts = Callable[[np.random.Generator, int], Doubles]


def lognormal(rng: np.random.Generator, count: int) -> Doubles:
    """A median of 25 and a mean of 41."""
    return 25 * rng.lognormal(0, 1, count)


def pareto(rng: np.random.Generator, count: int) -> Doubles:
    """With index 1.2 the variance is infinite, and one pledge often outweighs a thousand."""
    return 10 * (1 + rng.pareto(1.2, count))


@dataclass(frozen=True)
class Population:
    """Backers arrive evenly. Those who pledge do so over the next days, some twice, and some are refunded."""

    backers: int  # in all arms, by the last day
    rate: float = 0.05  # the share who pledge, before refunds
    weights: tuple[float, ...] = (1, 1)
    amounts: Amounts = lognormal
    currencies: tuple[str, ...] = ("EUR",)  # each a third as common as the one before
    rate_lift: float = 0.0  # in the second arm
    amount_lift: float = 0.0
    lost: float = 0.0  # the share of the second arm's exposures that never arrive
    days: int = 28

    def looks(self, rng: np.random.Generator) -> Iterator[Analysis]:
        """One for each day."""
        shares, is_second = np.divide(self.weights, sum(self.weights)), np.arange(len(self.weights)) == 1
        arrivals = rng.poisson(
            self.backers / self.days * shares * (1 - self.lost * is_second), (self.days, len(shares))
        )
        pledgers = rng.binomial(arrivals, self.rate * (1 + self.rate_lift * is_second))
        first_day, arm = np.divmod(np.repeat(np.arange(pledgers.size), pledgers.ravel()), len(shares))
        odds = 3.0 ** -np.arange(len(self.currencies))
        currency = rng.choice(len(odds), len(arm), p=odds / odds.sum())

        owner = np.repeat(np.arange(len(arm)), 1 + rng.poisson(MORE_PLEDGES, len(arm)))
        made = first_day[owner] + rng.exponential(MEAN_DELAY_DAYS, len(owner)).astype(int)
        refunded = np.where(
            rng.random(len(owner)) < REFUNDED, made + rng.integers(1, 8, len(owner)), self.days
        )
        amounts = self.amounts(rng, len(owner)) * (1 + self.amount_lift * is_second[arm[owner]])
        for day, units in enumerate(arrivals.cumsum(axis=0).tolist()):
            given = np.bincount(owner, amounts * ((made <= day) & (day < refunded)), len(arm))
            has_pledged = given > 0
            converted = np.bincount(arm[has_pledged], minlength=len(shares)).tolist()
            money: list[dict[str, Sample]] = [{} for _ in shares]
            for code, name in enumerate(self.currencies):
                if len(theirs := np.flatnonzero(has_pledged & (currency == code))):
                    place = len(theirs) - 1 - len(theirs) // CAPPED_ONE_IN
                    capped = np.minimum(given[theirs], np.partition(given[theirs], place)[place])
                    sums = (
                        np.bincount(arm[theirs], values, len(shares)).tolist()
                        for values in (capped, capped**2)
                    )
                    for of_arm, *sample in zip(money, units, *sums, strict=True):
                        of_arm[name] = Sample(*sample)
            arms = map(ArmSamples, self.weights, units, converted, money)
            yield analyse(dict(zip(NAMES, arms, strict=False)), list(money[0]), day + 1)


@dataclass
class Tally:
    """Shares of the runs, in which it happened on any day."""

    winner: float  # any arm was named
    second_won: float
    missed: float  # some interval of a lift did not hold the true one
    mismatch: float


def simulate(population: Population, runs: int, seed: int = 0) -> Tally:
    rng, counts = np.random.default_rng(seed), np.zeros(4)
    in_money = (1 + population.rate_lift) * (1 + population.amount_lift) - 1
    for _ in range(runs):
        seen = np.zeros(4, bool)
        for _, comparisons, ratio, verdict in population.looks(rng):
            missed = False
            for name, found in comparisons.items():
                for measure, one in found.items():
                    truth = (in_money if measure else population.rate_lift) * (name == NAMES[1])
                    low, high = one.lift_interval() or (-1, np.inf) if truth else one.interval()
                    missed |= not low <= truth <= high
            seen |= verdict.winner is not None, verdict.winner == NAMES[1], missed, ratio.mismatch
        counts += seen
    return Tally(*(counts / runs).tolist())
