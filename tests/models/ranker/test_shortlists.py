"""A shortlist's scores against those of every candidate."""

from dataclasses import replace

import numpy as np
import pytest

from app.data.history import GroupQuery, History
from app.data.interactions import FOLLOW, VIEW, Browsing, events_of
from app.data.splits import history_of
from app.data.synthetic import PlatformSize, generate_platform, project_niches
from app.data.synthetic_text import project_texts
from app.data.text.encoder import Texts
from app.data.text.index import empty_segment
from app.data.text.tokenizer import ProjectText
from app.models.ranker import group_scorer, group_shortlists, shortlists
from app.models.ranker import scorer as scorer_module
from app.models.ranker.fitted import fit_features
from app.models.ranker.model import Ranker
from app.numerics.arrays import UNKNOWN
from app.numerics.similarity_matrix import SimilarityMatrix
from tests.models.crowdrec.platforms import NOW, candidates_for, fit

SIZE = PlatformSize(3_000, 1_700, 1_500, 8_000)


def pruned(matrix, kept):
    indices = np.argsort(-matrix.values, axis=1)[:, :kept].astype(np.int32)
    return replace(matrix, values=np.take_along_axis(matrix.values, indices, 1), indices=indices)


@pytest.fixture(scope="module")
def platform():
    columns, random = project_texts(niches := project_niches(SIZE, 2), 2), np.random.default_rng(0)
    vectors = random.normal(size=(niches.max() + 1, 8))[niches] + random.normal(size=(len(niches), 8))
    texts = [
        ProjectText(title, words, embedding=str(vector) if row % 3 else None) if row % 7 else ProjectText()
        for row, (title, words, vector) in enumerate(
            zip(columns["title"], columns["description"], vectors.tolist(), strict=True)
        )
    ]
    dataset = replace(generate_platform(SIZE, 2, NOW), texts=Texts.of(texts))
    dataset.projects.category[::11] = dataset.projects.location[::5] = UNKNOWN
    candidates = candidates_for(dataset)
    fitted = fit_features(dataset, candidates)
    together = fitted.cooccurrence
    walk = pruned(SimilarityMatrix(np.sqrt(together.values), together.indices, together.width), 24)
    ranker = replace(Ranker.unfitted(candidates), fitted=replace(fitted, cooccurrence=pruned(together, 16)))
    topics = fit(dataset, topics=4).bind_lifts(candidates)
    weights = ranker.weights | {"unseen_groups": ranker.weights["unseen_groups"] | {"topics": 0.5}}
    ranker, wordless = replace(ranker, weights=weights), replace(candidates, texts=(empty_segment(),) * 3)
    return dataset, lambda texts=True: ranker.bind(walk, candidates if texts else wordless, topics)


@pytest.fixture(autouse=True)
def retrieving(monkeypatch):
    monkeypatch.setattr(scorer_module, "LEAST_TO_RETRIEVE", 1)
    monkeypatch.setattr(shortlists, "LEAST_REACHED", 0)


def histories(dataset):
    nothing = np.zeros(0, np.int32), np.zeros(0)
    browsing = Browsing(events_of(np.array([NOW - 90, NOW - 9]) * 1e6, [7, 900], [VIEW, FOLLOW]), NOW)
    backers = [history_of(dataset, row) for row in range(150)]
    visitors = [one._replace(times=np.full(len(one.times), NOW)) for one in backers[:20]]
    strangers = [History(UNKNOWN, *nothing, home) for home in (UNKNOWN, 0, 10**6)]
    return [
        *backers,
        *visitors,
        *strangers,
        *(one._replace(browsing=browsing) for one in backers[:9] + strangers),
    ]


def test_what_is_retrieved_gets_its_exact_score_and_holds_the_best(platform):
    dataset, bind = platform
    scorer, found, sizes = bind(), [], []
    for history in histories(dataset):
        exact, shortlist = scorer.backer(history), scorer.shortlist(history, 1)
        if shortlist is None:
            assert len(history.project_rows) > 14
        elif exact is None:
            assert shortlist.scores is None
        else:
            indices, scores, bar = shortlist
            assert len(set(indices)) == len(indices)
            np.testing.assert_allclose(scores, exact[indices], atol=2e-3)
            found += np.isin(np.argsort(-exact)[: min((scores >= bar).sum(), 20)], indices).tolist()
            sizes.append(len(indices))
    assert np.mean(found) > 0.99 and len(found) > 15 * len(sizes)
    assert np.median(sizes) < SIZE.open_projects / 6


def test_what_shares_both_category_and_place_is_retrieved(platform):
    dataset, bind = platform
    retriever, projects, missed, wanted = bind(texts=False)._retriever, dataset.projects, set(), 0
    rows = candidates_for(dataset).project_rows
    for row in np.flatnonzero((projects.category >= 0) & (projects.location >= 0))[:300]:
        same = (projects.category == projects.category[row]) & (projects.location == projects.location[row])
        found, _ = retriever.reached_from(History(UNKNOWN, np.array([row], np.int32), np.zeros(1), UNKNOWN))
        alike = np.flatnonzero(same[rows] & (rows != row))
        missed, wanted = missed | set(alike) - set(found), wanted + len(alike)
    assert not missed and wanted > 300


