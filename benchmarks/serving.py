"""Lists over HTTP against FastAPI's ceiling: one process each, loaded by wrk, taking turns."""

import json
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

from benchmarks.common import PAPER, Ratio, print_ratios
from benchmarks.deployed import trained
from tests.processes import KEY
from tests.servers import free_port, program, wait_until

ROUNDS, SECONDS, CONNECTIONS = 3, 4, 16

_REPORT = f"""
wrk.headers["Authorization"] = "Bearer {KEY}"
function backer() return "b" .. math.random({PAPER.backers}) end
function done(summary, latency)
  local failed = summary.errors.status + summary.errors.read + summary.errors.timeout
  local each = summary.duration / 1e6 / summary.requests
  io.write(string.format("\\n%.9f %f %d", each, latency:percentile(99) / 1e6, failed))
end
"""
_REQUESTS = {
    "constant": 'return wrk.format("GET", "/constant")',
    "backer": 'return wrk.format("GET", "/v1/backers/" .. backer() .. "/recommendations")',
    "group": """local members = {}
        for i = 1, 10 do members[i] = '"' .. backer() .. '"' end
        local body = '{"members":[' .. table.concat(members, ",") .. "]}"
        return wrk.format("POST", "/v1/groups/recommendations", nil, body)""",
}


class Load(NamedTuple):
    seconds: float  # for each request: the inverse of the rate
    p99: float


def load(folder: Path, url: str, kind: str) -> Load:
    (script := folder / "load.lua").write_text(f"{_REPORT}\nfunction request() {_REQUESTS[kind]} end")
    command = [program("wrk"), "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", str(script), url]
    each, p99, failed = map(float, subprocess.check_output(command, text=True).splitlines()[-1].split())
    assert not failed
    return Load(each, p99)


@contextmanager
def ceiling() -> Iterator[str]:
    url = f"http://127.0.0.1:{(port := free_port())}"

    def answers() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/constant", trust_env=False).is_success
        return False

    with subprocess.Popen([sys.executable, "-m", "benchmarks.ceiling", str(port)]) as server:
        try:
            wait_until(answers)
            yield url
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


def main() -> None:
    with trained(PAPER) as product, ceiling() as plain:
        server = product.start("serve").ready()
        targets = {"constant": plain, "backer": server.url, "group": server.url}
        rounds = [[load(product.folder, url, kind) for kind, url in targets.items()] for _ in range(ROUNDS)]
        constant, backer, group = (
            Load(*map(median, zip(*loads, strict=True))) for loads in zip(*rounds, strict=True)
        )
        with large_groups(server.client) as taken:
            beside = load(product.folder, server.url, "backer")
    peer = "a constant FastAPI route"
    print_ratios(
        "HTTP",
        [
            Ratio("Default list, time per request", backer.seconds, peer, constant.seconds, 0.8),
            Ratio("Default list, p99", backer.p99, peer, constant.p99, 0.5),
            Ratio("Group of 10, time per request", group.seconds, peer, constant.seconds, 0.5),
            Ratio("Default list beside groups of 5,000, p99", beside.p99, "one such group", median(taken), 1),
        ],
    )


if __name__ == "__main__":
    main()
