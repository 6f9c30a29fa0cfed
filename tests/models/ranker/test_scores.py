"""The kernels against slow, obvious versions."""

from dataclasses import replace

import numpy as np
import pytest

from app.models.arrays import DAY
from app.models.ranker import graphs
from app.models.ranker.graphs import circle_edges, fit_steps
from app.models.ranker.signals import pack
from app.models.ranker.standing import ABSENCES, status_signals, unseen_shares
from app.models.ranker.weights import OF_STATUS, OF_TASTE, walk_weights
from app.models.replay import party_of, taste_of
from app.models.scoring import Party, Taste
from app.models.tables import Table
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


def kin(codes, history, board, cold):
    placed, held = codes[board.project_rows], [code for code in codes[history] if code >= 0]
    mass, lifts, mean = (board.backers + board.backers.mean() + 1) * (placed >= 0), np.zeros(len(board)), 0
    for code in set(held) & set(placed):
        usual = mass[placed == code].sum() / mass.sum()
        lifts[placed == code] = found = max(np.log((held.count(code) / usual + 3) / (len(held) + 3)), 0)
        mean += found * usual
    return np.where(placed >= 0, lifts * cold - mean, 0)


def slow_taste(models, board, taste):
    evidence, projects, history = models.ranker.evidence, board.projects, taste.project_rows
    backed, cold = np.isin(board.project_rows, history), 1 + 2 * 5 / (5 + board.backers)
    away = np.log(max(NOW - taste.times.max(), 1))
    at_home = (projects.location[board.project_rows] == taste.location) & (taste.location >= 0)
    signals = [
        lift(models.walk.values[history].sum(axis=0), board.backers, backed, floor=0.05 / len(board)),
        lift(evidence.steps.values[history].sum(axis=0), evidence.steps.sums, backed, pseudo=1.0),
        [np.interp(away, np.log(ABSENCES), column) for column in unseen_shares(evidence.traits, board).T],
        *(
            kin(codes, history, board, cold)
            for codes in (projects.category, projects.creator, projects.location)
        ),
        at_home * cold * evidence.priors.local_share_of(projects.category[board.project_rows]),
    ]
    return ~backed * (models.ranker.backer_weights[OF_TASTE] @ np.array(signals))


def status_of(models, board):
    return models.ranker.backer_weights[OF_STATUS] @ status_signals(models.ranker.evidence.traits, board)


def test_backer_scores_match_the_formula(dataset, board, models):
    patchy = {
        name: np.where(np.arange(len(dataset.projects)) % gap, getattr(dataset.projects, name), -1)
        for name, gap in (("category", 3), ("creator", 4), ("location", 5))
    }
    board = replace(board, projects=replace(dataset.projects, **patchy))
    scorer = models.bind(board)["default"]
    for row in (*range(60), np.argmax(np.diff(dataset.backed.starts))):
        taste = taste_of(dataset, row)
        expected = status_of(models, board) + slow_taste(models, board, taste)
        assert scorer.backer(taste) == pytest.approx(expected, abs=2e-4)


def slow_member(models, board, taste):
    """A member's taste, each own project scored by the rest of the history, and where that says nothing."""
    scorer, status = models.bind(board)["default"], status_of(models, board)
    logs, lone = slow_taste(models, board, taste), np.zeros(len(board), bool)
    for position in own_positions(board, taste):
        rest = without(taste, board.project_rows[position])
        scores = scorer.backer(rest) if len(rest.times) else None
        lone[position], logs[position] = (True, 0) if scores is None else (False, (scores - status)[position])
    return capped(board, taste, logs), lone


@pytest.mark.parametrize("aggregation", ["product", "average", "least_misery"])
def test_group_scores_match_the_formula(dataset, board, models, scorer, aggregation):
    members = [taste_of(dataset, row) for row in (*range(70), np.argmax(np.diff(dataset.backed.starts)))]
    logs, lone = map(np.array, zip(*(slow_member(models, board, one) for one in members), strict=True))
    stranger = Taste(-1, *NOTHING, -1)
    for some in (slice(None), *(slice(first, first + 5) for first in range(1, 70, 5))):
        expected = status_of(models, board) + log_score(logs[some], lone[some], aggregation)
        party = Party([stranger, *members[some]], *NOTHING, aggregation)
        assert scorer.group(party) == pytest.approx(expected, abs=3e-4)


