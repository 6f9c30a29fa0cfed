"""Storing interactions, and what each process holds of them. Ranking is in tests/models/ranker."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sqlalchemy import select

from app.domain.records import INTERACTION_KINDS
from app.exporter.dump import dump
from app.importer.run import import_paths
from app.services.interactions import drop_expired
from app.serving import interaction_store
from app.serving.interaction_store import InteractionStore
from app.settings import Settings
from app.store.sql import tables
from tests.harness import DAY, HOUR, Service, event


def did(backer_id, kind, project_id, **more):
    return event("interaction", backer_id=backer_id, project_id=project_id, kind=kind, **more)


def held(store, backer_id):
    events = store.held.index.events(backer_id).tolist()
    return [(INTERACTION_KINDS[kind], store.held.projects.id(project)) for _, project, kind in events]


def stored(service, backer_id):
    return [
        (one["kind"], one["project_id"]) for one in service.get("backers", backer_id, "data")["interactions"]
    ]


def test_sending_one_twice_changes_nothing_with_or_without_a_time(either_service):
    service = either_service
    dated = did("b", "checkout", "p", created_at=service.time(-HOUR), list_id="l1")
    events = [dated, event("project", id="p"), dated, did("b", "view", "p"), did("b", "view", "p")]
    assert service.send(events) == ["created", "created", "duplicate", "created", "duplicate"]
    service.now += 60
    assert set(service.send(events)) == {"duplicate"}
    toggles = [did("b", kind, "p") for kind in ("follow", "follow", "unfollow", "follow")]
    assert service.send(toggles[:3]) + service.send(toggles[3:]) == [
        "created",
        "duplicate",
        "created",
        "created",
    ]
    service.now += HOUR
    assert service.send([did("b", "view", "p")]) == ["created"]
    expected = [(kind, "p") for kind in ("checkout", "view", "follow", "unfollow", "follow", "view")]
    assert held(service.updater.interactions, "b") == stored(service, "b") == expected
    assert service.get("backers", "b", "data")["interactions"][0] == dated["data"]


def test_a_bad_interaction_is_rejected_alone(service):
    events = [
        did("b", "like", "p"),
        did("b", "view", "p", created_at=service.time(HOUR)),
        did("b", "view", "p"),
    ]
    first, second, third = service.post("events", events=events)["results"]
    assert "kind: Input should be 'view'" in first["error"]
    assert "data.created_at" in second["error"] and "ahead of the server's clock" in second["error"]
    assert third == {"id": None, "outcome": "created"}


def test_opt_out_and_erasure_reach_every_replica_even_one_that_slept_through_the_scrub(either_service):
    service = either_service
    service.send(did(backer_id, "view", "p") for backer_id in ("kept", "shy", "gone"))
    ours, asleep = service.updater.interactions, InteractionStore(service.deployment)
    asleep.catch_up()
    service.put("backers", "shy", "opt-out")
    service.delete("backers", "gone")
    assert service.send([did("gone", "view", "q"), did("shy", "view", "q")]) == ["erased", "created"]
    service.now += DAY
    service.task()
    asleep.catch_up()
    for store in ours, asleep:
        assert list(store.held.index.people) == ["kept"]
        assert store.held.index.attention(np.zeros(1, np.int32), service.now)[1, 0] == 0.5
    with service.deployment.database.reading() as connection:
        for table in tables.interactions, tables.rewrites:
            assert "gone" not in repr(connection.execute(select(table)).all())
    service.delete("backers", "shy", "opt-out")
    assert held(ours, "shy") == [("view", "p"), ("view", "q")]


def test_they_expire_from_memory_and_from_sql(either_service):
    service = either_service
    service.send(did(f"b{n}", "view", "p", created_at=service.time(-80 * DAY)) for n in range(1_200))
    service.send([did("b0", "view", "q")])
    service.now += 12 * DAY
    drop_expired(service.deployment, threading.Event())
    service.updater.interactions.catch_up()
    assert list(service.updater.interactions.held.index.people) == ["b0"]
    assert stored(service, "b0") == [("view", "q")]
    service.call("GET", "/v1/backers/b1199/data", 404)


def test_memory_keeps_the_latest_people(service, monkeypatch):
    monkeypatch.setattr(interaction_store, "MOST_BYTES", 20_000)
    service.send(did(f"b{n}", "view", "p", created_at=service.time(-n * HOUR)) for n in range(500))
    for _ in range(2):
        index = service.updater.interactions.held.index
        assert 15_000 < index.size <= 20_000
        assert set(index.people) == {f"b{n}" for n in range(len(index.people))}
        service.restart()


def test_those_ahead_of_the_clock_wait_for_it(service):
    service.now += 3 * DAY
    service.send([did("b", "view", "p", created_at=service.time(-3 * DAY)), did("b", "view", "q")])
    service.now -= 3 * DAY
    service.restart()
    store = service.updater.interactions
    assert held(store, "b") == [("view", "p")]
    service.now += 3 * DAY
    store.catch_up()
    assert held(store, "b") == [("view", "p"), ("view", "q")]


def test_requests_that_share_a_commit_each_get_their_own_outcomes(service):
    service.send(did("b", "view", f"p{n}") for n in range(0, 40, 2))
    with ThreadPoolExecutor(10) as threads:
        found = threads.map(
            lambda n: service.send([did("b", "view", f"p{n}"), did("b", "click", f"p{n}")]), range(40)
        )
    assert list(found) == [["duplicate", "created"], ["created", "created"]] * 20


def test_on_postgresql_neither_kind_of_write_waits_for_the_other(postgres, tmp_path):
    with Service(Settings(data_dir=tmp_path, database_url=postgres.new_database())) as service:
        with service.deployment.write():
            assert service.send([did("b", "view", "p")]) == ["created"]
        with service.deployment.database.writing() as connection:
            connection.execute(select(tables.interaction_head).with_for_update())
            assert service.pledge("b", "p")["outcome"] == "created"
            service.slice()


def test_a_dump_carries_them(service, tmp_path):
    service.send([did("b", "view", "p", list_id="l1"), did("b", "follow", "q")])
    dump(service.deployment, tmp_path / "dump", "csv")
    with Service(Settings(data_dir=tmp_path / "other")) as other:
        for _ in range(2):
            import_paths(other.deployment, [tmp_path / "dump"])
        assert other.get("backers", "b", "data") == service.get("backers", "b", "data")