def test_a_sample_stands_for_the_catalogue_in_text_features(platform, monkeypatch):
    monkeypatch.setattr(shortlists, "TEXT_SAMPLE", 500)
    dataset, bind = platform
    scorer, errors = bind(), []
    for history in histories(dataset)[:60]:
        if shortlist := scorer.shortlist(history, 1):
            errors.append(np.abs(shortlist.scores - scorer.backer(history)[shortlist.indices]).mean())
    assert 0 < np.mean(errors) < 0.05


def test_a_history_that_only_its_text_says_much_of_scores_every_candidate(platform, monkeypatch):
    monkeypatch.setattr(shortlists, "LEAST_REACHED", 5)
    dataset, bind = platform
    backers = np.bincount(dataset.backed.project_rows, minlength=SIZE.projects)
    unbacked, hit = (
        History(UNKNOWN, np.int32([row]), np.zeros(1), UNKNOWN) for row in backers.argsort()[[0, -1]]
    )
    assert bind().shortlist(unbacked, 1) is None
    assert bind().shortlist(hit, 1) and bind(texts=False).shortlist(unbacked, 1)


@pytest.fixture
def short_for_groups(monkeypatch):
    monkeypatch.setattr(group_shortlists, "SAMPLE", 500)
    monkeypatch.setattr(group_shortlists, "CANDIDATES_PER_BEST", 16)
    monkeypatch.setattr(group_shortlists, "LEAST_BEST", 1)
    monkeypatch.setattr(group_scorer, "LEAST_WORK", 1)


@pytest.mark.parametrize("aggregation", ["product", "average", "least_misery"])
def test_a_groups_shortlist_has_exact_scores_at_its_members_own_projects_too(
    platform, monkeypatch, short_for_groups, aggregation
):
    monkeypatch.setattr(group_scorer, "GROUP_FINALISTS", SIZE.open_projects)
    dataset, bind = platform
    scorer, members, sizes = bind(texts=False), histories(dataset)[:48], []
    rows, own_listed = candidates_for(dataset).project_rows, 0
    for first in range(0, len(members), 6):
        query = GroupQuery(members[first : first + 6], *members[first // 6][1:3], aggregation)
        query = query._replace(project_rows=query.project_rows[: first % 4], times=query.times[: first % 4])
        (indices, scores, _), exact = scorer.group_shortlist(query), scorer.group(query)
        is_own = np.isin(rows, np.concatenate([one.project_rows for one in query.members]))
        np.testing.assert_allclose(scores, exact[indices], atol=0.01)
        assert np.isin(np.argsort(-np.where(is_own, -np.inf, exact))[:20], indices).all()
        sizes.append(len(indices))
        own_listed += is_own[indices].sum()
    assert min(sizes) < 0.8 * SIZE.open_projects
    assert own_listed > 20
    with_text = bind()
    indices, scores, _ = with_text.group_shortlist(query)
    assert (
        np.abs(scores - with_text.group(query)[indices]).mean()
        < 0.03
        < np.abs(scores - exact[indices]).mean()
    )


def test_a_small_groups_shortlist_serves_only_what_beats_its_own_projects(platform, short_for_groups):
    dataset, bind = platform
    scorer, members, rows, served = (
        bind(texts=False),
        histories(dataset)[:36],
        candidates_for(dataset).project_rows,
        0,
    )
    for first in range(0, len(members), 3):
        query = GroupQuery(members[first : first + 3], np.zeros(0, np.int32), np.zeros(0))
        (indices, scores, bar), exact = scorer.group_shortlist(query), scorer.group(query)
        usable = indices[scores >= bar]
        assert not np.isin(rows[usable], np.concatenate([one.project_rows for one in query.members])).any()
        np.testing.assert_allclose(scores[scores >= bar], exact[usable], atol=0.01)
        served += len(usable) >= 10
    assert served >= 3


def test_a_large_group_counts_every_member_on_a_shortlist_that_few_of_them_retrieve(
    platform, monkeypatch, short_for_groups
):
    monkeypatch.setattr(group_shortlists, "MOST_RETRIEVING", 3)
    dataset, bind = platform
    query = GroupQuery(histories(dataset)[:150], np.zeros(0, np.int32), np.zeros(0))
    (indices, scores, _), exact = bind().group_shortlist(query), bind().group(query)
    assert np.abs(scores - exact[indices]).mean() < 0.01
    assert np.isin(np.argsort(-exact)[:20], indices[np.argsort(-scores)[:20]]).mean() >= 0.95

    monkeypatch.setattr(group_scorer, "MOST_WORK", 30 * SIZE.open_projects)
    estimates = bind().group(query)
    assert np.array_equal(estimates[indices], scores)
    assert np.delete(estimates, indices).max() <= scores.min()
    assert 0.7 < np.corrcoef(np.delete([estimates, exact], indices, axis=1))[0, 1] < 0.999
