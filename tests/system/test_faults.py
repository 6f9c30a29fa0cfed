"""Everything fails in turn, under concurrent writes and reads. FAULT_ROUNDS makes the run longer."""

import os
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import psutil

from tests.conftest import required
from tests.harness import ids
from tests.processes import KEY, Product
from tests.servers import Postgres, wait_until


class Load:
    """Writes go through both replicas. Reads go to the first, which is never killed, and may never fail."""

    def __init__(self, steady, doomed):
        self.steady, self.doomed = steady.client, doomed.client
        self.acknowledged, self.suspended, self.reads = [], set(), 0
        self.stop = threading.Event()

    def write(self, client, name):
        for number in count():
            if self.stop.wait(0.05):
                return
            pledge = {"project_id": "target", "backer_id": f"{name}{number}", "amount": "1"}
            while not self.stop.is_set():  # until it is acknowledged, as a webhook would be
                with suppress(httpx.TransportError):
                    response = client.put(f"/v1/pledges/{name}{number}", json=pledge)
                    if response.is_success:
                        self.acknowledged.append((client, pledge["backer_id"]))
                        break
                    assert (response.status_code, "retry-after" in response.headers) == (503, True), (
                        response.text
                    )
                self.stop.wait(0.1)

    def read(self):
        while not self.stop.wait(0.02):
            own = [backer for client, backer in self.acknowledged[-10:] if client is self.steady]
            barred = self.suspended | ({"target"} if own else set())
            url = f"/v1/backers/{own[-1] if own else 'b1'}/recommendations?limit=1000"
            listed = self.steady.get(url).raise_for_status().json()
            assert listed["items"] and not barred & set(ids(listed))
            self.reads += 1

    def overview(self):
        return self.steady.get("/v1/overview").raise_for_status().json()

    def goes_on(self):
        """Each replica takes a write, reads go on, status is fresh, and one more project is suspended."""
        done, reads = len(self.acknowledged), self.reads
        wait_until(
            lambda: len({client for client, _ in self.acknowledged[done:]}) == 2 and self.reads > reads, 60
        )
        as_of = self.steady.get("/v1/trending").json()["status_as_of"]
        wait_until(lambda: self.steady.get("/v1/trending").json()["status_as_of"] != as_of, 60)
        project = next(name for name in ids(self.steady.get("/v1/trending").json()) if name != "target")
        self.steady.put(f"/v1/projects/{project}", json={"state": "suspended"}).raise_for_status()
        self.suspended = self.suspended | {project}

    def refit(self):
        location = self.steady.post("/v1/refits").headers["location"]
        wait_until(lambda: self.steady.get(location).json()["finished_at"], 180)
        return self.steady.get(location).json()


def fail_in_turn(load, doomed, worker, postgres, redis):
    doomed.kill()
    doomed.start()
    doomed.ready()
    load.goes_on()

    worker.kill()
    wait_until(lambda: load.overview()["status_lag_seconds"] > 1)
    worker.start()
    load.goes_on()

    redis.stop()
    wait_until(lambda: load.overview()["redis"] == "down")
    assert load.steady.get("/readyz").is_success
    load.goes_on()
    redis.start()
    wait_until(lambda: load.overview()["redis"] == "up" and redis.client.hexists("crowdrec:sigma", "target"))

    postgres.stop()
    wait_until(lambda: load.overview()["database"] == "down" and load.overview()["status_lag_seconds"] > 1)
    assert load.steady.put("/v1/backers/b1", json={}).status_code == 503
    assert load.steady.get("/readyz").is_success and load.steady.get("/metrics").is_success
    postgres.start()
    load.goes_on()

    # A limit on file size, which the refit inherits, fails its writes as a full disk does.
    active, limited = load.overview()["snapshot"], psutil.Process(worker.popen.pid)
    limited.rlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
    failed = load.refit()
    assert (failed["state"], load.overview()["snapshot"]) == ("failed", active)
    assert "cannot write a snapshot" in failed["detail"]
    limited.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    healed = load.refit()["snapshot_id"]
    wait_until(lambda: load.overview()["snapshot"] == healed)


def test_nothing_acknowledged_is_lost_and_everything_heals(tmp_path, files, redis_server):
    with (
        required(lambda: Postgres(durable=True)) as postgres,
        Product(
            tmp_path, database_url=postgres.url(), redis_url=redis_server.url, refit_pledges=10**9
        ) as product,
    ):
        product.run("import", files)
        for _ in range(2):  # the second compiles the warm start, which the full disk could not cache
            product.run("train")
        worker, steady, doomed = product.start("worker"), product.start("api"), product.start("api")
        load = Load(steady.ready(), doomed.ready())
        steady.client.put("/v1/projects/target", json={"goal": "1000"}).raise_for_status()
        with ThreadPoolExecutor(3) as pool:
            writers = [
                pool.submit(load.write, api.client, name) for api, name in ((steady, "s"), (doomed, "d"))
            ]
            running = [*writers, pool.submit(load.read)]
            try:
                load.goes_on()
                for _ in range(int(os.environ.get("FAULT_ROUNDS", 1))):
                    fail_in_turn(load, doomed, worker, postgres, redis_server)
            finally:
                load.stop.set()
                for task in running:
                    task.result()

        for _, backer in load.acknowledged:
            assert doomed.client.get(f"/v1/pledges/{backer}").is_success
        total = str(len(load.acknowledged))
        for api in (steady, doomed):
            wait_until(
                lambda api=api: api.client.get("/v1/projects/target/status").json()["pledged"] == total
            )
            assert not load.suspended & set(ids(api.client.get("/v1/trending?limit=1000").json()))
        assert not list((tmp_path / "data" / "snapshots").glob("*.partial"))
        for process in product.processes:
            assert KEY not in process.output() and "Traceback" not in process.output()
