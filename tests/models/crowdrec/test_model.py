from dataclasses import replace

import numpy as np
import pytest

from app.domain.errors import InvalidError
from app.models.crowdrec.model import MOST_DRIFT, TopicModel, TopicParams, fit_topics
from app.store.snapshots.array_files import load_tree, save_tree
from tests.models.crowdrec.platforms import (
    BLOCK_BACKERS,
    BLOCK_PROJECTS,
    BLOCKS,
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
    blocks = [set(top // BLOCK_PROJECTS) for top in model.top_projects(BLOCK_PROJECTS)]
    assert sorted(map(sorted, blocks)) == [[block] for block in range(BLOCKS)]
    assert model.topic_shares() == pytest.approx([1 / BLOCKS] * BLOCKS, abs=0.02)
    assert model.trace[-1] > model.trace[0]


def test_a_faint_status_does_not_overflow_the_start():
    shares = fit(planted(), topics=BLOCKS, group_status=1e-12).topic_shares()
    assert shares.max() < 0.6


def test_unlike_groups_get_unlike_lists():
    dataset = planted()
    scorer = fit(dataset).bind(candidates_for(dataset))
    for block in range(BLOCKS):
        known = histories(dataset, block * BLOCK_BACKERS + np.arange(5))
        unseen = [newcomer(block * BLOCK_PROJECTS + project) for project in range(3)]
        for members in (known, unseen):
            assert set(np.argsort(-scorer.group(query(members)))[:10] // BLOCK_PROJECTS) == {block}


def test_least_misery_protects_the_odd_member_out():
    dataset = planted()
    scorer, members = (
        fit(dataset).bind(candidates_for(dataset)),
        histories(dataset, [1, 2, 3, BLOCK_BACKERS + 1]),
    )
    leads = {}
    for aggregation in ("average", "least_misery"):
        scores = scorer.group(query(members, aggregation=aggregation)).reshape(BLOCKS, -1).mean(axis=1)
        leads[aggregation] = scores[0] - scores[1]
    assert leads["least_misery"] < leads["average"]


def test_ended_projects_do_not_drown_out_the_topics():
    dataset = planted()
    open_ones = np.arange(0, len(dataset.projects), BLOCK_PROJECTS, dtype=np.int32)
    model = fit_topics(dataset, candidates_for(dataset, open_ones), TopicParams(topics=BLOCKS))
    assert model.estimates.ratios.sum(axis=1).mean() == pytest.approx(1, abs=0.05)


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
        assert model.topic_shares().sum() == pytest.approx(min(len(model.tokens), 1))
        assert model.top_projects(2).shape == (len(model.topic_shares()), 2)
        for scorer in map(model.bind, (candidates, model.with_static_psi(candidates))):
            for history in [newcomer(0), newcomer(0)._replace(backer_row=0)] if len(dataset.projects) else []:
                assert scorer.backer(history).shape == (len(candidates),)
                assert np.isfinite(scorer.backer(history)).all()
                assert len(scorer.backer_reasons(history, candidates.project_rows)) == len(candidates)


def test_top_projects_are_each_topics_most_followed(generated, fitted):
    tokens, followers = fitted.tokens, np.zeros((12, len(generated.projects)))
    np.add.at(followers, (tokens.topics, tokens.project_rows), 1 - tokens.personal)
    assert np.array_equal(fitted.top_projects(3), np.argsort(-followers)[:, :3])
    assert np.array_equal((fitted.top_projects(300) >= 0).sum(axis=1), (followers > 0).sum(axis=1))


def test_static_psi_is_the_printed_one(generated, fitted):
    candidates, counts = candidates_for(generated), np.bincount(fitted.tokens.project_rows)
    expected = (counts[candidates.project_rows] + candidates.sigma) / (counts.sum() + fitted.sigma.sum())
    assert fitted.with_static_psi(candidates).psi == pytest.approx(expected)


def test_forget_leaves_nothing_of_a_backer(generated, fitted):
    row = int(np.argmax(np.diff(fitted.tokens.indptr)))
    model, candidates, theirs = (
        fitted.forget(rows(row)),
        candidates_for(generated),
        fitted.tokens.backer_rows() == row,
    )
    assert row not in model.tokens.backer_rows()
    assert np.array_equal(model.tokens.topics, fitted.tokens.topics[~theirs])
    assert model.estimates.topic_tokens.sum() == len(fitted.tokens) - theirs.sum()
    lost = fitted.estimates.topic_followers.sum() - model.estimates.topic_followers.sum()
    assert lost == pytest.approx((1 - fitted.tokens.personal[theirs]).sum(), abs=0.01)
    (history,) = histories(generated, [row])
    stranger = history._replace(backer_row=-1)
    assert np.array_equal(model.bind(candidates).backer(history), model.bind(candidates).backer(stranger))
    assert not np.array_equal(
        fitted.bind(candidates).backer(history), fitted.bind(candidates).backer(stranger)
    )
    assert model.forget(rows(row)) is model


def first_part(dataset, share):
    return dataset.where(np.arange(len(dataset.pledges)) < share * len(dataset.pledges))


def test_a_warm_fit_keeps_its_topics_and_is_as_likely_as_a_cold_one(generated):
    earlier = fit(first_part(generated, 0.99), topics=12)
    untouched = replace(earlier.tokens, topics=earlier.tokens.topics.copy())
    warm, cold = fit(generated, (earlier, same_rows(generated)), topics=12), fit(generated, topics=12)
    assert same_fields(earlier.tokens, untouched)
    assert cold.drift is None
    assert 0 < warm.drift < 0.02
    assert len(warm.trace) == 1
    assert warm.trace[-1] == pytest.approx(cold.trace[-1], abs=0.03)
    assert np.mean(warm.top_projects(1) == earlier.top_projects(1)) > 0.8


def test_warm_fits_give_way_to_a_cold_one_as_the_platform_grows(generated):
    model, drifts = fit(first_part(generated, 0.85), topics=12), []
    for share in (0.89, 0.92, 1.0):
        model = fit(first_part(generated, share), (model, same_rows(generated)), topics=12)
        drifts.append(model.drift)
    assert 0 < drifts[0] < drifts[1] <= MOST_DRIFT
    assert drifts[2] is None
    assert same_fields(model.tokens, fit(generated, topics=12).tokens)


def test_other_settings_start_cold(generated, fitted):
    model = fit(generated, (fitted, same_rows(generated)), topics=7)
    assert same_fields(model.tokens, fit(generated, topics=7).tokens)


def test_a_saved_model_scores_and_refits_alike(generated, fitted, tmp_path):
    candidates, maps = candidates_for(generated), same_rows(generated)
    model = fit_topics(generated, candidates, fitted.params, previous=(fitted, maps))
    save_tree(model, tmp_path / "model")
    loaded, group = load_tree(TopicModel, tmp_path / "model"), query(histories(generated, range(9)))
    assert np.array_equal(loaded.bind(candidates).group(group), model.bind(candidates).group(group))
    refits = [fit_topics(generated, candidates, one.params, previous=(one, maps)) for one in (model, loaded)]
    assert refits[0].drift == refits[1].drift == 0
    assert same_fields(refits[0].tokens, refits[1].tokens)


def test_progress_can_abandon_a_fit(generated):
    def stop(stage, done):
        if stage == "topics: sweeps":
            raise TimeoutError

    with pytest.raises(TimeoutError):
        fit_topics(generated, candidates_for(generated), TopicParams(), threads=2, progress=stop)


@pytest.mark.parametrize(("tokens", "topics"), [(0, 3), (1_300, 12), (19_999, 100), (20_000, 200)])
def test_small_data_gets_fewer_topics(tokens, topics):
    assert TopicParams().topics_for(tokens) == topics


@pytest.mark.parametrize(
    "setting", [{"topics": 0}, {"topics": 40_000}, {"eta": float("nan")}, {"alpha": -1}, {"seed": -1}]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(InvalidError, match=next(iter(setting))):
        TopicParams(**setting)
