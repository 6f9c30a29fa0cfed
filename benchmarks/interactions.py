"""Writing interactions, what a flood of them does to pledges, and an API process's memory with many stored.

`python -m benchmarks.interactions 50` first stores 50 million, which takes minutes and 5 GB of disk.
"""

import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import numpy as np
import orjson
import psutil

from app.domain.durations import DAY
from app.domain.values import micros_at, to_iso
from app.settings import Settings
from app.store.sql.database import Database
from benchmarks.common import PAPER
from benchmarks.deployed import trained
from tests.processes import Product
from tests.servers import Postgres

BATCH, BATCHES, VISIT = 5_000, 40, 10
DAYS = 89
KINDS = ["view"] * 12 + ["impression"] * 5 + ["click", "follow", "checkout"]


def store(product: Product, millions: float) -> None:
    """Straight into SQL, over the whole retention period: each person makes one visit."""
    database = Database(
        Settings(data_dir=product.folder / "data", database_url=product.settings.get("database_url"))
    )
    today, each = micros_at(time.time()) // DAY, round(millions * 1e6 / DAYS)
    for revision, day in enumerate(range(today - DAYS, today), 1):
        with database.writing(patient=True) as connection:
            connection.exec_driver_sql(
                "WITH RECURSIVE n(i) AS "
                f"(SELECT CAST(0 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < {each}) "
                f"INSERT INTO interactions SELECT {day}, 'visitor-{day}-' || (1000000000 + i / {VISIT}), "
                f"{day * DAY} + i * {DAY // (each + 1)}, 'p' || (1 + ((i * 7919) & 16383)), "
                f"0, '', {revision} FROM n"
            )
            connection.exec_driver_sql(f"UPDATE interaction_head SET revision = {revision}")
    database.close()


def bodies(generator: random.Random) -> list[bytes]:
    """Visits overlap: any of 50,000 people may be next."""
    people, now = [f"{generator.getrandbits(64):x}" for _ in range(50_000)], micros_at(time.time())
    times = (to_iso(now - 600 * 10**6 + 1_000 * number) for number in count())

    def event() -> dict[str, object]:
        who = {
            "backer_id": generator.choice(people),
            "project_id": f"p{generator.randint(1, PAPER.projects)}",
        }
        return {
            "type": "interaction",
            "data": who | {"kind": generator.choice(KINDS), "created_at": next(times)},
        }

    return [orjson.dumps({"events": [event() for _ in range(BATCH)]}) for _ in range(BATCHES)]


def flood(client: httpx.Client, batches: list[bytes]) -> float:
    """Interactions a second, from two senders."""
    start = time.perf_counter()
    with ThreadPoolExecutor(2) as senders:
        for reply in senders.map(lambda body: client.post("/v1/events", content=body), batches):
            assert reply.raise_for_status().content.count(b"created") == BATCH
    return len(batches) * BATCH / (time.perf_counter() - start)


def pledge_seconds(client: httpx.Client) -> float:
    time.sleep(0.02)
    start = time.perf_counter()
    client.put(f"/v1/pledges/{start}", json={"project_id": "p1", "backer_id": f"{start}"}).raise_for_status()
    return time.perf_counter() - start


def measure(name: str, product: Product, millions: float) -> None:
    store(product, millions)
    start, generator = time.perf_counter(), random.Random(0)
    api = product.start("api").ready()
    print(f"\n{name}, with {millions:g} million stored: ready in {time.perf_counter() - start:.0f} s")
    print(f"  {flood(api.client, bodies(generator)):,.0f} interactions a second in batches of {BATCH:,}")
    quiet, busy = [pledge_seconds(api.client) for _ in range(50)], []
    with ThreadPoolExecutor(1) as background:
        flooding = background.submit(flood, api.client, bodies(generator))
        while not flooding.done():
            busy.append(pledge_seconds(api.client))
    for label, taken in ("alone", quiet), ("during a flood", busy):
        print(
            "  a pledge {}: median {:.0f} ms, p95 {:.0f} ms".format(
                label, *np.percentile(taken, [50, 95]) * 1e3
            )
        )
    print(
        f"  the API process holds {psutil.Process(api.popen.pid).memory_info().rss / 1e9:.2f} GB", flush=True
    )


def main(millions: float = 1.0) -> None:
    with trained(PAPER) as product:
        measure("SQLite", product, millions)
    with Postgres(durable=True) as postgres, trained(PAPER, database_url=postgres.url()) as product:
        measure("PostgreSQL", product, millions)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
