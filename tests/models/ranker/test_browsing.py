"""Interactions as features: against a slow version, in learning, and through the API."""

import math

import numpy as np
import pytest

from app.data.history import History
from app.data.interactions import (
    CHECKOUT,
    CLICK,
    FOLLOW,
    IMPRESSION,
    UNFOLLOW,
    VIEW,
    Browsing,
    InteractionLog,
    events_of,
)
from app.data.replay import LEAD, Replay
from app.data.status import StatusParams
from app.models.ranker.browsing_features import OWN_FEATURES, own_features, session_edges
from app.models.ranker.model import fit_ranker
from app.models.ranker.weights import BROWSING_PRIORS
from app.numerics.arrays import DAY, inverse_index
from tests.harness import HOUR, event, ids
from tests.models.crowdrec.platforms import NOW, rows
from tests.models.ranker.views import with_views


def slow_features(events, backed, count):
    """By project. `events` are a time, a project and a kind, the latest first."""
    active = [one for one in events if one[2] != IMPRESSION]
    latest = {project: (time, kind) for time, project, kind in reversed(active)}
    order = dict.fromkeys(project for _, project, _ in active)
    opened = [project for project in order if project not in backed and latest[project][1] != UNFOLLOW]
    gaps = [at for at in range(1, len(active)) if active[at - 1][0] - active[at][0] >= 1_800]
    found = {}
    for project in {project for _, project, _ in events}:
        kinds = [kind for _, one, kind in active if one == project]
        since = latest[project][0] if project in opened else -math.inf
        shown = [time for time, *rest in events if rest == [project, IMPRESSION] and time > since]
        found[project] = {
            "ignored": -np.clip(sum(2 ** ((time - NOW) / (7 * DAY)) for time in shown) - 2, 0, 15),
            "followed": [kind for kind in kinds if kind in (FOLLOW, UNFOLLOW)][:1] == [FOLLOW],
        }
        if project in opened:
            found[project] |= {
                "opened": math.log(count + 1),
                "opened_among": math.log1p(len(active)),
                "opened_rank": math.log1p(opened.index(project)),
                "opened_age": math.log1p((NOW - since) / 600),
                "opened_just_now": math.exp((since - NOW) / 180),
                "opened_this_visit": not gaps or since > active[gaps[0]][0],
                "opened_often": math.log(max(kinds.count(VIEW) + kinds.count(CLICK), 1)),
                "passed_over": since < max(backed.values()),
                "checkout": CHECKOUT in kinds,
                "checkout_last": kinds[0] == CHECKOUT,
            }
    return found, opened


@pytest.mark.parametrize("seed", range(8))
def test_the_features_are_the_slow_ones(seed):
    random = np.random.default_rng(seed)
    times = (NOW - np.cumsum(random.choice([20, 300, 900, 2_000], 90)))[::-1]
    kinds = np.minimum(random.integers(10, size=90), IMPRESSION)
    events, backed = events_of(times * 1e6, random.integers(14, size=90), kinds), {2: times[70] + 1, 5: 0.0}
    history = History(0, rows(*backed), np.array([*backed.values()]), -1, Browsing(events, NOW))
    indices, values, alike = own_features(history, inverse_index(14, np.arange(12)), 12)
    latest_first = [(time / 1e6, project, kind) for time, project, kind in events[::-1].tolist()]
    expected, opened = slow_features(latest_first, backed, 12)
    assert indices.tolist() == sorted(expected.keys() - {12, 13})
    for index, row in zip(indices, values, strict=True):
        wanted = [float(expected[index].get(feature.name, 0)) for feature in OWN_FEATURES]
        assert row == pytest.approx(wanted, abs=1e-5)
    assert alike.project_rows.tolist() == sorted(opened[:8])


def test_a_person_links_a_pair_once_and_only_within_a_session():
    times = np.array([0, 1, 2, 3, 9_000, 9_001, 9_002])
    events = events_of(times * 10**6, [4, 7, 4, 7, 4, 8, 9], [VIEW] * 6 + [IMPRESSION])
    edges = session_edges(InteractionLog(np.zeros(7, np.int32), events))
    assert [edges.row(row)[0].tolist() for row in range(len(edges))] == [[4, 7], [8]]


