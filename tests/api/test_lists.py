import pytest

from tests.harness import DAY, HOUR, event, ids, path

MODELS = ["default", "personalrank", "crowdrec", "trending"]


def sources(listed):
    return {item["source"] for item in listed["items"]}


def a_regular(service):
    """A backer with several pledges."""
    return next(
        f"b{n}" for n in range(1, 500) if len(service.get("backers", f"b{n}", "data")["pledges"]) >= 4
    )


def every_list(service, backer_id, candidates):
    wide = {"limit": 1000}
    service.put("groups", "solo", members=[backer_id])
    for model in MODELS:
        yield service.list_for(backer_id, model=model, **wide)
        yield service.post("groups", "recommendations", members=[backer_id], model=model, **wide)
        yield service.get("groups", "solo", "recommendations", model=model, **wide)
        yield service.post("rerank", project_ids=candidates, backer_id=backer_id, model=model)
        yield service.post("rerank", project_ids=candidates, group_id="solo", model=model)
        yield service.post("backers", "recommendations", backer_ids=[backer_id], model=model, **wide)[
            "lists"
        ][0]
    yield service.get("projects", "p1", "similar", viewer_id=backer_id, **wide)


@pytest.mark.parametrize("model", MODELS)
def test_an_empty_database_gives_empty_lists(service, model):
    for listed in (
        service.list_for("a", model=model),
        service.post("groups", "recommendations", members=["a"], model=model),
    ):
        assert (listed["items"], listed["model"], listed["snapshot"]) == ([], model, None)


def test_before_training_the_papers_models_fall_back_and_say_so(service):
    service.send([event("project", id=name) for name in "pqr"])
    for backer, project in ("ap", "bq", "cq"):
        service.pledge(backer, project)
    service.slice()
    for model in ("personalrank", "crowdrec"):
        listed = service.list_for("a", model=model)
        assert (ids(listed), sources(listed)) == (["q", "r"], {"trending"})


def test_the_papers_example_orders_g_e_f(service):
    service.send([event("project", id=name) for name in "hgefz"])
    for backer, project in ("Ah", "Bh", "Be", "Ch", "Cg", "Df", "Dg"):
        service.pledge(backer, project)
    service.train()
    listed = service.list_for("A", model="personalrank")
    assert ids(listed) == ["g", "e", "f", "z"]
    assert [item["source"] for item in listed["items"]] == ["personalrank"] * 3 + ["trending"]


@pytest.mark.parametrize("model", MODELS)
def test_an_unknown_backer_or_group_gets_the_list_for_everyone(trained, model):
    """The default has one of its own, which it learned from first visits."""
    expected = trained.post("visitors", "recommendations") if model == "default" else trained.get("trending")
    assert (ids(expected) != ids(trained.get("trending"))) == (model == "default")
    for listed in (
        trained.list_for("nobody", model=model),
        trained.get("groups", "none", "recommendations", model=model),
    ):
        assert (ids(listed), sources(listed)) == (ids(expected), {"trending"})


def test_nothing_suspended_expired_unlaunched_backed_or_owned_is_listed_on_any_path(trained):
    backer = a_regular(trained)
    suspended, expiring, backed, owned, *rest = ids(trained.list_for(backer, limit=1000))
    trained.put("projects", suspended, state="suspended")
    trained.put("projects", expiring, deadline=trained.time(1))
    trained.put("projects", owned, creator_id=backer)
    trained.put("projects", "soon", launched_at=trained.time(HOUR))
    trained.pledge(backer, backed)
    trained.now += 1
    gone = [suspended, expiring, backed, owned, "soon", "never-heard-of"]
    for listed in every_list(trained, backer, gone + rest):
        assert sorted(ids(listed)) == sorted(rest)
    for listed in (
        trained.get("trending", limit=1000),
        trained.post("visitors", "recommendations", limit=1000),
    ):
        assert not {suspended, expiring, "soon"} & set(ids(listed))


@pytest.mark.parametrize("model", MODELS)
def test_recommend_rerank_and_batch_give_one_order(trained, model):
    backers = [f"b{n}" for n in range(1, 30)]
    batch = trained.post("backers", "recommendations", backer_ids=backers, model=model, limit=40)["lists"]
    for backer, batched in zip(backers, batch, strict=True):
        listed = trained.list_for(backer, model=model, limit=40)
        reranked = trained.post("rerank", project_ids=sorted(ids(listed)), backer_id=backer, model=model)
        assert listed["items"] == batched["items"] == reranked["items"]
        scores = [item["score"] for item in listed["items"]]
        assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("eligible", [0, 3, 10, 50])
def test_a_list_is_exactly_as_long_as_it_can_be_with_any_filter(service, eligible):
    about = {"category": "Art", "location": "Oslo", "creator_id": "c", "deadline": service.time(2 * HOUR)}
    names = [f"p{n}" for n in range(200 + eligible)]
    service.send(event("project", id=name, **about) for name in ["seen", *names])
    service.send(event("pledge", project_id=name, backer_id="fan") for name in ["seen", *names[:200]])
    service.pledge("me", "seen")
    service.train()
    filters = [
        {},
        {"category": ["Art", "Film"], "location": "Oslo"},
        {"ending_within_hours": 3, "min_hours_left": 1},
        {"max_per_creator": 1, "max_per_category": 2, "new_share": 0.5},
    ]
    for model in MODELS:
        for chosen in filters:
            listed = ids(service.list_for("me", model=model, exclude=names[:200], **chosen))
            assert len(listed) == len(set(listed) & set(names[200:])) == min(10, eligible)


