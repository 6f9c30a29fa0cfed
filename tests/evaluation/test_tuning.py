from datetime import date

import numpy as np

from app.evaluation import tuning
from app.evaluation.cases import cases_of
from app.numerics.arrays import DAY, UNKNOWN
from tests.evaluation.platforms import START, noise, platform, run

LAST_DAY = {"first_day": date(2022, 1, 11), "limit": 1, "tasks": ("first-visits",)}


def fads(days):
    """On these days the favourite changes every two hours. On the others, project 0 is a steady third."""
    random = np.random.default_rng(0)
    times = np.arange(0, 4 * DAY, 300)
    steady = np.where(random.random(len(times)) < 1 / 3, 0, random.integers(1, 8, len(times)))
    projects = np.where(np.isin(times // DAY, days), times // 7_200 % 8, steady)
    pledges = [(at, UNKNOWN, project, START + times[at]) for at, project in enumerate(projects)]
    return platform(pledges, len(times), 8)


def test_a_half_life_is_chosen_on_the_days_before_the_test():
    def half_life(data):
        evaluation = run(data, methods=("tuned-trending",), **LAST_DAY)
        assert evaluation.validation_days == ["2022-01-09", "2022-01-10"]
        [setting] = evaluation.tasks["first-visits"].methods["tuned-trending"].settings
        return setting["half_life_hours"]

    assert half_life(fads([0, 1, 2])) == 0.25
    assert half_life(fads([3])) >= 6


def test_the_best_peer_is_the_baseline_unless_another_is_named():
    options = {"methods": ("popularity", "tuned-trending", "random"), **LAST_DAY}
    assert run(fads(range(4)), **options).tasks["first-visits"].against == "tuned-trending"
    assert run(fads(range(4)), against="random", **options).tasks["first-visits"].against == "random"


def test_with_no_earlier_day_the_report_says_that_nothing_was_tuned():
    evaluation = run(fads([]), methods=("tuned-trending",), **LAST_DAY | {"first_day": date(2022, 1, 9)})
    assert evaluation.notes == [
        "There was no validation case for first-visits, so the baselines are not tuned there."
    ]


def test_validation_sees_no_pair_that_its_fold_tests(monkeypatch):
    def pairs(*datasets):
        return {
            pair
            for data in datasets
            for pair in zip(data.pledges.backer_row, data.pledges.project_row, strict=True)
        }

    splits = []

    def recorded(fold, *rest):
        splits.append(fold.split)
        return cases_of(fold, *rest)

    monkeypatch.setattr(tuning, "cases_of", recorded)
    monkeypatch.setattr("app.evaluation.folds.cases_of", recorded)
    run(noise(0, groups=0), protocol="random", folds=1, methods=("ease",), tasks=("backers",), max_cases=20)
    validation, test = splits
    assert pairs(validation.future)
    assert pairs(validation.past, validation.future) == pairs(test.past)
    assert not pairs(test.past) & pairs(test.future)


def test_neighbours_that_are_given_are_not_tuned():
    options = {"protocol": "random", "folds": 1, "tasks": ("backers",), "max_cases": 20}
    result = run(noise(0), methods=("cosine-cf",), neighbours=7, **options).tasks["backers"]
    assert result.methods["cosine-cf"].settings == [{"neighbours": 7}]
