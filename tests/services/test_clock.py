"""The manual clock, and previews of the past."""

import re
import time

import pytest
from structlog.testing import capture_logs

from app.domain.errors import InvalidError
from app.domain.values import micros_at, to_iso
from app.importer.run import import_paths
from app.services.doctor import examine
from app.services.preview import why_none_is_open
from app.services.scheduling import due_task
from app.settings import Settings, load_settings
from app.store.sql import leases
from tests.harness import DAY, HOUR, START, Service, event, ids
from tests.processes import Product
from tests.servers import wait_until
from tests.services.test_backups import contents


def at(offset):
    return to_iso(micros_at(START + offset))


def frozen(settings, offset=0):
    """Its `now` is the real clock."""
    return Service(Settings(**settings.model_dump() | {"clock": at(offset)}))


def trending(service):
    return sorted(ids(service.get("trending")))


@pytest.fixture
def sqlite(tmp_path):
    return Settings(data_dir=tmp_path / "data")


@pytest.mark.parametrize("value", ["soon", "2020", "9999-01-01T00:00:00Z"])
def test_a_bad_setting_is_named(monkeypatch, value):
    monkeypatch.setenv("CROWDREC_CLOCK", value)
    with pytest.raises(InvalidError, match="CROWDREC_CLOCK"):
        load_settings()


def test_the_real_clock_cannot_be_moved(service):
    assert "CROWDREC_CLOCK" in service.call("PUT", "/v1/clock", 409, json={"now": at(DAY)})["detail"]


def test_a_move_counts_every_write_and_reaches_other_replicas(settings):
    with frozen(settings) as first, frozen(settings) as second:
        first.put("projects", "long", goal="100")
        first.put("projects", "short", deadline=at(DAY))
        first.put("projects", "next", launched_at=at(DAY + 0.5))
        second.pledge("ann", "long", amount="25")
        assert first.put("clock", now=at(DAY)) == first.put("clock", now=at(DAY)) == {"now": at(DAY)}
        status = first.get("projects", "long", "status")
        assert (status["pledged"], status["momentum"]["day"]) == ("25", pytest.approx(0.5))
        assert (first.get("trending")["status_as_of"], trending(first)) == (at(DAY), ["long"])
        assert at(DAY) in second.call("PUT", "/v1/clock", 409, json={"now": at(HOUR)})["detail"]

        first.put("clock", now=at(DAY + 0.5))
        second.updater.refresh()
        overview = second.get("overview")
        assert (overview["now"], overview["clock"]) == (at(DAY + 0.5), "manual")
        assert (overview["open_projects"], overview["status_lag_seconds"]) == (2, 0)


def test_keys_expire_by_it_and_leases_do_not(sqlite):
    with frozen(sqlite) as service:
        key = service.post("keys", scope="write")
        as_writer = {"headers": {"Authorization": f"Bearer {key['key']}"}}
        service.call("PUT", "/v1/clock", 403, json={"now": at(0)}, **as_writer)
        service.post("keys", key["id"], "rotate", grace_seconds=HOUR)
        assert service.deployment.lease("refit").acquire()
        service.put("clock", now=at(HOUR))
        service.call("GET", "/v1/trending", 401, **as_writer)
        assert not service.deployment.lease("refit").acquire()
        service.now += leases.LEASE_SECONDS["refit"]
        assert service.deployment.lease("refit").acquire()


def test_no_refit_is_due_but_a_scrub_is_at_once(sqlite):
    with frozen(sqlite) as service:
        service.send(event("pledge", id=n, backer_id=f"b{n}", project_id="p") for n in range(200))
        service.put("clock", now=at(DAY))
        assert due_task(service.deployment, 0) is None
        service.delete("backers", "b1")
        assert due_task(service.deployment, 0) == "scrub"


def test_a_restart_resumes_a_moved_clock_and_any_other_clock_changes_no_record(sqlite):
    with frozen(sqlite) as service:
        service.put("clock", now=at(10 * DAY))
        service.put("projects", "p", pledged="5")
        service.pledge("ann", "p", amount="1")
    stored = contents(sqlite, "projects", "pledges")
    for start, expected in ((0, 10 * DAY), (5 * DAY, 5 * DAY), (20 * DAY, 20 * DAY)):
        with frozen(sqlite, start) as service:
            service.put("backers", "bob", location=str(start))
            assert service.get("overview")["now"] == at(expected)
    with Service(sqlite, START + 11 * DAY) as service:
        service.slice()
        assert service.get("trending")["status_as_of"] == at(11 * DAY)
        assert service.get("projects", "p", "status")["pledged"] == "6"
    assert contents(sqlite, "projects", "pledges") == stored


def test_only_the_real_clock_is_said_to_have_gone_back(sqlite):
    with Service(sqlite) as service:
        service.put("backers", "ann")
    with capture_logs() as logged, frozen(sqlite, -DAY) as service:
        service.put("backers", "bob")
    with capture_logs() as later, Service(sqlite, START - 2 * DAY) as service:
        service.put("backers", "cat")
    warned = [any(line["event"] == "the clock went back" for line in lines) for lines in (logged, later)]
    assert warned == [False, True]


