"""What a list's options cost, in process and over HTTP, on a synthetic platform."""

import json
import random
from dataclasses import replace
from functools import partial
from urllib.parse import urlencode

import httpx
import psutil

from app.domain.options import ListOptions
from app.services.deployment import Deployment
from app.serving.postprocess import top_n
from app.serving.scoring import for_backer
from app.serving.view import RequestContext, load_serving_snapshot, open_view
from app.settings import Settings
from benchmarks.common import PAPER, Ratio, print_ratios, seconds
from benchmarks.deployed import SEED, trained
from benchmarks.serving import ROUNDS, Target, compare, load
from tests.processes import Product

SIZE = replace(PAPER, backers=40_000, pledges=150_000, groups=200)
_BACKER = f'"b" .. math.random({SIZE.backers})'  # in Lua
WHERE = ["language=fr", "adult!=true", "hours_left>=24"]
SHELVES: dict[str, dict[str, object]] = {
    "for-you": {"where": WHERE},
    "ending": {"where": ["adult!=true", "hours_left<=48"]},
    "nearly-there": {"where": ["adult!=true", "funded>=0.8"]},
    "in-german": {"where": ["adult!=true", "language=de"]},
    "trending": {"where": ["adult!=true"], "model": "trending"},
}
_STEERING = [
    {"max_per_category": 2, "rules": [{"type": "pin", "project_id": f"p{SIZE.projects}"}]},
    {"max_per_creator": 1},
    {"rules": [{"type": "boost", "factor": 2, "where": ["language=fr"]}]},
    {"new_share": 0.2},
    {},
]
STEERED = {f"{name}.2": shelf | more for (name, shelf), more in zip(SHELVES.items(), _STEERING, strict=True)}
BACKERS = 1_000


def give_attributes(client: httpx.Client) -> None:
    """To every open project."""
    draw, events = random.Random(SEED), []
    while page := client.get("/v1/projects", params={"limit": 1_000, "offset": len(events)}).json()["items"]:
        for project in (client.get(f"/v1/projects/{one['id']}").json() for one in page):
            attributes = {"language": draw.choice(["en", "fr", "de"]), "adult": draw.random() < 0.05}
            events.append(
                {"type": "project", "data": project | {"attributes": attributes, "updated_at": None}}
            )
    client.post("/v1/events", json={"events": events}).raise_for_status()


def lists_for(context: RequestContext, backer_ids: list[str], options: ListOptions) -> None:
    for backer_id in backer_ids:
        top_n(for_backer(context, "default", backer_id), options)


def in_process(product: Product) -> list[Ratio]:
    deployment = Deployment.open(Settings(data_dir=product.settings["data_dir"]))
    view = open_view(deployment, *load_serving_snapshot(deployment))
    backer_ids = random.Random(SEED).sample(view.snapshot.names.backers.ids(), BACKERS)
    lists, filtered = partial(lists_for, view.at(deployment.clock()), backer_ids), ListOptions(where=WHERE)
    plain, three = seconds(partial(lists, ListOptions()), partial(lists, filtered), rounds=51)
    return [
        Ratio("Three clauses, in process", three / BACKERS, "no filter", plain / BACKERS, round(1 / 1.2, 2))
    ]


def _get(**query: object) -> str:
    rest = f"/recommendations?{urlencode(query, doseq=True)}"
    return f'return wrk.format("GET", "/v1/backers/" .. {_BACKER} .. "{rest}")'


def _page(shelves: list[str], **more: object) -> str:
    rest = json.dumps({"shelves": shelves, **more})[1:]
    return f"""return wrk.format("POST", "/v1/pages", nil, '{{"backer_id":"' .. {_BACKER} .. '",{rest}')"""


def over_http(product: Product, target: Target) -> list[Ratio]:
    def cpu(work: str, request: str, most: float | None = None) -> Ratio:
        rounds = [[load(product.folder, target, one) for one in (request, _get())] for _ in range(ROUNDS)]
        return compare(
            f"{work}, CPU per request", rounds, "cpu_seconds", most and round(1 / most, 2), "a plain list"
        )

    return [
        cpu("Three clauses", _get(where=WHERE), 1.2),
        cpu("A page of five shelves", _page(list(SHELVES)), 3),
        cpu("The same with details", _page(list(SHELVES), details=True)),
        cpu("A page of five with caps, rules and slots", _page(list(STEERED)), 3),
    ]


def measure(product: Product) -> None:
    server = product.start("serve").ready()
    give_attributes(server.client)
    for name, shelf in (SHELVES | STEERED).items():
        server.client.put(f"/v1/shelves/{name}", json=shelf).raise_for_status()
    target = Target(server.url, psutil.Process(server.popen.pid))
    print_ratios("List options", in_process(product) + over_http(product, target))


def main() -> None:
    with trained(SIZE) as product:
        measure(product)


if __name__ == "__main__":
    main()
