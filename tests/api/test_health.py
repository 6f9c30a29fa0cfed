import threading
import time
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.api.replicas import SILENT_SECONDS, Reporter
from app.api.traffic import STEP_SECONDS, Traffic, summaries
from app.services import doctor
from app.serving.updater import ViewUpdater
from app.store.sql import tables
from app.store.sql.process_reports import KEPT_SECONDS
from app.store.sql.write_lock import is_locked
from tests.servers import wait_until

PLEDGE = "PUT", "/v1/pledges/{pledge_id}"


def findings(service, *parts):
    found = service.get("overview")["findings"]
    return [(one["level"], one["message"]) for one in found if not parts or one["part"] in parts]


def count(traffic, status, times, ago=0):
    for _ in range(times):
        traffic.count_request(*PLEDGE, status, 0.01, time.time() - ago)


def age_reports(service, seconds):
    reports = tables.process_reports
    with service.deployment.database.writing() as connection:
        connection.execute(reports.update().values(reported_at=reports.c.reported_at - seconds * 10**6))


def test_metrics_count_by_route_template_and_show_the_worker(trained):
    for backer in ("b1", "b2", "a-stranger"):
        trained.list_for(backer)
    trained.client.get("/v1/no/such/route")
    trained.now += 7
    text = trained.client.get("/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def value(name, **labels):
        return sum(
            s.value for s in samples if s.name == f"crowdrec_{name}" and labels.items() <= s.labels.items()
        )

    assert value("request_seconds_count", route="/v1/backers/{backer_id}/recommendations", status="200") == 3
    assert (value("lists_total", fallback="true"), value("lists_total", fallback="false")) == (1, 2)
    assert (
        value("worker_heartbeat_age_seconds")
        == value("status_lag_seconds")
        == value("snapshot_age_seconds")
        == 7
    )
    assert "stranger" not in text and "such" not in text


def test_the_overview_of_an_empty_deployment_says_what_is_missing(service):
    overview = service.get("overview")
    assert (overview["snapshot"], overview["status_lag_seconds"], overview["redis"]) == (None, None, "unset")
    assert overview["worker"]["heartbeat_age_seconds"] is None


def test_recent_traffic_has_quantiles_and_quiet_steps():
    traffic = Traffic()
    for seconds, status in [(0.0015, 200)] * 98 + [(0.3, 503)] * 2:
        traffic.count_request("GET", "/", status, seconds, 1000.0)
    *_, busy, quiet = summaries(traffic.steps(1000.0), 1000.0 + 2 * STEP_SECONDS)
    assert (busy.start, busy.requests, busy.errors, quiet.requests, quiet.p50) == (1000, 100, 2, 0, None)
    assert 0.001 < busy.p50 <= 0.002 and 0.2 < busy.p99 <= 0.5


def test_errors_of_every_process_of_every_replica_are_counted_once(either_service):
    service, traffics = either_service, [Traffic(), Traffic()]
    first, second = map(Reporter, traffics)
    second.identity, second.number, first.processes, second.processes = first.identity, 1, 2, 2
    for traffic in (*traffics, service.state.traffic):
        count(traffic, 200, 1_000, ago=STEP_SECONDS)
    for reporter in (first, second, service.state.reporter):
        reporter.send(service.updater)
    assert findings(service, "errors", "replicas") == []

    count(traffics[0], 503, 4, ago=STEP_SECONDS)
    count(traffics[1], 503, 6)
    for reporter in (first, second, second):
        reporter.send(service.updater)
    overview = service.get("overview")
    assert overview["status"] == "degraded"
    assert overview["findings"][0]["message"] == (
        "10 of 3,011 requests failed in the last 30 seconds, all with 503 on PUT /v1/pledges/{pledge_id}."
    )
    assert [(one["requests"], one["errors"], one["processes_ready"]) for one in overview["replicas"]] == [
        (1_001, 0, 1),
        (2_010, 10, 2),
    ]
    assert sum(step["errors"] for step in overview["traffic"]) in (4, 10)  # a step may just have ended
    assert 'status="503"' not in service.client.get("/metrics").text  # Prometheus adds replicas itself


@pytest.mark.parametrize(
    ("good", "bad", "ago", "levels"),
    [(9_999, 1, 0, ["warning"]), (9, 1, 0, ["degraded"]), (0, 500, 60, ["warning"]), (0, 500, 310, [])],
)
def test_errors_degrade_while_they_go_on_and_warn_for_five_minutes(service, good, bad, ago, levels):
    count(service.state.traffic, 500, bad, ago)
    count(service.state.traffic, 404, good)
    assert [level for level, _ in findings(service, "errors")] == levels


def test_a_replica_that_falls_silent_is_named_but_not_one_that_stopped(service):
    dead, stopped = Reporter(Traffic()), Reporter(Traffic())
    dead.identity = dead.identity._replace(host="api-2", pid=7)
    dead.send(service.updater)
    with stopped.reporting(service.updater):
        pass
    age_reports(service, SILENT_SECONDS)
    assert sorted(one["state"] for one in service.get("overview")["replicas"][1:]) == ["silent", "stopped"]
    ((_, message),) = findings(service, "replicas")
    assert message.startswith("The replica on api-2 (process 7) has not reported for 2")

    age_reports(service, KEPT_SECONDS)
    assert len(service.get("overview")["replicas"]) == 1
    with stopped.reporting(service.updater):
        pass
    assert service.deployment.read(lambda sql: len(sql.execute(tables.process_reports.select()).all())) == 1


def test_another_replicas_late_status_is_named_until_it_catches_up(service, monkeypatch):
    monkeypatch.setattr("app.api.replicas.CHECK_SECONDS", 0.01)
    now = int(time.time()) + 0.002  # it stands still, so that no step ends
    monkeypatch.setattr("app.api.replicas.time", SimpleNamespace(time=lambda: now))
    service.slice()
    other = ViewUpdater(service.deployment, service.updater.keyring, lambda view: None)
    service.now += 40
    service.slice()
    with Reporter(Traffic()).reporting(other):
        ((level, message),) = wait_until(lambda: findings(service, "status"))
        assert level == "degraded" and message.startswith("Campaigns' totals are 40 s old on ")
        other.refresh()
        wait_until(lambda: not findings(service, "status"))


def test_a_held_write_lock_is_named_and_nothing_else_is_blamed(either_service, monkeypatch):
    monkeypatch.setattr("app.services.health.LOCKED_SECONDS", 0.05)
    service = either_service
    service.put("projects", "p", title="A kite")
    service.train()
    assert (service.get("overview")["status"], findings(service)) == ("healthy", [])
    with service.deployment.write():
        service.now += 60  # in which the worker could store nothing
        ((level, message),) = findings(service)
        assert (level, service.get("overview")["database"]) == ("degraded", "locked")
        assert "write lock" in message
        last = list(doctor.examine(service.deployment.settings))[-1]
        assert (last.subject, last.level) == ("writes", "failed")
    assert service.get("overview")["database"] == "up"
    assert findings(service)[0][1].startswith("No worker is running")


def test_a_moving_queue_of_writes_is_not_a_held_lock(either_service):
    deployment, done = either_service.deployment, threading.Event()

    def write():
        while not done.is_set():
            with deployment.write():
                time.sleep(0.02)

    (writer := threading.Thread(target=write)).start()
    try:
        assert not any(is_locked(deployment.database, 0.3) for _ in range(2))
    finally:
        done.set()
        writer.join()


def test_campaigns_are_found_by_any_case_of_their_words(service):
    service.put("projects", "a", title="Écran Géant", category="Film")
    service.put("projects", "b", title="100% écran", state="failed")
    service.put("projects", "c", title="100% wool")
    service.pledge("x", "c")
    service.slice()

    def found(**query):
        return [item["id"] for item in service.get("projects", **query)["items"]]

    assert (found(q="éCRAN film"), found(q="%"), found(), found(offset=1)) == (
        ["a"],
        ["c"],
        ["c", "a"],
        ["a"],
    )
    looked_up = service.post("projects", "lookup", project_ids=["b", "nothing", "c"])["items"]
    assert [(item["id"], item["status"] and item["status"]["backers"]) for item in looked_up] == [
        ("b", None),
        ("c", 1),
    ]
