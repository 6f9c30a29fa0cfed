import sqlite3
from contextlib import closing

import pytest

from app.importer.run import import_paths
from app.services.training import train
from tests.harness import event, ids, path

WHO = "the-erased-backer"


@pytest.fixture
def platform(either_service):
    service = either_service
    service.send(event("project", id=f"p{n}", goal="1000") for n in range(6))
    service.send(
        event("pledge", project_id=f"p{(n + k) % 6}", backer_id=f"b{n}", amount="5")
        for n in range(30)
        for k in (0, 1)
    )
    service.send([event("backer", id=WHO, location="Oslo"), event("group", id="g", members=[WHO, "b1"])])
    for project in ("p1", "p2"):
        service.put(
            "pledges", project, backer_id=WHO, project_id=project, amount="40", updated_at=service.time()
        )
    service.train()
    return service


def is_served(service):
    listed = service.list_for(WHO, model="personalrank")
    audience = service.get("projects", "p3", "audience", limit=100)["items"]
    signs = {listed["items"][0]["source"] != "trending", "p1" not in ids(listed), WHO in str(audience)}
    assert len(signs) == 1
    return signs.pop()


def in_snapshots(service):
    files = (service.deployment.settings.data_dir / "snapshots").rglob("*.*")
    return any(WHO.encode() in file.read_bytes() for file in files)


def totals(service):
    service.slice()
    return [
        (status["pledged"], status["backers"])
        for status in (service.get("projects", p, "status") for p in ("p1", "p2"))
    ]


def scrub(service):
    service.now += service.deployment.settings.erasure_seconds
    service.task()


def test_a_backers_data_is_exported_whole(platform):
    platform.put("backers", WHO, "dismissals", "p4")
    data = platform.get("backers", WHO, "data")
    assert data["backer"]["location"] == "Oslo"
    assert [(pledge["project_id"], pledge["amount"]) for pledge in data["pledges"]] == [
        ("p1", "40"),
        ("p2", "40"),
    ]
    assert (data["group_ids"], data["dismissed_project_ids"], data["opted_out"]) == (["g"], ["p4"], False)


def test_after_an_opt_out_lists_are_trending_but_still_eligible(platform):
    platform.put("backers", WHO, "opt-out")
    for _ in ("at once", "after a refit"):
        listed = platform.list_for(WHO)
        assert ids(listed) == [name for name in ids(platform.list_for("nobody")) if name not in ("p1", "p2")]
        assert {item["source"] for item in listed["items"]} == {"trending"}
        assert platform.get("groups", "g", "recommendations")["members"] == {"total": 2, "known": 1}
        platform.train()
    platform.delete("backers", WHO, "opt-out")
    assert is_served(platform)


def test_erasure_stops_serving_at_once_and_leaves_totals(platform):
    before = totals(platform)
    assert is_served(platform)
    platform.delete("backers", WHO)
    assert not is_served(platform)
    assert totals(platform) == before
    assert platform.get("groups", "g")["members"] == ["b1"]
    platform.call("GET", path("backers", WHO, "data"), 404)


def test_erasure_survives_a_retried_webhook_and_an_import(platform, tmp_path):
    before = totals(platform)
    platform.delete("backers", WHO)
    scrub(platform)
    platform.put("pledges", "p1", backer_id=WHO, project_id="p1", amount="40", updated_at=platform.time())
    assert platform.put("backers", WHO, location="Oslo")["outcome"] == "erased"
    assert platform.put("groups", "g", "members", WHO)["outcome"] == "erased"
    (tmp_path / "pledges.csv").write_text(f"id,backer_id,project_id,amount\np2,{WHO},p2,40\n")
    import_paths(platform.deployment, [tmp_path / "pledges.csv"])
    platform.train()
    assert totals(platform) == before
    assert not is_served(platform) and not in_snapshots(platform)
    platform.call("GET", path("backers", WHO), 404)


def test_erasure_survives_a_fit_in_flight_and_a_rollback_and_reaches_every_snapshot(platform):
    def erase_in_mid_fit(stage, done):
        if stage == "writing the snapshot":
            platform.delete("backers", WHO)

    train(platform.deployment, erase_in_mid_fit)
    platform.updater.adopt()
    assert not is_served(platform)
    platform.post("snapshots", "rollback")
    assert not is_served(platform) and in_snapshots(platform)
    others = platform.list_for("b3", model="personalrank")["items"]
    scrub(platform)
    assert not is_served(platform) and not in_snapshots(platform)
    assert platform.list_for("b3", model="personalrank")["items"] == others
    assert len(platform.get("snapshots")["items"]) == 2


def test_after_the_scrub_no_table_names_the_backer(service):
    service.send(
        [
            event("project", id="p"),
            event("pledge", project_id="p", backer_id=WHO),
            event("group", id="g", members=[WHO]),
        ]
    )
    service.put("backers", WHO, "opt-out")
    service.delete("backers", WHO)
    service.slice()
    scrub(service)
    with closing(sqlite3.connect(service.deployment.settings.data_dir / "crowdrec.db")) as database:
        rows = "\n".join(database.iterdump())
    assert "~erased~" in rows and WHO not in rows


def test_a_list_of_rejected_rows_goes_when_it_names_an_erased_backer(service, tmp_path):
    (tmp_path / "pledges.csv").write_text(f"backer_id,project_id,amount\nb1,p,5\n{WHO},p,tbc\n")
    rejects = import_paths(service.deployment, [tmp_path / "pledges.csv"]).rejects_path
    for backer, stays in (("someone-else", True), (WHO, False)):
        service.delete("backers", backer)
        scrub(service)
        assert rejects.exists() is stays
