from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from app.domain.errors import InvalidError
from app.evaluation.baselines import methods
from app.evaluation.cases import cases_of, cohort_of
from app.evaluation.options import Options
from app.evaluation.plan import make_plan
from app.evaluation.splits import fold_of, label_of, validation_days, without_times
from app.models.registry import ModelParams
from app.numerics.arrays import DAY, UNKNOWN
from tests.evaluation.platforms import START, noise, platform

PARAMS, TODAY = ModelParams(), int(START / DAY) + 1
LATER = START + DAY


def plan(data, **options):
    return make_plan(data, PARAMS, Options(**options))


def pairs(edges):
    return set(zip(edges.owner_rows().tolist(), edges.project_rows.tolist(), strict=True))


def cases_by_subject(fold, task, **options):
    cases = (case for _, case in cases_of(fold, [task], Options(**options), [0]))
    return {one.subject: (np.flatnonzero(one.eligible).tolist(), one.relevant.tolist()) for one in cases}


def test_the_protocol_suits_the_data():
    assert plan(noise(0)).protocol == "replay"
    assert plan(noise(0, days=1)).protocol == "leave-one-out"
    assert plan(without_times(noise(0)), tasks=("backers",)).protocol == "random"
    assert plan(without_times(noise(0, groups=5))).protocol == "random"


def test_a_replay_takes_the_days_named_or_else_the_busiest_of_the_latest(monkeypatch):
    visits = [50, 40, 30, 20, 1, 20, 2, 10, 1]
    times = START + DAY * np.repeat(range(len(visits)), visits)
    data = platform([(backer, UNKNOWN, 0, time) for backer, time in enumerate(times)], len(times), 1)

    def days(**options):
        return [label_of("replay", day)[8:] for day in plan(data, **options).folds]

    assert days() == ["11", "12", "13", "14", "15", "16"]
    assert days(first_day=date(2021, 1, 1), last_day=date(2022, 1, 10)) == ["09", "10"]
    assert days(first_day=date(2022, 1, 12), folds=2) == ["13", "15"]
    monkeypatch.setattr("app.evaluation.splits.ENOUGH_VISITS", 45)
    assert days() == ["11", "13", "15"]
    assert validation_days(data, TODAY + 2) == [TODAY, TODAY + 1]


def test_a_co_backer_group_is_asked_for_when_a_member_comes():
    before = [(backer, UNKNOWN, project, START) for backer in range(3) for project in (0, 1)]
    today = [(3, UNKNOWN, 2, LATER + 50), (1, UNKNOWN, 2, LATER + 60), (4, UNKNOWN, 2, LATER + 70)]
    fold = fold_of(platform(before + today, 5, 4), "replay", TODAY, PARAMS)
    [(_, case)] = cases_of(fold, ["co-backers"], Options(group_size=3), [0])
    assert LATER + 59 < case.candidates.now < LATER + 60
    assert case.candidates.backers.tolist() == [3, 3, 1]


def test_random_folds_hold_out_each_pair_once_with_all_its_repeats():
    data = without_times(noise(0))
    splits = [fold_of(data, "random", fold, PARAMS).split for fold in range(5)]
    for graph in ("backed", "chosen"):
        held_out = [pairs(getattr(split.future, graph)) for split in splits]
        assert sorted(pair for part in held_out for pair in part) == sorted(pairs(getattr(data, graph)))
        for split, part in zip(splits, held_out, strict=True):
            assert not part & pairs(getattr(split.past, graph))
    assert len(splits[0].future.pledges) == pytest.approx(len(data.pledges) / 5, rel=0.03)
    assert not splits[0].candidates.momentum.any()


def test_leave_one_out_holds_out_one_choice_of_each_group_that_has_two():
    credited = [(backer, 0, project, np.nan) for backer in (0, 1) for project in (0, 1)]
    data = platform([*credited, (UNKNOWN, 1, 2, np.nan), (2, UNKNOWN, 0, np.nan)], 3, 4, [(0, 1), (2,)])
    held_out = [pairs(fold_of(data, "leave-one-out", fold, PARAMS).split.future.backed) for fold in range(8)]
    assert set(map(frozenset, held_out)) == {frozenset({(0, 0), (1, 0)}), frozenset({(0, 1), (1, 1)})}


def test_sampled_negatives_are_eligible_and_as_many_as_requested():
    fold = fold_of(without_times(noise(0)), "leave-one-out", 0, PARAMS)
    whole, sampled = cases_by_subject(fold, "groups"), cases_by_subject(fold, "groups", negatives=20)
    assert len(whole) > 100
    for group, (eligible, relevant) in whole.items():
        assert len(sampled[group][0]) == 21
        assert set(relevant) < set(sampled[group][0]) < set(eligible)


