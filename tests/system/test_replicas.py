"""The compose file's topology as plain processes: PostgreSQL, Redis, a migration, two APIs, workers."""

import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from app.domain.records import Pledge
from app.services.deployment import Deployment
from app.services.ingest import put_records
from app.settings import Settings
from app.store.sql.writes import begin_write
from tests.conftest import required
from tests.harness import ids
from tests.processes import KEY, Product
from tests.servers import Redis, wait_until


@pytest.fixture(scope="module")
def site(postgres, files, tmp_path_factory):
    url = postgres.new_database()
    with (
        required(Redis) as redis,
        Product(tmp_path_factory.mktemp("site"), database_url=url, redis_url=redis.url) as product,
    ):
        product.run("import", files)
        product.run("train")
        workers, apis = [product.start("worker") for _ in "ab"], [product.start("api") for _ in "ab"]
        first, second = (api.ready().client for api in apis)
        wait_until(lambda: redis.client.hlen("crowdrec:sigma"))
        yield SimpleNamespace(
            product=product, redis=redis, first=first, second=second, workers=workers, url=url
        )


def put(client, url, **body):
    return client.put(f"/v1/{url}", json=body).raise_for_status()


def get(client, url, **params):
    return client.get(f"/v1/{url}", params=params).raise_for_status().json()


def version(site):
    return get(site.first, "overview")["worker"]["slice_version"]


def sigmas_agree(site):
    served = {item["id"]: item["status"] for item in get(site.second, "projects", limit=1000)["items"]}
    held = {key: float(value) for key, value in site.redis.client.hgetall("crowdrec:sigma").items()}
    return held == pytest.approx({key: status["sigma"] for key, status in served.items() if status})


def test_a_pledge_reaches_redis_and_the_other_replica_within_two_slices(site):
    put(site.first, "projects/fresh", goal="100")
    for n in range(1, 6):
        put(site.first, f"pledges/fresh{n}", project_id="fresh", backer_id=f"eager{n}", amount="10")
        assert "fresh" not in ids(get(site.first, f"backers/eager{n}/recommendations", limit=1000))
        due = version(site) + 2
        wait_until(lambda due=due: int(site.redis.client.hget("crowdrec:mark", "version")) >= due)
        assert float(site.redis.client.hget("crowdrec:sigma", "fresh")) == pytest.approx(0.5 + n / 10)
        wait_until(lambda n=n: get(site.second, "projects/fresh/status")["backers"] == n)
        wait_until(
            lambda n=n: "fresh" not in ids(get(site.second, f"backers/eager{n}/recommendations", limit=999))
        )
    entries = [entry for _, entry in site.redis.client.xrange("crowdrec:slices")]
    versions = [int(entry["version"]) for entry in entries]
    assert versions == list(range(versions[0], versions[-1] + 1))
    assert sum("fresh" in json.loads(entry["changes"]) for entry in entries) >= 1


def test_no_change_is_missed_among_concurrent_writers_and_one_that_commits_late(site):
    put(site.first, "projects/busy", goal="1000")
    deployment = Deployment.open(Settings(database_url=site.url))

    def pledge(n):
        put(
            (site.first, site.second)[n % 2],
            f"pledges/busy{n}",
            project_id="busy",
            backer_id=f"w{n}",
            amount="1",
        )

    with ThreadPoolExecutor(8) as pool:
        with begin_write(deployment.database, deployment.now()) as write:
            put_records(write, [("late", Pledge(project_id="busy", backer_id="w-late", amount="1"))])
            writes, due = pool.map(pledge, range(60)), version(site) + 3
            wait_until(lambda: version(site) >= due)
        list(writes)
    deployment.database.close()
    backers = ["w-late", *(f"w{n}" for n in range(60))]
    for client in (site.first, site.second):
        wait_until(lambda client=client: get(client, "projects/busy/status")["pledged"] == "61")
        batch = {"backer_ids": backers, "limit": 1000}
        wait_until(
            lambda c=client, b=batch: '"busy"' not in c.post("/v1/backers/recommendations", json=b).text
        )


@pytest.mark.parametrize("harm", ["flush", "delete the hash", "restart"])
def test_redis_heals_by_itself(site, harm):
    if harm == "restart":
        site.redis.stop()
    put(site.first, f"projects/{harm}", goal="10", pledged="5")
    if harm == "restart":
        wait_until(
            lambda: site.second.post("/v1/projects/status", json={"project_ids": [harm]}).json()["items"]
        )
        site.redis.start()
    else:
        site.redis.client.flushall() if harm == "flush" else site.redis.client.delete("crowdrec:sigma")
    wait_until(lambda: site.redis.client.hget("crowdrec:sigma", harm) and sigmas_agree(site))


def refit(site):
    location = site.first.post("/v1/refits").headers["location"]
    return lambda: site.first.get(location).json()


def test_snapshots_swap_under_load_with_no_failed_or_mixed_reply(site):
    stop, seen = threading.Event(), {}

    def read():
        while not stop.wait(0.005):
            listed = get(site.second, "backers/b7/recommendations", model="personalrank")
            assert seen.setdefault(listed["snapshot"], listed["items"]) == listed["items"]

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read) for _ in "ab"]
        try:
            wait_until(lambda: seen)
            put(
                site.first,
                "pledges/turn",
                project_id=next(iter(seen.values()))[0]["project_id"],
                backer_id="b8",
            )
            job = refit(site)
            wait_until(lambda: job()["snapshot_id"] in seen, 180)
            for snapshot in [*seen] * 2:
                site.first.post(f"/v1/snapshots/{snapshot}/activate").raise_for_status()
                wait_until(lambda s=snapshot: get(site.second, "trending")["snapshot"] == s)
        finally:
            stop.set()
    assert [reader.result() for reader in readers] == [None, None]
    first, second = seen.values()
    assert first != second


def test_the_example_integration_runs(site):
    script = Path(__file__).parents[2] / "examples" / "integration.py"
    command, environment = (
        [sys.executable, script, str(site.first.base_url)],
        os.environ | {"CROWDREC_API_KEY": KEY},
    )
    output = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    lines = dict(line.split(": ", 1) for line in output.splitlines())
    assert (lines["Rejected events"], lines["Refit"], lines["Conversions"]) == ("0", "succeeded", "1")
    assert "/album" in lines["Project page"].split(",")[0]
    assert "(default)" in lines["Home page"] and "(default)" not in lines["After erasure"]


def test_a_stalled_fit_delays_no_slice_and_a_killed_one_publishes_nothing(site):
    wait_until(lambda: not any(worker.children() for worker in site.workers))
    before, job = get(site.first, "snapshots"), refit(site)
    give_up = time.monotonic() + 120
    while job()["state"] != "running":
        assert time.monotonic() < give_up
    fits = [child for worker in site.workers for child in worker.children()]
    for fit in fits:
        with suppress(psutil.NoSuchProcess):  # the one that did not get the lease ends by itself
            fit.suspend()
    due = version(site) + 5
    wait_until(lambda: version(site) >= due)
    for process in (*fits, *site.workers):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    site.workers[0].start()
    wait_until(lambda: job()["state"] == "failed", 90)
    assert get(site.second, "snapshots") == before
    due = version(site) + 1
    wait_until(lambda: version(site) >= due)
