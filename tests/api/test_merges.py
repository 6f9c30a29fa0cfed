"""A visitor or guest turns out to be a backer."""

import pytest
from sqlalchemy import select

from app.exporter.dump import dump
from app.exporter.recipients import all_backers
from app.importer.run import import_paths
from app.settings import Settings
from app.store.sql import tables
from app.store.sql.extract import read_extract
from tests.api.test_deletions import exists, load
from tests.api.test_erasure import WHO, erase, readable, totals
from tests.harness import Service, event, ids, path

GUEST, VISITOR = "the-guest-id", "the-visitor-id"
THEIRS = [
    event("pledge", project_id="p", backer_id=GUEST, amount="2", created_at="2026-12-01T00:00:00Z"),
    event("project", id="own", creator_id=GUEST),
    event("group", id="g", members=[GUEST, WHO, "other"]),
    event("backer", id=GUEST, location="Hamlet of one"),
    event("interaction", backer_id=VISITOR, project_id="q", kind="view"),
]


def merge(service, backer_id, from_id):
    return service.post("backers", backer_id, "merge", **{"from": from_id})["outcome"]


def fill(service):
    service.send([*(event("project", id=key) for key in "pqrs"), *THEIRS])
    service.pledge(WHO, "p", amount="40")
    service.put("backers", VISITOR, "dismissals", "r")


def viewed(service, backer_id):
    return len(service.updater.interactions.held.index.events(backer_id))


def test_everything_joins_and_later_writes_follow(either_service, tmp_path):
    service = either_service
    fill(service)
    assert totals(service) == ("42", 2)
    view = service.updater.view
    assert [merge(service, GUEST, VISITOR), merge(service, WHO, GUEST)] == ["created"] * 2
    assert service.updater.view is view
    assert service.send(THEIRS) == ["duplicate"] * len(THEIRS)
    assert totals(service) == ("42", 1)
    assert (viewed(service, WHO), viewed(service, VISITOR)) == (1, 0)
    for name in WHO, GUEST, VISITOR:
        assert sorted(ids(service.list_for(name))) == ["q", "s"]
        assert service.get("backers", name, "explanations", "r")["obstacles"] == ["dismissed"]
        data = service.get("backers", name, "data")
        assert (data["backer"]["id"], data["backer"]["location"]) == (WHO, "Hamlet of one")
        assert [old["id"] for old in data["merged_from"]] == [GUEST, VISITOR]
        assert (len(data["pledges"]), len(data["interactions"]), data["created_project_ids"]) == (
            2,
            1,
            ["own"],
        )
    assert service.get("groups", "g", "recommendations")["members"]["total"] == 2
    assert service.post("groups", "recommendations", members=[WHO, GUEST])["members"]["total"] == 1

    service.put("groups", "h", "members", VISITOR)
    service.delete("backers", GUEST, "dismissals", "r")
    files = {"pledges": "project_id,backer_id\nq,@\n", "memberships": "group_id,backer_id\ni,@\n"}
    files |= {
        "dismissals": "backer_id,project_id\n@,s\n",
        "interactions": "backer_id,project_id,kind\n@,s,view\n",
    }
    load(service, tmp_path, **{name: text.replace("@", VISITOR) for name, text in files.items()})
    data = service.get("backers", WHO, "data")
    assert (ids(service.list_for(WHO)), data["group_ids"], len(data["interactions"])) == (
        ["r"],
        list("ghi"),
        2,
    )

    if service.deployment.database.is_sqlite:  # one direction is enough
        return
    dump(service.deployment, tmp_path / "dump")
    with Service(Settings(data_dir=tmp_path / "other"), service.now) as other:
        import_paths(other.deployment, [tmp_path / "dump"])
        assert other.get("backers", VISITOR, "data") == data
        assert other.send(THEIRS) == ["duplicate"] * len(THEIRS)


def test_the_backers_own_place_wins_and_a_fit_sees_the_served_one(either_service):
    service = either_service

    def place():
        extract, context = service.deployment.read(read_extract), service.updater.context()
        assert extract.names.backers.ids() == ["b"]
        served = context.view.backer_store.profile("b", context.state).history.location
        fitted = extract.names.places.id(extract.dataset.backer_location[0])
        assert context.view.catalogue.places.id(served) == fitted == service.get("backers", "b")["location"]
        return fitted

    service.put("backers", "v", location="Oslo")
    merge(service, "b", "v")
    assert place() == "Oslo"
    for name, sent, expected in (
        ("v", "Rome", "Rome"),
        ("b", "Bern", "Bern"),
        ("v", "Riga", "Bern"),
        ("b", None, "Riga"),
    ):
        service.put("backers", name, location=sent)
        assert place() == expected