def test_a_replay_ranks_only_what_could_be_served_that_day():
    before = [(0, 0), (1, 0), (1, 1), (3, 1)]
    today = [(0, 0), (0, 1), (0, 2), (0, 3), (0, 4), (2, 1), (3, 0)]
    timed = (
        [(pair, START) for pair in before] + [(pair, LATER + 1) for pair in today] + [((1, 5), LATER + DAY)]
    )
    data = platform([(backer, UNKNOWN, project, time) for (backer, project), time in timed], 4, 6)
    data.projects.opens[2], data.projects.closes[3] = LATER + 2, LATER
    data.projects.opens[[0, 1, 3, 4, 5]] = START
    data.projects.creator[4] = data.backer_creator[0] = 0
    fold = fold_of(data, "replay", TODAY, PARAMS)
    assert fold.split.candidates.project_rows.tolist() == [0, 1, 2, 4, 5]
    assert cases_by_subject(fold, "first-visits") == {2: ([0, 1, 3, 4], [1])}
    assert cases_by_subject(fold, "backers") == {0: ([1, 4], [1]), 3: ([0, 3, 4], [0])}
    assert cases_by_subject(fold, "audience") == {0: ([3], [3]), 1: ([0], [0])}
    assert len(cases_by_subject(fold, "backers", max_cases=1)) == 1


def test_a_co_backer_groups_relevant_items_are_new_to_all_and_backed_by_a_quorum():
    before = [(backer, UNKNOWN, project, START) for backer in range(3) for project in (0, 1)]
    today = [(backer, UNKNOWN, project, LATER) for backer, project in [(0, 3), (1, 3), (2, 4), (1, 2)]]
    data = platform([*before, (0, UNKNOWN, 2, START), *today], 3, 6)
    data.projects.opens[:] = START
    fold = fold_of(data, "replay", TODAY, PARAMS)
    assert cases_by_subject(fold, "co-backers", group_size=3) == {0: ([3, 4, 5], [3, 4])}
    assert cases_by_subject(fold, "co-backers", group_size=3, quorum=2) == {0: ([3, 4, 5], [3])}


def test_cohorts():
    lengths = [1, 2, 10, 11, 2, 11]
    data = platform(
        [(b, UNKNOWN, p, START) for b, length in enumerate(lengths) for p in range(length)], 6, 11
    )
    data.backer_social[:4] = True
    names = ("occasional-linked", "experienced-linked", "occasional-unlinked", "experienced-unlinked")
    assert [np.flatnonzero(cohort_of(data, name)).tolist() for name in names] == [[1, 2], [3], [4], [5]]


@pytest.mark.parametrize("task", ["backers", "co-backers"])
def test_only_the_cohort_has_cases(task):
    fold = fold_of(without_times(noise(0)), "random", 0, PARAMS)
    subjects = list(cases_by_subject(fold, task, cohort="occasional-linked"))
    assert subjects
    assert cohort_of(fold.split.past, "occasional-linked")[subjects].all()


def test_methods_that_the_data_cannot_support_are_left_out_with_a_reason():
    made = plan(platform([(0, UNKNOWN, 0, np.nan)], 1, 2))
    assert set(made.skipped) == {
        "content",
        "latest-viewed",
        "tf-idf",
        "trending",
        "tuned-trending",
        "recent-walk",
        "crowdrec-static",
    }
    assert not {"simrank", *made.skipped} & set(made.methods["backers"])


def test_als_says_how_to_install_its_package(monkeypatch):
    monkeypatch.setattr(methods, "find_spec", lambda name: None)
    assert "pip install implicit" in plan(noise(0), methods=("all",)).skipped["als"]
    with pytest.raises(InvalidError, match="pip install implicit"):
        plan(noise(0), methods=("als",))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"limit": 0}, "--limit must be from 1 to 1,000"),
        ({"quorum": 6}, "--quorum must be from 1 to 5"),
        ({"methods": ("best",)}, "no method 'best'; choose from default"),
        ({"against": "all"}, "no method 'all'"),
        ({"tasks": ("people",)}, "no task 'people'"),
        ({"tasks": ("backers",), "methods": ("cf-average",)}, "its tasks are groups, co-backers"),
        ({"protocol": "random", "tasks": ("first-visits",)}, "needs the times"),
        ({"against": "logged"}, "give --logged FILE"),
        ({"protocol": "leave-one-out"}, "needs a stored group"),
        ({"protocol": "random", "methods": ("trending",)}, "needs the times"),
        ({"protocol": "random", "last_day": date(2022, 1, 9)}, "days of a replay"),
        ({"first_day": date(2022, 1, 9), "last_day": date(2022, 1, 8)}, "is after --to"),
        ({"first_day": date(2030, 1, 1)}, "can cover 2022-01-09 to 2022-01-12"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(InvalidError, match=cause):
        plan(noise(0, groups=0), **options)


def test_unusable_data_is_named():
    data = noise(0)
    with pytest.raises(InvalidError, match="no pledges"):
        plan(platform([], 1, 1))
    with pytest.raises(InvalidError, match="created_at"):
        plan(without_times(data), protocol="replay")
    with pytest.raises(InvalidError, match="records of their projects"):
        plan(replace(data, projects=replace(data.projects, opens=np.full(len(data.projects), np.inf))))
