import random

import pytest
from sqlalchemy import select

from app.data.curve import MAX_POINTS
from app.data.tally import Basis, PledgeFacts, Tally
from app.importer.run import import_paths
from app.serving.campaigns import status_history
from app.store.sql import slices, tables
from app.store.sql.records import get_projects, get_rewards
from app.store.sql.status_queries import facts_of
from tests.harness import DAY, HOUR, START, event


def curve(service, project="p"):
    return service.get("projects", project, "status", "history")["points"]


def sums(service):
    return [(point["as_of"], point["pledged"]) for point in curve(service)]


def test_a_backfilled_campaign_has_its_money_at_the_pledges_own_times(either_service):
    service = either_service
    service.put("projects", "p", goal="100", launched_at=service.time(-400 * DAY))
    for backer, days in (("b", 30), ("a", 390), ("c", 200)):
        service.pledge(backer, "p", amount="10.10", created_at=service.time(-days * DAY))
        service.slice()
    expected = [(400, "0"), (390, "10.1"), (200, "20.2"), (30, "30.3")]
    assert sums(service) == [(service.time(-days * DAY), total) for days, total in expected]
    assert not service.deployment.read(slices.history, "p")


def test_each_point_is_the_status_that_was_served_at_its_time(service):
    draw, served, sent = random.Random(0), {}, {}
    service.put("projects", "p", goal="300", currency="EUR", rewards=[{"id": "r", "limit": 3}])
    for _ in range(30):
        service.now += draw.randint(1, 30) * HOUR
        if (key := str(draw.randrange(20))) not in sent:
            who = {"backer_id": draw.choice([None, "a", "b", key]), "reward_id": draw.choice([None, "r"])}
            money = {"amount": str(draw.randint(1, 60)), "currency": draw.choice(["EUR", "EUR", "JPY"])}
            sent[key] = {"project_id": "p", "created_at": service.time(), "state": "active", **who, **money}
        elif sent[key]["state"] == "active":
            sent[key]["state"] = draw.choice(["canceled", "refunded"])
        else:
            continue
        service.put("pledges", key, **sent[key], updated_at=service.time())
        service.slice()
        served[service.time()] = service.get("projects", "p", "status")
    points = curve(service)[1:]
    assert [point["as_of"] for point in points] == list(served)
    for point in points:
        status = served[point["as_of"]]
        assert point.pop("momentum") == pytest.approx(status["momentum"], abs=1e-6)
        assert point == {name: status[name] for name in point}


