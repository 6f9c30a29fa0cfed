"""A simulation of the shelf option `funding_impact`: the campaigns that it funds, and its cost in pledges.

The constants under "Calibrated" match Catarse's campaigns of 2014 and the first half of 2015, and the first
table shows how well. Those under "Assumed" are not known from any public data.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from app.data.dataset import Dataset, Members, Pledges, Projects, Rewards
from app.data.funding import Funding, FundingHistory, Withdrawn
from app.models.forecast.fitting import fit_forecast
from app.models.forecast.model import ForecastModel, impact_lift
from app.numerics.arrays import DAY, UNKNOWN, Doubles, Rows

# Calibrated. A pair is the median of a log-normal distribution and the deviation of its logarithm.
LAUNCHES_A_DAY, LENGTHS = 3.3, (30, 40, 45, 60, 60)
GOAL, PLEDGE = (11_000, 1.1), (58, 1.0)
OWN_BACKERS, GOAL_ELASTICITY = (25, 1.5), 0.4  # of a campaign of the median goal; more for a larger one
LAUNCH_SHARE, LAUNCH_DAYS = 0.35, 6.0  # of a campaign's own backers, those who come in a fading rush
RESERVE = (4.0, 1.0)  # times its own backers' money; a creator calls on it at the end, if it is enough
CATARSE = {
    "Succeeded": 0.51,
    "Median goal": 11_017,
    "Median backers": 38,
    "Mean backers": 89,
    "Halfway, median pledged/goal of successes": 0.41,
    "Halfway, median pledged/goal of failures": 0.04,
    "At the end, median pledged/goal of failures": 0.05,
    "Failures that ended above half of the goal": 0.02,
}

# Assumed.
LIST_SHARES = 0.1, 0.25  # of all pledges, those that come from lists
APPEAL_POWER = 0.5  # a visitor's interest rises as this power of a campaign's own backers
TASTE, SCORE_ERROR = 1.5, 0.7  # deviations of the log of one visitor's interest, and of the score from it
LIMIT, VISITORS_A_DAY = 10, 150

WARM_UP_DAYS, DAYS, REFIT_DAYS, SEEDS = 240, 365, 90, 8
STRENGTHS = 0.1, 0.3, 1.0


def _draw(random: np.random.Generator, shape: tuple[float, float], count: int) -> Doubles:
    return random.lognormal(np.log(shape[0]), shape[1], count)


@dataclass(frozen=True)
class World:
    """The campaigns, and the pledges that they get with or without lists."""

    projects: Projects
    appeal: Doubles
    reserve: Doubles
    rows: Rows
    times: Doubles
    amounts: Doubles

    @classmethod
    def of(cls, seed: int) -> "World":
        random, days = np.random.default_rng(seed), WARM_UP_DAYS + DAYS
        count = round(LAUNCHES_A_DAY * days)
        opens, lengths = random.integers(days, size=count) * DAY, random.choice(LENGTHS, count) * DAY
        goals = _draw(random, GOAL, count)
        backers = np.minimum(_draw(random, OWN_BACKERS, count) * (goals / GOAL[0]) ** GOAL_ELASTICITY, 3_000)
        rows = np.repeat(np.arange(count, dtype=np.int32), random.poisson(backers))
        rush = random.exponential(LAUNCH_DAYS * DAY, len(rows)) % lengths[rows]
        ages = np.where(
            random.random(len(rows)) < LAUNCH_SHARE, rush, random.random(len(rows)) * lengths[rows]
        )
        amounts, closes = _draw(random, PLEDGE, len(rows)), (opens + lengths).astype(float)
        projects = Projects(
            np.full(count, UNKNOWN, np.int32), goal=goals, opens=opens * 1.0, closes=closes, deadline=closes
        )
        reserve = np.bincount(rows, amounts, count) * _draw(random, RESERVE, count)
        return cls(projects, backers**APPEAL_POWER, reserve, rows, opens[rows] + ages, amounts)


class Result(NamedTuple):
    funded: float
    list_pledges: float
    list_money_kept: float  # by campaigns that succeed
    money_kept: float


def _history(world: World, pledges: list[tuple[Rows, Doubles, Doubles]]) -> FundingHistory:
    rows, times, amounts = map(np.concatenate, zip(*pledges, strict=True))
    nobody, none = np.full(len(rows), UNKNOWN, np.int32), np.empty(0, np.int32)
    made = Pledges(
        nobody, nobody, rows, nobody, times, amounts.astype(np.float32), np.ones(len(rows), np.float32)
    )
    others = Members(np.zeros(1, np.int64), none), none, none, np.empty(0, bool)
    return FundingHistory(Dataset(world.projects, Rewards(none, np.empty(0)), made, *others), Withdrawn())


def _expected_pledges(interest: Doubles, scores: Doubles) -> Doubles:
    """For each campaign, up to a constant: interest, discounted by the place in each visitor's list."""
    listed = np.argsort(-scores, axis=1)[:, :LIMIT]
    chances = np.take_along_axis(interest, listed, axis=1) / np.log2(np.arange(listed.shape[1]) + 2)
    return np.bincount(listed.ravel(), chances.ravel(), interest.shape[1]).astype(np.float64)


