"""A request to every route, in an order that works. `#` in a URL or a body stands for the round's number."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import httpx

KEEN_PLEDGES = 5_000
UNTIMED = {
    "PUT /v1/clock",  # for tests
    "POST /v1/refits",  # `crowdrec train` stands for it
    "GET /v1/refits/{job_id}",
    "POST /v1/snapshots/rollback",  # an activation
}


class Call(NamedTuple):
    name: str
    method: str
    url: str
    body: Any = None
    repeats: bool = True


def _get(name: str, url: str) -> Call:
    return Call(name, "GET", url)


def _events(kind: str, records: Any) -> dict[str, Any]:
    return {"events": [{"type": kind, "data": record} for record in records]}


def _lists(top: list[str], backers: list[str]) -> Iterator[Call]:
    backer, group = "/v1/backers/b1#/recommendations", "/v1/groups/recommendations"
    for model in ("default", "personalrank", "crowdrec"):
        yield _get(f"Backer list, `{model}`", f"{backer}?model={model}")
        yield _get(f"Stored group's list, `{model}`", f"/v1/groups/g1#/recommendations?model={model}")
        yield Call(f"Group of 5,000, `{model}`", "POST", group, {"members": backers, "model": model})
    yield _get("Unknown backer's list", "/v1/backers/nobody#/recommendations")
    yield _get("Backer list with reasons and details", f"{backer}?reasons=true&details=true")
    yield _get("Backer list with caps and new slots", f"{backer}?max_per_category=1&new_share=0.2")
    yield _get("Backer list with a narrow filter", f"{backer}?where=backers>=30&where=hours_open>=1")
    yield _get("Backer list of 1,000 with reasons", f"{backer}?limit=1000&reasons=true")
    yield _get("Backer with 5,000 pledges", "/v1/backers/keen/recommendations")
    yield Call("Visitor's list", "POST", "/v1/visitors/recommendations", {"viewed": top[:3]})
    yield _get("Trending", "/v1/trending")
    yield Call(
        "Batch of 1,000 backers", "POST", "/v1/backers/recommendations", {"backer_ids": backers[:1000]}
    )
    yield Call("Rerank of 100", "POST", "/v1/rerank", {"project_ids": top[:100], "backer_id": "b1#"})
    yield _get("Explanation", f"/v1/backers/b1#/explanations/{top[0]}")
    rules = [{"type": "pin", "project_id": top[-1]}, {"type": "boost", "factor": 2, "where": ["backers<9"]}]
    yield Call("Put a shelf", "PUT", "/v1/shelves/s#", {"max_per_creator": 1, "rules": rules})
    page = {"backer_id": "b1#", "shelves": ["s0", "s1", "s2", {"model": "trending"}, {"similar_to": top[0]}]}
    yield Call("Page of five shelves", "POST", "/v1/pages", page)
    yield Call(
        "Preview a shelf", "POST", "/v1/shelves/preview", {"shelf": {"rules": rules}, "backer_id": "b1#"}
    )
    yield Call("Profiles of 10 backers", "POST", "/v1/backers/profiles", {"backer_ids": backers[:10]})
    for url in (
        "/v1/samples",
        "/v1/groups/g1#/profile",
        "/v1/shelves",
        "/v1/shelves/s#",
        "/v1/shelves/s#/figures",
    ):
        yield _get(f"`{url}`", url)
    yield Call("Delete a shelf", "DELETE", "/v1/shelves/s#")


def _campaigns(top: list[str]) -> Iterator[Call]:
    for part in ("", "/similar", "/audience", "/audience/summary", "/status", "/status/history", "/forecast"):
        yield _get(f"Top campaign: `{part or '/'}`", f"/v1/projects/{top[0]}{part}")
    yield _get("Status of the oldest project", "/v1/projects/p1/status")
    for part in ("status", "lookup", "forecast"):
        yield Call(f"`{part}` of 100 campaigns", "POST", f"/v1/projects/{part}", {"project_ids": top[:100]})
    yield _get("Page of campaigns", "/v1/projects")
    yield _get("Campaign search", "/v1/projects?q=fox")


def _writes(top: list[str], backers: list[str]) -> Iterator[Call]:
    records = {
        "project": {"title": "A pocket synthesiser", "goal": 1000},
        "pledge": {"project_id": top[0], "backer_id": "b1#", "amount": 25},
        "backer": {"location": "Lisbon"},
        "group": {"members": backers[:10]},
    }
    for kind, record in records.items():
        yield Call(f"Put a {kind}", "PUT", f"/v1/{kind}s/new#", record)
        yield _get(f"Get a {kind}", f"/v1/{kind}s/new#")
    rows = [
        {"backer_id": backer, "project_id": top[at % len(top)]} for at, backer in enumerate(backers[:1000])
    ]
    pledges = (row | {"id": f"batch#-{at}", "amount": 25} for at, row in enumerate(rows))
    yield Call("1,000 pledges", "POST", "/v1/events", _events("pledge", pledges))
    views = (row | {"kind": "view", "backer_id": f"{row['backer_id']}#"} for row in rows)
    yield Call("1,000 views", "POST", "/v1/events", _events("interaction", views))
    switches = {
        "member": "/v1/groups/g1/members/b2#",
        "dismissal": f"/v1/backers/b2#/dismissals/{top[0]}",
        "backer's opt-out": "/v1/backers/b2#/opt-out",
    }
    for name, url in switches.items():
        yield from (Call(f"{method.title()} a {name}", method, url) for method in ("PUT", "DELETE"))
    yield Call("Merge two backers", "POST", "/v1/backers/b3#/merge", {"from": "b4#"})
    yield _get("A backer's data", "/v1/backers/b3#/data")
    for kind, prefix in (("pledge", "new"), ("group", "new"), ("project", "p1"), ("backer", "b5")):
        yield Call(f"Delete a {kind}", "DELETE", f"/v1/{kind}s/{prefix}#")
    yield Call("Lift an erasure", "DELETE", "/v1/backers/b5#/erasure")


def _operations(client: httpx.Client) -> Iterator[Call]:
    for url in ("/healthz", "/readyz", "/metrics", "/dashboard"):
        yield _get(f"`{url}`", url)
    for part in ("overview", "snapshots", "refits", "experiments", "keys", "keys/current"):
        yield _get(f"`/v1/{part}`", f"/v1/{part}")
    snapshot = client.get("/v1/trending").json()["snapshot"]
    for action in (f"{snapshot}/activate", f"{snapshot}/pin", "unpin"):
        yield Call(f"Snapshots: {action.rpartition('/')[2]}", "POST", f"/v1/snapshots/{action}")
    yield Call("Snapshots: prune", "POST", "/v1/snapshots/prune", {"keep": 2})
    yield Call("Issue a key", "POST", "/v1/keys", key := {"name": "Site", "scope": "read"})
    first, second = (client.post("/v1/keys", json=key).json()["id"] for _ in range(2))
    yield Call("Rotate a key", "POST", f"/v1/keys/{first}/rotate", {}, repeats=False)
    yield Call("Revoke a key", "DELETE", f"/v1/keys/{second}", repeats=False)
    yield Call(
        "Start an experiment", "POST", "/v1/experiments", {"arms": {"default": 1, "control": 1}}, False
    )
    experiment = f"/v1/experiments/{client.get('/v1/experiments').json()['items'][0]['id']}"
    yield _get("A backer's arm", "/v1/backers/b1#/arm")
    yield _get("A group's arm", "/v1/groups/g1#/arm")
    yield _get("An experiment's results", experiment)
    yield Call("Stop an experiment", "POST", f"{experiment}/stop", repeats=False)


def every_request(client: httpx.Client) -> Iterator[Call]:
    """Each must be sent before the next is asked for."""
    top = [item["project_id"] for item in client.get("/v1/trending?limit=1000").json()["items"]]
    backers = [f"b{number}" for number in range(1, 5_001)]
    keen = ({"backer_id": "keen", "project_id": f"p{number + 1}"} for number in range(KEEN_PLEDGES))
    client.post("/v1/events", json=_events("pledge", keen)).raise_for_status()
    yield from _lists(top, backers)
    yield from _campaigns(top)
    yield from _operations(client)
    yield from _writes(top, backers)
