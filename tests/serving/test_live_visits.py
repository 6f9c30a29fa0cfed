"""What other backers just did changes lists with no refit, and every replica agrees."""

import random

import numpy as np

from app.serving import visit_store
from tests.harness import DAY, event, ids


def checkouts(service, name, projects, count=8, **more):
    service.now += 60
    service.send(
        event(
            "pledge",
            id=f"{name}{n}{project}",
            backer_id=f"{name}{n}",
            project_id=project,
            amount="50",
            **more,
        )
        for n in range(count)
        for project in projects
    )
    service.slice()


def test_new_co_backing_reaches_backers_visitors_and_similar_projects(trained):
    trained.send(event("project", id=name, launched_at=trained.time(-9 * DAY)) for name in "abcd")
    checkouts(trained, "x", "ab")
    checkouts(trained, "y", "cd")
    trained.pledge("newcomer", "a", amount="50")
    for listed in (
        trained.list_for("newcomer", reasons=True),
        trained.post("visitors", "recommendations", viewed=["a"], reasons=True),
        trained.get("projects", "a", "similar", reasons=True),
    ):
        first = listed["items"][0]
        assert (first["project_id"], first["source"]) == ("b", listed["model"])
        assert ("backed", "a") in [(reason["kind"], reason["project_id"]) for reason in first["reasons"]]
    checkouts(trained, "x", "ab", state="refunded")
    assert "b" not in ids(trained.list_for("newcomer"))


def test_those_who_opt_out_or_are_erased_link_nothing(service):
    service.send(event("project", id=name) for name in "abc")
    checkouts(service, "x", "ab", count=2)
    assert service.get("projects", "a", "similar")["items"][0]["source"] == "similar"
    service.put("backers", "x0", "opt-out")
    service.delete("backers", "x1")
    service.slice()
    assert service.get("projects", "a", "similar")["items"][0]["source"] == "trending"


def test_renewals_move_no_list(trained):
    trained.send([event("project", id="monthly", launched_at=trained.time(-400 * DAY))])
    checkouts(trained, "old", ["monthly"], count=100, created_at=trained.time(-360 * DAY))
    before = [ids(trained.list_for(backer, limit=150)) for backer in ("b1", "nobody")]
    trained.send(
        event("pledge", id=f"again{n}", backer_id=f"old{n}", project_id="monthly", amount="50")
        for n in range(100)
    )
    trained.slice()
    assert [ids(trained.list_for(backer, limit=150)) for backer in ("b1", "nobody")] == before


def visits(service):
    """By project id: the rows of projects newer than the snapshot may differ between replicas."""
    catalogue = service.updater.view.catalogue
    found = catalogue.state.candidates.visits
    names = np.array(list(map(catalogue.ids.id, found.project_rows)))
    entries = (
        sorted(zip(names[a:b], found.weights[a:b], strict=True))
        for a, b in zip(found.indptr, found.indptr[1:], strict=False)
    )
    return list(zip(found.times, found.history_sizes, entries, strict=True))


def test_a_replica_that_followed_and_one_that_has_just_started_agree_in_bounded_memory(
    either_service, monkeypatch
):
    monkeypatch.setattr(visit_store, "KEPT_VISITS", 30)
    service, chance = either_service, random.Random(0)
    service.send(event("project", id=f"p{n}") for n in range(15))
    for step in range(24):
        service.now += 1_000
        service.send(
            event(
                "pledge",
                id=f"c{chance.randrange(2_000)}",
                backer_id=f"b{chance.randrange(90)}",
                project_id=f"p{chance.randrange(15)}",
                amount=chance.choice(["25", "25", "3", "0.01"]),
                state=chance.choice(["active"] * 6 + ["refunded", "canceled"]),
                created_at=service.time(-chance.choice([0, 0, 500, 9_000])),
            )
            for _ in range(15)
        )
        service.train() if step == 12 else service.slice()
    followed = visits(service)
    assert len(service.updater.view.catalogue.visit_store._pledges) <= len(followed) == 30
    service.restart()
    assert visits(service)[-20:] == followed[-20:]
