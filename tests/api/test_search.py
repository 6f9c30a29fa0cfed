"""Finding campaigns: each phase, each order both ways, and any page."""

import random

import numpy as np

from app.serving.campaigns import _page_of
from tests.harness import DAY, event

VALUES = {
    "momentum": lambda item: item["status"]["momentum"]["day"],
    "sigma": lambda item: item["status"]["sigma"],
    "funded": lambda item: item["status"]["funded"],
    "backers": lambda item: item["status"]["backers"],
    "probability": lambda item: item["probability"],
    "deadline": lambda item: item["deadline"],
    "goal": lambda item: item["goal"] and float(item["goal"]),
}


def found(service, **query):
    return [item["id"] for item in service.get("projects", **query)["items"]]


def test_every_order_runs_both_ways_with_unknown_values_last(service):
    draw = random.Random(0)
    for number in range(30):
        deadline = draw.choice([None, service.time(DAY), service.time(number * DAY + 9)])
        about = {"goal": draw.choice([None, 50, 400]), "launched_at": service.time(-9 * DAY)}
        service.put("projects", f"p{number}", deadline=deadline, **about)
    service.send(
        event("pledge", project_id=f"p{draw.randrange(25)}", backer_id=n, amount=10) for n in range(60)
    )
    service.slice()
    for order, value_of in VALUES.items():
        for direction in ("ascending", "descending"):
            items = service.get("projects", order=order, direction=direction, limit=30)["items"]
            values = list(map(value_of, items))
            known = sorted((one for one in values if one is not None), reverse=direction == "descending")
            assert len(known) > 5 and values == known + [None] * (30 - len(known))
    assert [item["probability"] for item in items] == [
        service.get("projects", item["id"], "forecast")["probability"] for item in items
    ]


def test_any_page_is_that_part_of_a_full_sort():
    draw = np.random.default_rng(0)
    for size in (0, 1, 7, 50):
        keys, ties = draw.choice([-0.0, 0.0, 1.0, 2.5, np.inf], size), draw.permutation(size)
        for page in (slice(start, start + length) for start in range(size + 2) for length in (1, 4, 60)):
            assert _page_of(keys, ties, page).tolist() == np.lexsort((ties, keys))[page].tolist()


def test_ended_and_upcoming_campaigns_are_found_however_old(either_service):
    service = either_service
    projects = {
        "open": {},
        "upcoming": {"launched_at": service.time(DAY)},
        "expired": {"deadline": service.time(-DAY)},
        "ancient": {"state": "successful", "deadline": service.time(-900 * DAY)},
        "canceled": {"state": "canceled"},
        "draft": {"state": "draft"},
        "deleted": {"state": "failed"},
    }
    for name, fields in projects.items():
        service.put("projects", name, title="Zoë\u2019s Café", **fields)
    service.delete("projects", "deleted")
    service.pledge("a", "only pledged to")
    phases = {"open": ["open"], "upcoming": ["upcoming"], "ended": ["expired", "ancient", "canceled"]}
    for words in ("", "zoe's CAFE"):
        assert {phase: found(service, phase=phase, q=words) for phase in phases} == phases

    service.put("projects", "ancient", title="Renamed", **projects["ancient"])
    service.put("projects", "open", title="Renamed", state="suspended")
    assert found(service, phase="ended", q="cafe") == ["expired", "canceled"]
    assert found(service, phase="ended", q="renamed") == ["ancient", "open"]
    assert found(service) == []
    refusal = service.call("GET", "/v1/projects?phase=ended&order=sigma", 422)
    assert "deadline or goal" in refusal["detail"]


def test_a_campaign_that_ended_before_the_snapshot_is_found(trained):
    oldest = trained.get("projects", phase="ended", direction="ascending", limit=1)["items"][0]
    assert oldest["deadline"] < trained.time(-60 * DAY) and oldest["probability"] is None
    assert oldest["id"] in found(trained, phase="ended", q=f"{oldest['title']} {oldest['id']}")
