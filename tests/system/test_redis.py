"""A Redis that answers, but is of no use to the worker."""

from contextlib import closing

import pytest

from app.domain.errors import UnavailableError
from app.services.doctor import examine
from app.services.redis_checks import check_redis, refuse_redis_cluster
from app.settings import Settings
from app.store.redis import ClusterModeError, RedisStore
from app.store.sql.head import read_head
from app.telemetry import Outage
from app.workers.status import StatusJob
from tests.conftest import required
from tests.harness import Service
from tests.processes import Product
from tests.servers import Redis, free_port, wait_until

# What makes Redis refuse, what undoes that, and a word of the cause.
REFUSALS = {
    "demoted": ("REPLICAOF 127.0.0.1 {unused_port}", "REPLICAOF NO ONE", "read only replica"),
    "full": ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "maxmemory"),
    "acl": ("ACL SETUSER default -@write", "ACL SETUSER default +@all", "permissions"),
    "too few replicas": (
        "CONFIG SET min-replicas-to-write 1",
        "CONFIG SET min-replicas-to-write 0",
        "replicas",
    ),
}


class RedisCluster(Redis):
    def command(self):
        return [*super().command(), "--cluster-enabled", "yes", "--cluster-port", str(free_port())]


class RedisOnSocket(Redis):
    def command(self):
        return [*super().command(), "--unixsocket", self.folder / "socket"]


@pytest.fixture(autouse=True)
def no_rest(monkeypatch):
    monkeypatch.setattr(Outage, "BACKOFF_SECONDS", 0)


def deployed(tmp_path, url):
    return Service(Settings(data_dir=tmp_path, redis_url=url))


def worker_of(service, url):
    with service.deployment.database.reading() as connection:
        job = StatusJob(service.deployment, RedisStore(url, read_head(connection).database_id))
    assert job.lease.acquire()
    job.tick()
    return job


def reported(service):
    state = service.get("overview")["redis"]
    assert f"\ncrowdrec_redis_up {float(state == 'up')}" in service.client.get("/metrics").text
    return state


def doctor(service):
    return next(found for found in examine(service.deployment.settings) if found.subject == "Redis")


@pytest.mark.parametrize("refusal", REFUSALS)
def test_refused_writes_are_reported_with_and_without_a_worker_and_heal(tmp_path, redis_server, refusal):
    (harm, cure, cause), client = REFUSALS[refusal], redis_server.client
    with deployed(tmp_path, redis_server.url) as service:
        assert (reported(service), client.keys()) == ("up", [])
        client.execute_command(*harm.format(unused_port=free_port()).split())
        assert reported(service) == "down"
        assert (found := doctor(service)).level == "failed" and cause in found.detail
        refuse_redis_cluster(service.deployment)  # it does not stop a start
        service.put("projects", "p", goal="10")
        worker = worker_of(service, redis_server.url)
        worker.tick()
        assert reported(service) == "down"
        client.execute_command(*cure.split())
        worker.tick()
        changes = client.info("persistence")["rdb_changes_since_last_save"]
        assert (reported(service), doctor(service).level) == ("up", "ok")
        assert client.info("persistence")["rdb_changes_since_last_save"] == changes
        assert client.hkeys("crowdrec:sigma") == ["p"]


def test_only_the_workers_rights_count_while_it_runs(tmp_path, redis_server):
    def user(name, *rights):
        redis_server.client.execute_command("ACL", "SETUSER", name, "on", ">secret", "~crowdrec:*", *rights)
        return redis_server.url.replace("//", f"//{name}:secret@")

    with deployed(tmp_path, user("api", "+@read", "+@connection")) as service:
        worker = worker_of(service, user("worker", "+@all"))
        assert reported(service) == "up"
        user("api", "+@all"), user("worker", "-@write")
        worker.tick(), worker.tick()
        assert reported(service) == "down"
        with pytest.raises(UnavailableError, match="2 slices behind"):
            check_redis(service.deployment)
        user("worker", "+@all")
        worker.tick()
        assert reported(service) == "up"


def test_the_worker_follows_its_address_to_a_new_primary(tmp_path):
    address = tmp_path / "redis"
    with required(RedisOnSocket) as old, RedisOnSocket() as new:
        address.symlink_to(old.folder / "socket")
        with deployed(tmp_path / "data", url := f"unix://{address}") as service:
            service.put("projects", "p", goal="10")
            worker = worker_of(service, url)
            old.client.replicaof("127.0.0.1", new.port)
            address.unlink()
            address.symlink_to(new.folder / "socket")
            worker.tick(), worker.tick()
            assert (reported(service), new.client.hkeys("crowdrec:sigma")) == ("up", ["p"])


def test_cluster_mode_is_recognised_in_any_state_and_stops_a_start(tmp_path):
    with required(RedisCluster) as cluster, Product(tmp_path, redis_url=cluster.url) as product:
        for slots in ((), (0, 8000), (8001, 16383)):
            if slots:
                cluster.client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            for url in (cluster.url, cluster.url.removesuffix("0") + "1"):
                with closing(RedisStore(url, "any")) as redis_store, pytest.raises(ClusterModeError):
                    redis_store.ping()
        wait_until(lambda: cluster.client.execute_command("CLUSTER INFO")["cluster_state"] == "ok")
        for process in [product.start(name) for name in ("serve", "api", "worker")]:
            assert process.popen.wait(120) == 1
            (line,) = process.output().splitlines()
            assert line.startswith("crowdrec: CROWDREC_REDIS_URL") and "cluster mode" in line


def test_an_unreachable_redis_stops_no_start(tmp_path):
    with deployed(tmp_path, f"redis://127.0.0.1:{free_port()}") as service:
        refuse_redis_cluster(service.deployment)
        assert reported(service) == "down"
