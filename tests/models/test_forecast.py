from dataclasses import astuple, replace

import numpy as np
import pytest
from scipy.special import expit

from app.data.dataset import Reported
from app.data.funding import Funding, Withdrawn, stages_of, times_of
from app.evaluation.forecast import backtest
from app.evaluation.options import Options
from app.models.forecast.features import Features, past_records
from app.models.forecast.fitting import LEAST_ENDED, _examples, fit_forecast
from app.models.forecast.model import ForecastModel
from app.numerics.arrays import DAY
from tests.evaluation.platforms import rows
from tests.funding import LENGTH, campaigns, history_of
from tests.harness import START

NOW = START - 100 * DAY


@pytest.fixture(scope="module")
def data():
    return campaigns()


@pytest.fixture(scope="module")
def model(data):
    return fit_forecast(history_of(data), NOW)


def at_stage(data, stage, funded, row=0):
    """One campaign at several levels of funding, with the backers that such money takes."""
    funded, projects = np.array(funded, float), data.projects
    times, backers = (
        np.full(len(funded), projects.opens[row] + stage * LENGTH),
        funded * projects.goal[row] / 40,
    )
    return projects, Funding(rows([row] * len(funded)), times, funded, backers, backers * (1 - stage / 1.5))


def changed(data, **arrays):
    return replace(data, projects=replace(data.projects, **arrays))


def assert_same(one, other):
    np.testing.assert_equal(astuple(one), astuple(other))


def test_the_past_status_is_what_a_loop_over_the_pledges_gives():
    data, random = campaigns(12), np.random.default_rng(0)
    projects, pledges, chosen = data.projects, data.pledges, rows([7, 0, 3])
    pledges.backer_row[:] = random.integers(-1, 15, len(pledges))
    pledges.weight[:] = random.choice([0.2, 1.0], len(pledges))
    projects.closes[3] -= 10 * DAY
    made = projects.opens[chosen] + DAY
    gone = Withdrawn(chosen, made, made + np.array([5, 29, 25]) * DAY, np.full(3, 99.0), np.ones(3))
    found = history_of(data, gone).at(chosen, times_of(projects, chosen, np.array([0, 0.1, 0.5, 1, 1.2])))
    for row, now, *figures in zip(*astuple(found), strict=True):
        money, firsts, end = 0.0, {}, min(now, projects.closes[row])
        for at in np.argsort(pledges.time):
            if pledges.project_row[at] == row and pledges.time[at] <= end:
                money += pledges.amount[at]
                who = pledges.backer_row[at] if pledges.backer_row[at] >= 0 else f"anonymous {at}"
                firsts.setdefault(who, (pledges.time[at], pledges.weight[at]))
        place = chosen.tolist().index(row)
        if gone.time[place] <= end and (now < gone.until[place] or gone.until[place] >= projects.closes[row]):
            money, firsts["withdrawn"] = money + 99, (gone.time[place], 1.0)
        momentum = sum(weight * 2 ** ((time - now) / (7 * DAY)) for time, weight in firsts.values())
        expected = money / projects.goal[row], sum(weight for _, weight in firsts.values()), momentum
        assert figures == pytest.approx(expected, abs=1e-4)


def test_a_creators_record_holds_only_what_had_ended(data, model):
    history, projects, every = history_of(data), data.projects, rows(range(100))
    funding = history.at(every, times_of(projects, every, np.array([0.1, 0.9])))
    records = past_records(history, funding)
    for row, now, found in zip(funding.project_rows, funding.time, records.T, strict=True):
        theirs = (projects.creator == projects.creator[row]) & (projects.closes <= now)
        expected = history.final_backers[theirs].max(initial=0), (projects.outcome[theirs] == 0).sum()
        assert found == pytest.approx(expected)
    present = replace(funding, time=np.full(len(funding), NOW))
    served = model.platform.records_of(projects.creator[funding.project_rows])
    np.testing.assert_allclose(served, past_records(history, present))
    features = Features.of(projects, funding, model.platform, records)
    np.testing.assert_allclose(features.dot(model.weights), features.matrix() @ model.weights)


def test_nothing_later_than_the_fit_changes_it(data, model):
    projects, count = data.projects, len(data.projects)
    is_later = projects.closes > NOW
    other = changed(
        data.where(data.pledges.time <= NOW),
        outcome=np.where(is_later, 1 - projects.outcome, projects.outcome),
        closes=np.where(is_later, np.maximum(NOW, projects.opens) + 1, projects.closes),  # all stop early
    )
    totals = Reported(1e6 * is_later, np.full(count, NOW + 1), np.empty(0), np.empty(0))
    assert_same(fit_forecast(history_of(replace(other, reported=totals)), NOW), model)


def test_pledges_after_the_deadline_count_for_nothing(data):
    is_late, pledges = np.arange(len(data.pledges)) % 7 == 0, data.pledges
    times = np.where(is_late, data.projects.deadline[pledges.project_row] + 1, pledges.time)
    with_late = replace(data, pledges=replace(pledges, time=times))
    assert_same(*(fit_forecast(history_of(one), NOW) for one in (with_late, data.where(~is_late))))


