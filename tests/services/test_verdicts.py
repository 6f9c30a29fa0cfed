"""Small runs of the simulations in benchmarks/experiments.py, and each verdict on totals made by hand."""

import numpy as np
import pytest
from scipy import integrate, stats

from app.numerics.sequential import PRIOR_LIFT, PRIOR_UNITS, Sample, compare, sample_ratio_p
from app.services.verdicts import ArmSamples, analyse
from benchmarks.population import Population, pareto, simulate


@pytest.mark.parametrize(
    "population",
    [
        Population(10_000, days=14),
        Population(10_000, weights=(1, 1, 1), currencies=("EUR", "USD"), days=14),
        Population(10_000, weights=(9, 1), amounts=pareto, days=14),
    ],
)
def test_equal_arms_rarely_get_a_winner_under_daily_looks(population):
    tally = simulate(population, 100)
    assert tally.winner <= tally.missed <= 0.05 and tally.mismatch == 0


def test_a_true_lift_is_found_at_the_documented_size_and_the_wait_foretells_it():
    population = Population(150_000, rate_lift=0.1, amounts=pareto)
    tally = simulate(population, 40)
    assert 0.65 <= tally.second_won == tally.winner <= 0.95 and tally.missed <= 0.05
    looks = list(Population(150_000).looks(np.random.default_rng(0)))
    assert 10 + looks[9].verdict.days_left == pytest.approx(population.days, abs=4)


def test_the_interval_ends_where_the_mixture_reaches_one_over_alpha():
    found = compare(Sample(1_000, 70, 70), Sample(3_000, 150, 150), 0.025)
    error, radius = np.sqrt(found.variance + found.base_variance), found.interval()[1] - found.difference
    spread = PRIOR_LIFT * 220 / 4_000
    mixed, _ = integrate.quad(
        lambda true: stats.norm.pdf(radius, true, error) * stats.norm.pdf(true, 0, spread), -0.2, 0.2
    )
    assert mixed / stats.norm.pdf(radius, 0, error) == pytest.approx(40)


def test_the_sample_ratio_is_a_bayes_factor():
    factor = stats.betabinom.pmf(800, 1_000, PRIOR_UNITS * 0.75, PRIOR_UNITS / 4) / stats.binom.pmf(
        800, 1_000, 0.75
    )
    assert sample_ratio_p([800, 200], [3, 1]) == pytest.approx(1 / factor)


def arm(converted, amount=10, units=100_000):
    return ArmSamples(1, units, converted, {"EUR": Sample(units, converted * amount, converted * amount**2)})


@pytest.mark.parametrize(
    ("others", "code", "winner"),
    [
        ([arm(6_000)], "winner", "b"),
        ([arm(5_000, 12)], "winner", "b"),
        ([arm(4_000)], "winner", "control"),
        ([arm(6_000), arm(7_000)], "winner", "c"),
        ([arm(6_000, 5)], "mixed", None),
        ([arm(5_010)], "no_difference", None),
        ([arm(4_000), arm(5_000)], "no_difference", None),
        ([arm(4_000), arm(5_250)], "wait", None),
        ([arm(6_000, units=95_000)], "sample_ratio_mismatch", None),
    ],
)
def test_each_verdict(others, code, winner):
    verdict = analyse(
        dict(zip(["control", "b", "c"], [arm(5_000), *others], strict=False)), ["EUR"], 7
    ).verdict
    assert (verdict.code, verdict.winner, verdict.days_left is not None) == (code, winner, code == "wait")
