"""Learning, choosing among models, and odd data."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from app.data.interactions import FOLLOW, Browsing, events_of
from app.data.replay import Replay
from app.data.splits import history_of
from app.data.status import TRENDING_HALF_LIVES, StatusParams
from app.models.ranker.campaign_features import CAMPAIGN_FEATURES
from app.models.ranker.examples import Examples, ndcg_of
from app.models.ranker.feature import AUDIENCES, in_order
from app.models.ranker.learning import CAMPAIGN_L2_TO_PRIOR, L2_TO_PRIOR, choose, learn
from app.models.ranker.model import fit_ranker
from app.models.ranker.training_windows import Window
from app.models.ranker.weights import FEATURES, prior_weights, walk_weights
from app.models.registry import ModelParams, fit_models
from app.numerics.arrays import DAY
from app.numerics.ranking_metrics import ndcg, ranks_of
from tests.models.crowdrec.platforms import NOW, candidates_for, dataset_of, rows
from tests.models.ranker.views import with_views


def timed(dataset, times):
    return replace(dataset, pledges=replace(dataset.pledges, time=np.zeros(len(dataset.pledges)) + times))


def test_newton_finds_the_bounded_optimum():
    random, count = np.random.default_rng(0), len(CAMPAIGN_FEATURES) + 2
    features, truth = random.normal(size=(400, 8, count)).astype(np.float32), random.normal(size=count)
    targets = np.eye(8, dtype=np.float32)[(features @ truth + random.gumbel(size=(400, 8))).argmax(axis=1)]
    offsets, prior = random.random((400, 8), np.float32), np.full(count, 0.3)
    penalties = np.array([CAMPAIGN_L2_TO_PRIOR] * (count - 2) + [L2_TO_PRIOR] * 2)

    def loss(weights):
        return (
            penalties @ (weights - prior) ** 2 / 2
            - (targets * log_softmax(features @ weights + offsets, 1)).sum()
        )

    expected = minimize(loss, prior, bounds=[(0, None)] * count).x
    assert (expected == 0).any()
    assert learn(features, offsets, targets, prior, np.zeros(count), prior) == pytest.approx(
        expected, abs=0.02
    )


def test_the_ndcg_kernel_agrees_with_the_metric():
    random = np.random.default_rng(0)
    for _ in range(200):
        scores, eligible = random.integers(30, size=40).astype(np.float32), random.random(40) < 0.8
        relevant = random.choice(np.flatnonzero(eligible), random.integers(1, 14), replace=False).astype(
            np.int32
        )
        others = eligible.astype(np.float32)
        others[relevant] = 0
        assert ndcg_of(scores, others, relevant) == pytest.approx(
            ndcg(ranks_of(scores, -1, eligible, relevant), 10)
        )


def test_examples_score_as_a_model_fitted_before_them_serves(dataset):
    """So training and serving agree."""
    dataset = timed(
        dataset, NOW - (NOW - dataset.pledges.time) // (3 * DAY) * 3 * DAY - dataset.pledges.backer_row
    )
    dataset = with_views(dataset, DAY, np.roll(dataset.pledges.project_row, 1), every=3)
    replay, random = Replay(dataset, NOW + 1, 600, StatusParams()), np.random.default_rng(0)
    split = replay.split(replay.start_times[replay.order[0]], NOW + 1)
    cases, seen = list(replay.cases(split, replay.order[::4].tolist(), random)), []

    class Recorder(Examples):
        def add(self, owner, features, *_):
            seen.append(features)

    Window(split, 0.8, random).add_backers(cases, {name: Recorder(name, True, True) for name in AUDIENCES})
    models = fit_models(split.past, split.candidates, ModelParams())
    assert len({(case.kind, bool(case.history.browsing)) for case in cases}) == 6
    for case, features in zip(cases, seen, strict=True):
        audience = {"first": "first_visits", "returning": "backers", "next": "next_pledges"}[case.kind]
        scorer = models.ranker.bind(models.walk, case.candidates)
        is_unknown = case.kind == "first" and not case.history.browsing
        served = np.log(scorer.first_visit()) if is_unknown else scorer.backer(case.history)
        errors = (in_order(FEATURES[audience], models.ranker.weights[audience]) @ features - served)[
            case.eligible
        ]
        assert np.ptp(errors) < 0.1


def test_planted_preferences_are_learned_and_reported(models):
    assert json.loads(json.dumps(models.validation)) == models.validation
    figures = models.validation["backers"]
    assert set(figures) == {"chosen", "cases", "ndcg", "standard_error"}
    assert figures["chosen"] == "learned" and figures["standard_error"] > 0
    assert figures["ndcg"]["learned"] > max(
        figures["ndcg"]["personalrank"], 1.5 * figures["ndcg"]["trending"]
    )
    assert set(models.ranker.weights["backers"]) == {feature.name for feature in FEATURES["backers"]}


@pytest.mark.parametrize(
    ("gap", "burst"), [(60.0, 12), (DAY / 4, 12), (60.0, 1)], ids=["fast", "slow", "steady"]
)
def test_the_time_scale_is_learned_from_the_platforms_own_history(gap, burst):
    """One project at a time draws a burst of newcomers, on a platform of any speed; or none does."""
    random, count = np.random.default_rng(0), 3_000
    popularity = np.arange(1, 61) ** -0.7
    projects = np.repeat(random.choice(60, count // burst, p=popularity / popularity.sum()), burst)
    dataset = timed(
        dataset_of(list(enumerate(projects.tolist())), 60, count), NOW - np.arange(count)[::-1] * gap
    )
    dataset.projects.opens[:] = -np.inf
    ranker, validation = fit_ranker(dataset, candidates_for(dataset), 0.8, 0)
    if burst == 1:
        weights = ranker.weights["first_visits"]
        assert ranker.half_life >= DAY / 4 and abs(weights["visits_2"] + weights["visits_8"]) < 0.1
    else:
        figures = validation["first_visits"]["ndcg"]
        assert ranker.half_life <= 15 * gap and figures["learned"] > max(0.85, figures["fixed"] + 0.1)


@pytest.mark.parametrize("truth", ["trending", "personalrank"])
def test_a_simpler_model_wins_when_it_validates_better(truth):
    random, examples = np.random.default_rng(0), Examples("backers", True)
    for owner in range(60):
        features = random.normal(size=(len(examples.learned), 50)).astype(np.float32)
        psi = np.tile(random.random(50), (len(TRENDING_HALF_LIVES), 1))
        scores = psi[0] if truth == "trending" else examples.simpler[1] @ features
        examples.add(owner, features, True, psi, np.ones(50, bool), rows(scores.argmax()), random)
    weights, figures = choose(examples, DAY)
    assert figures["chosen"] == truth and figures["ndcg"][truth] == 1
    assert weights == (None if truth == "trending" else walk_weights("backers"))


def test_trending_is_served_as_itself(dataset, candidates, models):
    def bound(*audiences):
        weights = {name: models.ranker.weights[name] for name in audiences}
        return replace(models, ranker=replace(models.ranker, weights=weights)).bind(candidates)

    assert bound("groups")["default"].backer(history_of(dataset, 0)) is None
    nobody, history = bound(), history_of(dataset, 0)
    assert nobody["default"].backer(history) is None and nobody["trending"] is nobody.fallback("default")
    last = int(np.argmin(np.where(candidates.is_open, candidates.psi, 1)))
    followed = Browsing(events_of([NOW * 1e6], candidates.project_rows[last], FOLLOW), NOW)
    assert nobody["default"].backer(history._replace(browsing=followed)).argmax() == last


@pytest.mark.parametrize("times", [np.nan, NOW - DAY], ids=["no times", "one time"])
def test_timeless_data_is_validated_on_held_out_pledges(dataset, times):
    dataset = timed(dataset, times)
    models = fit_models(dataset, candidates := candidates_for(dataset), ModelParams())
    figures = models.validation["backers"]
    assert figures["ndcg"][figures["chosen"]] > 1.5 * figures["ndcg"]["trending"]
    assert np.isfinite(models.bind(candidates)["default"].backer(history_of(dataset, 0))).all()


def test_thin_history_takes_the_prior_weights():
    dataset = timed(dataset_of([(0, 0), (1, 0), (1, 1), (2, 2)], 4, 3), NOW - np.arange(4) * DAY)
    models = fit_models(dataset, candidates := candidates_for(dataset), ModelParams())
    assert not any(models.validation.values())
    assert models.ranker.weights["backers"] == prior_weights("backers", True)
    scorer = models.bind(candidates)["default"]
    assert scorer.backer(history_of(dataset, 0))[1:].argmax() == 0
    assert scorer.backer(history_of(dataset, 2)) is None


@pytest.mark.parametrize(("pledges", "projects"), [([], 0), ([], 3), ([(0, 0), (0, 1)], 3)])
def test_no_pledges_or_no_candidates(pledges, projects):
    dataset = dataset_of(pledges, projects, 1)
    candidates = candidates_for(dataset, rows() if pledges else None)
    models = fit_models(dataset, candidates, ModelParams())
    for later in (candidates, candidates_for(dataset)):
        assert models.bind(later)["default"].backer(history_of(dataset, 0)) is None


def test_a_seed_gives_one_fit(dataset, candidates, models):
    ranker, validation = fit_ranker(dataset, candidates, 0.8, 0)
    assert (ranker.weights["backers"], validation["backers"]) == (
        models.ranker.weights["backers"],
        models.validation["backers"],
    )


def test_forgetting_a_backer_keeps_the_lists_of_others(dataset, candidates, models, scorer):
    after, history = models.forget(rows(0, 1)), history_of(dataset, 2)
    assert np.array_equal(after.bind(candidates)["default"].backer(history), scorer.backer(history))
