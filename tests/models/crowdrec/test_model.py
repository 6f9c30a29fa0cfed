from dataclasses import replace

import numpy as np
import pytest

from app.data.splits import history_of, open_rows, split_off
from app.data.status import StatusParams
from app.domain.errors import InvalidError
from app.models.crowdrec.model import (
    LEAST_FOLLOWERS,
    LEAST_SWEEPS,
    TopicModel,
    TopicParams,
    fit_topics,
    quick_fit,
)
from app.models.crowdrec.tokens import seed_topics, tokens_of
from app.numerics.ranking_metrics import ndcg, ranks_of
from app.store.snapshots.array_files import load_tree, save_tree
from tests.models.crowdrec.platforms import (
    BLOCK_BACKERS,
    BLOCK_PROJECTS,
    BLOCKS,
    NOW,
    candidates_for,
    dataset_of,
    fit,
    histories,
    newcomer,
    planted,
    query,
    rows,
    same_fields,
    same_rows,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("seed", range(3))
def test_planted_topics_are_recovered(seed):
    model = fit(planted(), topics=BLOCKS, seed=seed)
    blocks = [set(top // BLOCK_PROJECTS) for top in model.typical[:, :BLOCK_PROJECTS]]
    assert sorted(map(sorted, blocks)) == [[block] for block in range(BLOCKS)]
    assert model.topic_shares() == pytest.approx([1 / BLOCKS] * BLOCKS, abs=0.02)
    assert model.trace[-1] > model.trace[0]


def test_a_fit_with_few_sweeps_starts_from_the_most_backed_projects(monkeypatch):
    monkeypatch.setattr("app.models.crowdrec.model.DRAWS", 0)
    model = fit(dataset := planted(), topics=4 * BLOCKS)
    assert len(model.trace) == LEAST_SWEEPS
    assert set(model.typical[:, 0] // BLOCK_PROJECTS) >= set(range(BLOCKS))
    seed_topics(tokens := tokens_of(dataset, model.params), 7)
    counts = np.bincount(tokens.project_rows)
    by_count = sorted(range(len(counts)), key=lambda row: -counts[row])
    for theirs in map(slice, tokens.indptr[:50], tokens.indptr[1:]):
        assert set(tokens.topics[theirs]) == {min(map(by_count.index, tokens.project_rows[theirs])) % 7}


def test_unlike_groups_get_unlike_lists():
    dataset = planted()
    scorer = fit(dataset).bind(candidates_for(dataset))
    for block in range(BLOCKS):
        known = histories(dataset, block * BLOCK_BACKERS + np.arange(5))
        unseen = [newcomer(block * BLOCK_PROJECTS + project) for project in range(3)]
        for members in (known, unseen):
            assert set(np.argsort(-scorer.group(query(members)))[:10] // BLOCK_PROJECTS) == {block}


def test_a_topics_lifts_do_not_depend_on_how_many_projects_have_ended():
    dataset, open_ones = planted(), np.arange(0, BLOCKS * BLOCK_PROJECTS, BLOCK_PROJECTS, dtype=np.int32)
    model = fit_topics(dataset, candidates_for(dataset, open_ones), TopicParams(topics=BLOCKS))
    assert model.lifts.max(axis=1) == pytest.approx([0.9 * BLOCKS] * BLOCKS, rel=0.15)


@pytest.mark.parametrize(
    "dataset",
    [
        dataset_of([], 0, 0),
        dataset_of([], 3, 2, groups=[(0, 1), ()]),
        dataset_of([(0, 0)], 1, 1),
        dataset_of([(0, 0), (0, 1)], 2, 1),
        dataset_of([(0, 0, 0)], 1, 1, groups=[(0,)]),
        dataset_of([(-1, 1, 0)], 2, 0, groups=[()]),
        dataset_of([(-1, 1, 0)], 2, 2, groups=[(0, 1)]),
    ],
    ids=["nothing", "no pledge", "one pledge", "one backer", "one token", "no member", "only a choice"],
)
@pytest.mark.parametrize("any_open", [True, False])
def test_empty_and_tiny_datasets(dataset, any_open):
    candidates = candidates_for(dataset, None if any_open else rows())
    cold = fit_topics(dataset, candidates, TopicParams(), threads=2)
    warm = fit_topics(dataset, candidates, TopicParams(), previous=(cold, same_rows(dataset)))
    for model in (cold, warm, warm.forget(rows(0))):
        assert np.isfinite(model.trace).all()
        assert model.topic_shares().sum() == pytest.approx(min(len(cold.tokens), 1))
        assert (model.typical < 0).all()
        for scorer in map(model.bind, (candidates, model.with_static_psi(candidates))):
            for history in [newcomer(0), newcomer(0)._replace(backer_row=0)] if len(dataset.projects) else []:
                assert scorer.backer(history).shape == (len(candidates),)
                assert np.isfinite(scorer.backer(history)).all()
                assert len(scorer.backer_reasons(history, candidates.project_rows)) == len(candidates)


def test_typical_projects_are_backed_in_the_topic_and_seldom_outside_it(fitted):
    counts, totals = fitted.estimates.project_topics, fitted.estimates.project_followers[:, None]
    relevance = counts**2 / np.maximum(totals, 1) * (totals >= LEAST_FOLLOWERS)
    assert np.array_equal(fitted.typical[:, :3], np.argsort(-relevance.T)[:, :3])


def test_static_psi_is_the_printed_one_over_the_candidates(generated, fitted):
    candidates, counts = candidates_for(generated), np.bincount(fitted.tokens.project_rows)
    expected = counts[candidates.project_rows] + candidates.sigma
    assert fitted.with_static_psi(candidates).psi == pytest.approx(expected / expected.sum())


def test_forget_leaves_nothing_of_a_backer(generated, fitted):
    row, candidates = int(np.argmax(np.diff(fitted.tokens.indptr))), candidates_for(generated)
    model, theirs = fitted.forget(rows(row)), fitted.tokens.backer_rows() == row
    assert row not in model.tokens.backer_rows()
    assert np.array_equal(model.tokens.topics, fitted.tokens.topics[~theirs])
    (history,) = histories(generated, [row])
    before, after, stranger = fitted.bind(candidates), model.bind(candidates), history._replace(backer_row=-1)
    assert np.array_equal(after.backer(history), after.backer(stranger))
    assert not np.array_equal(before.backer(history), before.backer(stranger))
    assert model.forget(rows(row)) is model


def first_part(dataset, share):
    return dataset.where(np.arange(len(dataset.pledges)) < share * len(dataset.pledges))


def test_a_warm_fit_is_shorter_and_keeps_its_topics():
    dataset = planted()
    earlier = fit(first_part(dataset, 0.97), topics=BLOCKS)
    untouched = replace(earlier.tokens, topics=earlier.tokens.topics.copy())
    warm = fit(dataset, (earlier, same_rows(dataset)), topics=BLOCKS)
    assert same_fields(earlier.tokens, untouched)
    assert warm.is_warm and not earlier.is_warm
    assert len(warm.trace) < len(earlier.trace) / 2
    assert np.array_equal(warm.typical[:, 0] // BLOCK_PROJECTS, earlier.typical[:, 0] // BLOCK_PROJECTS)


def test_a_month_of_warm_refits_ranks_as_well_as_a_cold_fit(generated):
    draws, model = np.random.default_rng(0).random(len(generated.pledges)), None
    split = split_off(generated, open_rows(generated, NOW), NOW, draws > 0.8, StatusParams())
    for share in np.linspace(0.5, 0.8, 31):
        model = fit(generated.where(draws <= share), model and (model, same_rows(generated)), topics=24)
        assert model.is_warm == (share > 0.5)
    cases = [(history_of(split.past, case.row), case) for case in split.backer_cases()]
    warm, cold = (
        np.mean([ndcg(ranks_of(one.backer(history), -np.inf, *case[1:]), 10) for history, case in cases])
        for one in (each.bind(split.candidates) for each in (model, fit(split.past, topics=24)))
    )
    assert warm > 0.98 * cold


@pytest.mark.parametrize(("share", "topics"), [(1.0, 7), (0.5, 12)], ids=["other settings", "much is new"])
def test_when_a_refit_starts_cold(generated, share, topics):
    earlier = fit(first_part(generated, share), topics=12)
    model = fit(generated, (earlier, same_rows(generated)), topics=topics)
    assert same_fields(model.tokens, fit(generated, topics=topics).tokens)


def test_a_quick_fit_on_a_sample_serves_backers_outside_it(monkeypatch):
    monkeypatch.setattr("app.models.crowdrec.model.QUICK_PLEDGES", 1_500)
    dataset = planted()
    model = quick_fit(dataset, candidates_for(dataset), TopicParams(topics=BLOCKS))
    outside = np.flatnonzero(np.diff(model.tokens.indptr)[:BLOCK_BACKERS] == 0)[:5]
    lifts = model.bind_lifts(candidates_for(dataset)).log_lift(query(histories(dataset, outside)))
    assert len(model.tokens) == pytest.approx(1_500, rel=0.05)
    assert lifts[:BLOCK_PROJECTS].mean() > 0.5 > -0.5 > lifts[BLOCK_PROJECTS:].mean()


def test_a_saved_model_scores_and_refits_alike(generated, fitted, tmp_path):
    candidates, maps = candidates_for(generated), same_rows(generated)
    model = fit_topics(generated, candidates, fitted.params, previous=(fitted, maps))
    save_tree(model, tmp_path / "model")
    loaded, group = load_tree(TopicModel, tmp_path / "model"), query(histories(generated, range(9)))
    assert np.array_equal(loaded.bind(candidates).group(group), model.bind(candidates).group(group))
    refits = [fit_topics(generated, candidates, one.params, previous=(one, maps)) for one in (model, loaded)]
    assert refits[0].is_warm and refits[1].is_warm
    assert same_fields(refits[0].tokens, refits[1].tokens)


def test_progress_can_abandon_a_fit(generated):
    def stop(stage, done):
        if stage == "topics: sweeps":
            raise TimeoutError

    with pytest.raises(TimeoutError):
        fit_topics(generated, candidates_for(generated), TopicParams(tune=False), threads=2, progress=stop)


@pytest.mark.parametrize(("tokens", "topics"), [(0, 2), (1_700, 16), (25_599, 128), (25_600, 256)])
def test_small_data_gets_fewer_topics(tokens, topics):
    assert TopicParams().topics_for(tokens, 1_000) == topics


@pytest.mark.parametrize(("tokens", "topics"), [(350_000, 64), (1_600_000, 256)])
def test_a_large_catalogue_with_few_pledges_gets_fewer_topics(tokens, topics):
    assert TopicParams().topics_for(tokens, 100_000) == topics


@pytest.mark.parametrize(
    "setting",
    [
        {"topics": 0},
        {"topics": 40_000},
        {"eta": float("nan")},
        {"alpha": -1},
        {"seed": -1},
        {"daily_share": 2},
        {"status_weight": -2},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(InvalidError, match=next(iter(setting))):
        TopicParams(**setting)