def test_a_members_own_projects_with_patchy_metadata_and_a_cut_table(dataset, board, models):
    patchy = {
        name: np.where(np.arange(len(dataset.projects)) % gap, getattr(dataset.projects, name), -1)
        for name, gap in (("category", 3), ("creator", 4), ("location", 5))
    }
    board = replace(board, projects=replace(dataset.projects, **patchy))
    cut = Table.zeros(len(dataset.projects), len(board), len(dataset.projects) * 8 * 30)
    cut.fill_columns(0, models.walk.values)
    scorer = replace(models, walk=replace(models.walk, values=cut.values, positions=cut.positions)).bind(
        board
    )
    dense = cut.entries(np.arange(len(dataset.projects)), np.arange(len(board)))
    models = replace(models, walk=replace(models.walk, values=dense))
    for row in np.flatnonzero(np.diff(dataset.backed.starts) > 1)[:60]:
        taste = taste_of(dataset, row)
        expected = status_of(models, board) + slow_member(models, board, taste)[0]
        assert scorer["default"].group(Party([taste] * 5, *NOTHING)) == pytest.approx(expected, abs=3e-4)


def test_many_equals_backer(dataset, board, scorer):
    tastes = [*(taste_of(dataset, row) for row in range(200)), Taste(-1, *NOTHING, -1)]
    (block, locations), out = pack(tastes), np.full((151, len(board)), np.nan, np.float32)
    known = scorer.many(block.starts[50:], block.project_rows, block.times, locations[50:], out)
    assert known.tolist() == [True] * 150 + [False]
    assert np.array_equal(out[:-1], [scorer.backer(taste) for taste in tastes[50:-1]])
    assert scorer.backer(tastes[-1]) is None


def test_the_walks_weights_give_personalranks_order(dataset, board, models):
    ranker = replace(models.ranker, backer_weights=walk_weights(False), group_weights=walk_weights(True))
    scorers = replace(models, ranker=ranker).bind(board)
    taste, party = taste_of(dataset, 5), party_of(dataset, 5)._replace(members=[])
    walks = scorers["personalrank"].backer(taste), ranker.group_walk.values[party.project_rows].sum(axis=0)
    ours = scorers["default"].backer(taste), scorers["default"].group(party)
    for asker, walk, scores in zip((taste, party), walks, ours, strict=True):
        free = ~np.isin(board.project_rows, asker.project_rows)
        assert walk[free].any() and np.diff(scores[free][np.argsort(walk[free])]).min() > -1e-4


def test_steps_match_their_definition_and_a_cut_keeps_the_largest(dataset, board, monkeypatch):
    edges, count = dataset.backed, len(dataset.projects)
    expected = np.zeros((count, count))
    for row in range(len(edges)):
        history, times = edges.row(row)
        expected[np.ix_(history, history)] += 0.5 ** ((NOW - times) / (60 * DAY)) / len(history) ** (2 / 3)
    np.fill_diagonal(expected, 0)
    expected = expected[:, board.project_rows]
    steps = fit_steps(edges, count, board.project_rows, NOW)
    assert steps.values == pytest.approx(expected, rel=1e-3)

    monkeypatch.setattr(graphs, "table_bytes", lambda projects: projects * 16 * 8)
    cut = fit_steps(edges, count, board.project_rows, NOW)
    kept = cut.entries(np.arange(count), np.arange(len(board)))
    assert np.sort(kept)[:, -16:] == pytest.approx(np.sort(expected)[:, -16:], rel=0.01)
    assert kept[kept > 0] == pytest.approx(expected[kept > 0], rel=1e-3)
    assert cut.sums == pytest.approx(kept.sum(axis=0), rel=1e-4)


def test_only_members_of_several_small_groups_link_their_choices():
    groups = [(0, 1), (1, 2), tuple(range(101))]
    edges = circle_edges(dataset_of([(-1, 0, 0), (-1, 1, 1), (-1, 2, 1), (-1, 3, 2)], 4, 101, groups))
    assert edges.project_rows.tolist() == [0, 1, 2] and len(set(edges.owner_rows())) == 1
