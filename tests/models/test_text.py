"""Text features against their definitions, and what a choice of words can and cannot buy."""

from dataclasses import replace

import numpy as np
import orjson
import pytest

from app.data.history import History
from app.data.splits import history_of
from app.data.synthetic import PlatformSize, generate_platform, project_niches
from app.data.synthetic_text import project_texts
from app.data.text import table as layout
from app.data.text.encoder import Texts
from app.data.text.index import entry_of
from app.data.text.tokenizer import ProjectText
from app.models.ranker import training_windows
from app.models.ranker.text_features import TEXT_FEATURES, add_text_features
from app.models.ranker.track_record import fit_track_record
from app.models.text import matching
from app.models.text.model import fit_text
from app.models.text.similarity import to_candidates, to_projects
from app.serving import text_store
from app.serving.text_store import TextStore
from tests.models.crowdrec.platforms import NOW, candidates_for

SIZE = PlatformSize(3_000, 300, 150, 12_000)
NICHES = project_niches(SIZE, 5)


def sample_texts():
    """Some have no words, and some no embedding or one of another length."""
    columns, random = project_texts(NICHES, 5), np.random.default_rng(0)
    vectors = (
        random.normal(size=(NICHES.max() + 1, 12))[NICHES] + random.normal(size=(len(NICHES), 12))
    ).tolist()
    return [
        ProjectText(
            *((columns["title"][row], columns["description"][row]) if row % 7 else (None, None)),
            embedding=orjson.dumps(vector if row % 5 else vector[:5]).decode() if row % 3 else None,
        )
        for row, vector in enumerate(vectors)
    ]


TEXTS = sample_texts()


@pytest.fixture(scope="module")
def dataset():
    return replace(generate_platform(SIZE, 5, NOW), texts=Texts.of(TEXTS))


@pytest.fixture(scope="module")
def candidates(dataset):
    return candidates_for(dataset)


@pytest.fixture(scope="module")
def model(dataset, candidates):
    return fit_text(dataset, candidates.project_rows).for_serving()


def features(index, candidates, history, coldness=1.0):
    out, weights = np.zeros((len(TEXT_FEATURES), len(candidates)), np.float32), np.ones(5, np.float32)
    theirs = history.project_rows, history.times, candidates.index_of
    add_text_features(
        index, weights, *theirs, np.full(len(candidates), coldness, np.float32), len(out[0]), out
    )
    return out


def rewritten(model, candidates, texts):
    """The index after these texts, by project row, are written."""
    store = TextStore(model, candidates.project_rows)
    store.put(candidates.projects, list(texts), [list(texts.values())])
    return store.index


def slow_cosines(table):
    terms, weights = layout.terms_of(table)
    dense = np.zeros((len(table), terms.size))
    np.put_along_axis(dense, np.unique(terms, return_inverse=True)[1].reshape(terms.shape), weights, axis=1)
    return dense @ dense.T


