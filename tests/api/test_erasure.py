"""Erasure leaves no link to the person, keeps totals and retry protection, and can be lifted."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from app.exporter.dump import dump
from app.importer.run import import_paths
from app.settings import Settings
from app.store.sql import privacy
from app.store.sql.head import read_head
from app.workers.status import StatusJob
from tests.harness import Service, event, ids, path
from tests.servers import wait_until

WHO, PLACE, ORDER, LIST = "the-erased-backer", "Hamlet of one", "order-8841", "list-7731"
THEIRS = [
    event("pledge", id=ORDER, project_id="p", backer_id=WHO, amount="40", list_id=LIST),
    event("pledge", project_id="p", backer_id=WHO, amount="2", created_at="2026-12-01T00:00:00Z"),
    event("backer", id=WHO, location=PLACE),
    event("project", id="own", creator_id=WHO),
]


def fill(service):
    """Gives all that could lead back to them."""
    service.send([event("project", id="p"), event("pledge", project_id="p", backer_id="other", amount="100")])
    results = service.post("events", events=THEIRS)["results"]
    return WHO, PLACE, ORDER, LIST, results[1]["id"]


def totals(service):
    service.slice()
    status = service.get("projects", "p", "status")
    return status["pledged"], status["backers"]


def erase(service):
    service.delete("backers", WHO)
    service.now += service.deployment.settings.erasure_seconds
    service.task()


def readable(folder, words):
    contents = [file.read_bytes() for file in folder.rglob("*") if file.is_file()]
    return [word for word in words if any(word.encode() in content for content in contents)]


def test_no_file_holds_anything_that_leads_to_them(service, tmp_path):
    links, folder = fill(service), service.deployment.settings.data_dir
    service.train()
    assert readable(folder, links) == list(links)
    erase(service)
    service.send(THEIRS)
    service.slice()
    assert readable(folder, links) == []
    dump(service.deployment, tmp_path / "dump", "jsonl")
    assert readable(tmp_path / "dump", links) == []
    assert service.get("projects", "own")["creator_id"] is None
    assert "own" in ids(service.list_for("other"))


def test_retries_refunds_and_new_pledges_keep_the_totals_right(either_service):
    service = either_service
    fill(service)
    erase(service)
    assert service.send(THEIRS) == ["duplicate", "duplicate", "erased", "duplicate"]
    assert totals(service) == ("142", 2)
    service.call("GET", path("pledges", ORDER), 404)
    for _ in range(2):
        service.put("pledges", "renewal", project_id="p", backer_id=WHO, amount="40")
        assert totals(service)[0] == "182"
    service.send([event("pledge", **THEIRS[0]["data"], state="refunded")])
    assert totals(service)[0] == "142"


@pytest.mark.parametrize("has_them", [False, True])
def test_totals_stay_right_in_a_deployment_that_imports_the_dump(service, tmp_path, has_them):
    fill(service)
    erase(service)
    dump(service.deployment, tmp_path / "dump")
    with Service(Settings(data_dir=tmp_path / "other"), service.now) as other:
        if has_them:
            fill(other)
        for _ in range(2):
            import_paths(other.deployment, [tmp_path / "dump"])
            assert totals(other)[0] == "142"
            other.send(THEIRS)
            assert totals(other)[0] == "142"
        other.call("GET", path("backers", WHO, "data"), 404)


@pytest.mark.parametrize("moved", [False, True])
def test_a_lifted_erasure_gives_the_history_back_and_an_older_dump_does_not_undo_that(
    service, tmp_path, moved
):
    fill(service)
    service.call("DELETE", path("backers", WHO, "erasure"), 404)
    erase(service)
    dump(service.deployment, tmp_path / "dump")
    with Service(Settings(data_dir=tmp_path / "other"), service.now) as other:
        import_paths(other.deployment, [tmp_path / "dump"])
        service = other if moved else service
        service.delete("backers", WHO, "erasure")
        service.send(THEIRS)
        import_paths(service.deployment, [tmp_path / "dump"])
        data = service.get("backers", WHO, "data")
        assert (len(data["pledges"]), data["backer"]["location"], data["created_project_ids"]) == (
            2,
            PLACE,
            ["own"],
        )
        assert totals(service) == ("142", 2)
        assert ids(service.list_for(WHO)) == []
        erase(service)
        service.call("GET", path("backers", WHO, "data"), 404)


def test_the_export_has_someone_who_was_only_served_in_an_experiment(service):
    experiment = service.post("experiments", arms={"default": 1, "trending": 1})
    model = service.list_for("reader")["model"]
    assert service.get("backers", "reader", "data")["experiment_arms"] == {experiment["id"]: model}


def test_an_explanation_follows_an_opt_out(trained):
    trained.post("experiments", arms={"personalrank": 1, "crowdrec": 1})
    trained.put("backers", "b1", "opt-out")
    listed = trained.list_for("b1")
    explained = trained.get("backers", "b1", "explanations", ids(listed)[2])
    assert (explained["model"], explained["rank"], explained["source"]) == (listed["model"], 3, "trending")


def test_a_dump_does_not_revive_a_key_that_was_revoked_or_rotated_since(either_service, tmp_path):
    service = either_service
    revoked, rotated = (service.post("keys", scope="read") for _ in range(2))
    dump(service.deployment, tmp_path / "before")
    service.delete("keys", revoked["id"])
    service.post("keys", rotated["id"], "rotate", grace_seconds=0)
    dump(service.deployment, tmp_path / "after")
    with Service(Settings(data_dir=tmp_path / "other")) as other:
        for one, dumps in ((service, ["before"]), (other, ["before", "after", "before"])):
            for name in dumps:
                import_paths(one.deployment, [tmp_path / name])
            one.updater.refresh()
            for key in (revoked, rotated):
                one.call("GET", path("trending"), 401, headers={"Authorization": f"Bearer {key['key']}"})
            assert revoked["id"] not in [key["id"] for key in one.get("keys")["items"]]


def test_the_log_is_emptied_once_a_long_reader_has_ended(service):
    links, deployment = fill(service), service.deployment
    with deployment.database.reading() as connection:
        read_head(connection)
        erase(service)
        assert WHO in readable(deployment.settings.data_dir, links)
    job = StatusJob(deployment, None)
    assert job.lease.acquire()
    job.tick()
    assert readable(deployment.settings.data_dir, links) == []


def test_a_write_that_waited_behind_the_first_erasure_obeys_it(postgres, tmp_path):
    waiting = text(
        "SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    )
    with (
        Service(Settings(data_dir=tmp_path, database_url=postgres.new_database())) as service,
        ThreadPoolExecutor(1) as thread,
    ):
        with service.deployment.write() as write:
            privacy.erase(write, "b")
            late = thread.submit(service.put, "backers", "b", location="Oslo")
            wait_until(lambda: write.connection.scalar(waiting), 10, "the second write")
        assert late.result()["outcome"] == "erased"