def test_filters_keep_only_what_they_name_in_the_same_order(trained):
    backer = a_regular(trained)
    projects = [trained.get("projects", name) for name in ids(trained.list_for(backer, limit=1000))]
    category, place, soon = projects[3]["category"], projects[5]["location"], trained.time(10 * DAY)
    for chosen, keeps in (
        ({"category": category}, lambda project: project["category"] == category),
        ({"location": place}, lambda project: project["location"] == place),
        ({"category": "unheard of"}, lambda project: False),
        ({"ending_within_hours": 240}, lambda project: project["deadline"] <= soon),
        ({"min_hours_left": 240}, lambda project: project["deadline"] >= soon),
    ):
        assert (
            ids(trained.list_for(backer, **chosen))
            == [project["id"] for project in projects if keeps(project)][:10]
        )


def test_caps_and_slots_for_new_campaigns_reshape_a_list(trained):
    backer = a_regular(trained)
    capped = [trained.get("projects", name) for name in ids(trained.list_for(backer, max_per_category=1))]
    assert len({project["category"] for project in capped}) == 10
    fresh = [trained.get("projects", name) for name in ids(trained.list_for(backer, new_share=0.8))]
    assert sum(project["launched_at"] >= trained.time(-72 * HOUR) for project in fresh) >= 8


def test_pages_neither_repeat_nor_skip_while_pledges_arrive_and_snapshots_change(trained):
    everything, seen, cursor = ids(trained.list_for("b1", limit=1000)), [], ""
    while cursor is not None:
        page = trained.list_for("b1", limit=40, cursor=cursor)
        seen, cursor = seen + ids(page), page["next_cursor"]
        trained.send(
            event("pledge", project_id=everything[-len(seen) % 50], backer_id=f"n{n}") for n in range(99)
        )
        trained.train() if len(seen) == 40 else trained.slice()
    assert sorted(seen) == sorted(everything)
    assert "cursor" in trained.call("GET", path("trending"), 422, params={"cursor": "?"})["detail"]


def test_paging_ends_at_exactly_a_thousand_items_whatever_the_limit(service):
    service.send(event("project", id=f"p{n}", category=f"c{n % 9}") for n in range(2100))
    service.slice()
    for options in [{"limit": limit} for limit in (37, 300, 500, 999, 1000)] + [
        {"limit": 300, "max_per_category": 2, "new_share": 0.5}
    ]:
        seen, cursor = [], ""
        while cursor is not None:
            page = service.get("trending", cursor=cursor, **options)
            seen, cursor = seen + ids(page), page["next_cursor"]
        assert len(seen) == len(set(seen)) == 1000, options
    service.call("GET", path("trending"), 422, params={"cursor": "A" * 6680})


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("aggregation", ["product", "average", "least_misery"])
def test_member_order_repeats_and_strangers_change_nothing(trained, model, aggregation):
    def ask(members):
        return trained.post(
            "groups", "recommendations", members=members, model=model, aggregation=aggregation
        )

    members = [f"b{n}" for n in range(1, 8)]
    assert ask(members)["items"] == ask([*members[::-1], "b2", "b2"])["items"]
    assert ask([*members, "stranger"])["members"] == {"total": 8, "known": 7}


def test_the_largest_group_is_served_and_a_larger_one_refused(trained):
    members = [f"b{n}" for n in range(1, 5_001)]
    listed = trained.post("groups", "recommendations", members=members, model="crowdrec")
    assert (len(listed["items"]), sources(listed)) == (10, {"crowdrec"})
    trained.call("POST", "/v1/groups/recommendations", 422, json={"members": [*members, "one more"]})


def test_exclude_backed_drops_what_all_or_any_members_backed(service):
    service.send(event("project", id=name) for name in ("both", "one", "ours", "none"))
    for backer, project in (("a", "both"), ("b", "both"), ("a", "one")):
        service.pledge(backer, project)
    service.send(
        [event("group", id="g", members=["a", "b"]), event("pledge", group_id="g", project_id="ours")]
    )
    assert set(ids(service.get("groups", "g", "recommendations"))) == {"one", "none"}
    assert ids(service.get("groups", "g", "recommendations", exclude_backed="any")) == ["none"]


@pytest.mark.parametrize("model", MODELS)
def test_reasons_name_only_what_the_backer_backed_and_a_groups_name_nothing(trained, model):
    backer = a_regular(trained)
    backed = {pledge["project_id"] for pledge in trained.get("backers", backer, "data")["pledges"]}
    listed = trained.list_for(backer, model=model, reasons=True)
    assert ids(listed) == ids(trained.list_for(backer, model=model))
    assert listed["items"][0]["reasons"]
    assert {reason["project_id"] for item in listed["items"] for reason in item["reasons"]} <= backed | {None}
    group = trained.post("groups", "recommendations", members=[backer, "b1"], model=model, reasons=True)
    for reason in (reason for item in group["items"] for reason in item["reasons"]):
        assert reason["project_id"] is None
        assert reason["kind"] not in ("backed", "creator", "place")


def test_a_visitor_gets_what_a_backer_of_the_viewed_projects_would(trained):
    viewed = ids(trained.get("trending", limit=30))[-2:]
    listed = trained.post("visitors", "recommendations", viewed=[*viewed, "unknown"])
    for project in viewed:
        trained.pledge("newcomer", project)
    assert listed["items"] == trained.list_for("newcomer")["items"]
    assert sources(listed) == {"default"}


def test_a_dismissed_project_stays_away_until_that_is_undone(trained):
    first, *rest = ids(trained.list_for("b1"))
    trained.put("backers", "b1", "dismissals", first)
    trained.train()
    assert first not in ids(trained.list_for("b1", limit=1000))
    assert trained.get("backers", "b1", "explanations", first)["obstacles"] == ["dismissed"]
    trained.delete("backers", "b1", "dismissals", first)
    assert {first, *rest} <= set(ids(trained.list_for("b1", limit=1000)))
