"""Import, train and serve at the size of all Kickstarter, and at a tenth of it. It needs 25 GB of disk."""

import random
import time

import psutil

from app.data.synthetic import PlatformSize
from benchmarks.common import FULL, Ratio, print_ratios, scaled
from benchmarks.deployed import Cost, compile_kernels, generated, snapshot_gigabytes, timed
from benchmarks.routes import request_seconds

LIMITS = {"train": 4.0, "refit": 4.0, "api": 1.0}


def private_gigabytes(pid: int) -> float:
    """Anonymous memory. The snapshot's mapped pages are the page cache's, shared by all replicas."""
    return sum(region.anonymous + region.swap for region in psutil.Process(pid).memory_maps()) / 1e9


def costs_at(size: PlatformSize) -> tuple[dict[str, Cost], dict[str, float]]:
    with generated(size) as product:
        costs = {"import": timed(product, "import", "files"), "train": timed(product, "train")}
        costs["refit"] = timed(product, "train")
        costs["export"] = timed(product, "export", "lists.parquet")
        start, generator = time.perf_counter(), random.Random(0)
        api = product.start("api").ready()
        ready = time.perf_counter() - start
        for _ in range(20):
            backer_ids = [f"b{generator.randint(1, size.backers)}" for _ in range(1_000)]
            api.client.post("/v1/backers/recommendations", json={"backer_ids": backer_ids}).raise_for_status()
        requests = request_seconds(api.client)
        costs["api"] = Cost(ready, private_gigabytes(api.popen.pid))
        database = (product.folder / "data" / "crowdrec.db").stat().st_size
        print(f"{size}: SQLite {database / 1e9:.2f} GB, a snapshot {snapshot_gigabytes(product):.2f} GB")
    return costs, requests


def main() -> None:
    compile_kernels()
    (tenth, quick), (full, slow) = costs_at(scaled(FULL, 0.1)), costs_at(FULL)
    ratios = [
        Ratio(f"{name}: memory", full[name].gigabytes, "the limit", most, 1, "GB")
        for name, most in LIMITS.items()
    ]
    for name, cost in full.items():
        ratios.append(Ratio(f"{name}: time", cost.seconds, "12 times a tenth", 12 * tenth[name].seconds, 1))
        ratios.append(
            Ratio(f"{name}: memory", cost.gigabytes, "12 times a tenth", 12 * tenth[name].gigabytes, 1, "GB")
        )
    print_ratios("All Kickstarter", ratios)
    print_ratios("Its routes", [Ratio(name, slow[name], "a tenth", quick[name]) for name in slow])


if __name__ == "__main__":
    main()
