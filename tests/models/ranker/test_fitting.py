"""Learning, selection, odd data, and the suite's checks."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from app.data.splits import Case, group_query_of, history_of, open_rows, split_at
from app.data.status import StatusParams
from app.models.quality_gate import regression
from app.models.ranker.learning import CAMPAIGN_L2_TO_PRIOR, L2_TO_PRIOR, Examples, choose, learn, scores_of
from app.models.ranker.training_windows import TrainingWindow, look_back
from app.models.ranker.weights import STATUS, TASTE, fixed_weights, walk_weights
from app.models.registry import ModelParams, fit_models
from app.models.trending import Trending
from app.numerics.arrays import DAY
from tests.models.crowdrec.platforms import NOW, candidates_for, dataset_of, rows


def timed(dataset, times):
    return replace(dataset, pledges=replace(dataset.pledges, time=np.zeros(len(dataset.pledges)) + times))


def test_newton_finds_the_bounded_optimum():
    random, count = np.random.default_rng(0), len(STATUS) + 2
    features, truth = random.normal(size=(400, 8, count)).astype(np.float32), random.normal(size=count)
    targets = np.eye(8, dtype=np.float32)[(features @ truth + random.gumbel(size=(400, 8))).argmax(axis=1)]
    offsets, prior = random.random((400, 8), np.float32), np.full(count, 0.3)
    penalties = np.array([CAMPAIGN_L2_TO_PRIOR] * len(STATUS) + [L2_TO_PRIOR] * 2)

    def loss(weights):
        return (
            penalties @ (weights - prior) ** 2 / 2
            - (targets * log_softmax(features @ weights + offsets, 1)).sum()
        )

    examples = Examples(np.arange(400) * 8, features.reshape(-1, count), offsets.ravel(), targets.ravel())
    expected = minimize(loss, prior, bounds=[(0, None)] * count).x
    assert (expected == 0).any()
    assert learn(examples, prior, np.zeros(count)) == pytest.approx(expected, abs=0.02)


def test_lessons_score_as_a_model_fitted_at_that_moment_serves(dataset, candidates):
    """So nothing from after the cut is in them, and training and serving agree."""
    _, of_backers, of_groups = next(
        look_back(dataset, candidates, 0.8, StatusParams(), np.random.default_rng(0))
    )
    cut = dataset.pledges.time.max() - DAY
    split = split_at(dataset, open_rows(dataset, cut), cut, np.inf, StatusParams())
    models = fit_models(split.past, split.candidates, ModelParams())
    scorer, ranker = models.bind(split.candidates)["default"], models.ranker
    served = [scorer.backer(history_of(split.past, case.row)) for case in of_backers.cases]
    assert scores_of(of_backers, ranker.backer_weights) == pytest.approx(np.array(served), abs=0.05)
    queries = [group_query_of(split.past, case.row) for case in of_groups.cases]
    served = [scorer.group(query._replace(members=query.members[:6])) for query in queries]
    backed = [
        np.concatenate([query.project_rows, *(one.project_rows for one in query.members)])
        for query in queries
    ]
    free = np.array([~np.isin(split.candidates.project_rows, each) for each in backed])
    assert np.abs(scores_of(of_groups, ranker.group_weights) - served)[free].mean() < 0.01


def test_planted_taste_is_learned_and_reported(models):
    assert json.loads(json.dumps(models.validation)) == models.validation
    for figures in models.validation.values():
        assert set(figures) == {"chosen", "cases", "ndcg", "standard_error"}
        marks = figures["ndcg"]
        assert figures["chosen"] == "learned" and figures["standard_error"] > 0
        assert marks["learned"] > max(marks["personalrank"], 1.5 * marks["trending"])


@pytest.mark.parametrize("truth", ["trending", "personalrank"])
def test_a_simpler_model_wins_when_it_validates_better(truth):
    random = np.random.default_rng(0)
    shared = random.normal(size=(len(STATUS), 50)).astype(np.float32)
    personal = random.normal(size=(len(TASTE), 60, 50)).astype(np.float32)
    window = TrainingWindow([], shared, personal, np.ones(60, bool), random.random(50, np.float32))
    scores = np.tile(window.psi, (60, 1)) if truth == "trending" else scores_of(window, walk_weights(False))
    cases = [Case(row, np.ones(50, bool), rows(best)) for row, best in enumerate(scores.argmax(axis=1))]
    weights, figures = choose([replace(window, cases=cases)], True, False, random)
    assert figures["chosen"] == truth and figures["ndcg"][truth] == 1
    assert weights is None if truth == "trending" else np.array_equal(weights, walk_weights(False))


def test_trending_is_served_as_itself(dataset, candidates, models):
    for_groups_only = replace(models, ranker=replace(models.ranker, backer_weights=None))
    scorer, query = for_groups_only.bind(candidates)["default"], group_query_of(dataset, 0)
    assert scorer.backer(history_of(dataset, 0)) is None and scorer.group(query) is not None
    assert scorer.group(query._replace(project_rows=rows(), times=np.zeros(0))) is None
    for_nobody = replace(models, ranker=replace(models.ranker, backer_weights=None, group_weights=None))
    assert isinstance(for_nobody.bind(candidates)["default"], Trending)


@pytest.mark.parametrize("times", [np.nan, NOW - DAY], ids=["no times", "one time"])
def test_timeless_data_is_validated_on_held_out_pledges(dataset, times):
    dataset = timed(dataset, times)
    models = fit_models(dataset, candidates := candidates_for(dataset), ModelParams())
    for figures in models.validation.values():
        assert figures["ndcg"][figures["chosen"]] > 1.5 * figures["ndcg"]["trending"]
    scorer = models.bind(candidates)["default"]
    assert np.isfinite(
        [scorer.backer(history_of(dataset, 0)), scorer.group(group_query_of(dataset, 0))]
    ).all()


def test_thin_history_takes_the_fixed_weights():
    dataset = timed(dataset_of([(0, 0), (1, 0), (1, 1), (2, 2)], 4, 3), NOW - np.arange(4) * DAY)
    models = fit_models(dataset, candidates := candidates_for(dataset), ModelParams())
    assert models.validation == {"backers": {}, "groups": {}}
    assert np.array_equal(models.ranker.backer_weights, fixed_weights(True, False))
    scorer = models.bind(candidates)["default"]
    assert scorer.backer(history_of(dataset, 0))[1:].argmax() == 0
    assert scorer.backer(history_of(dataset, 2)) is None


@pytest.mark.parametrize(("pledges", "projects"), [([], 0), ([], 3), ([(0, 0), (0, 1)], 3)])
def test_no_pledges_or_no_candidates(pledges, projects):
    dataset = dataset_of(pledges, projects, 1)
    candidates = candidates_for(dataset, rows() if pledges else None)
    models = fit_models(dataset, candidates, ModelParams())
    assert regression(models, models) is None
    for later in (candidates, candidates_for(dataset)):
        assert models.bind(later)["default"].backer(history_of(dataset, 0)) is None


def test_a_seed_gives_one_fit(dataset, candidates, models):
    again = fit_models(dataset, candidates, ModelParams())
    assert again.validation == models.validation
    assert np.array_equal(again.ranker.group_weights, models.ranker.group_weights)


def test_forgetting_drops_a_backers_tokens_and_keeps_the_lists_of_others(dataset, candidates, models, scorer):
    after, history = models.forget(rows(0, 1)), history_of(dataset, 2)
    assert after.topics.tokens.indptr[2] == 0 < models.topics.tokens.indptr[2]
    assert np.array_equal(after.bind(candidates)["default"].backer(history), scorer.backer(history))


def marked(models, learned, trending, error=0.01, days=0):
    figures = {"chosen": "learned", "cases": 900, "ndcg": {"learned": learned, "trending": trending}}
    fitted = models.ranker.fitted
    fitted = replace(fitted, stats=replace(fitted.stats, fitted_at=NOW + days * DAY))
    validation = {"backers": figures | {"standard_error": error}, "groups": {}}
    return replace(models, ranker=replace(models.ranker, fitted=fitted), validation=validation)


def test_only_a_clearly_worse_snapshot_is_refused(models):
    active = marked(models, 0.3, 0.1)
    assert "fell from 0.300 to 0.110" in regression(marked(models, 0.11, 0.1), active)
    assert regression(marked(models, 0.26, 0.1), active) is None
    assert regression(marked(models, 0.11, 0.1, error=0.08), active) is None  # noise
    assert regression(marked(models, 0.11, 0.04), active) is None  # harder days
    assert regression(marked(models, 0.11, 0.1, days=4), active) is None  # not for ever
    assert regression(replace(models, validation={"backers": {}, "groups": {}}), active) is None
    broken = replace(models, walk=replace(models.walk, values=models.walk.values * np.nan))
    assert "not finite" in regression(broken, active)
