from math import log2

import numpy as np
import pytest
from scipy import stats

from app.evaluation.cases import EvalCase
from app.evaluation.metrics import AGE_BANDS, CaseMetrics, metric_names
from app.evaluation.options import MAX_RANK, Options
from app.evaluation.results import Estimate, ratio
from app.numerics.arrays import DAY
from tests.evaluation.platforms import rows


def measured(scores, relevant, *, floor=0.0, excluded=(), days=None, limit=5, size=None, fallback=None):
    size, options = size or len(scores), Options(limit=limit)
    ages = np.array(days or [np.inf] * len(relevant)) * DAY
    case = EvalCase(0, 1, None, ~np.isin(range(size), excluded), rows(relevant), ages, None)
    metrics = CaseMetrics(case, np.arange(size) * 10.0, options)
    scores, fallback = (None if one is None else np.array(one, np.float32) for one in (scores, fallback))
    values, listed = metrics.measure(scores, floor, fallback)
    return dict(
        zip([*metric_names(options.cutoffs), *AGE_BANDS], values, strict=True), listed=listed.tolist()
    )


def test_a_worked_case():
    # Item 0 is not eligible, so the relevant items rank second, fourth and seventh.
    found = measured([99, 9, 8, 7, 6, 5, 4, 3, 2], [2, 4, 7], excluded=[0], days=[1, 100, 2])
    gain = 1 / log2(3) + 1 / log2(5)
    expected = {
        "precision@5": 2 / 5,
        "recall@5": 2 / 3,
        "success@5": 1,
        "success@1": 0,
        "dcg@5": gain,
        "ndcg@5": gain / (1 + 1 / log2(3) + 1 / 2),
        "precision@10": 3 / 10,
        "dcg@10": gain + 1 / 3,
        "mrr": 1 / 2,
        "filled": 1,
        "popularity": 30,
        "under 3 days": (1 / log2(3)) / (1 + 1 / log2(3)),  # second and sixth, with the old one taken out
        "older": 1 / 2,  # third
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert np.isnan(found["3 to 14 days"])
    assert found["listed"] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("relevant", [0, 7])
def test_ties_earn_no_credit(relevant):
    found = measured([1] * 8, [relevant])
    assert (found["success@5"], found["mrr"]) == (0, 1 / 8)


def test_float_noise_is_a_tie():
    assert measured([1.0000002, 1, 1], [0])["mrr"] == 1 / 3


def test_a_short_list_is_a_miss():
    found = measured([3, 0, 0], [0, 1])
    assert (found["recall@20"], found["precision@5"], found["filled"]) == (1 / 2, 1 / 5, 1 / 3)


def test_a_fallback_completes_a_short_list():
    found = measured([3, 0, 0, 2, 0], [1, 3], fallback=[1, 2, 3, 9, 1])
    assert (found["listed"], found["filled"]) == ([0, 3, 2, 1, 4], 2 / 5)
    assert found["dcg@5"] == pytest.approx(1 / log2(3) + 1 / log2(5))


def test_no_scores_are_a_miss():
    found = measured(None, [1], floor=-np.inf, size=3)
    assert (found["success@20"], found["mrr"], found["filled"], found["listed"]) == (0, 0, 0, [])


def test_nothing_counts_below_the_longest_list():
    scores = -np.arange(MAX_RANK + 50)
    assert measured(scores, [MAX_RANK - 1], floor=-np.inf)["mrr"] == 1 / MAX_RANK
    assert measured(scores, [MAX_RANK], floor=-np.inf)["mrr"] == 0


def test_the_interval_of_a_mean_is_students():
    values = np.random.default_rng(0).random(12)
    found = ratio(values, np.ones(12), rows(range(12)))
    assert (found.low, found.high) == pytest.approx(
        stats.t.interval(0.95, 11, values.mean(), stats.sem(values))
    )


def test_repeating_a_subject_does_not_narrow_the_interval():
    values = np.random.default_rng(0).random(12)
    once, thrice = (ratio(np.tile(values, n), np.ones(12 * n), rows([*range(12)] * n)) for n in (1, 3))
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high))


def test_one_subject_gives_no_interval():
    assert ratio(np.array([1.0, 0.0]), np.ones(2), rows([4, 4])) == Estimate(0.5, None, None)


def test_the_interval_of_a_lift_covers_the_true_value_19_times_in_20():
    random, covered = np.random.default_rng(0), 0
    for _ in range(1_000):
        shared = random.random(200)
        found = ratio(1.0 * (random.random(200) < shared), shared / 2, rows(range(200)))
        covered += found.low <= 2 <= found.high
    assert 930 <= covered <= 970
