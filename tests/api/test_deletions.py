"""A deleted record is gone everywhere, and only a newer write brings it back."""

import pytest

from app.exporter.dump import dump
from app.importer.run import import_paths
from app.settings import Settings
from app.store.sql import tables
from app.store.sql.deletions import remove_records
from tests.api.test_erasure import ORDER, THEIRS, WHO, erase, fill, readable, totals
from tests.harness import DAY, HOUR, Service, event, ids, path

VERSIONS = {
    "projects": ({"title": "one", "creator_id": "c", "rewards": [{"id": "r", "limit": 2}]}, {"title": "two"}),
    "pledges": (
        {"project_id": "p", "backer_id": "b", "amount": "5"},
        {"project_id": "p", "backer_id": "c", "amount": "5"},
    ),
    "groups": ({"members": ["b", "a"]}, {"members": ["b", "c"]}),
}


def delete(service, kind, key, **query):
    return service.call("DELETE", path(kind, key), params=query)["outcome"]


def exists(service, *parts):
    return service.client.get(path(*parts)).status_code != 404


def load(service, folder, **files):
    for name, text in files.items():
        (folder / f"{name}.csv").write_text(text)
    summary = import_paths(service.deployment, [folder / f"{name}.csv" for name in files])
    service.updater.refresh()
    return {file.kind: (file.new, file.stale) for file in summary.files}


def test_which_writes_bring_a_record_back(either_service):
    service, time = either_service, either_service.time
    for kind, (first, second) in VERSIONS.items():

        def put(key, version, kind=kind, **more):
            return service.put(kind, key, **version, **more)["outcome"]

        put("dated", first, updated_at=time(-2 * HOUR))
        assert [delete(service, kind, "dated") for _ in range(2)] == ["deleted", "duplicate"]
        assert put("dated", first, updated_at=time(-2 * HOUR)) == "stale"
        assert put("dated", second, updated_at=time(-HOUR)) == "stale"
        assert not exists(service, kind, "dated")
        assert put("dated", first, updated_at=time()) == "created"  # on a clock that stands still
        assert delete(service, kind, "dated", deleted_at=time(-1)) == "stale"
        assert delete(service, kind, "dated") == "deleted"
        assert (put("dated", first, updated_at=time()), put("dated", first)) == ("stale", "created")

        put("undated", first)
        assert delete(service, kind, "undated", deleted_at=time(-1)) == "deleted"
        assert (put("undated", first), put("undated", second)) == ("stale", "created")
        assert delete(service, kind, "undated", deleted_at=time(-1)) == "stale"
        assert delete(service, kind, "undated") == "deleted"
        service.now += 4 * DAY
        assert put("undated", second) == "created"

        assert delete(service, kind, "overtaken") == "deleted"
        assert put("overtaken", first, updated_at=time()) == "stale"
        assert put("overtaken", first, updated_at=time(1)) == "created"
        service.call("DELETE", path(kind, "overtaken"), 422, params={"deleted_at": time(HOUR)})


def test_files_and_dumps_that_still_hold_a_record_do_not_bring_it_back(service, tmp_path):
    kinds = ("projects", "pledges", "groups")
    files = {
        "projects": "id,title\nx,one\n",
        "rewards": "project_id,id,limit\nx,r,3\n",
        "memberships": "group_id,backer_id\nx,b\n",
        "pledges": "id,project_id,backer_id\nx,x,b\n",
    }
    load(service, tmp_path, **files)
    dump(service.deployment, tmp_path / "before")
    for kind in kinds:
        delete(service, kind, "x")
    dump(service.deployment, tmp_path / "after")
    service.now += 9 * DAY
    assert load(service, tmp_path, **files) == dict.fromkeys(files, (0, 1))
    with Service(Settings(data_dir=tmp_path / "other"), service.now) as other:
        for name in "before", "after", "before":
            import_paths(other.deployment, [tmp_path / name])
        assert not any(exists(other, kind, "x") for kind in kinds)

    assert load(service, tmp_path, projects=f"id,title,updated_at\nx,one,{service.time()}\n")["projects"] == (
        1,
        0,
    )
    import_paths(service.deployment, [tmp_path / "after"])
    assert service.get("projects", "x")["rewards"] == []
    load(service, tmp_path, deletions=f"record,id,deleted_at\nproject,x,{service.time()}\n")
    assert not exists(service, "projects", "x")


