"""What counts as a new backer, and what money counts."""

import pytest

from app.data.candidates import candidates_of, funding_of
from app.data.splits import open_rows, split_at
from app.data.status import StatusParams
from app.importer.run import import_paths
from app.settings import Settings
from app.store.sql.extract import read_extract
from tests.harness import DAY, HOUR, Service, event, ids

BACKERS = [f"b{number}" for number in range(1, 400, 2)]


def status(service, project="p"):
    service.slice()
    return service.get("projects", project, "status")


def dataset_of(service):
    with service.deployment.database.reading() as connection:
        return read_extract(connection).dataset


@pytest.mark.parametrize("state", ["active", "refunded"])
def test_an_update_does_not_make_an_old_pledge_new(either_service, tmp_path, state):
    service, then = either_service, either_service.time(-20 * DAY)
    service.put("projects", "p")
    service.pledge("created", "p", created_at=then, updated_at=then)
    service.pledge("updated", "p", updated_at=then)
    (file := tmp_path / "pledges.csv").write_text("id,backer_id,project_id\nimported>p,imported,p\n")
    import_paths(service.deployment, [file])
    service.now += 1
    for backer in ("created", "updated", "imported", "overtaken"):
        service.pledge(backer, "p", amount="5", state=state, updated_at=service.time())
    assert service.pledge("overtaken", "p", updated_at=then)["outcome"] == "stale"
    assert status(service)["momentum"]["day"] < 1e-5


def test_a_renewal_adds_money_and_no_backer(service):
    service.put("projects", "p")
    months = (service.time(-30 * DAY * month) for month in (2, 1, 0))
    service.send(event("pledge", project_id="p", backer_id="b", amount="5", created_at=at) for at in months)
    found = status(service)
    assert (found["pledged"], found["backers"]) == ("15", 1)
    assert found["momentum"]["week"] == pytest.approx(2 ** (-60 / 7))


@pytest.mark.parametrize("currency", [None, "XTS"])
def test_a_pledge_weighs_by_its_share_of_the_usual_amount_until_it_is_refunded(either_service, currency):
    service = either_service
    service.send(event("project", id=name, currency="EUR") for name in "pqrs")
    service.send(event("pledge", project_id=name, backer_id="b", amount="32") for name in "qrs")
    service.send(
        event("pledge", id=number, project_id="p", backer_id=number, amount="0.4", currency=currency)
        for number in range(400)
    )
    assert status(service)["momentum"]["day"] == pytest.approx(1)
    service.pledge("large", "p", amount="5000")
    assert status(service)["momentum"]["day"] == pytest.approx(2)
    service.pledge("large", "p", amount="5000", state="refunded")
    assert status(service)["momentum"]["day"] == pytest.approx(1)


def top_ten_share(service, project, model):
    lists = service.post("backers", "recommendations", backer_ids=[*BACKERS, "nobody"], model=model)["lists"]
    return sum(project in ids(listed) for listed in lists) / len(lists)


@pytest.mark.parametrize("attack", ["tiny", "refunded", "tiny beside the leaders"])
def test_forty_new_accounts_cannot_buy_the_top_ten(trained, attack):
    trained.slice()
    ranking = ids(trained.get("trending", limit=150))
    target, amount = ranking[100], "50" if attack == "refunded" else "0.01"
    projects = [target, *ranking[:3]] if attack == "tiny beside the leaders" else [target]
    pledges = [
        {"id": f"{number}{project}", "project_id": project, "backer_id": f"new{number}", "amount": amount}
        for number in range(40)
        for project in projects
    ]
    trained.send(event("pledge", **pledge) for pledge in pledges)
    if attack == "refunded":
        trained.slice()
        assert top_ten_share(trained, target, "default") > 0.5
        trained.send(event("pledge", **pledge, state="refunded") for pledge in pledges)
    for step in (trained.slice, trained.train):
        step()
        shares = {
            model: top_ten_share(trained, target, model) for model in ("default", "crowdrec", "trending")
        }
        assert max(shares.values()) < 0.15, shares


def test_a_project_with_no_currency_takes_its_pledges_and_other_money_shows(either_service):
    service = either_service
    service.put("projects", "p", goal="100")
    service.pledge("a", "p", amount="30", currency="USD")
    service.pledge("b", "p", amount="10", currency="usd")
    service.pledge("c", "p", amount="900", currency="JPY")
    parts = "pledged", "currency", "left_out"
    assert [status(service)[part] for part in parts] == ["40", "USD", {"JPY": "900"}]
    service.pledge("c", "p", amount="900", currency="JPY", converted_amount="6.10")
    assert [status(service)[part] for part in parts] == ["46.1", "USD", {}]
    assert funding_of(dataset_of(service))[0] == pytest.approx([0.461])
    service.put("projects", "p", goal="100", currency="EUR")
    assert [status(service)[part] for part in parts] == ["6.1", "EUR", {"USD": "40"}]


def test_a_fit_honours_the_platforms_totals_but_not_before_their_time(service):
    tiers = [{"id": "r", "limit": 5, "claimed": 4}]
    service.pledge("a", "p", amount="10", created_at=service.time(-3 * HOUR))
    service.put("projects", "p", goal="100", pledged="60", rewards=tiers, updated_at=service.time(-HOUR))
    service.pledge("b", "p", amount="20", reward_id="r")
    dataset, params = dataset_of(service), StatusParams()
    rows = open_rows(dataset, service.now)
    assert candidates_of(dataset, rows, service.now, params).sigma == pytest.approx([1.3 * 0.5])
    assert status(service)["sigma"] == pytest.approx(1.3 * 0.5)
    for hours, expected in ((0.5, 1.1), (2, 0.6)):
        cutoff = service.now - hours * HOUR
        assert split_at(dataset, rows, cutoff, service.now, params).candidates.sigma == pytest.approx(
            [expected]
        )


def test_the_sigma_settings_apply_to_ended_projects_too(tmp_path):
    with Service(Settings(data_dir=tmp_path, sigma_floor=0.3)) as service:
        service.put("projects", "ended", goal="100", state="failed")
        service.pledge("a", "ended", amount="10")
        service.train()
        assert service.updater.view.snapshot.models.topics.sigma == pytest.approx([0.4])
