"""Content shapes every list from the moment that it is written."""

import pytest

from tests.harness import event, ids

CLIENT = {
    "title": "A light Ethereum client",
    "description": "<p>It syncs the <b>beacon chain</b> on a node.</p>",
}
AUDIT = {"title": "Firmware audit", "description": "We review the bootloader of the hardware keys."}
CONTENTS = {
    "words": (CLIENT, AUDIT),
    "tags": ({"tags": ["ethereum", "client"]}, {"tags": ["firmware", "audit"]}),
    "japanese": ({"description": "家族で遊べるボードゲーム"}, {"description": "有機野菜の農園を広げたい"}),
    "embeddings": ({"embedding": [0.9, 0.1, 0.4] * 40}, {"embedding": [0.1, 0.9, 0.4] * 40}),
}


def launch(service, contents, age):
    service.send(event("project", id=f"{age}{n}", category="Tech", **one) for n, one in enumerate(contents))


def kinds(item):
    return {reason["kind"] for reason in item["reasons"]}


@pytest.mark.parametrize(("content", "fitted"), [*((name, False) for name in CONTENTS), ("words", True)])
def test_two_new_campaigns_in_one_category_differ(service, content, fitted):
    launch(service, CONTENTS[content], "old")
    for n in (0, 1):
        service.pledge(f"fan{n}", f"old{n}")
        service.put("groups", f"club{n}", members=[])
        service.put("pledges", f"choice{n}", group_id=f"club{n}", project_id=f"old{n}")
    if fitted:
        service.train()
    launch(service, CONTENTS[content], "new")
    for n in (0, 1):
        lists = (
            service.list_for(f"fan{n}", reasons=True),
            service.post("visitors", "recommendations", viewed=[f"old{n}"], reasons=True),
            service.get("groups", f"club{n}", "recommendations", reasons=True),
            service.get("projects", f"old{n}", "similar", reasons=True),
        )
        for listed in lists:
            first, second = (item for item in listed["items"] if item["project_id"].startswith("new"))
            assert first["project_id"] == f"new{n}" and first["score"] > second["score"]
            assert "text" in kinds(first)
        together = service.post("groups", "recommendations", members=[f"fan{n}"], reasons=True)
        assert ids(together).index(f"new{n}") < ids(together).index(f"new{1 - n}")
        assert not any(
            "text" in kinds(item) for item in together["items"]
        )  # it would tell of a member's pledge
        assert ids(service.get("projects", f"new{n}", "similar"))[0] == f"old{n}"
        assert service.get("projects", f"new{n}", "audience")["items"][0]["backer_id"] == f"fan{n}"


def test_an_edit_counts_at_once_and_a_restart_gives_the_same_scores(either_service):
    service = either_service
    launch(service, (CLIENT, AUDIT, {"title": "Untitled"}, {}), "p")
    service.pledge("fan", "p0")
    service.train()
    service.put("projects", "p2", category="Tech", description=CLIENT["description"] + "x " * 400_000)
    service.put("projects", "p3", category="Tech", **AUDIT)
    edited = service.list_for("fan")
    assert ids(edited)[0] == "p2"
    service.restart()
    assert service.list_for("fan")["items"] == edited["items"]
    service.put("projects", "p2", category="Tech")
    assert not any("text" in kinds(item) for item in service.list_for("fan", reasons=True)["items"])


def test_a_new_campaign_reaches_the_backers_of_its_theme(trained):
    liked = trained.get("projects", "p1")
    other = next(
        one for n in range(2, 99) if (one := trained.get("projects", f"p{n}"))["tags"][0] != liked["tags"][0]
    )
    trained.pledge("fan", "p1")
    for name, source in (("a-other", other), ("m-blank", {}), ("z-akin", liked)):
        trained.put("projects", name, description=source.get("description"), tags=source.get("tags"))
    ranked = trained.post("rerank", backer_id="fan", project_ids=["a-other", "m-blank", "z-akin"])
    assert ids(ranked)[0] == "z-akin"