@pytest.mark.parametrize("reports", [False, True])
def test_each_point_is_a_count_from_nothing_of_the_pledges_as_they_then_stood(
    either_service, monkeypatch, reports
):
    monkeypatch.setattr("app.data.curve.MAX_POINTS", 25)
    service, draw, sent = either_service, random.Random(1), []
    tiers = [{"id": "r", "limit": 9, "claimed": 2 if reports else None}, {"id": "s", "limit": 14}]
    totals = {"pledged": "70" if reports else None, "updated_at": service.time(-50 * HOUR)}
    service.put("projects", "p", goal="900", launched_at=service.time(-99 * HOUR), rewards=tiers, **totals)
    for number in range(120):
        made, updated = -draw.randrange(99) * HOUR, -draw.randrange(99) * HOUR
        who = {
            "backer_id": draw.choice([None, "a", "b", f"b{number % 50}"]),
            "group_id": draw.choice([None, "a"]),
        }
        money = {
            "amount": draw.choice([None, "0.1", "1.25", "30"]),
            "currency": draw.choice([None, "EUR", "JPY"]),
        }
        state, tier = draw.choice(["active", "active", "refunded", "canceled"]), draw.choice([None, "r", "s"])
        times = {"created_at": service.time(made), "updated_at": service.time(max(made, updated))}
        sent.append(
            event("pledge", id=number, project_id="p", state=state, reward_id=tier, **who, **money, **times)
        )
    service.send(sent)
    with service.deployment.database.reading() as connection:
        project, tiers = get_projects(connection, ["p"])["p"], get_rewards(connection, ["p"])["p"]
        ends = dict(connection.execute(select(tables.pledges.c.id, tables.pledges.c.updated_at)).all())
        facts = select(tables.pledges.c.id, *facts_of(tables.pledges).values())
        pledges = [(PledgeFacts(*row[1:]), ends[row[0]]) for row in connection.execute(facts)]
    usual = {"EUR": 16.0}
    monkeypatch.setattr("app.store.sql.status_queries.current_usual_amounts", lambda _: usual)
    points = status_history(service.deployment, "p")
    assert len(points) == 25
    for point in points:
        now, totals = point.as_of, (project, tiers)
        if now < project.updated_at:
            totals = project._replace(pledged=None), [tier._replace(claimed=None) for tier in tiers]
        made = [(one, end) for one, end in pledges if one.counted_at <= now]
        stood = [one._replace(state="active") if now < end else one for one, end in made]
        tally = Tally(Basis.of(*totals), None, now).with_backers((), stood, now, usual).with_funds((), stood)
        expected = vars(tally.status(*totals, service.deployment.status_params()))
        for name, value in vars(point).items():
            assert value == (
                pytest.approx(expected[name]) if "momentum" in name or "weighted" in name else expected[name]
            )


def test_reported_totals_keep_their_history_between_the_pledges_before_and_after(service):
    launch = service.time(-9 * DAY)
    service.pledge("a", "p", amount="10", created_at=service.time(-5 * DAY))
    for total in ("50", "80"):
        service.put("projects", "p", launched_at=launch, pledged=total, updated_at=service.time())
        service.slice()
        service.now += DAY
    service.pledge("b", "p", amount="5", created_at=service.time(-HOUR))
    service.slice()
    assert [total for _, total in sums(service)] == ["0", "10", "50", "80", "85"]
    assert sums(service)[-1][0] == service.time(-HOUR)


def test_undated_refunds_count_until_the_end_only_of_a_campaign_that_is_over(service, tmp_path):
    (folder := tmp_path / "files").mkdir()
    ends = (("p", "failed", service.time(-DAY)), ("open", "live", service.time(DAY)))
    (folder / "projects.csv").write_text(
        "id,state,deadline\n" + "".join(",".join(one) + "\n" for one in ends)
    )
    rows = (f"{name},a,7,refunded,{service.time(-2 * DAY)}\n" for name, *_ in ends)
    (folder / "pledges.csv").write_text("project_id,backer_id,amount,state,created_at\n" + "".join(rows))
    import_paths(service.deployment, [folder])
    assert [point["pledged"] for point in curve(service)] == ["7", "0"]
    assert {point["pledged"] for point in curve(service, "open")} == {"0"}


def test_a_curve_stays_bounded_and_keeps_both_ends(service):
    count = MAX_POINTS + 20
    service.put("projects", "p", launched_at=service.time(-DAY))
    service.send(
        event("pledge", project_id="p", backer_id=n, created_at=service.time(-60 * n)) for n in range(count)
    )
    counts = [point["backers"] for point in curve(service)]
    assert (counts[0], counts[-1], len(counts)) == (0, count, MAX_POINTS)
    assert counts == sorted(counts)


def test_stored_totals_stay_bounded_and_keep_both_ends(service, monkeypatch):
    monkeypatch.setattr(slices, "MAX_POINTS", 10)
    for total in range(1, 26):
        service.now = START + 60 * total
        service.put("projects", "p", pledged=str(total))
        service.slice()
    totals = [int(total) for _, total in sums(service)]
    assert (totals[0], totals[-1]) == (1, 25)
    assert totals == sorted(totals)
    assert 5 <= len(service.deployment.read(slices.history, "p")) <= 10
