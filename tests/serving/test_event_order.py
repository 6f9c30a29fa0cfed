"""Webhooks come late, twice and out of order."""

import random
import shutil
from itertools import compress, groupby

import numpy as np
import pytest

from app.data.candidates import candidates_of
from app.serving.campaigns import counted_status
from app.settings import Settings
from app.store.sql import status_queries
from app.store.sql.extract import read_extract
from tests.harness import DAY, HOUR, Service, event, ids, path

PROJECTS, BACKERS, GROUPS = [f"p{n}" for n in range(595, 604)], [f"b{n}" for n in range(1, 7)], ["g1", "gnew"]
PLEDGES = [f"{kind}{n}" for n in range(1, 13) for kind in ("x", "new")]
VISITORS = ["v1", "v2", "b7", "v3"]  # one is in the snapshot


def random_event(chance, service):
    pick, when = chance.choice, service.time(chance.randrange(-3, 1) * HOUR + 1)  # few times, so many ties
    kind = pick(["project"] * 3 + ["pledge"] * 8 + ["backer", "group"])
    if kind == "backer":
        return event(kind, id=pick(BACKERS), location=pick(["Oslo", "Demoville", None]), updated_at=when)
    if kind == "group":
        return event(
            kind, id=pick(GROUPS), members=chance.sample(BACKERS, chance.randrange(4)), updated_at=when
        )
    if kind == "project":
        about = {
            "state": pick(["live"] * 5 + ["suspended", "draft"]),
            "category": pick(["Games", "Brand new", None]),
            "creator_id": pick(["b1", "c1", None]),
            "goal": pick(["100", "0", None]),
            "currency": pick(["EUR", None]),
            "pledged": pick([None, None, "30"]),
            "deadline": pick([None, service.time(DAY), service.time(20)]),
            "rewards": pick([[], [{"id": "r", "limit": 2}], [{"id": "r", "limit": 3, "claimed": 2}]]),
        }
        return event(kind, id=pick(PROJECTS), updated_at=when, **about)
    number = chance.randrange(len(PLEDGES))
    backer, group = pick([pick(BACKERS)] * 2 + [None]), pick([None] * 2 + [pick(GROUPS)])
    about = {
        "project_id": pick(PROJECTS),
        "amount": pick(["0.1", "25", None]),
        "currency": pick([None, None, "EUR", "USD"]),
        "reward_id": pick(["r", None]),
        "state": pick(["active"] * 3 + ["canceled", "refunded"]),
        "converted_amount": pick([None, None, "20"]),
        "created_at": pick([None, service.time(-(3 + number % 3) * HOUR)]) if number % 2 else None,
    }
    return event(kind, id=PLEDGES[number], backer_id=backer, group_id=group, updated_at=when, **about)


def random_log(chance, service):
    """Writes, some under visitors' ids, with dated deletes and with chains of merges."""
    log, deletable = [], {"project": PROJECTS[::2], "pledge": PLEDGES[::3], "group": GROUPS}
    for number in range(80):
        data = (one := random_event(chance, service))["data"]
        if one["type"] == "pledge" and data["id"] in deletable["pledge"]:
            data["created_at"] = service.time(-5 * HOUR)  # or else it would count from its return
        if chance.random() < 0.3:
            field = {"backer": "id", "group": "members", "project": "creator_id"}.get(
                one["type"], "backer_id"
            )
            data[field] = (
                [*data[field], chance.choice(VISITORS)] if field == "members" else chance.choice(VISITORS)
            )
            # A tie between versions that name different people goes by the ids that they have at the time.
            data["updated_at"] = service.time(-chance.randrange(3) * HOUR - number - 1)
        log.append(one)
    for _ in range(6):
        seen = {"backer_id": chance.choice(VISITORS + BACKERS), "project_id": chance.choice(PROJECTS)}
        log.append(event("interaction", **seen, kind="view", created_at=service.time(-chance.randrange(3))))
        log.append(
            ("PUT", path("backers", chance.choice(VISITORS), "dismissals", chance.choice(PROJECTS)), {})
        )
    for kind in chance.choices(list(deletable), [2, 3, 1], k=12):
        when = {"deleted_at": service.time(chance.randrange(-3, 1) * HOUR + chance.randrange(2))}
        log.append(("DELETE", path(f"{kind}s", chance.choice(deletable[kind])), {"params": when}))
    for at, visitor in enumerate(VISITORS):
        into = chance.choice(VISITORS[at + 1 :] + BACKERS[:2])
        log.append(("POST", path("backers", into, "merge"), {"json": {"from": visitor}}))
    return log


