"""`api --workers 2` against one process, loaded by wrk over keep-alive connections, taking turns.

wrk needs CPU too. With no core to spare for it the rate understates the gain, so this also gives the rate
that the busiest process's CPU time allows: what each would reach with a core of its own.
"""

import subprocess
import time
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.common import PAPER, Ratio, print_ratios
from benchmarks.deployed import trained
from benchmarks.serving import _REPORT, _REQUESTS, CONNECTIONS, ROUNDS, SECONDS, compare
from tests.processes import Process, Product
from tests.servers import program

WORKERS = 2
PLEDGE = """local body = '{"backer_id":"' .. backer() .. '","project_id":"p1"}'
    return wrk.format("PUT", "/v1/pledges/w" .. os.time() .. math.random(1e9), nil, body)"""
ONCE = f'wrk.headers["Connection"] = "close"\n{_REQUESTS["backer"]}'


class Load(NamedTuple):
    """Each is for one request."""

    seconds: float
    cpu_seconds: float  # of all the server's processes, the parent included
    busiest_seconds: float  # the CPU time of the process that used most
    wrk_seconds: float
    connections: list[int]  # of each process, half-way through


def load(product: Product, server: Process, request: str) -> Load:
    (script := product.folder / "load.lua").write_text(f"{_REPORT}\nfunction request() {request} end")
    command = [program("wrk"), "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", str(script), server.url]
    own, processes = psutil.Process(), [psutil.Process(server.popen.pid), *server.children()]

    def cpu() -> list[float]:
        return [sum(own.cpu_times()[2:4]), *(sum(process.cpu_times()[:2]) for process in processes)]

    before = cpu()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as wrk:
        time.sleep(SECONDS / 2)
        held = [len(process.net_connections("tcp")) for process in processes[1:]]
        each, _, count, failed = map(float, wrk.communicate()[0].splitlines()[-1].split())
    assert not failed
    of_wrk, *used = ((now - then) / count for now, then in zip(cpu(), before, strict=True))
    return Load(each, sum(used), max(used), of_wrk, held)


def measure(product: Product) -> None:
    servers = [product.start("api", "--workers", str(count)).ready() for count in (WORKERS, 1)]
    for server in servers:
        server.client.close()
        load(product, server, _REQUESTS["backer"])  # each process first touches the snapshot's pages
    lists, unkept, writes = (
        [[load(product, server, request) for server in servers] for _ in range(ROUNDS)]
        for request in (_REQUESTS["backer"], ONCE, PLEDGE)
    )
    one, memory = "one process", [psutil.Process(servers[0].popen.pid), *servers[0].children()]
    shared, single = sum(p.memory_full_info().pss for p in memory), psutil.Process(servers[1].popen.pid)
    print_ratios(
        f"{WORKERS} processes",
        [
            compare("Default list, time per request", lists, "seconds", 1.7, one),
            compare("Its CPU in the busiest process", lists, "busiest_seconds", 1.7, one),
            compare("Its CPU in all processes", lists, "cpu_seconds", 0.85, one),
            compare("A connection for each list, time", unkept, "seconds", 1, one),
            compare("Its CPU in all processes", unkept, "cpu_seconds", 0.5, one),
            compare("A pledge, time per request", writes, "seconds", 0.5, one),
            Ratio(
                "Memory, with shared pages divided",
                shared / 1e9,
                one,
                single.memory_full_info().pss / 1e9,
                None,
                "GB",
            ),
        ],
    )
    print(f"\nwrk's own CPU for each list: {median(ours.wrk_seconds for ours, _ in lists) * 1e6:.0f} us")
    print("Connections of each process, by round:", *(ours.connections for ours, _ in lists))


def main() -> None:
    with trained(PAPER) as product:
        measure(product)


if __name__ == "__main__":
    main()
