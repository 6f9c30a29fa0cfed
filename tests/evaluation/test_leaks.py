"""No method may learn anything from the pledges that are held out."""

import pickle
from dataclasses import astuple, replace
from datetime import date

import numpy as np
import pytest

from app.data.dataset import Pledges, Reported
from app.domain.errors import InvalidError
from app.evaluation import cases
from app.evaluation.baselines.fit_context import FitContext
from app.evaluation.baselines.methods import Method
from app.evaluation.folds import rank
from app.evaluation.options import Options
from app.evaluation.plan import make_plan
from app.evaluation.splits import fold_of
from app.models.crowdrec.groups import co_backer_groups
from app.models.registry import ModelParams
from app.numerics.arrays import DAY, UNKNOWN
from app.numerics.parallel import Threads
from tests.evaluation.platforms import START, noise, platform, run

# These tie often or leave projects out, which earns no credit, so they may fall below chance.
# The default is one of them when it falls back to trending.
SPARSE = {"default", "content", "popularity", "trending", "tuned-trending", "cf-least-misery", "als"}
RETURNING = ("backers", "audience", "groups", "co-backers")
ONE_DAY = {"first_day": date(2022, 1, 11), "last_day": date(2022, 1, 11), "max_cases": 60}


def errors_above_chance(result):
    """For each method, in standard errors of a shuffled list's recall."""
    chance = 20 / result.candidates
    error = np.sqrt(chance * (1 - chance) / result.cases)
    return {name: (one.metrics["recall@20"].value - chance) / error for name, one in result.methods.items()}


@pytest.mark.parametrize(
    ("options", "tasks"),
    [
        ({"protocol": "replay", "first_day": date(2022, 1, 11), "tasks": RETURNING}, 4),
        ({"protocol": "random"}, 4),
        ({"protocol": "leave-one-out", "negatives": 50}, 1),
    ],
    ids=lambda value: value["protocol"] if isinstance(value, dict) else "",
)
def test_on_noise_every_method_scores_at_chance(options, tasks, monkeypatch):
    monkeypatch.setattr(Method, "settings", lambda self, neighbours: [{}])  # tuning has tests of its own
    evaluation = run(noise(3), methods=("all",), folds=2, max_cases=400, **options)
    assert len(evaluation.tasks) == tasks
    for task, result in evaluation.tasks.items():
        assert result.cases >= 80
        for name, excess in errors_above_chance(result).items():
            assert excess < 3.5, (task, name)
            assert excess > -3.5 or name in SPARSE, (task, name)


def test_that_test_would_catch_groups_built_before_the_split(monkeypatch):
    data = noise(3)
    monkeypatch.setattr(cases, "co_backer_groups", lambda past, **rest: co_backer_groups(data, **rest))
    # Leaving out what any member has backed is a second guard, which hides most of that leak.
    monkeypatch.setattr(
        "app.data.selection.Selector.eligible_for_group",
        lambda self, now, rows, *_: self.eligible(now, rows),
    )
    result = run(data, protocol="random", folds=2, tasks=("co-backers",), methods=("cf-average",))
    assert errors_above_chance(result.tasks["co-backers"])["cf-average"] > 3.5


def test_what_happens_after_a_day_does_not_change_its_result():
    data = noise(4)
    until_then = data.where(data.pledges.time < START + 4 * DAY)
    options = ONE_DAY | {"max_cases": 15}
    assert run(data, **options).tasks == run(until_then, **options).tasks


