import csv
import threading

from sqlalchemy import select

from app.domain.list_ids import GROUP, MARKED_ITEMS, shelf_list, shelf_suffix
from app.domain.options import ListOptions
from app.domain.values import Id, checked
from app.exporter.dump import dump
from app.exporter.lists import Request, export
from app.importer.run import import_paths, undo_import
from app.services.interactions import drop_expired
from app.settings import Settings
from app.store.sql import tables
from tests.harness import DAY, Service, event, ids, path


def fill(service):
    times = {"launched_at": service.time(-DAY), "deadline": service.time(300 * DAY)}
    service.send(event("project", id=f"p{n}", currency="EUR", **times) for n in range(6))
    service.put("shelves", "home", limit=2)
    service.slice()


def total(service, **query):
    found = service.get("shelves", "home", "figures", **query)["total"]
    return *(found[name] for name in ("lists", "impressions", "clicks", "pledges")), {
        one["currency"]: one["total"] for one in found["money"]
    }


def met(service, backer_id, kind, listed):
    fields = {
        "backer_id": backer_id,
        "kind": kind,
        "list_id": listed["list_id"],
        "created_at": service.time(),
    }
    return [event("interaction", project_id=project_id, **fields) for project_id in ids(listed)]


def test_counts_add_up_across_replicas_and_outlive_the_interactions(settings, tmp_path):
    with Service(settings) as one, Service(settings) as two:
        fill(one)
        two.updater.refresh()
        listed, _ = one.list_for("b", shelf="home"), two.list_for("c", shelf="home")
        events = [*met(one, "b", "impression", listed), met(one, "b", "click", listed)[0]]
        for service in (one, two, one):
            service.send([*events, *met(one, "friend", "click", listed), *met(one, "b", "view", listed)])
            service.updater.flush()
        one.pledge("b", ids(listed)[0], amount="7", list_id=listed["list_id"])
        one.now = two.now = one.now + DAY
        one.restart()
        one.post("pages", shelves=["home", {"limit": 1}])
        days = one.get("shelves", "home", "figures", days=3)["days"]
        assert [(day["lists"], day["impressions"], day["clicks"]) for day in days] == [
            (0, 0, 0),
            (2, 2, 1),
            (1, 0, 0),
        ]
        assert days[-1]["day"] == one.time()[:10] and total(two, days=1, until=days[1]["day"])[0] == 2
        dump(one.deployment, tmp_path / "dump")

        one.now += (settings.interaction_days + 2) * DAY
        drop_expired(one.deployment, threading.Event())
        assert one.send(events) == ["created"] * 3
        one.delete("shelves", "home")
        assert total(one, days=366) == (3, 2, 1, 1, {"EUR": "7"})
        one.call("GET", path("shelves", "never", "figures"), 404)
    with Service(Settings(data_dir=tmp_path / "copy"), now=two.now) as copy:
        for _ in range(2):
            import_paths(copy.deployment, [tmp_path / "dump"])
        assert total(copy) == (3, 2, 1, 1, {"EUR": "7"})


def test_a_pledge_counts_only_if_the_list_can_have_led_to_it(either_service):
    service = either_service
    fill(service)
    listed = service.list_for("b", shelf="home")
    (first, second), link = ids(listed), listed["list_id"]
    unlisted = min({f"p{n}" for n in range(6)} - {first, second})
    service.pledge("friend", first, amount=1, list_id=link)
    service.pledge("b", unlisted, amount=1, list_id=link)
    service.put(
        "pledges", "old", backer_id="b", project_id=first, list_id=link, created_at=service.time(-DAY)
    )
    service.put("pledges", "cut", backer_id="friend", project_id=first, list_id=link[:-1])
    assert total(service)[3:] == (0, {})

    service.pledge("b", first, amount="0.1", list_id=link)
    service.pledge("b", first, amount="0.2")  # a later webhook, with no list id
    service.pledge("b", second, amount=5, currency="USD", updated_at=service.time())
    service.pledge("b", second, amount=4, list_id=link, updated_at=service.time(-9))  # and out of order
    assert total(service)[3:] == (2, {"EUR": "0.2", "USD": "5"})
    service.pledge("b", first, amount="0.2", state="refunded")
    service.now += 31 * DAY
    service.put("pledges", "too late", backer_id="b", project_id=first, list_id=link)
    assert total(service, days=40)[3:] == (1, {"USD": "5"})

    service.delete("pledges", "old")
    service.delete("backers", "b")
    kept = service.deployment.read(lambda sql: sql.scalars(select(tables.shelf_pledges.c.pledge_id)).all())
    assert set(kept) <= {f"friend>{first}", "cut"}


def test_visitors_groups_and_digests_are_credited(either_service, tmp_path):
    service = either_service
    fill(service)
    service.put("groups", "g", members=["member"])
    visitor = service.post("visitors", "recommendations", shelf="home", seed="v")
    group, anyone = (
        service.get("groups", "g", "recommendations", shelf="home"),
        service.get("trending", shelf="home"),
    )
    for backer_id, listed in ("b", visitor), ("member", group), ("outsider", group), ("anyone", anyone):
        service.pledge(backer_id, ids(listed)[0], list_id=listed["list_id"])
    assert total(service)[3] == 2
    service.post("backers", "b", "merge", **{"from": "v"})
    service.send(met(service, "b", "click", visitor))
    assert total(service)[:4] == (3, 0, 2, 3)

    request = Request(tmp_path / "digest.csv", ids=["reader"], options=ListOptions(shelf="home"))
    export(service.deployment, request)
    *_, row = csv.DictReader(request.path.read_text().splitlines())
    lines = [
        f"{name},{row['project_id']},{name},{row['list_id']},{service.time()}" for name in ("reader", "other")
    ]
    (tmp_path / "pledges.csv").write_text("\n".join(["id,project_id,backer_id,list_id,created_at", *lines]))
    import_paths(service.deployment, [tmp_path / "pledges.csv"])
    assert total(service)[:4] == (3, 0, 2, 4)
    undo_import(service.deployment)
    assert total(service)[:4] == (3, 0, 2, 3)
    click = f"reader,{row['project_id']},click,{row['list_id']}"
    (tmp_path / "interactions.csv").write_text(f"backer_id,project_id,kind,list_id\n{click}")
    import_paths(service.deployment, [tmp_path / "interactions.csv"])
    assert total(service)[2] == 3
    undo_import(service.deployment)
    assert total(service)[2] == 2


def test_the_longest_list_id_is_still_an_id():
    suffix = shelf_suffix("é" * 64, 4e9, GROUP + "g", b"\xff" * 10 * MARKED_ITEMS)
    list_id = f"{'e' * 8}.{'a' * 32}.{'0' * 24}{suffix}"
    assert shelf_list(checked(Id, list_id, "list_id")).shelf == "é" * 64
