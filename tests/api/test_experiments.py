import pytest
from scipy.stats import binomtest

from tests.harness import event


def test_arms_are_stable_weighted_and_only_for_lists_with_no_model(service):
    service.post("experiments", arms={"default": 3, "trending": 1})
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
    assert set(arms(model="personalrank")) == {"personalrank"}
    service.call("POST", "/v1/experiments", 409, json={"arms": {"default": 1, "crowdrec": 1}})


def test_conversions_are_net_of_cancellations_and_have_intervals(either_service):
    service = either_service
    experiment = service.post("experiments", name="x", arms={"default": 1, "trending": 1})["id"]
    lists = service.post("backers", "recommendations", backer_ids=[f"b{n}" for n in range(60)])["lists"]
    assert len({listed["list_id"] for listed in lists}) == 60
    arm = [listed for listed in lists if listed["model"] == "default"]

    def pledge(listed, **more):
        return event(
            "pledge", project_id="p", backer_id=listed["backer_id"], list_id=listed["list_id"], **more
        )

    service.send([*map(pledge, arm[:5]), pledge(arm[0], amount="9"), pledge(arm[4], state="canceled")])
    default, trending = service.post("experiments", experiment, "stop")["arms"]
    assert (default["backers"], default["converted"], default["pledges"]) == (len(arm), 4, 5)
    assert default["interval"] == pytest.approx(list(binomtest(4, len(arm)).proportion_ci(method="wilson")))
    assert (trending["backers"], trending["rate"]) == (60 - len(arm), 0)
    assert {service.list_for(f"b{n}")["model"] for n in range(10)} == {"default"}


def test_a_read_during_an_experiment_does_no_io(trained, monkeypatch):
    trained.post("experiments", arms={"default": 1, "crowdrec": 1})
    for way in ("reading", "writing"):
        monkeypatch.setattr(trained.deployment.database, way, None)
    assert all(len(trained.list_for(f"b{n}", reasons=True)["items"]) == 10 for n in range(1, 10))
