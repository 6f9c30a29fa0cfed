"""Every kind of request and the quick commands, one at a time, on a small and a large platform."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import httpx

from app.data.synthetic import SIZES
from benchmarks.common import PAPER, Ratio, print_ratios, seconds
from benchmarks.deployed import compile_kernels, trained
from tests.processes import Product


def request_seconds(client: httpx.Client) -> dict[str, float]:
    trending = [item["project_id"] for item in client.get("/v1/trending?limit=1000").json()["items"]]
    hit, members, fresh = trending[0], [f"b{number}" for number in range(1, 5_001)], count(6_000)
    keen = [{"type": "pledge", "data": {"backer_id": "keen", "project_id": f"p{n}"}} for n in range(1, 5_001)]
    client.post("/v1/events", json={"events": keen}).raise_for_status()

    def call(method: str, url: str, **body: Any) -> Callable[[], object]:
        def send() -> None:
            response = client.request(method, url.replace("#", str(next(fresh))), json=body or None)
            assert response.is_success, response.text

        return send

    get, post, put = (partial(call, method) for method in ("GET", "POST", "PUT"))
    backer, group = "/v1/backers/b#/recommendations", "/v1/groups/recommendations"
    requests = {
        "/healthz": get("/healthz"),
        "Backer list": get(backer),
        "Backer list, `model=crowdrec`": get(f"{backer}?model=crowdrec"),
        "Backer list with reasons": get(f"{backer}?reasons=true"),
        "Backer list with filters and caps": get(
            f"{backer}?min_hours_left=24&max_per_category=1&new_share=0.2"
        ),
        "Backer list of 1,000 with reasons": get(f"{backer}?limit=1000&reasons=true"),
        "Backer with 5,000 pledges": get("/v1/backers/keen/recommendations"),
        "Group of 5,000": post(group, members=members),
        "Group of 5,000, `model=crowdrec`": post(group, members=members, model="crowdrec"),
        "Batch of 1,000 backers": post("/v1/backers/recommendations", backer_ids=members[:1_000]),
        "Rerank of 100": post("/v1/rerank", project_ids=trending[:100], backer_id="b1"),
        "Similar to the top campaign": get(f"/v1/projects/{hit}/similar"),
        "Its audience": get(f"/v1/projects/{hit}/audience"),
        "Its status": get(f"/v1/projects/{hit}/status"),
        "Status of an ended project": get("/v1/projects/p1/status"),
        "Explanation": get(f"/v1/backers/b#/explanations/{hit}"),
        "Campaign search": get("/v1/projects?q=fox"),
        "Put a pledge": put("/v1/pledges/new#", project_id=hit, backer_id="b1"),
        "Put a project": put("/v1/projects/new#", title="New"),
        "Get a pledge": get("/v1/pledges/x#"),
        "Erase a backer": call("DELETE", "/v1/backers/b#"),
        "/metrics": get("/metrics"),
    }
    return {name: seconds(request, rounds=9)[0] for name, request in requests.items()}


def _start(product: Product) -> None:
    product.start("api").ready().kill()


def all_seconds(product: Product) -> dict[str, float]:
    commands = {
        "`crowdrec --help`": partial(product.run, "--help"),
        "`crowdrec doctor`": partial(product.run, "doctor"),
        "`crowdrec api`, until ready": partial(_start, product),
    }
    taken = {name: seconds(command, rounds=3)[0] for name, command in commands.items()}
    return request_seconds(product.start("serve", erasure_seconds=3600).ready().client) | taken


def main() -> None:
    compile_kernels()
    measured = []
    for size in (PAPER, SIZES["demo"]):
        with trained(size) as product:
            measured.append(all_seconds(product))
    large, small = measured
    print_ratios(
        "Routes and commands", [Ratio(name, large[name], "the demo's size", small[name]) for name in large]
    )


if __name__ == "__main__":
    main()