def simulate(world: World, list_share: float, strength: float, seed: int) -> tuple[Result, FundingHistory]:
    """Runs with one seed share their visitors and their luck, whatever the strength."""
    projects, count = world.projects, len(world.projects)
    a_day = len(world.rows) / (WARM_UP_DAYS + DAYS) * list_share / (1 - list_share)
    pledges, model = [(world.rows, world.times, world.amounts)], ForecastModel()
    money, backers, momentum, from_lists, list_money = np.zeros((5, count))
    by_day = np.argsort(world.times)
    firsts = np.searchsorted(world.times[by_day], np.arange(projects.closes.max() / DAY + 1) * DAY)
    for day in range(len(firsts) - 1):
        now, random = day * DAY, np.random.default_rng([seed, day])
        rows = np.flatnonzero(projects.is_open(slice(None), now)).astype(np.int32)
        if strength and day >= WARM_UP_DAYS and (day - WARM_UP_DAYS) % REFIT_DAYS == 0:
            model = fit_forecast(_history(world, pledges), now)
        interest = world.appeal[rows] * random.lognormal(0, TASTE, (VISITORS_A_DAY, len(rows)))
        scores = np.log(interest) + random.normal(0, SCORE_ERROR, interest.shape)
        expected = _expected_pledges(interest, scores)
        scale = a_day * len(rows) / (LAUNCHES_A_DAY * np.mean(LENGTHS)) / max(expected.sum(), 1e-9)
        if strength and day >= WARM_UP_DAYS:
            status = money[rows] / projects.goal[rows], backers[rows], momentum[rows]
            funding = Funding(rows, np.full(len(rows), now), *status)
            impacts = model.impact(projects, funding, model.probability(projects, funding))
            expected = _expected_pledges(
                interest, scores + impact_lift(impacts, np.ones(len(rows), bool), strength)
            )
        chosen = np.repeat(rows, (expected * scale + random.random(len(rows))).astype(int))
        amounts, own = _draw(random, PLEDGE, len(chosen)), by_day[firsts[day] : firsts[day + 1]]
        from_lists += np.bincount(chosen, minlength=count)
        list_money += np.bincount(chosen, amounts, count)
        today = np.append(chosen, world.rows[own])
        money += np.bincount(today, np.append(amounts, world.amounts[own]), count)
        backers += (new := np.bincount(today, minlength=count))
        momentum = momentum * 2 ** (-1 / 7) + new * 2 ** (-0.5 / 7)
        gaps = 1.01 * projects.goal - money
        is_short = (projects.closes == now + DAY) & (money < projects.goal)
        rescued = np.flatnonzero(is_short & (gaps <= world.reserve)).astype(np.int32)
        made = np.append(chosen, rescued)
        pledges.append((made, np.full(len(made), now + DAY / 2), np.append(amounts, gaps[rescued])))
    # Averaging over the reserves, which no list could see, takes their luck out of the comparison.
    usual = np.maximum(np.bincount(world.rows, world.amounts, count) * RESERVE[0], 1e-9)
    gaps, counted = np.maximum(1.01 * projects.goal - money, 1e-9), projects.opens >= WARM_UP_DAYS * DAY
    funded = counted * np.where(money >= projects.goal, 1.0, ndtr(np.log(usual / gaps) / RESERVE[1]))
    result = Result(funded.sum(), from_lists @ counted, list_money @ funded, (money + gaps) @ funded)
    return result, _history(world, pledges)


def facts_of(history: FundingHistory, rows: Rows) -> dict[str, float]:
    """What the calibration compares."""
    projects, succeeded = history.projects, history.succeeded[rows]
    halfway = history.at(rows, (projects.opens[rows] + projects.deadline[rows])[:, None] / 2).funded
    final, backers = history.final_funded[rows], history.final_backers[rows]
    return {
        "Succeeded": succeeded.mean(),
        "Median goal": np.median(projects.goal[rows]),
        "Median backers": np.median(backers),
        "Mean backers": backers.mean(),
        "Halfway, median pledged/goal of successes": np.median(halfway[succeeded]),
        "Halfway, median pledged/goal of failures": np.median(halfway[~succeeded]),
        "At the end, median pledged/goal of failures": np.median(final[~succeeded]),
        "Failures that ended above half of the goal": np.mean(final[~succeeded] > 0.5),
    }


def _change(ours: Doubles, theirs: Doubles) -> str:
    changes = ours / theirs - 1
    return f"{changes.mean():+.1%} ± {2.36 * changes.std(ddof=1) / np.sqrt(len(changes)):.1%}"


def main() -> None:
    worlds = [World.of(seed) for seed in range(SEEDS)]
    history = simulate(worlds[0], LIST_SHARES[0], 0.0, 0)[1]
    print("\n### Simulation against Catarse\n\n| Figure | Catarse | Simulated |\n|---|---|---|")
    for name, value in facts_of(history, history.ended(np.inf)).items():
        print(f"| {name} | {CATARSE[name]:,.5g} | {value:,.{2 if value < 10 else 0}f} |")
    print(f"\n### Simulated effect of funding_impact, with 95% intervals over {SEEDS} years\n")
    print("| From lists | Strength | Campaigns funded | List pledges | List money kept | All money kept |")
    print("|---|---|---|---|---|---|")
    for share in LIST_SHARES:
        off, *on = (
            np.array([simulate(world, share, strength, seed)[0] for seed, world in enumerate(worlds)]).T
            for strength in (0.0, *STRENGTHS)
        )
        for strength, results in zip(STRENGTHS, on, strict=True):
            print(f"| {share:.0%} | {strength:g} | {' | '.join(map(_change, results, off))} |", flush=True)


if __name__ == "__main__":
    main()
