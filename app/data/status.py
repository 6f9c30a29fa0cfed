"""A campaign's live status: sigma (Eqs. 5.14-5.16), momentum, and the live psi built from them."""

from dataclasses import dataclass

import numpy as np

from app.domain.values import CLOCK_SKEW
from app.numerics.arrays import DAY, Doubles

HALF_LIVES = np.array([0.25, 1.0, 7.0]) * DAY
DAILY, WEEKLY = 1, 2  # indices of half-lives
REACHED = 1 - 1e-7  # pledged/goal, allowing for the rounding of a sum of floats
FAST_HALF_LIVES = [DAY / 96, DAY / 24, DAY / 8]  # counted from the latest visits, not carried by a status
TRENDING_HALF_LIVES: list[float] = [*FAST_HALF_LIVES, *HALF_LIVES.tolist(), np.inf]


@dataclass(frozen=True)
class StatusParams:
    floor: float = 0.5  # sigma of a campaign that has raised nothing
    sold_out_penalty: float = 0.5  # the part of sigma lost when every limited tier is gone
    neutral_funding: float = 0.05  # the funding term when there is no goal
    sigma_share: float = 0.1  # the part of live psi that sigma holds
    reached_funding: float = 0.0  # the funding term once the goal is reached, when pledges fall off
    half_life: float = DAY  # of the backers in live psi; each fit chooses it


def sigma(funded: Doubles, sold_out: Doubles, params: StatusParams) -> Doubles:
    """sigma = (floor + F) (1 - penalty R). F is pledged/goal short of the goal; `funded` is NaN with none."""
    funding = np.where(funded >= REACHED, params.reached_funding, funded)
    funding = np.where(np.isnan(funded), params.neutral_funding, funding)
    return (params.floor + funding) * (1.0 - params.sold_out_penalty * sold_out)


def decay(times: Doubles, now: float) -> Doubles:
    """The exponential decay from each time until `now`; shape (half-lives, times)."""
    return np.asarray(np.exp2(-np.maximum(now - times, 0.0) / HALF_LIVES[:, None]))


def momentum_of(weights: Doubles, times: Doubles, now: float) -> Doubles:
    """Each backer's momentum, given the time of their first pledge: 0 if it is unknown or in the future."""
    return np.where(times <= now + CLOCK_SKEW / 1e6, weights * decay(times, now), 0.0)


def live_psi(sigmas: Doubles, backers: Doubles, momentum: Doubles, params: StatusParams) -> Doubles:
    """Eq. 5.9c over the given projects, with weighted, decayed counts and sigma scaled to a set share.

    `momentum` has a row for each half-life, and so has the result. Plain counts add up to one recent backer's
    worth: they decide where pledges have no times or are all old, and fade as soon as there is momentum.
    """
    counts, share = momentum + backers / max(backers.sum(), 1.0), params.sigma_share
    totals, of_sigma = counts.sum(axis=1, keepdims=True), sigmas / max(sigmas.sum(), 1e-30)
    return np.where(
        totals > 0, (1.0 - share) * counts / np.maximum(totals, 1e-30) + share * of_sigma, of_sigma
    )
