import pytest

from app.settings import Settings
from app.store.sql import slices
from tests.harness import DAY, HOUR, Service, path


def status(service, project="p"):
    service.slice()
    return service.get("projects", project, "status")


def test_sigma_follows_funding_and_sell_outs(either_service):
    service = either_service
    tiers = [{"id": "one", "limit": 1}, {"id": "many", "limit": 9}, {"id": "unlimited"}]
    service.put("projects", "p", goal="100", currency="EUR", rewards=tiers)
    assert status(service)["sigma"] == pytest.approx(0.5)
    service.pledge("a", "p", amount="40", reward_id="one")
    assert status(service)["sigma"] == pytest.approx(0.9 * 0.75)
    service.pledge("b", "p", amount="60")
    assert status(service)["sigma"] == pytest.approx(0.5 * 0.75)
    service.pledge("a", "p", amount="40", reward_id="one", state="canceled")
    service.pledge("b", "p", amount="60", state="refunded")
    assert [status(service)[part] for part in ("sigma", "pledged", "sold_out", "backers")] == [
        0.5,
        "0",
        0,
        1,
    ]


def test_money_is_exact_and_other_currencies_never_count(service):
    service.put("projects", "p", goal="1", currency="kwd")
    for backer, amount, currency in (
        ("a", "0.1", None),
        ("b", "0.2", "KWD"),
        ("c", "0.001", None),
        ("d", "900", "JPY"),
    ):
        service.pledge(backer, "p", amount=amount, currency=currency)
    assert (status(service)["pledged"], status(service)["backers"]) == ("0.301", 4)


def test_the_platforms_total_wins_and_later_pledges_count_on_top(service):
    service.pledge("a", "p", amount="10", created_at=service.time(-2 * HOUR))
    service.put("projects", "p", goal="1000", pledged="500", updated_at=service.time(-HOUR))
    assert status(service)["pledged"] == "500"
    service.pledge("b", "p", amount="25", created_at=service.time(-1))
    assert status(service)["pledged"] == "525"


def test_momentum_halves_with_time_alone_and_an_old_pledge_adds_little(service):
    service.put("projects", "p")
    service.pledge("a", "p")
    service.pledge("late", "p", created_at=service.time(-300 * DAY))
    assert status(service)["momentum"]["day"] == pytest.approx(1)
    service.now += DAY
    assert status(service)["momentum"] == pytest.approx(
        {"six_hours": 1 / 16, "day": 1 / 2, "week": 2 ** (-1 / 7)}
    )
    assert status(service)["as_of"] == service.time()


def test_the_clock_alone_launches_and_ends_a_campaign_and_a_quiet_slice_is_empty(either_service):
    service = either_service
    service.put("projects", "p", launched_at=service.time(HOUR), deadline=service.time(3 * HOUR))
    for expected_open, changed in ((False, False), (True, True), (True, False), (False, True)):
        assert status(service)["open"] is expected_open
        assert service.post("projects", "status", project_ids=["p"])["missing"] == (
            [] if expected_open else ["p"]
        )
        with service.deployment.database.reading() as connection:
            assert bool(slices.slices_after(connection, 0)[-1].changes) is changed
        service.now += HOUR
    service.call("GET", path("projects", "unknown", "status"), 404)


def test_with_no_goal_sigma_is_as_in_the_first_release_and_its_whole_formula_can_be_set(service, tmp_path):
    service.put("projects", "p")
    assert status(service)["sigma"] == pytest.approx(0.55)
    constants = {"sigma_floor": 0.05, "sigma_neutral_funding": 0.5, "sigma_reached_funding": 1}
    with Service(Settings(data_dir=tmp_path / "other", **constants)) as other:
        for goal, expected in ((None, 0.55), ("100", 0.45), ("10", 1.05)):
            other.put("projects", "p", goal=goal, pledged="40")
            assert status(other)["sigma"] == pytest.approx(expected)