def test_traffic_is_charted_in_real_time(sqlite):
    with frozen(sqlite, 20_000 * DAY) as service:
        trending(service)
        assert sum(step.lists for step in service.state.traffic.steps(time.time())) == 1


def test_what_a_clock_far_ahead_left_does_not_hold_up_the_real_one(sqlite):
    with frozen(sqlite, 400 * DAY) as service:
        service.delete("backers", "b1")
    with Service(sqlite) as service:
        assert due_task(service.deployment, 0) == "scrub"


def test_a_worker_its_refits_and_redis_follow_a_replica(tmp_path, redis_server):
    with Product(tmp_path, clock=at(0), redis_url=redis_server.url, slice_seconds=0.01) as product:
        worker, client = product.start("worker"), product.start("api").ready().client
        client.put("/v1/projects/p", json={"goal": "100"})
        wait_until(lambda: "making slices" in worker.output())
        for day in range(1, 31):  # while the worker makes slices too
            client.put(f"/v1/pledges/{day}", json={"project_id": "p", "backer_id": day, "amount": "1"})
            client.put("/v1/clock", json={"now": at(day * DAY)}).raise_for_status()
            assert client.get("/v1/projects/p/status").json()["pledged"] == str(day)
        job = client.post("/v1/refits").headers["Location"]
        snapshot_id = wait_until(lambda: client.get(job).json()["snapshot_id"], 240)
        client.put("/v1/clock", json={"now": at(30 * DAY)})
        assert client.get("/v1/trending").json()["snapshot"] == snapshot_id
        assert snapshot_id.startswith(time.strftime("%Y%m%dT%H%M%S", time.gmtime(START + 30 * DAY)))
        wait_until(lambda: float(redis_server.client.hget("crowdrec:sigma", "p")) == pytest.approx(0.8))
        assert '"status job"' not in worker.output()


def import_last_years_export(service, folder):
    """Times are days after a year ago."""

    def day(number):
        return "" if number is None else at((number - 365) * DAY)

    projects = [
        ("won", "successful", 0, 30, None),
        ("lost", "failed", 0, 30, 30),
        ("ended-early", "successful", 0, 30, 5),
        ("later", "successful", 15, 45, None),
        ("canceled", "canceled", 0, 30, None),
        ("suspended", "suspended", 0, 30, None),
    ]
    rows = [f"{name},{state},100,900,{','.join(map(day, days))}" for name, state, *days in projects]
    (folder / "projects.csv").write_text(
        "\n".join(["id,state,goal,pledged,launched_at,deadline,updated_at", *rows])
    )
    pledges = [("ann", "won", 1), ("bob", "won", 2), ("ann", "lost", 18), ("cat", "won", 19)]
    rows = [f"{backer},{project},10,{day(number)}" for backer, project, number in pledges]
    (folder / "pledges.csv").write_text("\n".join(["backer_id,project_id,amount,created_at", *rows]))
    assert not import_paths(service.deployment, folder.glob("*.csv")).rejected


def test_an_old_export_is_explained_and_previewed_as_it_was(settings, tmp_path):
    with Service(settings) as service:
        import_last_years_export(service, tmp_path)
        cause = why_none_is_open(service.deployment)
    assert "3 were open" in cause
    suggested = Settings(**settings.model_dump() | {"clock": re.search(r"CROWDREC_CLOCK=(\S+)", cause)[1]})
    assert ("projects", "ok", "3 open") in list(examine(suggested))

    with frozen(settings, -355 * DAY) as service:
        service.train()
        figures = service.get("snapshots")["items"][0]["figures"]
        assert (figures["pledges"], figures["open_projects"]) == (2, 2)
        assert (trending(service), ids(service.list_for("ann"))) == (["lost", "won"], ["lost"])
        assert service.get("projects", "won", "status")["pledged"] == "20"
        unlaunched = service.get("projects", "later", "status")
        assert (unlaunched["open"], unlaunched["pledged"]) == (False, "0")

        service.put("clock", now=at(-345 * DAY))
        assert (trending(service), ids(service.list_for("ann"))) == (["later", "lost", "won"], ["later"])
        assert service.get("projects", "won", "status")["pledged"] == "30"
        service.put("projects", "lost", state="failed", deadline=at(-335 * DAY))
        assert trending(service) == ["later", "won"]

    with Service(settings) as service:  # the preview's snapshot on the real clock
        service.put("projects", "won", state="live")
        assert (trending(service), ids(service.list_for("cat"))) == (["won"], [])
        assert due_task(service.deployment, 0) == "schedule"


def test_the_commands_say_why_nothing_is_listed(sqlite, tmp_path):
    with Service(sqlite) as service:
        service.put("projects", "p", launched_at="2020-01-01T00:00:00Z", deadline="2020-01-31T12:00:00Z")
    with Product(tmp_path, clock=at(0)) as product:
        server = product.start("api")
        outputs = product.run("train").stdout, product.run("doctor").stdout, server.ready().output()
    assert all("CROWDREC_CLOCK=2020-01-31T00:00:00Z" in output for output in outputs)