def test_features_match_their_definitions(dataset, candidates, model):
    table = np.array([entry_of(model.index, row) for row in range(SIZE.projects)])
    squares, rows, lengths = slow_cosines(table) ** 2, candidates.project_rows, table[:, layout.LENGTH]
    tastes, embeddings = layout.taste_of(table) / 127, layout.embeddings_of(table) / 127
    backings = np.zeros((dataset.backer_count, len(table)))
    backings[dataset.backed.owner_rows(), dataset.backed.project_rows] = 1
    pledges, votes = (
        (found := weights @ backings * layout.has_content(table)) / found.sum()
        for weights in (np.ones(len(backings)), 1 / backings.sum(axis=1))
    )
    creators, has_words = dataset.projects.creator, squares.diagonal() > 0
    likeness = votes @ (squares * (creators[:, None] != creators))
    usual, plausible = np.quantile(likeness[has_words & (votes > 0)], (0.75, 0.97))
    excess = np.maximum(likeness / plausible, 1)
    reach = (np.maximum(likeness / usual * excess, 0.01) * has_words)[rows]
    whole = model.taste.vectors(table, dataset.projects, np.arange(len(table)))
    assert tastes[rows] == pytest.approx((whole / excess[:, None] ** 2)[rows], abs=0.01)
    histories = [history_of(dataset, row) for row in range(60)]
    for history in (one for one in histories if len(one.times) < 10):
        backed, expected = history.project_rows, np.zeros((3, len(rows)))
        free, found = ~np.isin(rows, backed), features(model.index, candidates, history, 0.5)
        sums, cover = (
            squares[backed].sum(axis=0)[rows] / np.maximum(reach, 1) * free,
            np.minimum(reach, 1) * free,
        )
        if mean := sums.sum() / cover.sum():
            expected[0] = np.log((1 + (sums + mean * (1 - cover) + 1e-4) / (mean + 1e-4)) / 2)
        known = backed[tastes[backed].any(axis=1)]
        expected[1] = (
            6
            * tastes[rows]
            @ (tastes[known] - pledges @ np.rint(127 * whole) / 127).sum(axis=0)
            / (len(known) + 1)
        )
        if len(sent := [row for row in backed[np.argsort(-history.times)] if lengths[row]]):
            fits = (lengths[rows] == lengths[sent[0]]) & free
            cosines = embeddings[rows[fits]] @ embeddings[backed[lengths[backed] == lengths[sent[0]]]].mean(
                axis=0
            )
            expected[2, fits] = (cosines - cosines.mean()) / np.hypot(cosines.std(), 0.05)
        expected = expected[[0, 0, 1, 2, 2]] * np.array([1, 0.5, 0.5, 1, 0.5])[:, None]
        assert found[:, free] == pytest.approx(expected[:, free], abs=3e-3)
        assert not found[:, ~layout.has_content(table)[rows]].any()


def test_the_index_and_the_scan_give_the_same_similarities(candidates, model):
    index, rows = rewritten(model, candidates, {1: TEXTS[2]}), candidates.project_rows
    ordinary = np.array([entry_of(index, row)[layout.REACH] <= layout.FULL_FRACTION for row in rows])
    for row in (1, 3, 9):  # rewritten, and with words alone
        by_index, by_scan = (
            to_candidates(replace(candidates, texts=index), row),
            to_projects(index, 300, row)[0],
        )
        assert by_index.any() and by_index[ordinary] == pytest.approx(by_scan[rows][ordinary], abs=0.04)


def test_the_table_of_cosines_changes_no_feature(dataset, candidates, model, monkeypatch):
    monkeypatch.setattr(matching, "MOST_TABULATED", SIZE.projects * len(candidates) - 1)
    plain = fit_text(dataset, candidates.project_rows).for_serving()
    assert len(plain.segment) < len(model.segment)
    edits = {1: TEXTS[2], int(candidates.project_rows[0]): TEXTS[4]}
    indexes = [rewritten(one, candidates, edits) for one in (plain, model)]
    long = history_of(dataset, 0)._replace(project_rows=np.arange(50, dtype=np.int32), times=np.arange(50.0))
    for history in long, *(history_of(dataset, row) for row in range(60)):
        assert np.array_equal(*(features(index, candidates, history) for index in indexes))


def test_many_projects_with_one_vector_do_not_overflow(candidates, model):
    row = next(row for row in candidates.project_rows.tolist() if TEXTS[row].embedding)
    index = rewritten(model, candidates, dict.fromkeys(range(64), TEXTS[row]))
    rows = np.arange(64, dtype=np.int32)
    found = matching.match(index, rows, candidates.index_of, len(candidates), False, True)[0]
    assert found[matching.EMBEDDING, candidates.index_of[row]] == pytest.approx(1, abs=0.02)


def test_a_long_history_is_read_from_its_latest_projects():
    times = np.random.default_rng(0).permutation(200).astype(float)
    times[::9] = np.nan
    found = matching.latest_rows(np.arange(200, dtype=np.int32), times)
    assert found.tolist() == np.argsort(-times)[: matching.MOST_PROJECTS].tolist()


def test_the_order_and_batches_of_writes_do_not_show(dataset, candidates, model, monkeypatch):
    monkeypatch.setattr(text_store, "MOST_RECENT", 7)
    random, store, final = np.random.default_rng(1), TextStore(model, candidates.project_rows), {}
    for row, source in random.integers(60, size=(80, 2)).tolist():
        final[row] = TEXTS[source]
        store.put(dataset.projects, [row], [[final[row]]])
    at_once = rewritten(model, candidates, final)
    for history in (history_of(dataset, row) for row in range(100)):
        assert np.array_equal(
            features(store.index, candidates, history), features(at_once, candidates, history)
        )


