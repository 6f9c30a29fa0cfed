import csv
import random
from collections import defaultdict
from decimal import Decimal

import pytest
from scipy.stats import binomtest
from sqlalchemy import insert

from app.domain.options import ListOptions
from app.domain.rows import backer_digest
from app.domain.values import micros_at
from app.exporter.lists import Request, export
from app.store.sql import tables
from tests.harness import DAY, HOUR, Service, event, ids, path


def start(service, arms=None, **more):
    return service.post("experiments", arms=arms or {"control": 1, "default": 1}, **more)["id"]


def arm_of(service, backer_id):
    return service.get("backers", backer_id, "arm")["arm"]


def one_in(service, arm, prefix="u"):
    """Without counting anyone as served."""
    running = service.updater.experiment.running
    return next(name for n in range(999) if running.arm_of(name := f"{prefix}{n}").name == arm)


def figures(service, *names):
    arms = service.get("experiments")["items"][0]["arms"]
    return {arm["name"]: tuple(arm[name] for name in names) if names[1:] else arm[names[0]] for arm in arms}


def test_arms_are_stable_weighted_and_only_for_lists_with_no_model(service):
    start(service, {"default": 3, "trending": 1})
    backers = [f"b{n}" for n in range(1000)]

    def arms(**more):
        return [
            listed["model"]
            for listed in service.post("backers", "recommendations", backer_ids=backers, **more)["lists"]
        ]

    first = arms()
    assert 200 < first.count("trending") < 300
    service.restart()
    assert arms() == first
    assert [service.list_for(backer)["model"] for backer in backers[:20]] == first[:20]
    assert [arm_of(service, backer) for backer in backers[:20]] == first[:20]
    assert set(arms(model="personalrank")) == {"personalrank"}
    service.call("POST", "/v1/experiments", 409, json={"arms": {"default": 1, "crowdrec": 1}})


def test_an_experiment_that_could_not_be_served_is_refused(service):
    service.put("shelves", "home")
    for body, cause in [
        ({"arms": {"control": 1, "defualt": 1}}, "defualt is neither"),
        ({"arms": {"control": {"model": "default"}, "default": 1}}, "platform's own"),
        ({"arms": {"control": 1, "b": {"shelf": "home"}}}, "shelves must name"),
        ({"arms": {"control": 1, "b": {"shelf": "hom"}}, "shelves": ["home"]}, "'hom'"),
        ({"arms": {"control": 1, "a.b": {}}}, "pattern"),
    ]:
        assert cause in service.call("POST", "/v1/experiments", 422, json=body)["detail"]
    assert service.get("backers", "b", "arm") == {"experiment_id": None, "arm": None}


def test_the_faults_that_named_false_winners(either_service):
    service = either_service
    start(service, {"default": 1, "trending": 1})
    service.pledge("b0", "earlier")
    lists = service.post("backers", "recommendations", backer_ids=[f"b{n}" for n in range(12)])["lists"]
    for n in range(8):
        service.pledge(f"friend{n}", "p", list_id=lists[0]["list_id"])
    assert sum(figures(service, "backers").values()) == 12
    assert set(figures(service, "converted", "pledges", "rate").values()) <= {(0, 0, 0), (0, 0, None)}

    arm = lists[0]["arm"]
    service.pledge("b0", "p", amount="10", list_id=lists[0]["list_id"])
    service.pledge("b0", "p", amount="12.5")  # a later webhook, with no list id
    size, converted, interval, money = figures(service, "backers", "converted", "interval", "money")[arm]
    assert (converted, money[0]["total"], money[0]["per_backer"]) == (1, "12.5", pytest.approx(12.5 / size))
    assert interval == pytest.approx(list(binomtest(1, size).proportion_ci(method="wilson")))
    assert service.get("experiments")["items"][0]["verdict"]["code"] == "wait"


def test_only_pledges_between_the_first_exposure_and_the_stop_count(either_service):
    service = either_service
    experiment = start(service)
    service.pledge("b", "just before")
    service.now += 0.5
    arm = arm_of(service, "b")
    service.pledge("b", "late webhook", created_at=service.time(-HOUR))
    service.pledge("b", "in whole seconds", created_at=service.time(-0.5), amount=1)
    service.now += DAY
    service.pledge("b", "refunded", amount=2)
    service.now += HOUR
    arm_of(service, "b")
    assert service.post("experiments", experiment, "stop")["verdict"]["code"] == "inconclusive"
    service.pledge("b", "after the stop", amount=4)
    service.pledge("b", "delayed", created_at=service.time(-60), amount=8)
    service.pledge("b", "refunded", amount=2, state="refunded")
    service.pledge("b", "just before", amount=16)
    pledges, money = figures(service, "pledges", "money")[arm]
    assert (pledges, money[0]["total"], arm_of(service, "b")) == (2, "9", None)