def test_an_early_stop_ends_its_examples_and_waits_for_its_deadline(data, model):
    projects = data.projects
    stops = (projects.outcome == 0) & (np.arange(len(projects)) % 2 == 0)
    stopped = changed(data, closes=np.where(stops, projects.opens + 0.2 * LENGTH, projects.closes))
    fitted = fit_forecast(history_of(stopped), NOW)
    assert fitted.learned_from == model.learned_from
    examples = _examples(history_of(stopped), rows(np.flatnonzero(stops)), NOW)
    assert 0.1 < stages_of(projects, examples.project_rows, examples.time).max() < 0.2


@pytest.mark.parametrize("lacking", [(0,), (1,), (0, 1)])
def test_totals_whose_pledges_are_missing_teach_nothing(data, lacking):
    pledges, count = data.pledges, len(data.projects)
    gone = np.isin(data.projects.outcome[pledges.project_row], lacking)
    totals = np.bincount(pledges.project_row, pledges.amount * gone, count)
    reported = Reported(totals, data.projects.closes, np.empty(0), np.empty(0))
    assert_same(fit_forecast(history_of(replace(data.where(~gone), reported=reported)), NOW), ForecastModel())


def test_campaigns_that_an_old_export_left_running_are_not_failures(data):
    outcomes = np.where(data.projects.closes > NOW, np.nan, data.projects.outcome)
    export = changed(data.where(data.pledges.time <= NOW), outcome=outcomes)
    assert fit_forecast(history_of(export), START + 999 * DAY).learned_from == np.isfinite(outcomes).sum()


def test_with_few_ended_campaigns_it_gives_the_documented_defaults(data):
    history, ends = history_of(data), np.sort(data.projects.closes)
    assert fit_forecast(history, ends[LEAST_ENDED + 2]).learned_from >= LEAST_ENDED
    model = fit_forecast(history, ends[LEAST_ENDED - 2])
    for stage, funded in ((0, 0), (0.25, 0.05), (0.5, 0.4), (0.9, 1.0)):
        pace = np.log((funded + 0.02) / ((stage + stage**10) / 2 + 0.02)) / np.sqrt(1.03 - stage)
        assert model.probability(*at_stage(data, stage, [funded])) == pytest.approx(
            expit(1.5 * pace + 5 * (funded >= 1))
        )


def test_it_is_calibrated_and_beats_its_defaults_on_later_campaigns():
    data = campaigns(900, surge=lambda ages: 2.5)
    result = backtest(history_of(data), Options(folds=2), START)
    brier = {name: estimate.value for name, estimate in result.overall.brier.items()}
    assert brier["forecast"] < 0.7 * brier["defaults"] < 0.7 * brier["past-rate"]
    assert 0.75 < result.overall.covered.value < 0.87
    assert sum(one.cases * abs(one.forecast - one.succeeded.value) for one in result.calibration) < (
        0.05 * result.overall.cases
    )


@pytest.mark.parametrize(("before", "lately"), [(2.5, 0.0), (0.0, 2.5)])
def test_it_follows_a_turn_in_the_success_rate(before, lately):
    def chance(surge):
        data = campaigns(900, 600, surge=surge)
        return fit_forecast(history_of(data), START).probability(*at_stage(data, 0.5, [0.25]))[0]

    old, new = chance(lambda ages: before), chance(lambda ages: lately)
    turned = chance(lambda ages: np.where(ages < 120, lately, before))  # a sixth of those that have ended
    assert abs(old - new) > 0.5
    assert abs(turned - new) < abs(turned - old)


@pytest.mark.parametrize("stage", [0, 0.01, 0.3, 0.8, 0.9999])
def test_the_answers_agree_with_each_other(data, model, stage):
    for one in (model, ForecastModel()):
        projects, funding = at_stage(data, stage, [0, 0.01, 0.1, 0.3, 0.6, 0.99, 1, 3, 1e4])
        chances, (low, median, high) = (
            one.probability(projects, funding),
            one.final_funded(projects, funding).T,
        )
        assert (np.diff([funding.funded, low, median, high], axis=0) >= 0).all()
        assert (chances[funding.funded >= 1] > 0.97).all()
        assert (median[chances > 0.5] >= 1).all()
        assert (high[chances < 0.1] <= 1).all()


def test_a_pledge_matters_most_where_the_outcome_is_in_doubt(data, model):
    projects, funding = at_stage(data, 0.85, [0.02, 0.55, 1.2])
    hopeless, doubtful, funded = model.impact(projects, funding, model.probability(projects, funding))
    assert doubtful > 20 * hopeless
    assert funded == 0


def test_the_comparison_is_with_the_latest_of_the_same_goal_and_category(data, model):
    projects, history = data.projects, history_of(data)
    ended = history.ended(NOW)
    distances = np.abs(np.log(projects.goal / projects.goal[0])) + 0.7 * (
        projects.category != projects.category[0]
    )
    nearest = ended[np.argsort(distances[ended].round(6), kind="stable")[:30]]
    theirs = history.at(nearest, times_of(projects, nearest, np.array([0.125]))).funded
    (found,) = model.ended.compare(*at_stage(data, 0.125, [0.11]))
    assert found == pytest.approx(
        (30, np.median(theirs), np.mean(theirs < 0.11), projects.outcome[nearest].mean())
    )
