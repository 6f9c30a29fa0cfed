"""Import, train, serve and erase at the size of all Kickstarter, and at a tenth of it, in CPU time.

It needs 25 GB of disk. With the argument `postgresql` it starts a server, whose own CPU time is not counted.
"""

import random
import sys
import time
from contextlib import nullcontext

import psutil

from app.data.synthetic import PlatformSize
from app.services.deployment import Deployment
from app.services.erasure import scrub
from app.settings import Settings
from benchmarks.common import FULL, Ratio, peak_gigabytes, print_ratios, scaled
from benchmarks.deployed import Cost, compile_kernels, cpu_seconds, generated, snapshot_gigabytes, timed
from benchmarks.training import hold_back_latest
from tests.servers import Postgres

LIMITS = {"train": 4.0, "refit": 4.0, "api": 1.0}


def private_gigabytes(pid: int) -> float:
    """Anonymous memory. The snapshot's mapped pages are the page cache's, shared by all replicas."""
    return sum(region.anonymous + region.swap for region in psutil.Process(pid).memory_maps()) / 1e9


def scrub_cost(settings: Settings) -> Cost:
    """Rewriting the stored snapshots without the erased backers, as the worker's child does."""
    deployment, start, cpu = Deployment.open(settings), time.perf_counter(), time.process_time()
    lease = deployment.lease("refit")
    assert lease.acquire()
    with lease.kept():
        scrub(deployment, lease)
    deployment.database.close()
    return Cost(time.perf_counter() - start, peak_gigabytes(), time.process_time() - cpu)


def costs_at(size: PlatformSize, url: str | None) -> dict[str, Cost]:
    with generated(size, database_url=url) as product:
        latest = hold_back_latest(product)
        costs = {"import": timed(product, "import", "files"), "train": timed(product, "train")}
        product.run("import", latest)
        costs["refit"] = timed(product, "train")
        costs["export"] = timed(product, "export", "lists.parquet")
        start, generator = time.perf_counter(), random.Random(0)
        api = product.start("api").ready()
        ready, cpu = time.perf_counter() - start, cpu_seconds(api.popen.pid)
        for _ in range(20):
            backer_ids = [f"b{generator.randint(1, size.backers)}" for _ in range(1_000)]
            api.client.post("/v1/backers/recommendations", json={"backer_ids": backer_ids}).raise_for_status()
        costs["api"] = Cost(ready, private_gigabytes(api.popen.pid), cpu)
        erasing = api.client.delete("/v1/backers/b1").raise_for_status().elapsed.total_seconds()
        print(f"{size}: a snapshot {snapshot_gigabytes(product):.2f} GB, erasing a backer {erasing:.3f} s")
        costs["scrub"] = scrub_cost(Settings(data_dir=product.folder / "data", database_url=url))
    return costs


def main() -> None:
    compile_kernels()
    with Postgres(durable=True) if sys.argv[1:] == ["postgresql"] else nullcontext() as server:
        tenth, full = (costs_at(size, server and server.new_database()) for size in (scaled(FULL, 0.1), FULL))
    ratios = [
        Ratio(f"{name}: memory", full[name].gigabytes, "the limit", most, 1, "GB")
        for name, most in LIMITS.items()
    ]
    for name, cost in full.items():
        ratios.append(
            Ratio(f"{name}: CPU", cost.cpu_seconds, "12 times a tenth", 12 * tenth[name].cpu_seconds, 1)
        )
        ratios.append(
            Ratio(f"{name}: memory", cost.gigabytes, "12 times a tenth", 12 * tenth[name].gigabytes, 1, "GB")
        )
    print_ratios("All Kickstarter", ratios)


if __name__ == "__main__":
    main()
