"""The kernels against slow, obvious versions."""

from dataclasses import replace

import numpy as np
import pytest

from app.data.history import Histories, History
from app.data.splits import history_of
from app.data.visits import VISIT_GAP, PledgeLog, visits_of
from app.models.ranker import activity, cooccurrence, neighbours
from app.models.ranker.campaign_features import CAMPAIGN_FEATURES
from app.models.ranker.cooccurrence import fit_cooccurrence
from app.models.ranker.feature import in_order
from app.models.ranker.fitted import Features, history_features
from app.models.ranker.history_features import ABSENCES, HISTORY_FEATURES
from app.models.ranker.text_features import TEXT_FEATURES
from app.models.ranker.weights import walk_weights
from app.numerics.arrays import DAY
from tests.data.test_visits import random_pledges, slow_visits
from tests.models.crowdrec.platforms import NOW, rows


def test_activity_matches_its_definition():
    pledges = random_pledges(0)
    expected = np.zeros((activity.THIS_HOUR + 1, 90))
    for age, (time, chosen, _, _, size) in enumerate(reversed(slow_visits(pledges))):
        share, days = 1 / len(chosen), (NOW - time) / DAY
        earlier = share * 0.5 ** (age / activity.DAYTIME_HALF_LIFE) * (days > 0.25)
        votes = [
            *(share * 0.5 ** (age / half_life) for half_life in activity.VISIT_HALF_LIVES),
            *(0.5 ** (age / half_life) for half_life in activity.PLEDGE_HALF_LIVES),
            share * 0.5 ** (age / activity.RETURNING_HALF_LIFE) * (size > len(chosen)),
            earlier,
            earlier * abs(1 - 2 * (days % 1)) ** 3,
        ]
        expected[:, list(chosen)] += np.outer(votes, list(chosen.values()))
    index_of = np.where(np.arange(90) < 80, np.arange(90), -1).astype(np.int32)
    found = activity.activity(visits_of(PledgeLog.of(*pledges)), index_of, 80, NOW)
    assert found == pytest.approx(expected[:, :80], abs=1e-4)


def slow_votes(visits, history, times, projects):
    latest = np.argsort(-times)[: neighbours.MOST_PROJECTS]
    likeness = np.zeros((len(visits), 4))
    for project, time in zip(history[latest], times[latest], strict=True):
        linked = [number for number, visit in enumerate(visits) if project in {*visit[1], *visit[3]}]
        for number in (linked := linked[-neighbours.MOST_LINKS :]):
            together = project in visits[number][1]
            likeness[number] += 1, together, together and NOW - time < VISIT_GAP, 1 / (len(linked) + 1)
    votes, moments = np.zeros((projects, 5)), np.zeros((2, 5))
    for number, (shared, together, current, reach) in enumerate(likeness):
        (_, chosen, _, _, history_size), age = visits[number], len(visits) - 1 - number
        size, slow, fast = len(chosen), 0.5 ** (age / 1024), 0.5 ** (age / 128)
        vote = np.array(
            [
                together * slow / size,
                shared**2 * slow / size**0.5 / history_size,
                reach * fast / history_size,
                current * slow / size**0.25,
                current * fast / size**0.25,
            ]
        )
        votes[list(chosen)] += np.outer(list(chosen.values()), vote)
        moments += vote * size, vote**2 * size
    votes[history] = 0
    return votes * moments[0] / np.maximum(moments[1], 1e-300)


@pytest.mark.parametrize("length", [1, 4, 50])
def test_neighbours_votes_match_their_definition(length):
    pledges, random = random_pledges(1), np.random.default_rng(length)
    history = np.sort(random.choice(90, length, replace=False)).astype(np.int32)
    times, scratch = NOW - random.permutation(length) * 1000.0, np.zeros(90, np.int32)
    visits = neighbours.neighbourhood_of(visits_of(PledgeLog.of(*pledges)))
    indices, votes = neighbours.neighbour_votes(
        visits, history, times, NOW, np.arange(90, dtype=np.int32), scratch
    )
    found = np.zeros((90, 5))
    found[indices] = votes
    assert found.any(axis=0).all() and not scratch.any()
    assert found == pytest.approx(slow_votes(slow_visits(pledges), history, times, 90), rel=1e-3, abs=1e-6)


def lift(sums, totals, backed, floor=None, pseudo=None):
    share = totals / totals.sum()
    if not sums[~backed].any():
        return np.zeros(len(sums))
    scale = share[~backed].sum() / sums[~backed].sum()
    floor = floor or pseudo * scale
    return np.log((sums * scale + floor) / (share + floor))


def code_lift(codes, history, candidates, gains):
    theirs, held = codes[candidates.project_rows], [code for code in codes[history] if code >= 0]
    mass = (candidates.backers + candidates.backers.mean() + 1) * (theirs >= 0)
    lifts, mean = np.zeros(len(candidates)), 0
    for code in set(held) & set(theirs):
        usual = mass[theirs == code].sum() / mass.sum()
        lifts[theirs == code] = found = max(np.log((held.count(code) / usual + 3) / (len(held) + 3)), 0)
        mean += found * usual
    return np.where(theirs >= 0, lifts * gains - mean, 0)


def unseen(candidates, times):
    if not len(earlier := times[NOW - times >= VISIT_GAP]):
        return np.zeros(len(candidates))
    ages = NOW - candidates.projects.opens[candidates.project_rows]
    recent = (candidates.momentum + 0.5) / (candidates.weighted_backers + 1)
    shares = np.where(ages < ABSENCES[:, None], 1, np.minimum([0 * ages, *recent, 90 * DAY / ages], 1))
    return [np.interp(np.log(NOW - earlier.max()), np.log(ABSENCES), column) for column in shares.T]