def test_retries_cycles_and_a_shared_computer(service, tmp_path):
    assert [merge(service, *pair) for pair in ("av", "av", "va", "aa", "vw")] == [
        "created",
        *["duplicate"] * 3,
        "created",
    ]
    service.call("POST", path("backers", "b", "merge"), 409, json={"from": "v"})
    assert not exists(service, "backers", "b")
    service.delete("backers", "gone")
    service.call("POST", path("backers", "gone", "merge"), 409, json={"from": "v"})
    assert merge(service, "a", "gone") == merge(service, "a", "~erased~1") == "erased"
    rows = "from,backer_id\nx,y\ny,a\na,z\nw,zz\n"
    assert load(service, tmp_path, merges=rows) == {"merges": (3, 1)}
    assert service.updater.view.backer_store.merged == dict.fromkeys("avwxy", "z")


@pytest.mark.parametrize("opted_out", [WHO, VISITOR])
def test_an_opt_out_on_either_side_holds(service, opted_out):
    fill(service)
    service.send([event("interaction", backer_id=WHO, project_id="s", kind="view")])
    service.put("backers", opted_out, "opt-out")
    merge(service, WHO, VISITOR)
    assert (service.updater.view.backer_store.opted_out, viewed(service, WHO)) == ({WHO}, 0)
    service.delete("backers", VISITOR, "opt-out")
    assert (service.updater.view.backer_store.opted_out, viewed(service, WHO)) == (set(), 2)


def test_one_person_counts_once_in_the_arm_that_served_them_first(either_service):
    service = either_service
    experiment = service.post("experiments", arms={"default": 1, "trending": 1})["id"]
    arms = {}
    for number in range(5):
        arms[f"v{number}"], service.now = service.list_for(f"v{number}")["model"], service.now + 1
    for name in arms:
        merge(service, "b", name)
    assert service.get("backers", "b", "data")["experiment_arms"][experiment] == arms["v0"]
    (own,) = {service.list_for(name)["model"] for name in (*arms, "b")}
    counted = {arm["model"]: arm["backers"] for arm in service.get("experiments", experiment)["arms"]}
    assert counted == {arm: int(arm == own == arms["v0"]) for arm in counted}
    service.delete("backers", "b")
    assert not service.deployment.read(lambda connection: connection.execute(select(tables.exposures)).all())


@pytest.mark.parametrize("erased", [WHO, VISITOR, "before the merge"])
def test_erasure_covers_the_old_ids(service, tmp_path, erased):
    fill(service)
    service.train()
    merge(service, GUEST, VISITOR)
    if erased == "before the merge":
        service.delete("backers", WHO)
        assert merge(service, WHO, GUEST) == "erased"
    else:
        merge(service, WHO, GUEST)
        service.delete("backers", erased)
        load(service, tmp_path, merges=f"from_id,backer_id\n{VISITOR},{WHO}\n")
    assert not service.updater.view.backer_store.merged
    assert len(ids(service.list_for(GUEST))) == 5
    erase(service)
    assert service.send(THEIRS) == ["duplicate"] * 3 + ["erased"] * 2
    assert merge(service, WHO, VISITOR) == "erased"
    assert totals(service)[0] == "42"
    assert readable(service.deployment.settings.data_dir, [WHO, GUEST, VISITOR, "Hamlet of one"]) == []


def test_a_process_holds_only_the_latest_merges(trained, monkeypatch):
    monkeypatch.setattr("app.serving.backer_store.MOST_MERGES", 2)
    project = ids(trained.list_for("b4"))[0]
    for name in "b2", "b3", "b4":
        merge(trained, "b1", name)
    for step in (lambda: None), trained.restart:
        step()
        assert ids(trained.list_for("b4")) == ids(trained.list_for("b1")) != ids(trained.list_for("b2"))
        assert ids(trained.list_for("b2")) == ids(trained.list_for("a stranger"))
    audience = {
        item["backer_id"] for item in trained.get("projects", project, "audience", limit=1000)["items"]
    }
    assert audience and not audience & {"b2", "b3", "b4"}
    assert "b4" not in [name for batch in all_backers(trained.updater.context(), 100) for name in batch]