def test_two_replicas_count_like_a_ledger(settings):
    """Forwarded links, retries, refunds, merges, opt-outs and erasures, in a random order."""
    rng, first, pledges, owner, gone = random.Random(3), {}, {}, {}, set()
    with Service(settings) as one, Service(settings) as two:
        one.put("projects", "p", currency="EUR")
        start(one, {"control": 2, "default": 1, "trending": 1})
        two.updater.refresh()
        link = None
        for step in range(260):
            one.now = two.now = one.now + 60
            service, name, kind = (
                rng.choice([one, two]),
                f"{rng.choice('bbv')}{rng.randrange(25)}",
                rng.random(),
            )
            person = owner.get(name, name)
            if kind < 0.4:
                listed = service.list_for(name)
                link = listed["list_id"]
                if "arm" in listed:
                    first.setdefault(name, (step, listed["arm"]))
            elif kind < 0.75:
                amount = rng.choice(["0.1", "0.2", "25", "1" + "0" * 20 + ".01"])
                record = {"backer_id": name, "amount": amount, "currency": rng.choice([None, "USD"])}
                pledges[f"x{step}"] = step, record
                for replica in (service, one):
                    replica.put("pledges", f"x{step}", project_id="p", list_id=link, **record)
            elif kind < 0.82 and pledges:
                _, record = pledges.pop(pledge_id := rng.choice(sorted(pledges)))
                service.put("pledges", pledge_id, project_id="p", state="refunded", **record)
            elif kind < 0.98 and name[0] == "v" and name not in owner:
                owner[name] = f"b{rng.randrange(25)}"
                service.post("backers", owner[name], "merge", **{"from": name})
            elif kind >= 0.98 and person[0] == "b":
                gone.add(person)
                service.put("backers", person, "opt-out") if step % 2 else service.delete("backers", person)
            if rng.random() < 0.2:
                service.updater.flush()
                service.updater.refresh()
        two.updater.flush()
        found = figures(one, "backers", "converted", "pledges", "money")
        two.updater.refresh()
        exposed = {}
        for name, when in sorted(first.items(), key=lambda item: item[1]):
            if (person := owner.get(name, name)) not in gone:
                exposed.setdefault(person, when)
        assert {person: arm_of(two, person) for person in exposed} == {k: v[1] for k, v in exposed.items()}
        assert gone and {arm_of(two, person) for person in gone} == {None}
    for arm, (backers, converted, count, money) in found.items():
        theirs = {person: step for person, (step, own) in exposed.items() if own == arm}
        counted = [
            (person, record)
            for step, record in pledges.values()
            if step > theirs.get(person := owner.get(record["backer_id"], record["backer_id"]), 999)
        ]
        cents = defaultdict(int)
        for _, record in counted:
            cents[record["currency"] or "EUR"] += int(Decimal(record["amount"]) * 100)
        assert (backers, converted, count) == (len(theirs), len(dict(counted)), len(counted))
        assert {one["currency"]: Decimal(one["total"]) * 100 for one in money if one["total"] != "0"} == cents


def test_a_winner_is_named_and_a_huge_pledge_is_capped(either_service):
    service, backers = either_service, [f"b{n}" for n in range(600)]
    experiment = start(service)
    lists = service.post("backers", "recommendations", backer_ids=backers)["lists"]
    treated, control = (
        [one["backer_id"] for one in lists if one["arm"] == arm] for arm in ("default", "control")
    )
    amounts = dict.fromkeys(treated[:150] + control[:20], 20) | {control[0]: 10**9}
    service.send(
        event("pledge", project_id="p", backer_id=b, amount=a, currency="usd") for b, a in amounts.items()
    )
    result = service.get("experiments", experiment)
    assert (result["verdict"]["code"], result["verdict"]["winner"]) == ("winner", "default")
    assert "money for each backer in USD" in result["verdict"]["message"]
    base, arm = result["arms"]
    (base_money,), (money,) = base["money"], arm["money"]
    assert (base_money["total"], base_money["cap"], base["difference"]) == ("1000000380", 20, None)
    difference = 150 / len(treated) - 20 / len(control)
    assert arm["difference"]["estimate"] == pytest.approx(difference)
    assert money["difference"]["interval"] == pytest.approx(
        [20 * end for end in arm["difference"]["interval"]]
    )


def test_arms_of_the_wrong_sizes_get_no_verdict(service):
    experiment = start(service)
    running = service.updater.experiment.running
    backers = [name for n in range(600) if running.arm_of(name := f"b{n}").name == "default" or n < 100]
    service.post("backers", "recommendations", backer_ids=backers)
    result = service.get("experiments", experiment)
    assert result["sample_ratio"]["mismatch"] and result["verdict"]["code"] == "sample_ratio_mismatch"


