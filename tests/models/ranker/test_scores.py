"""The kernels against slow, obvious versions."""

from dataclasses import replace

import numpy as np
import pytest

from app.data.history import GroupQuery, History
from app.data.splits import group_query_of, history_of
from app.models.ranker import cooccurrence
from app.models.ranker.campaign_features import ABSENCES, campaign_features, unseen_shares
from app.models.ranker.cooccurrence import fit_cooccurrence, member_edges
from app.models.ranker.features import pack
from app.models.ranker.weights import OF_STATUS, OF_TASTE, walk_weights
from app.numerics.arrays import DAY
from app.numerics.similarity_matrix import SimilarityMatrix
from tests.models.crowdrec.platforms import NOW, dataset_of, rows
from tests.models.slow_groups import capped, log_score, own_positions, without

NOTHING = rows(), np.zeros(0)


def lift(visits, totals, backed, floor=None, pseudo=None):
    share = totals / totals.sum()
    if not visits[~backed].any():
        return np.zeros(len(visits))
    scale = share[~backed].sum() / visits[~backed].sum()
    floor = floor or pseudo * scale
    return np.log((visits * scale + floor) / (share + floor))


def kin(codes, history, candidates, cold):
    placed, held = codes[candidates.project_rows], [code for code in codes[history] if code >= 0]
    mass, lifts, mean = (
        (candidates.backers + candidates.backers.mean() + 1) * (placed >= 0),
        np.zeros(len(candidates)),
        0,
    )
    for code in set(held) & set(placed):
        usual = mass[placed == code].sum() / mass.sum()
        lifts[placed == code] = found = max(np.log((held.count(code) / usual + 3) / (len(held) + 3)), 0)
        mean += found * usual
    return np.where(placed >= 0, lifts * cold - mean, 0)


def slow_taste(models, candidates, history):
    fitted, projects, rows = models.ranker.fitted, candidates.projects, history.project_rows
    backed, cold = np.isin(candidates.project_rows, rows), 1 + 2 * 5 / (5 + candidates.backers)
    away = np.log(max(NOW - history.times.max(), 1))
    at_home = (projects.location[candidates.project_rows] == history.location) & (history.location >= 0)
    features = [
        lift(models.walk.values[rows].sum(axis=0), candidates.backers, backed, floor=0.05 / len(candidates)),
        lift(fitted.steps.values[rows].sum(axis=0), fitted.steps.sums, backed, pseudo=1.0),
        [np.interp(away, np.log(ABSENCES), column) for column in unseen_shares(fitted.stats, candidates).T],
        *(
            kin(codes, rows, candidates, cold)
            for codes in (projects.category, projects.creator, projects.location)
        ),
        at_home * cold * fitted.priors.local_share_of(projects.category[candidates.project_rows]),
    ]
    return ~backed * (models.ranker.backer_weights[OF_TASTE] @ np.array(features))


def status_of(models, candidates):
    return models.ranker.backer_weights[OF_STATUS] @ campaign_features(models.ranker.fitted.stats, candidates)


def test_backer_scores_match_the_formula(dataset, candidates, models):
    patchy = {
        name: np.where(np.arange(len(dataset.projects)) % gap, getattr(dataset.projects, name), -1)
        for name, gap in (("category", 3), ("creator", 4), ("location", 5))
    }
    candidates = replace(candidates, projects=replace(dataset.projects, **patchy))
    scorer = models.bind(candidates)["default"]
    for row in (*range(60), np.argmax(np.diff(dataset.backed.indptr))):
        history = history_of(dataset, row)
        expected = status_of(models, candidates) + slow_taste(models, candidates, history)
        assert scorer.backer(history) == pytest.approx(expected, abs=2e-4)


def slow_member(models, candidates, history):
    """A member's taste, each own project scored by the rest of the history, and where that says nothing."""
    scorer, status = models.bind(candidates)["default"], status_of(models, candidates)
    logs, lone = slow_taste(models, candidates, history), np.zeros(len(candidates), bool)
    for index in own_positions(candidates, history):
        rest = without(history, candidates.project_rows[index])
        scores = scorer.backer(rest) if len(rest.times) else None
        lone[index], logs[index] = (True, 0) if scores is None else (False, (scores - status)[index])
    return capped(candidates, history, logs), lone


