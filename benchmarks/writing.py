"""Batched writes against a bare upsert, and the lag from a pledge to Redis, at the paper's size."""

import random
import time
from collections.abc import Iterator
from typing import Any

import httpx
import numpy as np
import orjson

from app.domain.values import micros_at, to_iso
from app.settings import Settings
from app.store.sql import tables
from app.store.sql.database import Database
from benchmarks.common import PAPER, Ratio, print_ratios, seconds
from benchmarks.deployed import trained
from tests.processes import Product
from tests.servers import Postgres, Redis

BATCH, ROUNDS = 1_000, 40
LAG_SAMPLES = 60


def pledges(generator: random.Random, projects: list[str]) -> list[dict[str, Any]]:
    now = to_iso(micros_at(time.time()))
    return [
        {
            "id": f"{generator.getrandbits(64):x}",
            "project_id": generator.choice(projects),
            "backer_id": f"b{generator.randint(1, PAPER.backers)}",
            "amount": "25",
            "created_at": now,
            "updated_at": now,
        }
        for _ in range(BATCH)
    ]


def bare_upsert(database: Database, batches: Iterator[list[tuple[Any, ...]]]) -> None:
    """The driver's own executemany, with finished rows, in one transaction as durable as ours."""
    columns = [column.name for column in tables.pledges.columns]
    names, slots = ", ".join(columns), ", ".join(["?" if database.is_sqlite else "%s"] * len(columns))
    changes = ", ".join(f"{name} = excluded.{name}" for name in columns[1:])
    upsert = f"INSERT INTO pledges ({names}) VALUES ({slots}) ON CONFLICT (id) DO UPDATE SET {changes}"
    with database.writing() as connection:
        connection.connection.cursor().executemany(
            f"{upsert} WHERE excluded.updated_at > pledges.updated_at", next(batches)
        )


def batch_ratio(name: str, product: Product, client: httpx.Client) -> Ratio:
    generator, now = random.Random(0), micros_at(time.time())
    projects = [item["project_id"] for item in client.get("/v1/trending?limit=1000").json()["items"]]
    blank = dict.fromkeys(tables.pledges.columns.keys()) | {"state": "active", "revision": 1}
    times = dict.fromkeys(("created_at", "updated_at", "received_at", "counted_at"), now)
    rows = iter(
        [
            [tuple((blank | p | times).values()) for p in pledges(generator, projects)]
            for _ in range(ROUNDS + 1)
        ]
    )
    events = (
        [{"type": "pledge", "data": p} for p in pledges(generator, projects)] for _ in range(ROUNDS + 1)
    )
    bodies = iter([orjson.dumps({"events": batch}) for batch in events])
    database = Database(
        Settings(data_dir=product.folder / "data", database_url=product.settings.get("database_url"))
    )
    ours, bare = seconds(
        lambda: client.post("/v1/events", content=next(bodies)).raise_for_status(),
        lambda: bare_upsert(database, rows),
        rounds=ROUNDS,
    )
    return Ratio(f"{name}: {BATCH:,} pledges to /v1/events", ours, "executemany upsert", bare, 0.5)


def lag(client: httpx.Client, redis: Redis, refitting: bool) -> str:
    """From sending a pledge to its sigma in Redis. Pledges fall at random moments between slices."""
    generator, lags, project = random.Random(0), [], f"watched-{refitting}"
    client.put(f"/v1/projects/{project}", json={"goal": "1000000"}).raise_for_status()
    while len(lags) < LAG_SAMPLES:
        while refitting and not client.get("/v1/overview").json()["worker"]["refitting"]:
            client.post("/v1/refits")
            time.sleep(0.2)
        time.sleep(generator.random())
        before, start = redis.client.hget("crowdrec:sigma", project), time.perf_counter()
        client.put(f"/v1/pledges/{start}", json={"project_id": project, "backer_id": "b1", "amount": "10"})
        while redis.client.hget("crowdrec:sigma", project) == before:
            time.sleep(0.005)
        lags += [time.perf_counter() - start] if before else []
    return "median {:.2f} s, p99 {:.2f} s".format(*np.percentile(lags, [50, 99]))


def main() -> None:
    with trained(PAPER) as product:
        ratios = [batch_ratio("SQLite", product, product.start("api").ready().client)]
    with (
        Postgres(durable=True) as postgres,
        Redis() as redis,
        trained(PAPER, database_url=postgres.url(), redis_url=redis.url) as product,
    ):
        client = product.start("api").ready().client
        ratios.append(batch_ratio("PostgreSQL", product, client))
        print_ratios("Batched writes", ratios)
        product.start("worker")
        print(f"\nPledge to Redis, with slices of 1 s: {lag(client, redis, False)}.")
        print(f"With a refit running: {lag(client, redis, True)}.")


if __name__ == "__main__":
    main()