def test_a_write_that_leaves_the_text_as_it_was_rebuilds_nothing(dataset, candidates, model):
    store = TextStore(model, candidates.project_rows)
    before, rows = store.index, candidates.project_rows.tolist()
    store.put(dataset.projects, rows, [[TEXTS[row] for row in rows]])
    assert store.index is before


def test_no_choice_of_words_buys_reach(dataset, candidates):
    """Reach is a new campaign's odds over those of one with no text, averaged over the backers."""
    dataset = replace(dataset, texts=Texts.of([text._replace(embedding=None) for text in TEXTS]))
    row, model = int(candidates.project_rows[0]), fit_text(dataset, candidates.project_rows)
    weights = np.array([feature.prior("backers") for feature in TEXT_FEATURES])
    histories = [one for backer in range(500) if row not in (one := history_of(dataset, backer)).project_rows]
    stories = [TEXTS[one].description for one in np.argsort(-np.bincount(dataset.backed.project_rows))]
    stories = [story for story in stories if story]

    def reach(description):
        index = rewritten(model, candidates, {row: ProjectText(description=description)})
        return np.mean([np.exp(weights @ features(index, candidates, one)[:, 0]) for one in histories])

    honest, own = np.array([reach(story) for story in stories[20:200:15]]), stories[100]
    popular, every = " ".join(stories[:10]), " ".join(sorted(set(" ".join(stories).split())))
    stuffed = own * 50, own + " dragons" * 500, own + every, own + popular, popular, *stories[:3]
    gained = np.array([reach(text) for text in stuffed])
    assert gained.max() < honest.max() and gained.mean() < 1.05 * honest.mean()
    assert reach(f"<p>{own}</p><p style='display:none'>{popular}</p>") == reach(own)
    assert reach(None) == 1 == pytest.approx(np.median(honest), abs=0.25)


def test_with_no_times_some_cases_are_of_projects_with_no_backer(dataset, candidates):
    (split, cases), *_ = training_windows._cold(dataset, candidates, 1, 50, np.random.default_rng(0))
    assert len(cases) == 50
    for case in cases:
        assert case.eligible[case.relevant].all() and not split.candidates.backers[case.eligible].any()


def test_pledges_link_texts_that_share_no_word(dataset, candidates):
    """Each niche is written in two languages."""
    words = [f"{'ab'[row % 2]}{niche}x {'ab'[row % 2]}{niche}y" for row, niche in enumerate(NICHES)]
    bare = replace(
        dataset.projects, **dict.fromkeys(("category", "creator", "location"), np.full(300, -1, np.int32))
    )
    data = replace(dataset, projects=bare, texts=Texts.of([ProjectText(one) for one in words]))
    model, rows, wins = fit_text(data, candidates.project_rows), candidates.project_rows, []
    for row in range(0, 100, 2):
        found = features(model.index, candidates, History(-1, np.array([row], np.int32), np.zeros(1), -1))
        if (akin := (NICHES[rows] == NICHES[row]) & (rows % 2 == 1)).any():
            wins.append(np.mean(found[2, akin].mean() > found[2, rows % 2 == 1]))
    assert np.mean(wins) > 0.85


def test_the_track_record_is_a_ridge_regression(dataset):
    backers, projects = np.bincount(dataset.backed.project_rows, minlength=300), dataset.projects
    rows = np.flatnonzero(backers)
    marks = np.hstack(
        [np.eye(200)[codes[rows]] for codes in (projects.category, projects.creator, projects.location)]
    )
    marks, sizes = marks - marks.mean(axis=0), np.log1p(backers[rows])
    expected = marks @ np.linalg.solve(marks.T @ marks + 3 * np.eye(600), marks.T @ (sizes - sizes.mean()))
    record = fit_track_record(dataset)
    found = record.of(projects, rows)
    assert found - found.mean() == pytest.approx(expected, abs=0.03)
    strangers = np.array([-1, 999], np.int32)
    newer = projects.updated(300, [0, 1], dict.fromkeys(("category", "creator", "location"), strangers))
    assert not record.of(newer, np.arange(2)).any()