def test_control_gets_nothing_personal_and_an_export_counts_nobody(trained, tmp_path):
    trained.put("shelves", "walk", model="personalrank", rules=[{"type": "pin", "project_id": "p1"}])
    open_ids = ids(trained.get("trending", limit=5))[::-1]
    start(trained)
    control, treated = one_in(trained, "control", "b"), one_in(trained, "default", "b")
    request = Request(tmp_path / "d.csv", ids=[control, treated], options=ListOptions(shelf="walk"))
    export(trained.deployment, request)
    assert {row["backer_id"] for row in csv.DictReader(request.path.read_text().splitlines())} == {treated}
    trained.call("GET", path("backers", control, "recommendations"), 422, params={"cursor": "x"})
    trained.call("GET", path("projects", "none", "similar"), 404, params={"viewer_id": control})
    assert figures(trained, "backers") == {"control": 0, "default": 0}

    def lists_for(name):
        return [
            trained.list_for(name, reasons=True, details=True, new_share=0.5),
            trained.list_for(name, shelf="walk"),
            trained.get("trending", seed=name),
            trained.get("projects", "p1", "similar", viewer_id=name),
            trained.post("visitors", "recommendations", seed=name, viewed=["p1"]),
            *trained.post("pages", backer_id=name, shelves=["walk", {"similar_to": "p1"}])["lists"],
        ]

    assert {(one["model"], one["arm"], len(one["items"])) for one in lists_for(control)} == {
        ("trending", "control", 10),
        ("similar", "control", 10),
    }
    assert {(one["arm"], len(one["items"])) for one in lists_for(treated)} == {("default", 10)}
    assert trained.list_for(treated, shelf="walk")["model"] == "personalrank"
    visitor = one_in(trained, "control")
    reranked = trained.post("rerank", backer_id=visitor, project_ids=[*open_ids, "none"], reasons=True)
    assert (ids(reranked), len(reranked["dropped"])) == (open_ids, 1)
    assert len(trained.list_for(control, model="default")["items"]) == 10
    assert "arm" not in trained.get("trending") and "arm" not in trained.get(
        "groups", "g1", "recommendations"
    )
    assert figures(trained, "backers") == {"control": 2, "default": 1}


def test_a_shelf_variant_replaces_the_tested_shelf_and_no_other(trained):
    for name, limit in ("home", 2), ("wide", 5), ("other", 3):
        trained.put("shelves", name, limit=limit, model="default")
    start(trained, {"now": {}, "wider": {"shelf": "wide", "model": "crowdrec"}}, shelves=["home"])
    now, wider = one_in(trained, "now"), one_in(trained, "wider")
    assert "arm" not in trained.list_for(wider) and "arm" not in trained.list_for(wider, shelf="other")
    assert figures(trained, "backers") == {"now": 0, "wider": 0}
    lists = [trained.list_for(name, shelf="home") for name in (now, wider)]
    lists.append(trained.get("projects", "p1", "similar", shelf="home", seed=wider))
    assert [(one["model"], len(one["items"])) for one in lists] == [
        ("default", 2),
        ("crowdrec", 5),
        ("similar", 5),
    ]
    assert [trained.get("shelves", name, "figures")["total"]["lists"] for name in ("home", "wide")] == [1, 2]
    assert trained.get("experiments")["items"][0]["baseline"] == "now"
    trained.call("DELETE", path("shelves", "wide"), 409)


def test_groups_are_units_of_their_own(either_service):
    service = either_service
    service.put("groups", "g", members=["a", "b"])
    start(service, {"default": 1, "crowdrec": 1}, unit="group")
    arm = service.get("groups", "g", "arm")["arm"]
    assert service.get("groups", "g", "recommendations")["model"] == arm
    assert service.post("groups", "recommendations", members=["a"], seed="g")["arm"] == arm
    assert arm_of(service, "g") is None
    service.pledge("a", "p", group_id="g")
    service.put("pledges", "own", project_id="p", group_id="g")
    service.pledge("g", "p")
    assert figures(service, "backers", "converted", "pledges")[arm] == (1, 1, 2)


def test_backers_whom_the_first_release_served_count_by_list_id(either_service):
    service = either_service
    with service.deployment.write() as write:
        row = (
            "old",
            None,
            {"default": 1, "trending": 1},
            micros_at(service.now - DAY),
            micros_at(service.now - HOUR),
        )
        write.connection.execute(insert(tables.experiments).values(row))
        write.connection.execute(insert(tables.exposures).values(("old", backer_digest("b"), "default")))
    for backer_id, project_id, list_id in (
        ("b", "p", "old.default.1"),
        ("b", "q", None),
        ("c", "p", "old.default.1"),
    ):
        service.pledge(backer_id, project_id, list_id=list_id)
    assert figures(service, "backers", "untimed_backers", "converted", "pledges")["default"] == (1, 1, 1, 1)


def test_a_read_during_an_experiment_does_no_io(trained, monkeypatch):
    trained.put("shelves", "home")
    start(trained, {"default": 1, "crowdrec": 1})
    for way in ("reading", "writing"):
        monkeypatch.setattr(trained.deployment.database, way, None)
    for n in range(1, 10):
        listed = trained.list_for(f"b{n}", reasons=True, shelf="home")
        assert (len(listed["items"]), listed["model"]) == (10, arm_of(trained, f"b{n}"))
