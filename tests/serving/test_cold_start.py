"""What happens between refits."""

import pytest

from tests.harness import event, ids


def rank(service, backer, project, model):
    return ids(service.list_for(backer, limit=1000, model=model)).index(project)


@pytest.mark.parametrize("model", ["default", "crowdrec"])
@pytest.mark.parametrize("shared", ["category", "creator_id", "location"])
def test_a_new_campaign_reaches_fans_of_its_category_creator_and_place(trained, model, shared):
    liked = trained.get("projects", ids(trained.get("trending"))[0])
    trained.put("backers", "fan", location=liked["location"])
    trained.pledge("fan", liked["id"])
    # Eq. 5.13 counts a place through the category's share of the pledges made there.
    plain = {"launched_at": trained.time(), "category": liked["category"] if shared == "location" else None}
    trained.put("projects", "a-plain", **plain)
    trained.put("projects", "z-akin", **plain | {shared: liked[shared]})
    assert rank(trained, "fan", "z-akin", model) < rank(trained, "fan", "a-plain", model)


@pytest.mark.parametrize("model", ["default", "crowdrec", "trending"])
def test_a_new_campaign_gains_from_its_first_backers(trained, model):
    trained.put("projects", "new", launched_at=trained.time())
    before = rank(trained, "b1", "new", model)
    trained.send(event("pledge", project_id="new", backer_id=f"early{n}") for n in range(30))
    trained.slice()
    assert rank(trained, "b1", "new", model) < before / 2


@pytest.mark.parametrize("model", ["default", "personalrank", "crowdrec"])
def test_a_first_pledge_shapes_the_next_list_and_its_cancellation_undoes_that(trained, model):
    unknown = trained.list_for("newcomer", model=model)["items"]
    project = ids(trained.get("trending", limit=40))[-1]
    trained.pledge("newcomer", project)
    shaped = trained.list_for("newcomer", model=model)
    assert {item["source"] for item in shaped["items"]} == {model}
    assert ids(shaped) != [item["project_id"] for item in unknown]
    trained.pledge("newcomer", project, state="canceled")
    assert trained.list_for("newcomer", model=model)["items"] == unknown


def test_cancelling_a_pledge_that_the_snapshot_holds_takes_effect_at_once(trained):
    pledges = trained.get("backers", "b1", "data")["pledges"]
    trained.send(event("pledge", **pledge | {"state": "canceled", "updated_at": None}) for pledge in pledges)
    assert trained.list_for("b1", model="crowdrec")["items"] == trained.get("trending")["items"]


@pytest.mark.parametrize("model", ["default", "crowdrec"])
def test_a_member_leaving_a_group_takes_effect_at_once(trained, model):
    trained.put("groups", "club", members=["b1", "b2", "b3"])
    trained.train()
    before = trained.get("groups", "club", "recommendations", model=model)["items"]
    trained.delete("groups", "club", "members", "b3")
    after = trained.get("groups", "club", "recommendations", model=model)["items"]
    assert (
        before
        != after
        == trained.post("groups", "recommendations", members=["b1", "b2"], model=model)["items"]
    )