def test_a_deleted_project_and_group_are_served_nowhere(trained):
    def reasons():
        items = trained.list_for("b1", reasons=True, limit=25, model="personalrank")["items"]
        return [reason["project_id"] for item in items for reason in item["reasons"] if reason["project_id"]]

    listed, named = ids(trained.get("trending"))[0], reasons()[0]
    record = trained.get("projects", listed) | {"attributes": {"rare": True}, "updated_at": None}
    trained.put("projects", listed, **record)
    backers, old = trained.get("projects", listed, "status")["backers"], trained.updater.view.snapshot_id
    for kind, key in ("projects", listed), ("projects", named), ("groups", "g1"):
        delete(trained, kind, key)
    assert trained.put("groups", "g1", "members", "b1")["outcome"] == "stale"

    def roll_back():
        trained.post("snapshots", "rollback")
        trained.updater.adopt()
        assert trained.updater.view.snapshot_id == old

    for step in (lambda: None), trained.slice, trained.restart, trained.train, roll_back:
        step()
        assert listed not in ids(trained.get("trending", limit=1000)) and named not in reasons()
        for route in (), ["status"], ["status", "history"], ["similar"], ["audience"]:
            assert not exists(trained, "projects", listed, *route)
        dropped = trained.post("rerank", backer_id="b1", project_ids=[listed])["dropped"]
        assert dropped[0]["reason"] == "unknown"
        trained.call("GET", path("trending"), 422, params={"where": "rare=true"})
        assert not exists(trained, "groups", "g1")
        group, unknown = (trained.get("groups", key, "recommendations") for key in ("g1", "nobody's"))
        assert (group["items"], group["members"]) == (unknown["items"], unknown["members"])
    assert listed not in trained.updater.view.catalogue.statuses

    trained.put("projects", listed, **record | {"title": "Back"})
    trained.slice()
    assert listed in ids(trained.get("trending", where="rare=true"))
    assert trained.get("projects", listed, "status")["backers"] == backers


def test_a_deleted_pledge_leaves_status_histories_and_visits(either_service):
    service = either_service
    service.put("projects", "p")
    service.pledge("b", "p", amount="5", group_id="g")
    service.put("pledges", "anonymous", project_id="p", amount="2")
    assert (totals(service), service.updater.view.catalogue.visit_store.visits.stop) == (("7", 2), 1)
    for key in "b>p", "anonymous":
        delete(service, "pledges", key)
    assert ids(service.list_for("b")) == ids(service.get("groups", "g", "recommendations")) == ["p"]
    assert (totals(service), service.updater.view.catalogue.visit_store.visits.stop) == (("0", 0), 0)


@pytest.mark.parametrize("erased_first", [False, True])
def test_tombstones_name_no_erased_backer_and_still_refuse_retries(service, erased_first):
    links = fill(service)
    if erased_first:
        erase(service)
    assert delete(service, "pledges", ORDER) == delete(service, "projects", "own") == "deleted"
    if not erased_first:
        assert service.get("backers", WHO, "data")["deleted_ids"] == {"pledge": [ORDER], "project": ["own"]}
        erase(service)
    assert service.send(THEIRS) == ["stale", "duplicate", "erased", "stale"]
    assert delete(service, "pledges", ORDER) == "duplicate"
    assert totals(service) == ("102", 2)
    assert readable(service.deployment.settings.data_dir, links) == []


def test_a_removal_leaves_no_tombstone(service):
    events = [event("project", id="p"), event("pledge", id="x", project_id="p", backer_id="b", amount="1")]
    events += event("group", id="g", members=["b"]), event("backer", id="b", location="Oslo")
    service.send(events)
    service.train()
    with service.updater.write() as write:
        for one in events:
            remove_records(write, tables.metadata.tables[one["type"] + "s"], [one["data"]["id"]])
    service.slice()
    assert ids(service.get("trending")) == [] and not service.updater.view.catalogue.statuses
    assert service.get("groups", "g", "recommendations")["members"]["total"] == 0
    assert service.send(events) == ["created"] * 4
    assert totals(service) == ("1", 1)
