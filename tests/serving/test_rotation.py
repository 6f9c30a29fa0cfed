from collections import Counter

import numpy as np
import pytest

from app.serving.rotation import draw
from tests.harness import DAY, HOUR, Service, event, ids

CALLERS = [f"caller{n}" for n in range(600)]


def platform(service, hours, backers):
    """Twenty established campaigns, and newcomers of this age with so many backers each."""
    backers = {f"old{n}": 30 for n in range(20)} | backers
    ages = {name: 9 * DAY if name.startswith("old") else hours * HOUR for name in backers}
    service.send(event("project", id=name, launched_at=service.time(-age)) for name, age in ages.items())
    service.send(
        event("pledge", project_id=name, backer_id=f"fan{fan}")
        for name, count in backers.items()
        for fan in range(count)
    )
    service.slice()


def lists(service):
    asked = {"backer_ids": CALLERS, "limit": 5, "new_share": 0.2, "model": "trending"}
    return [one["items"] for one in service.post("backers", "recommendations", **asked)["lists"]]


def slots(service):
    return Counter(
        item["project_id"] for items in lists(service) for item in items if item["source"] == "new"
    )


def test_the_draw_picks_in_proportion_to_weight():
    keys, weights = np.arange(4, dtype=np.uint64) << np.uint64(8), np.array([1.0, 1.0, 0.5, 0.05])
    seeds = np.random.default_rng(0).integers(2**64, size=5_000, dtype=np.uint64).tolist()
    wins = np.bincount([draw(keys, weights, seed).argmin() for seed in seeds]) / len(seeds)
    assert wins == pytest.approx(weights / weights.sum(), abs=0.02)


def test_every_newcomer_gets_an_equal_first_audience_on_every_replica(service):
    platform(service, 1, {"hit": 90, "liked": 9, "a": 0, "b": 0, "c": 0})
    counts = slots(service)
    assert counts.total() == len(CALLERS) and counts.keys() == {"liked", "a", "b", "c"}
    assert 110 < min(counts.values()) <= max(counts.values()) < 190  # 150, with a deviation of 11
    today = lists(service)
    assert all(items[0]["project_id"] == "hit" for items in today)
    with Service(service.deployment.settings) as replica:
        assert lists(replica) == today
    drawn = [ids(service.get("trending", limit=5, new_share=0.2, seed=seed))[-1] for seed in CALLERS[:20]]
    assert drawn == [items[-1]["project_id"] for items in today[:20]]
    service.now += DAY / 2 + (-service.now % DAY)
    assert sum(then[-1] != now[-1] for then, now in zip(today, lists(service), strict=True)) > 300


def test_after_a_day_the_response_decides(service):
    platform(service, 30, {"liked": 20, "so-so": 5, "ignored": 0})
    service.put("projects", "latest", launched_at=service.time(-HOUR))
    counts = slots(service)
    assert min(counts["latest"], counts["liked"]) > 1.5 * counts["so-so"] > 3 * counts["ignored"] > 0


def test_where_impressions_are_reported_they_measure_the_audience(service):
    platform(service, 30, {"liked": 20, "ignored": 0, "unseen": 0})
    service.send(
        event("interaction", backer_id=caller, project_id=name, kind="impression")
        for caller in CALLERS[:400]
        for name in ("liked", "ignored")
    )
    service.now += 1
    service.updater.refresh()
    counts = slots(service)
    assert min(counts["unseen"], counts["liked"]) > 5 * counts["ignored"] > 0