def test_a_replay_does_not_see_the_view_that_comes_with_the_pledge(dataset):
    for before, is_seen in (LEAD - 60, False), (LEAD + 60, True):
        replay = Replay(with_views(dataset, before, dataset.pledges.project_row), NOW, 40, StatusParams())
        split = replay.split(replay.start_times[replay.order[0]], NOW)
        cases = replay.cases(split, replay.order.tolist(), np.random.default_rng(0))
        firsts = [case for case in cases if case.kind == "first"]
        assert {bool(case.history.browsing) for case in firsts} == {is_seen}
        assert split.past.interactions.events["micros"].max() < split.candidates.now * 1e6


def test_a_refit_learns_what_a_view_is_worth(dataset, candidates, monkeypatch):
    monkeypatch.setattr("app.models.ranker.training_windows.MOST_WINDOWS", 1)
    monkeypatch.setattr("app.models.ranker.training_windows.MOST_CASES", 100)
    chosen = dataset.pledges.project_row

    def worth(project_rows):
        weights = fit_ranker(with_views(dataset, HOUR, project_rows), candidates, 0.8, 0)[0].weights
        return weights["first_visits"]["opened"]

    assert worth(chosen) > BROWSING_PRIORS["opened"] > worth(np.random.default_rng(0).permutation(chosen))


def did(service, backer_id, kind, *project_ids, ago=0):
    when = {"created_at": service.time(-ago)} if ago else {}
    service.send(
        event("interaction", backer_id=backer_id, project_id=one, kind=kind, **when) for one in project_ids
    )


def test_they_count_in_the_very_next_list(trained):
    def rank(backer_id, project_id):
        return ids(trained.list_for(backer_id, limit=1_000)).index(project_id)

    for kind, reason in ("view", "viewed"), ("follow", "followed"), ("checkout", "checkout"):
        for backer_id in f"b{len(kind)}", f"visitor-{kind}":
            project_id = ids(trained.list_for(backer_id, limit=40))[-1]
            did(trained, backer_id, kind, project_id)
            (item,) = (
                one
                for one in trained.list_for(backer_id, reasons=True)["items"]
                if one["project_id"] == project_id
            )
            assert (item["source"], item["reasons"][0]["kind"]) == ("default", reason)
    followed = ids(trained.list_for("visitor-follow"))[0]
    did(trained, "visitor-follow", "unfollow", followed)
    assert rank("visitor-follow", followed) == rank("nobody", followed) > 30
    trained.put("backers", "visitor-view", "opt-out")
    assert trained.list_for("visitor-view")["items"] == trained.list_for("nobody")["items"]

    first = ids(trained.list_for("bored"))[0]
    ranks = []
    for hours in range(1, 12):
        did(trained, "bored", "impression", first, ago=hours * HOUR)
        ranks.append(rank("bored", first))
    assert ranks[:2] == [0, 0] and ranks == sorted(ranks) and ranks[-1] > 10
    did(trained, "bored", "click", first)
    assert rank("bored", first) == 0


def test_before_any_refit_views_raise_what_is_alike_and_attention_raises_it_for_all(service):
    service.send(event("project", id=f"p{n:02}", category=f"c{n % 10}") for n in range(40))
    service.slice()
    did(service, "reader", "view", "p17")
    first, *others = service.list_for("reader", limit=4, reasons=True)["items"]
    assert (first["project_id"], {item["project_id"] for item in others}) == ("p17", {"p07", "p27", "p37"})
    assert others[0]["reasons"][0]["kind"] == "like_viewed"
    for number in range(4):
        did(service, f"fan{number}", "view", "p33")
    for ago in range(1, 60):
        did(service, "crawler", "view", *(f"p{n:02}" for n in range(20, 30)), ago=ago)
    service.slice()
    assert ids(service.list_for("nobody"))[0] == "p33"
    (item,) = service.list_for("reader", limit=1, reasons=True, category="c3")["items"]
    assert (item["project_id"], item["reasons"][0]["kind"]) == ("p33", "attention")