def send(service, log):
    for are_events, run in groupby(log, lambda one: isinstance(one, dict)):
        if are_events:
            service.send(run)
        else:
            for method, url, options in run:
                service.call(method, url, **options)


def deliver(service, log, chance):
    """Shuffled, partly twice, in batches of any size, with slices between some."""
    waiting = log + chance.sample(log, len(log) // 3)
    chance.shuffle(waiting)
    while waiting:
        size = chance.choice([1, 2, 5, 20])
        send(service, waiting[:size])
        del waiting[:size]
        if chance.random() < 0.5:
            service.slice()
    service.slice()


def stored(service):
    named = {"projects": PROJECTS, "pledges": PLEDGES, "backers": BACKERS, "groups": GROUPS}
    replies = {
        (kind, name): service.client.get(f"/v1/{kind}/{name}") for kind in named for name in named[kind]
    }
    # Whom a tombstone names depends on the version that the delete found.
    exported = {name: service.get("backers", name, "data") | {"deleted_ids": None} for name in BACKERS[:2]}
    return exported | {
        key: reply.json() if reply.is_success else reply.status_code for key, reply in replies.items()
    }


def lists(service):
    asked = [("backers", name) for name in BACKERS + VISITORS[1:3]] + [("groups", name) for name in GROUPS]
    models = ("default", "personalrank", "crowdrec")
    return [
        ids(service.get(*who, "recommendations", model=model, limit=30)) for who in asked for model in models
    ]


@pytest.mark.parametrize("seed", range(3))
def test_any_delivery_gives_the_same_state_and_lists(synthetic_folder, tmp_path, seed):
    outcomes = []
    for delivery in range(3):
        shutil.copytree(synthetic_folder, folder := tmp_path / str(delivery))
        with Service(Settings(data_dir=folder)) as service:
            service.now += 4 * HOUR  # so that the log is newer than the imported records
            service.slice()
            deliver(service, random_log(random.Random(seed), service), random.Random(delivery))
            outcomes.append((stored(service), lists(service)))
            service.restart()
            assert lists(service) == outcomes[-1][1]
    for records, listed in outcomes[1:]:
        for key, record in records.items():
            assert record == outcomes[0][0][key], key
        assert listed == outcomes[0][1]


def assert_a_fit_sees_the_served_status(service):
    with service.deployment.database.reading() as connection:
        extract = read_extract(connection)
    state = service.updater.context().state
    served = state.candidates
    rows = [
        extract.names.projects.row(project_id) for project_id in compress(state.index.ids, served.is_open)
    ]
    fitted = candidates_of(extract.dataset, np.array(rows, np.int32), served.now, served.params)
    for part in ("sigma", "backers", "weighted_backers", "momentum"):
        assert getattr(fitted, part) == pytest.approx(getattr(served, part)[..., served.is_open], abs=1e-5)


@pytest.mark.parametrize("seed", [0, 2])
def test_incremental_status_equals_a_count_from_nothing(either_service, seed, monkeypatch):
    monkeypatch.setattr(status_queries, "MANY_PLEDGES", seed * 3)  # some backers pass for a shared id
    service, chance, compared = either_service, random.Random(seed), 0
    for step in range(40):
        service.send(random_event(chance, service) for _ in range(chance.choice([0, 1, 3, 12])))
        if step % 3 == 0:
            service.delete(
                *chance.choice(
                    [("projects", chance.choice(PROJECTS[:3])), *[("pledges", chance.choice(PLEDGES))] * 3]
                )
            )
        if step in (12, 20):
            service.post("backers", "b2", "merge", **{"from": f"b{step // 4}"})
        if step == 25:
            service.delete("backers", "b2")
        service.now += chance.choice([0, 7, HOUR])
        service.slice()
        sliced = {
            item["project_id"]: item
            for item in service.post("projects", "status", project_ids=PROJECTS)["items"]
        }
        for project in (
            item["id"] for item in service.post("projects", "lookup", project_ids=PROJECTS)["items"]
        ):
            is_open, counted = counted_status(service.deployment, project)
            assert is_open == (project in sliced)
            if found := sliced.get(project):
                compared += 1
                assert list(found["momentum"].values()) == pytest.approx(counted.momentum, abs=1e-9)
                for part in ("sigma", "funded", "pledged", "currency", "left_out", "sold_out", "backers"):
                    assert found[part] == getattr(counted, part)
        assert_a_fit_sees_the_served_status(service)
    assert compared > 50