def test_nothing_after_the_moment_of_a_case_changes_its_scores():
    day = int(START / DAY) + 1
    data, noon = noise(6, backers=300, projects=30, pledges=2_400, groups=0, days=2), (day + 0.5) * DAY
    data.projects.opens[:], data.projects.deadline[:] = START, START + DAY * np.arange(2, 32)
    data.projects.closes[:], pledges = data.projects.deadline, data.pledges
    pledges.weight[::3] = 0.3  # a later pledge can add to these
    # In the other world, these visits go on past noon, and then campaigns stop and totals are reported.
    lately = np.flatnonzero((noon - 900 < pledges.time) & (pledges.time < noon))
    more = replace(pledges.where(lately), time=np.full(len(lately), noon + 1))
    both = Pledges(*map(np.concatenate, zip(astuple(pledges), astuple(more), strict=True)))
    stopped = replace(data.projects, closes=np.where(np.arange(30) % 2, noon + 1, data.projects.closes))
    totals = Reported(*np.repeat([[500.0], [noon + 1]] * 2, 30, axis=1))
    worlds = data.where(pledges.time < noon), replace(data, pledges=both, projects=stopped, reported=totals)

    def scores(world):
        plan = make_plan(world, ModelParams(), Options(protocol="replay"))
        fold, found = fold_of(world, "replay", day, plan.params), {}
        context = FitContext(fold.split.past, fold.split.candidates, plan.params)
        for task, case in cases.cases_of(fold, ["first-visits", "backers", "co-backers"], plan.options, [0]):
            if noon - 3_600 < case.candidates.now < noon or (
                task == "co-backers" and case.candidates.now < noon
            ):
                for name in plan.methods[task]:
                    own, _, fallback = rank(plan, context.at(case.candidates), task, case, name, {})
                    found[task, case.subject, case.candidates.now, name] = own, fallback, case.eligible
        return found

    quiet, eventful = map(scores, worlds)
    assert len(lately) > 5
    assert len({key[:3] for key in quiet}) > 30
    for key, expected in quiet.items():
        np.testing.assert_equal(eventful[key], expected, str(key))


def test_the_runner_does_not_change_the_result():
    class ByCopyAndBackwards:
        def map(self, function, shared, shards):
            work = [pickle.loads(pickle.dumps((function, shared, shard))) for shard in shards]
            return reversed([call(*arguments) for call, *arguments in reversed(work)])

    data, options = noise(5), {"protocol": "random", "folds": 2, "max_cases": 15}
    assert run(data, Threads(2), **options) == run(data, ByCopyAndBackwards(), **options)


def test_a_method_does_not_depend_on_the_others_in_the_run():
    alone, among = (
        run(noise(4), methods=methods, negatives=20, **ONE_DAY).tasks["backers"].methods["random"].metrics
        for methods in (("random",), ("cosine-cf", "random"))
    )
    assert alone == among


def test_a_worked_replay():
    # Projects have 3, 2, 1 and 0 backers. Backer 0 takes the first of their list, and backer 1 the second.
    # Newcomer 3 takes the first, and a minute later the project that has just come second. Backer 2 renews.
    before = [(0, 0), (1, 0), (2, 0), (1, 1), (2, 1), (2, 2)]
    today = [(0, 1, 10), (1, 3, 20), (4, 0, 25), (3, 0, 30), (3, 1, 90), (2, 0, 100)]
    pledges = [(b, UNKNOWN, p, START) for b, p in before] + [
        (b, UNKNOWN, p, START + DAY + t) for b, p, t in today
    ]
    data = platform(pledges, 5, 4)
    data.projects.opens[:] = START
    options = {"protocol": "replay", "methods": ("popularity",), "limit": 1}
    evaluation = run(data, **options)
    counts = {task: (one.cases, one.visits) for task, one in evaluation.tasks.items() if one.visits}
    assert counts == {"first-visits": (2, 2), "backers": (2, 2), "next-pledges": (1, 1)}
    assert evaluation.visits == 4
    result = evaluation.tasks["backers"]
    found = {name: one.value for name, one in result.methods["popularity"].metrics.items()}
    assert result.candidates == 2.5
    assert (found["ndcg@1"], found["mrr"], found["coverage"], found["popularity"]) == (0.5, 0.75, 2 / 3, 1.5)
    by_history = {band: part.ndcg["popularity"].value for band, part in result.slices["history"].items()}
    assert by_history == {"1": 1, "2 to 4": 0}
    with pytest.raises(InvalidError, match="found no case"):
        run(replace(data, projects=replace(data.projects, closes=np.full(4, START))), **options)
