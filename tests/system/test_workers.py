"""`--workers`: several processes on one port, which callers see as one server."""

import signal
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.api.pool.connection_counts import ConnectionCounts
from app.data.synthetic import PlatformSize
from app.exporter.generate import generate
from app.importer.run import import_paths
from app.services.deployment import Deployment
from app.services.training import train
from app.settings import Settings
from tests.harness import event, ids
from tests.processes import Product
from tests.servers import wait_until

START = "2030-01-01T00:00:00Z"
TRENDING = {"route": "/v1/trending", "status": "200"}


def process_of(client):
    """A request id starts with a name that its process chose."""
    return client.get("/healthz").headers["x-request-id"][:12]


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    samples = [one for family in families for one in family.samples if one.name == name]
    return sum(one.value for one in samples if labels.items() <= one.labels.items())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"api_key": None, "clock": START, "slice_seconds": 60}
    with Product(tmp_path_factory.mktemp("workers"), **settings) as product:
        server = product.start("api", "--workers", "2").ready()
        server.key = (product.folder / "data" / "admin.key").read_text().strip()
        server.product = product
        server.client.close()
        yield server


@pytest.fixture
def connect(server):
    with ExitStack() as clients:
        options = {"headers": {"Authorization": f"Bearer {server.key}"}, "trust_env": False, "verify": False}
        yield lambda: clients.enter_context(httpx.Client(base_url=server.url, timeout=60, **options))


@pytest.fixture
def pair(connect):
    """A client of each process."""
    by_process = {}
    while len(by_process) < 2:
        client = connect()
        by_process[process_of(client)] = client
    return list(by_process.values())


def test_connections_are_shared_evenly_and_the_key_is_shown_once(server, connect):
    assert sorted(Counter(process_of(connect()) for _ in range(10)).values()) == [5, 5]
    assert server.output().count(server.key) == 1


def test_what_one_process_acknowledges_the_other_reflects(pair):
    def put(client, path, **body):
        return client.put(f"/v1/{path}", json=body).raise_for_status()

    def listed(client, path="backers/ann/recommendations", **query):
        return ids(client.get(f"/v1/{path}", params=query).raise_for_status().json())

    for turn in range(4):
        writer, reader = pair[turn % 2], pair[1 - turn % 2]
        put(writer, f"projects/p{turn}", title="A lamp", deadline=f"2030-01-0{turn + 2}T00:00:00Z")
        assert listed(reader) == [f"p{turn}"]
        put(writer, f"pledges/{turn}", backer_id="ann", project_id=f"p{turn}")
        assert listed(reader) == []
        put(writer, f"shelves/s{turn}", limit=1)
        assert len(listed(reader, "trending", shelf=f"s{turn}")) == 1
        assert writer.get(f"/v1/shelves/s{turn}/figures").json()["total"]["lists"] == 1

        key = writer.post("/v1/keys", json={"scope": "read"}).json()
        theirs = {"Authorization": f"Bearer {key['key']}"}
        assert reader.get("/v1/projects", headers=theirs).status_code == 200
        writer.delete(f"/v1/keys/{key['id']}").raise_for_status()
        assert reader.get("/v1/projects", headers=theirs).status_code == 401

        put(writer, "clock", now=f"2030-01-0{turn + 2}T01:00:00Z")
        assert listed(reader, "trending") == []


def test_an_activated_snapshot_and_an_interaction_reach_the_other_process(server, pair):
    writer, reader = pair
    deployment = Deployment.open(Settings(data_dir=server.product.folder / "data", clock=START))
    with closing(deployment.database):
        generate(
            files := server.product.folder / "files",
            PlatformSize(400, 60, 30, 1_200, 5),
            0,
            deployment.clock(),
        )
        import_paths(deployment, [files])
        train(deployment)
    snapshot = writer.get("/v1/snapshots").json()["items"][0]["id"]
    writer.post(f"/v1/snapshots/{snapshot}/activate").raise_for_status()
    before = reader.get("/v1/backers/new/recommendations").json()
    assert before["snapshot"] == snapshot
    viewed = event("interaction", backer_id="new", project_id=ids(before)[-1], kind="view")
    writer.post("/v1/events", json={"events": [viewed]}).raise_for_status()
    assert reader.get("/v1/backers/new/recommendations").json()["items"] != before["items"]


