"""Statistics that stay valid however often they are looked at.

The intervals are confidence sequences from Robbins's normal mixture. The variance is the observed one, so
a single huge value widens the interval by as much as it moves the estimate.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

PRIOR_LIFT = 0.2  # the spread of the mixture over relative effects; any value keeps the intervals valid
PRIOR_UNITS = 100.0  # the strength of the sample-ratio test's prior, likewise
Z_95 = 1.959964
# How many standard errors past the boundary an effect must lie to have crossed it in 80% of runs
Z_POWER = 0.65


class Sample(NamedTuple):
    """One value for each unit, most of which are 0."""

    units: int
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / self.units

    @property
    def variance(self) -> float:
        variance = self.squares / self.units - self.mean**2
        return variance if variance > 1e-12 * self.mean**2 else 0.0


def _boundary(noise: float, alpha: float) -> float:
    """In standard errors. `noise` is the standard error over the mean."""
    information = (PRIOR_LIFT / noise) ** 2
    return math.sqrt((1 + 1 / information) * (math.log1p(information) - 2 * math.log(alpha)))


class Comparison(NamedTuple):
    """Two means, each with the variance of its estimate."""

    mean: float
    variance: float
    base_mean: float
    base_variance: float
    noise: float
    alpha: float

    @property
    def difference(self) -> float:
        return self.mean - self.base_mean

    @property
    def lift(self) -> float | None:
        return self.difference / self.base_mean if self.base_mean else None

    def interval(self) -> tuple[float, float]:
        radius = _boundary(self.noise, self.alpha) * math.sqrt(self.variance + self.base_variance)
        return self.difference - radius, self.difference + radius

    def lift_interval(self) -> tuple[float, float] | None:
        """Fieller's, which excludes 0 exactly when `interval` does. None while the base may be 0."""
        squared = _boundary(self.noise, self.alpha) ** 2
        if (leading := self.base_mean**2 - squared * self.base_variance) <= 0:
            return None
        middle = self.mean * self.base_mean / leading
        half = math.sqrt(max(middle**2 - (self.mean**2 - squared * self.variance) / leading, 0.0))
        return max(middle - half, 0.0) - 1, middle + half - 1

    def growth_to_find(self, lift: float) -> float:
        """How many times as much data finds a true lift of this size four times in five."""
        noise = lift / 4
        for _ in range(8):
            noise = lift / (1 + lift / 2) / (_boundary(noise, self.alpha) + Z_POWER)
        return (self.noise / noise) ** 2


def compare(arm: Sample, base: Sample, alpha: float) -> Comparison | None:
    """None while an arm is empty or nothing varies.

    A small arm that has seen no large value yet understates its variance, and one that has is understated by
    pooling. So whichever is larger holds.
    """
    if not (arm.units and base.units):
        return None
    pooled = Sample(arm.units + base.units, arm.total + base.total, arm.squares + base.squares)
    if not pooled.variance:
        return None
    variances = max(
        (arm.variance / arm.units, base.variance / base.units),
        (pooled.variance / arm.units, pooled.variance / base.units),
        key=sum,
    )
    noise = math.sqrt(sum(variances)) / pooled.mean
    return Comparison(arm.mean, variances[0], base.mean, variances[1], noise, alpha)


def sample_ratio_p(counts: Sequence[int], weights: Sequence[float]) -> float:
    """One over a Dirichlet mixture's Bayes factor against the weights: a p-value for any stopping time."""
    log_factor = math.lgamma(PRIOR_UNITS) - math.lgamma(PRIOR_UNITS + sum(counts))
    for count, weight in zip(counts, weights, strict=True):
        prior = PRIOR_UNITS * (share := weight / sum(weights))
        log_factor += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return math.exp(-max(log_factor, 0.0))


def wilson_interval(successes: int, total: int) -> tuple[float, float]:
    """For a single look."""
    rate, spread = successes / total, Z_95**2 / total
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    return max(centre - half, 0.0), min(centre + half, 1.0)
