from dataclasses import replace

import numpy as np
import pytest

from app.data.dataset import Edges, Projects
from app.data.synthetic import SIZES, generate_platform
from app.data.visits import VISIT_GAP
from app.models import audience
from app.models.audience import AudienceModel, fit_audience, history_sums
from app.models.audience_features import FEATURES, Affinity, audience_features, rough_scores
from app.models.ranker.examples import ndcg_of
from app.numerics.arrays import DAY
from tests.harness import event

NOW, SCALE, BACKERS, PROJECTS = 1_800_000_000.0, 2 * DAY, 60, 25


def whole(edges):
    return [(edges, np.zeros(len(edges), bool))]


@pytest.fixture(scope="module")
def small():
    """Visits of several sizes, some pledges with no time, and a last project that nobody backed."""
    random = np.random.default_rng(0)
    times = NOW - random.choice([0, DAY, 9 * DAY, np.nan], 400) - random.random(400) * 3 * VISIT_GAP
    owners = np.append(np.arange(BACKERS), random.integers(BACKERS // 2, size=400 - BACKERS))
    edges = Edges.of(owners, random.integers(PROJECTS - 1, size=400), times, BACKERS)
    return edges, Projects(*random.integers(4, size=(3, PROJECTS), dtype=np.int32))


@pytest.fixture(scope="module")
def platform():
    dataset = generate_platform(SIZES["demo"], 0, NOW)
    return dataset.where(dataset.pledges.backer_row >= 0)


def test_lifts_are_those_of_the_dense_matrix_without_the_hidden_backers(small):
    (edges, projects), hidden = small, np.arange(BACKERS) % 5 == 0
    backed = np.zeros((BACKERS, PROJECTS))
    backed[edges.owner_rows(), edges.project_rows] = 1
    backed = backed[~hidden]
    steps, counts = (
        backed[:, 3] / backed.sum(axis=1) @ backed * (np.arange(PROJECTS) != 3),
        backed.sum(axis=0),
    )
    table, same = Affinity.of([(edges, hidden)], projects, 3).table, projects.category == projects.category[3]
    assert table[:, 0] == pytest.approx(np.log1p(counts))
    assert table[:, 1] == pytest.approx((steps * counts.sum() / (counts + 3) + 0.5) / (steps.sum() + 0.5))
    assert table[:, 3] == pytest.approx(same * counts.sum() / counts[same].sum())


def slow_features(rows, times, affinity):
    def log_lift(column, weights):
        return np.log((affinity.table[rows, column] @ weights + 1) / (weights.sum() + 1) + 0.1)

    timed, ones = np.sort(times[~np.isnan(times)]), np.ones(len(rows))
    visits = np.split(timed, np.flatnonzero(np.diff(timed) >= VISIT_GAP) + 1) if len(timed) else []
    latest = max(timed, default=-np.inf)

    def activity(half_life, power):
        return np.log(0.1 + sum(len(one) ** power * 2 ** ((one[-1] - NOW) / half_life) for one in visits))

    return {
        "activity_short": activity(SCALE / 8, 0.6),
        "activity_medium": activity(SCALE, 0.6),
        "activity_long": activity(SCALE * 16, 0.6),
        "visits": activity(SCALE, 0),
        "last_visit_size": np.log(len(visits[-1])) if visits else 0,
        "in_visit": 2 ** ((latest - NOW) / VISIT_GAP),
        "unseen": np.log((np.sum(affinity.times >= latest) + 1) / (len(affinity.times) + 1)),
        "history_size": np.log(len(rows)),
        "mainstream": affinity.table[rows, 0].mean(),
        "co_backing": log_lift(1, ones),
        "recent_co_backing": log_lift(1, np.nan_to_num(SCALE / (SCALE + latest - times))),
        "creator": log_lift(2, ones),
        "category": log_lift(3, ones),
        "place": log_lift(4, ones),
        "text": log_lift(5, ones),
    }


@pytest.mark.parametrize("project", [3, PROJECTS - 1])
def test_the_kernels_match_their_definitions(small, project):
    edges, projects = small
    affinity = Affinity.of(whole(edges), projects, project)
    features = audience_features(edges, np.arange(BACKERS), affinity, NOW, SCALE)
    rough = rough_scores(edges, affinity.rough, project, NOW, SCALE)
    sums = history_sums(edges, affinity.rough, project)
    for backer in range(BACKERS):
        rows, times = edges.row(backer)
        named = dict(zip((feature.name for feature in FEATURES), features[backer], strict=True))
        assert named == pytest.approx(slow_features(rows, times, affinity), abs=1e-4)
        total = affinity.rough[rows].sum() * (project not in rows)
        idle = (NOW - np.nanmax(times, initial=-np.inf)) / SCALE
        assert (sums[backer], rough[backer]) == pytest.approx((total, total * (0.03 + 1 / (1 + idle))), 1e-5)


@pytest.mark.parametrize("count", [1, 7, 400, 9_000])
def test_the_shortlist_is_the_start_of_a_stable_sort(count):
    scores = np.random.default_rng(0).integers(50, size=5_000).astype(np.float32)
    expected = np.argsort(-scores, kind="stable")[: min(count, np.count_nonzero(scores))]
    assert audience._largest(scores, count).tolist() == sorted(expected)


def test_backers_past_the_shortlist_follow_it(small, monkeypatch):
    edges, projects = small
    monkeypatch.setattr(audience, "SHORTLIST", 10)
    scores = AudienceModel().scores(whole(edges), projects, 3, NOW)[1]
    assert np.sort(scores)[-10:].sum() == pytest.approx(1)
    assert (scores > 0).tolist() == [3 not in edges.row(backer)[0] for backer in range(BACKERS)]


def test_learning_beats_the_priors_which_beat_recent_activity(platform):
    start, times = NOW - 7 * DAY, platform.pledges.time
    past, later = platform.where(times < start), platform.where(times >= start).backed
    model, edges, ndcg = fit_audience(past, start, 0), past.backed, []
    activity = np.bincount(edges.owner_rows(), np.exp2((edges.times - start) / (14 * DAY)), len(edges))
    for row in np.unique(later.project_rows).tolist():
        models = model, AudienceModel(model.time_scale)
        learned, fixed = (one.scores(whole(edges), past.projects, row, start)[1] for one in models)
        relevant, others = later.owner_rows()[later.project_rows == row], (fixed > 0).astype(np.float32)
        if len(relevant := relevant[fixed[relevant] > 0]):
            others[relevant] = 0
            lists = learned, fixed, activity.astype(np.float32)
            ndcg.append([ndcg_of(scores, others, relevant) for scores in lists])
    learned, fixed, recent = np.mean(ndcg, axis=0)
    assert learned > 1.1 * fixed > 1.5 * recent


def test_the_time_scale_follows_the_platform(platform):
    slower = replace(
        platform, pledges=replace(platform.pledges, time=NOW + 5 * (platform.pledges.time - NOW))
    )
    scales = [fit_audience(one, NOW, 0).time_scale for one in (platform, slower)]
    assert scales[1] / scales[0] == pytest.approx(5, rel=0.05)


def test_with_no_times_only_what_was_backed_counts(platform):
    untimed = replace(platform, pledges=replace(platform.pledges, time=platform.pledges.time * np.nan))
    weights = fit_audience(untimed, NOW, 0).weights
    assert weights["activity_medium"] == pytest.approx(0, abs=1e-3)
    assert weights["co_backing"] + weights["category"] > 1 and weights["history_size"] > 0.5


@pytest.mark.parametrize("trained_first", [False, True])
def test_live_pledges_give_a_new_project_its_audience(service, trained_first):
    def best(limit=4):
        items = service.get("projects", "new", "audience", limit=limit)["items"]
        return {item["source"] for item in items}, {item["backer_id"][0] for item in items}

    service.send(event("project", id=name) for name in "xy")
    service.send(event("pledge", backer_id=f"{name}{n}", project_id=name) for name in "xy" for n in range(9))
    if trained_first:
        service.train()
    service.put("projects", "new")
    assert best(99) == ({"priors"}, {"x", "y"})
    service.pledge("y0", "new")
    assert best() == ({"walk"}, {"y"})
    service.pledge("x0", "new")
    service.put("backers", "y0", "opt-out")
    service.put("projects", "new", state="successful")
    assert best() == ({"walk"}, {"x"})


def test_nobody_is_listed_who_may_not_be_asked(service):
    service.send([event("project", id="x"), event("project", id="y", creator_id="b0")])
    service.send(event("pledge", backer_id=f"b{n}", project_id="x") for n in range(7))
    service.pledge("b1", "y")
    service.train()
    service.pledge("b2", "y")
    service.put("backers", "b3", "opt-out")
    service.put("backers", "b4", "dismissals", "y")
    service.delete("backers", "b5")
    assert [item["backer_id"] for item in service.get("projects", "y", "audience")["items"]] == ["b6"]