def test_counts_cover_both_and_survive_a_process_that_is_replaced(server, pair, connect):
    before = metric(pair[0], "crowdrec_request_seconds_count", **TRENDING)
    for client in pair * 3:
        client.get("/v1/trending")
    assert [metric(client, "crowdrec_request_seconds_count", **TRENDING) for client in pair] == [
        before + 6
    ] * 2
    cpu = [metric(pair[0], "process_cpu_seconds_total", process=number) for number in "01"]

    dead, survivor = server.children()
    dead.kill()
    wait_until(lambda: "an API process stopped" in server.output())
    clients = [connect() for _ in range(6)]
    assert len({process_of(client) for client in clients}) == 1
    overview = clients[0].get("/v1/overview").json()
    assert (overview["processes_ready"], len(overview["replicas"])) == (1, 1)
    assert any("Only 1 of 2 API processes" in finding["message"] for finding in overview["findings"])
    assert metric(clients[0], "crowdrec_request_seconds_count", **TRENDING) == before + 6
    (replacement,) = wait_until(lambda: set(server.children()) - {dead, survivor})
    replacement.suspend()  # however long it takes to start, no write waits for it
    try:
        clients[0].put("/v1/projects/meanwhile", json={"title": "Zither"}).raise_for_status()
    finally:
        replacement.resume()

    # Clients that keep their connections open are moved to the replacement.
    wait_until(lambda: time.sleep(0.2) or len({process_of(client) for client in clients}) == 2, 120)
    for client in clients:
        assert "meanwhile" in ids(client.get("/v1/trending", params={"limit": 100}).json())
    assert metric(clients[0], "crowdrec_request_seconds_count", **TRENDING) == before + 12
    assert metric(clients[0], "crowdrec_process_restarts_total") == 1
    for number, earlier in zip("01", cpu, strict=True):
        assert metric(clients[0], "process_cpu_seconds_total", process=number) >= earlier > 0


def test_a_write_waits_for_a_paused_process_which_gets_no_new_connections(server, pair, connect):
    (paused := server.children()[0]).suspend()
    try:

        def running():
            with suppress(httpx.TimeoutException):
                return (client := connect()).get("/healthz", timeout=0.3) and client

        client = wait_until(running)
        wait_until(lambda: client.get("/v1/overview").json()["processes_ready"] == 1)
        assert len({process_of(connect()) for _ in range(6)}) == 1
        with pytest.raises(httpx.ReadTimeout):
            client.put("/v1/backers/bea", json={}, timeout=0.3)
    finally:
        paused.resume()
    assert connect().put("/v1/backers/bea", json={}).is_success


def test_sigterm_ends_them_all_cleanly(server):
    children = server.children()
    server.popen.terminate()
    assert server.popen.wait(20) == 0 and len(children) == 2
    assert not any(child.is_running() for child in children)
    assert "Traceback" not in server.output() and not list(server.product.folder.glob("data/*.db-[ws]*"))


def test_none_outlives_a_parent_that_is_killed(tmp_path):
    with Product(tmp_path) as product:
        server = product.start("api", "--workers", "2")
        children = wait_until(lambda: len(found := server.children()) == 2 and found)
        server.popen.send_signal(signal.SIGKILL)
        wait_until(
            lambda: all(not one.is_running() or one.status() == psutil.STATUS_ZOMBIE for one in children), 60
        )
        assert "Traceback" not in server.output()


def test_a_process_is_crowded_only_beside_a_ready_one_with_far_fewer(tmp_path):
    with (tmp_path / "counts").open("w+b") as file:
        parent, child = ConnectionCounts(file.fileno(), 3), ConnectionCounts(file.fileno(), 3)
    for number in [0] * 9 + [1] * 7:
        parent.set_ready(number, True)
        parent.count_handed(number)
    assert parent.least_busy_first() == [1, 0, 2] and not child.is_crowded(0)
    child.count_closed(1)
    assert child.is_crowded(0) and not child.is_crowded(1)