@pytest.mark.parametrize("aggregation", ["product", "average", "least_misery"])
def test_group_scores_match_the_formula(dataset, candidates, models, scorer, aggregation):
    members = [history_of(dataset, row) for row in (*range(70), np.argmax(np.diff(dataset.backed.indptr)))]
    logs, lone = map(np.array, zip(*(slow_member(models, candidates, one) for one in members), strict=True))
    stranger = History(-1, *NOTHING, -1)
    for some in (slice(None), *(slice(first, first + 5) for first in range(1, 70, 5))):
        expected = status_of(models, candidates) + log_score(logs[some], lone[some], aggregation)
        query = GroupQuery([stranger, *members[some]], *NOTHING, aggregation)
        assert scorer.group(query) == pytest.approx(expected, abs=3e-4)


def test_a_members_own_projects_with_patchy_metadata_and_a_cut_table(dataset, candidates, models):
    patchy = {
        name: np.where(np.arange(len(dataset.projects)) % gap, getattr(dataset.projects, name), -1)
        for name, gap in (("category", 3), ("creator", 4), ("location", 5))
    }
    candidates = replace(candidates, projects=replace(dataset.projects, **patchy))
    cut = SimilarityMatrix.zeros(len(dataset.projects), len(candidates), len(dataset.projects) * 8 * 30)
    cut.fill_columns(0, models.walk.values)
    scorer = replace(models, walk=replace(models.walk, values=cut.values, indices=cut.indices)).bind(
        candidates
    )
    dense = cut.entries(np.arange(len(dataset.projects)), np.arange(len(candidates)))
    models = replace(models, walk=replace(models.walk, values=dense))
    for row in np.flatnonzero(np.diff(dataset.backed.indptr) > 1)[:60]:
        history = history_of(dataset, row)
        expected = status_of(models, candidates) + slow_member(models, candidates, history)[0]
        assert scorer["default"].group(GroupQuery([history] * 5, *NOTHING)) == pytest.approx(
            expected, abs=3e-4
        )


def test_many_equals_backer(dataset, candidates, scorer):
    histories = [*(history_of(dataset, row) for row in range(200)), History(-1, *NOTHING, -1)]
    (block, locations), out = pack(histories), np.full((151, len(candidates)), np.nan, np.float32)
    known = scorer.many(block.indptr[50:], block.project_rows, block.times, locations[50:], out)
    assert known.tolist() == [True] * 150 + [False]
    assert np.array_equal(out[:-1], [scorer.backer(history) for history in histories[50:-1]])
    assert scorer.backer(histories[-1]) is None


def test_the_walks_weights_give_personalranks_order(dataset, candidates, models):
    ranker = replace(models.ranker, backer_weights=walk_weights(False), group_weights=walk_weights(True))
    scorers = replace(models, ranker=ranker).bind(candidates)
    history, query = history_of(dataset, 5), group_query_of(dataset, 5)._replace(members=[])
    walks = scorers["personalrank"].backer(history), ranker.group_walk.values[query.project_rows].sum(axis=0)
    ours = scorers["default"].backer(history), scorers["default"].group(query)
    for asker, walk, scores in zip((history, query), walks, ours, strict=True):
        free = ~np.isin(candidates.project_rows, asker.project_rows)
        assert walk[free].any() and np.diff(scores[free][np.argsort(walk[free])]).min() > -1e-4


def test_steps_match_their_definition_and_a_cut_keeps_the_largest(dataset, candidates, monkeypatch):
    edges, count = dataset.backed, len(dataset.projects)
    expected = np.zeros((count, count))
    for row in range(len(edges)):
        history, times = edges.row(row)
        expected[np.ix_(history, history)] += 0.5 ** ((NOW - times) / (60 * DAY)) / len(history) ** (2 / 3)
    np.fill_diagonal(expected, 0)
    expected = expected[:, candidates.project_rows]
    steps = fit_cooccurrence(edges, count, candidates.project_rows, NOW)
    assert steps.values == pytest.approx(expected, rel=1e-3)

    monkeypatch.setattr(cooccurrence, "table_bytes", lambda projects: projects * 16 * 8)
    cut = fit_cooccurrence(edges, count, candidates.project_rows, NOW)
    kept = cut.entries(np.arange(count), np.arange(len(candidates)))
    assert np.sort(kept)[:, -16:] == pytest.approx(np.sort(expected)[:, -16:], rel=0.01)
    assert kept[kept > 0] == pytest.approx(expected[kept > 0], rel=1e-3)
    assert cut.sums == pytest.approx(kept.sum(axis=0), rel=1e-4)


def test_only_members_of_several_small_groups_link_their_choices():
    groups = [(0, 1), (1, 2), tuple(range(101))]
    edges = member_edges(dataset_of([(-1, 0, 0), (-1, 1, 1), (-1, 2, 1), (-1, 3, 2)], 4, 101, groups))
    assert edges.project_rows.tolist() == [0, 1, 2] and len(set(edges.owner_rows())) == 1