def slow_features(models, candidates, history):
    fitted, projects, backed = models.ranker.fitted, candidates.projects, history.project_rows
    is_backed, gains = np.isin(candidates.project_rows, backed), 1 + 2 * 5 / (5 + candidates.backers)
    at_home = (projects.location[candidates.project_rows] == history.location) & (history.location >= 0)
    visits, count = candidates.visits, len(candidates)
    asked = neighbours.neighbourhood_of(visits), backed, history.times, NOW, candidates.index_of
    indices, some = neighbours.neighbour_votes(*asked, np.zeros(count, np.int32))
    votes = np.zeros((5, count))
    votes[:, indices] = some.T
    usual = activity.activity(visits, candidates.index_of, count, NOW)[activity.RETURNING - 1] + 0.3
    return np.array(
        [
            lift(models.walk.values[backed].sum(axis=0), candidates.backers, is_backed, floor=0.05 / count),
            lift(
                fitted.cooccurrence.values[backed].sum(axis=0),
                fitted.cooccurrence.sums,
                is_backed,
                pseudo=1.0,
            ),
            *(np.log1p(theirs / (0.3 + (30 + theirs.sum()) * usual / usual.sum())) for theirs in votes),
            unseen(candidates, history.times),
            *(
                code_lift(codes, backed, candidates, gains)
                for codes in (projects.category, projects.creator, projects.location)
            ),
            at_home * gains * fitted.priors.local_share_of(projects.category[candidates.project_rows]),
            *np.zeros((len(TEXT_FEATURES), count)),  # this platform has no text
        ]
    )


@pytest.mark.parametrize("audience", ["backers", "next_pledges"])
def test_features_and_scores_match_the_formulas(dataset, candidates, models, audience):
    patchy = {
        name: np.where(np.arange(len(dataset.projects)) % gap, getattr(dataset.projects, name), -1)
        for name, gap in (("category", 3), ("creator", 4), ("location", 5))
    }
    candidates = replace(candidates, projects=replace(dataset.projects, **patchy))
    scorer, features = models.bind(candidates)["default"], Features(models.ranker.fitted, candidates)
    weights = in_order([*CAMPAIGN_FEATURES, *HISTORY_FEATURES], models.ranker.weights[audience])
    for row in (*range(40), np.argmax(np.diff(dataset.backed.indptr))):
        history = history_of(dataset, row)
        times = np.minimum(history.times, NOW - VISIT_GAP)
        times[0] = NOW if audience == "next_pledges" else times[0]
        history, free = history._replace(times=times), ~np.isin(candidates.project_rows, history.project_rows)
        expected = slow_features(models, candidates, history)
        found, _ = history_features(features.over_backers(models.walk), history)
        assert found[:, free] == pytest.approx(expected[:, free], abs=3e-4)
        scores = weights @ np.vstack((features.of_campaigns, expected))
        assert scorer.backer(history)[free] == pytest.approx(scores[free], abs=5e-4)


def test_many_equals_backer(dataset, candidates, scorer):
    histories = [*(history_of(dataset, row) for row in range(200)), History(-1, rows(), np.zeros(0), -1)]
    block, out = Histories.of(histories)[50:], np.full((151, len(candidates)), np.nan, np.float32)
    known = scorer.many(block.indptr, block.project_rows, block.times, block.locations, out)
    assert known.tolist() == [True] * 150 + [False]
    assert np.array_equal(out[:-1], [scorer.backer(history) for history in histories[50:-1]])
    assert scorer.backer(histories[-1]) is None


def test_the_walks_weights_give_personalranks_order(dataset, candidates, models):
    ranker = replace(
        models.ranker, weights={name: walk_weights(name) for name in ("backers", "next_pledges")}
    )
    scorers, history = replace(models, ranker=ranker).bind(candidates), history_of(dataset, 5)
    walk, scores = scorers["personalrank"].backer(history), scorers["default"].backer(history)
    free = ~np.isin(candidates.project_rows, history.project_rows)
    assert walk[free].any() and np.diff(scores[free][np.argsort(walk[free])]).min() > -1e-4


def test_cooccurrence_matches_its_definition_and_pruning_keeps_the_largest(dataset, candidates, monkeypatch):
    edges, count = dataset.backed, len(dataset.projects)
    times = edges.times[np.isin(edges.project_rows, candidates.project_rows)]
    half_life = max(np.quantile(times.max() - times, 0.3), 7 * DAY)
    expected = np.zeros((count, count))
    for row in range(len(edges)):
        history, theirs = edges.row(row)
        expected[np.ix_(history, history)] += 0.5 ** ((times.max() - theirs) / half_life) / len(history) ** (
            2 / 3
        )
    np.fill_diagonal(expected, 0)
    expected = expected[:, candidates.project_rows]
    assert fit_cooccurrence(edges, count, candidates.project_rows).values == pytest.approx(expected, rel=1e-3)

    monkeypatch.setattr(cooccurrence, "matrix_bytes", lambda projects, *_: projects * 16 * 8)
    for wide in False, True:
        monkeypatch.setattr(cooccurrence, "WIDEST_SCAN", 0 if wide else len(candidates))
        pruned = fit_cooccurrence(edges, count, candidates.project_rows)
        kept = pruned.entries(np.arange(count), np.arange(len(candidates)))
        assert np.sort(kept)[:, -16:] == pytest.approx(np.sort(expected)[:, -16:], rel=0.01)
        assert kept[kept > 0] == pytest.approx(expected[kept > 0], rel=1e-3)
        assert pruned.sums == pytest.approx(kept.sum(axis=0), rel=1e-4)
