"""Lists over HTTP against FastAPI's ceiling: one process each, loaded by wrk, taking turns."""

import json
import random
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx
import psutil

from benchmarks.common import PAPER, Ratio, of_rounds, print_ratios
from benchmarks.deployed import SEED, trained
from tests.processes import KEY
from tests.servers import free_port, program, wait_until

ROUNDS, SECONDS, CONNECTIONS = 7, 2, 16
STORED = 1_000  # groups of ten

_REPORT = f"""
wrk.headers["Authorization"] = "Bearer {KEY}"
wrk.headers["Content-Type"] = "application/json"
function backer() return "b" .. math.random({PAPER.backers}) end
function done(summary, latency)
  local failed = summary.errors.status + summary.errors.read + summary.errors.timeout
  local each = summary.duration / 1e6 / summary.requests
  io.write(string.format("\\n%.9f %f %d %d", each, latency:percentile(99) / 1e6, summary.requests, failed))
end
"""
_FOR_MEMBERS = """local members = {}
    for i = 1, 10 do members[i] = '"' .. backer() .. '"' end
    local body = '{MODEL"members":[' .. table.concat(members, ",") .. "]}"
    return wrk.format("POST", "/v1/groups/recommendations", nil, body)"""
_FOR_GROUP = f'return wrk.format("GET", "/v1/groups/ten" .. math.random({STORED}) .. "/recommendationsMODEL")'
_REQUESTS = {
    "backer": 'return wrk.format("GET", "/v1/backers/" .. backer() .. "/recommendations")',
    "Ten members": _FOR_MEMBERS.replace("MODEL", ""),
    "Ten members, crowdrec": _FOR_MEMBERS.replace("MODEL", '"model":"crowdrec",'),
    "Stored group of 10": _FOR_GROUP.replace("MODEL", ""),
    "Stored group of 10, crowdrec": _FOR_GROUP.replace("MODEL", "?model=crowdrec"),
}


class Target(NamedTuple):
    url: str
    process: psutil.Process


class Load(NamedTuple):
    seconds: float  # for each request: the inverse of the rate
    cpu_seconds: float  # the server's, for each request; a busy machine changes it less
    p99: float


def load(folder: Path, target: Target, request: str) -> Load:
    """`request` is the body of a Lua function that makes one."""
    (script := folder / "load.lua").write_text(f"{_REPORT}\nfunction request() {request} end")
    command = [program("wrk"), "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", str(script), target.url]
    before = sum(target.process.cpu_times()[:2])
    each, p99, count, failed = map(float, subprocess.check_output(command).splitlines()[-1].split())
    assert not failed
    return Load(each, (sum(target.process.cpu_times()[:2]) - before) / count, p99)


@contextmanager
def ceiling() -> Iterator[Target]:
    url = f"http://127.0.0.1:{(port := free_port())}"

    def answers() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/openapi.json", trust_env=False).is_success
        return False

    with subprocess.Popen([sys.executable, "-m", "benchmarks.ceiling", str(port)]) as server:
        try:
            wait_until(answers)
            yield Target(url, psutil.Process(server.pid))
        finally:
            server.terminate()


@contextmanager
def large_groups(client: httpx.Client) -> Iterator[list[float]]:
    """Ask for groups of 5,000 back to back. Gives the time of each."""
    stop, taken = threading.Event(), []
    body = json.dumps({"members": [f"b{number * 199}" for number in range(1, 5_001)]})

    def ask() -> None:
        while not stop.is_set():
            start = time.perf_counter()
            client.post("/v1/groups/recommendations", content=body).raise_for_status()
            taken.append(time.perf_counter() - start)

    (asker := threading.Thread(target=ask)).start()
    yield taken
    stop.set()
    asker.join()


def store_groups(client: httpx.Client) -> None:
    """Of random backers, as the typed members are. Each has chosen two projects."""
    draw, events = random.Random(SEED), list[dict[str, object]]()
    for group_id in (f"ten{number + 1}" for number in range(STORED)):
        members = [f"b{draw.randint(1, PAPER.backers)}" for _ in range(10)]
        events.append({"type": "group", "data": {"id": group_id, "members": members}})
        for project in draw.sample(range(1, PAPER.projects + 1), 2):
            choice = {"id": f"{group_id}-{project}", "group_id": group_id, "project_id": f"p{project}"}
            events.append({"type": "pledge", "data": choice})
    assert not client.post("/v1/events", json={"events": events}).raise_for_status().json()["rejected"]


def compare(
    work: str, rounds: list[list[Load]], measure: str, target: float, against: str = "a constant route"
) -> Ratio:
    """Each round is ours and then theirs."""
    ours, theirs = ([getattr(load, measure) for load in side] for side in zip(*rounds, strict=True))
    return of_rounds(work, ours, against, theirs, target)


def main() -> None:
    with trained(PAPER) as product, ceiling() as plain:
        server = product.start("serve").ready()
        ours = Target(server.url, psutil.Process(server.popen.pid))
        store_groups(server.client)
        backer, *groups = (
            [[load(product.folder, target, request) for target in (ours, plain)] for _ in range(ROUNDS)]
            for request in _REQUESTS.values()
        )
        with large_groups(server.client) as taken:
            beside = load(product.folder, ours, _REQUESTS["backer"])
    print_ratios(
        "HTTP",
        [
            compare("Default list, time per request", backer, "seconds", 0.8),
            compare("Default list, CPU per request", backer, "cpu_seconds", 0.8),
            compare("Default list, p99", backer, "p99", 0.5),
            *(
                compare(f"{name}, CPU per request", rounds, "cpu_seconds", 0.5)
                for name, rounds in zip([*_REQUESTS][1:], groups, strict=True)
            ),
            Ratio("Default list beside groups of 5,000, p99", beside.p99, "one such group", median(taken), 1),
        ],
    )


if __name__ == "__main__":
    main()
