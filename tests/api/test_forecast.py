from dataclasses import astuple

import numpy as np
import pytest

from app.data.funding import has_target
from app.models.forecast.fitting import fit_forecast
from app.settings import Settings
from app.store.sql.extract import read_extract
from tests.funding import campaigns, events_of, history_of
from tests.harness import DAY, HOUR, START, Service, event, ids, path

DATA = campaigns(70, 100)


def send_all(service, events):
    events = list(events)
    for first in range(0, len(events), 1_000):
        service.send(events[first : first + 1_000])


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    with Service(Settings(data_dir=tmp_path_factory.mktemp("forecast"))) as service:
        send_all(service, events_of(DATA, refunds=True))
        service.train()
        yield service


def forecast(service, project="p"):
    service.slice()
    return service.get("projects", project, "forecast")


def test_the_service_says_what_the_model_says_of_the_same_history(fitted):
    history = fitted.deployment.read(read_extract).funding()
    projects, model = history.projects, fit_forecast(history, START)
    rows = np.flatnonzero(has_target(projects, slice(None)) & (projects.closes > START)).astype(np.int32)
    funding, asked = history.at(rows, np.full((len(rows), 1), START)), [f"p{row:04}" for row in rows]
    answer = fitted.post("projects", "forecast", project_ids=[*asked, "nobody", asked[0]])
    assert ([item["project_id"] for item in answer["items"]], answer["missing"]) == (asked, ["nobody"])
    finals = model.final_funded(projects, funding) * projects.goal[rows, None]
    for item, chance, final in zip(
        answer["items"], model.probability(projects, funding), finals, strict=True
    ):
        assert item["probability"] == pytest.approx(chance, abs=1e-4)
        assert list(map(float, item["pledged"].values())) == pytest.approx(final, abs=0.02)
        assert (item["learned_from"], item["similar"]["campaigns"]) == (model.learned_from, 30)
    assert answer["items"][0] == fitted.get("projects", asked[0], "forecast")


def test_refunding_failed_campaigns_does_not_change_what_they_teach(either_service):
    data = campaigns(8, 100)
    send_all(either_service, events_of(data, refunds=True))
    stored, rows = either_service.deployment.read(read_extract), np.arange(8, dtype=np.int32)
    times = np.minimum(data.projects.opens[:, None] + np.array([5, 20, 40]) * DAY, START)
    assert len(stored.withdrawn.time) > 5
    found, expected = stored.funding().at(rows, times), history_of(data).at(rows, times)
    np.testing.assert_allclose(astuple(found), astuple(expected), atol=1e-6)


def test_where_filters_by_the_same_probability(fitted):
    every = ids(fitted.get("trending", limit=100))
    items = fitted.post("projects", "forecast", project_ids=every)["items"]
    likely = [item["project_id"] for item in items if item["probability"] >= 0.3]
    assert 0 < len(likely) < len(every)
    assert ids(fitted.get("trending", limit=100, where="success_probability>=0.3")) == likely


def test_before_any_fit_it_follows_pledges_and_the_clock_from_the_defaults(service):
    service.put("projects", "p", goal="1000", launched_at=service.time(), deadline=service.time(20 * DAY))
    first = forecast(service)
    assert (first["probability"], first["needed"], first["needed_per_day"]) == (0.5, "1000", "50")
    assert (first["learned_from"], first["similar"], first["reason"]) == (0, None, None)
    service.now += 10 * DAY
    quiet = forecast(service)["probability"]
    service.pledge("a", "p", amount="400")
    backed = forecast(service)
    assert quiet < 0.5 < backed["probability"]
    assert (backed["needed"], backed["needed_per_day"]) == ("600", "60")
    service.now += 10 * DAY - HOUR
    assert forecast(service)["needed_per_day"] == "600"
    service.pledge("b", "p", amount="700")
    reached = forecast(service)
    assert (reached["needed"], reached["probability"] > 0.99) == ("0", True)
    assert float(reached["pledged"]["low"]) >= 1100


def test_it_says_why_there_is_no_forecast(service):
    whole = {"goal": "0.0005", "deadline": service.time(9 * DAY)}
    projects = {
        "no_goal": (whole | {"goal": "0"}, "no_goal"),
        "no_deadline": (whole | {"deadline": None}, "no_deadline"),
        "over": (whole | {"deadline": service.time(-1)}, "not_open"),
        "draft": (whole | {"state": "draft"}, "not_open"),
        "scheduled": (whole | {"launched_at": service.time(4 * DAY)}, None),
        "no_launch": (whole, None),
    }
    for project, (record, reason) in projects.items():
        service.put("projects", project, **record)
        found = service.get("projects", project, "forecast")
        assert found["reason"] == reason
        assert (found["probability"] is None) == (found["pledged"] is None) == (reason is not None)
    assert service.get("projects", "scheduled", "forecast")["needed_per_day"] == "0.0001"
    assert ids(service.get("trending", where="success_probability>=0")) == ["no_launch"]
    assert service.post("projects", "forecast", project_ids=[]) == {"items": [], "missing": []}
    service.call("GET", path("projects", "unknown", "forecast"), 404)


def test_a_shelf_favours_campaigns_in_doubt_but_not_over_what_is_far_more_wanted(service):
    times = {"launched_at": service.time(-20 * DAY), "deadline": service.time(5 * DAY)}
    funding = {
        "hit": (100, 200),
        "funded": (100, 19),
        "hopeless": (10**6, 17),
        "no_goal": (None, 15),
        "close": (200, 5),
    }
    for project, (goal, backers) in funding.items():
        service.put("projects", project, goal=goal, **times)
        service.send(
            event("pledge", project_id=project, backer_id=f"{project}{n}", amount="20")
            for n in range(backers)
        )
    service.slice()
    service.put("shelves", "plain")
    service.put("shelves", "helpful", funding_impact=1)
    service.call("PUT", path("shelves", "wrong"), 422, json={"funding_impact": 1.5})
    for model in ("trending", "default"):
        plain, helpful = (service.list_for("me", shelf=name, model=model) for name in ("plain", "helpful"))
        assert ids(plain) == ids(service.list_for("me", model=model))
        assert ids(plain).index("close") >= 2
        assert ids(helpful) == ["hit", "close", *(one for one in ids(plain) if one not in ("hit", "close"))]
        assert [item["project_id"] for item in helpful["items"] if item["source"] == "boosted"] == ["close"]
