"""Samples, profiles and previews: who may see what, and that looking is never counted."""

from tests.harness import DAY, event, ids, path

SHELF = {
    "where": ["hours_left>=1"],
    "limit": 6,
    "max_per_category": 2,
    "new_share": 0.2,
    "funding_impact": 0.5,
    "aggregation": "average",
    "reasons": True,
}


def profiles(service, *backer_ids, scope="admin"):
    headers = {"Authorization": f"Bearer {service.post('keys', scope=scope)['key']}"}
    body = {"backer_ids": backer_ids}
    return service.call("POST", path("backers", "profiles"), json=body, headers=headers)["items"]


def test_only_an_admin_key_tells_an_opt_out_from_any_other_known_backer(service):
    for days, project in ((3, "a"), (1, "b"), (2, "c")):
        service.put("projects", project)
        for backer in ("shy", "open"):
            service.pledge(backer, project, created_at=service.time(-days * DAY))
    service.put("backers", "shy", "opt-out")
    service.send([event("interaction", backer_id="browser", project_id="a", kind="view")])
    service.call("POST", path("backers", "open", "merge"), json={"from": "guest"})

    names = "shy", "open", "browser", "guest", "typo"
    for scope in ("read", "audience", "write"):
        expected = [{"id": name, "known": name != "typo", "activity": None} for name in names]
        assert profiles(service, *names, scope=scope) == expected
    shy, plain, _, guest, typo = (one["activity"] for one in profiles(service, *names))
    assert plain == {
        "backed": 3,
        "project_ids": ["b", "c", "a"],
        "arm": None,
        "current_id": "open",
        "opted_out": False,
    }
    assert (shy, guest) == (plain | {"current_id": "shy", "opted_out": True}, plain)
    assert (typo["backed"], typo["opted_out"]) == (0, False)


def test_a_group_has_its_members_and_its_own_choices(service):
    service.put("groups", "club", members=["b", "a"])
    service.put("pledges", "x", group_id="club", project_id="p")
    activity = {"backed": 1, "project_ids": ["p"], "arm": None}
    expected = {"id": "club", "known": True, "members": ["a", "b"], "activity": activity}
    assert service.get("groups", "club", "profile") == expected
    headers = {"Authorization": f"Bearer {service.post('keys', scope='read')['key']}"}
    assert service.call("GET", path("groups", "club", "profile"), headers=headers) == expected | {
        "activity": None
    }
    assert not service.get("groups", "typo", "profile")["known"]
    assert service.get("samples") == {"backers": [], "groups": [{"id": "club", "members": 2}]}


def test_samples_vary_in_size_and_leave_out_those_who_left(trained):
    samples = trained.get("samples")
    backers = [one["id"] for one in samples["backers"]]
    sizes = [one["activity"]["backed"] for one in profiles(trained, *backers)]
    assert sizes == [one["backed"] for one in samples["backers"]] == sorted(sizes)
    assert len(sizes) == 6 and 0 < sizes[0] < sizes[-1]
    assert all(
        len(trained.get("groups", one["id"])["members"]) == one["members"] for one in samples["groups"]
    )

    trained.put("backers", backers[-1], "opt-out")
    trained.delete("backers", backers[-2])
    later = [one["id"] for one in trained.get("samples")["backers"]]
    assert not set(later) & set(backers[-2:]) and all(one.startswith("b") for one in later)


def test_a_preview_is_the_list_of_the_stored_shelf_and_nothing_counts_it(trained):
    pinned = ids(trained.get("trending", limit=40))[-1]
    rules = [{"type": "pin", "project_id": pinned}, {"type": "boost", "factor": 9, "where": ["funded>=0.5"]}]
    shelf = trained.put("shelves", "home", **SHELF, rules=rules)
    callers = [{"backer_id": "b1"}, {"group_id": "g1"}, {"members": ["b1", "b2"]}, {"viewed": ["p1"]}, {}]
    trained.post("experiments", arms={"default": 1, "control": 1})
    previews = [trained.post("shelves", "preview", shelf=shelf, **caller) for caller in callers]
    arm = profiles(trained, "b1")[0]["activity"]["arm"]
    trained.send(
        event("interaction", backer_id="b1", project_id=pinned, kind="click", list_id=one["list_id"])
        for one in previews
    )
    trained.pledge("b1", pinned, list_id=previews[0]["list_id"])
    assert not any(trained.get("shelves", "home", "figures")["total"].values())
    (experiment,) = trained.get("experiments")["items"]
    assert [one["backers"] for one in experiment["arms"]] == [0, 0]
    assert arm == trained.get("backers", "b1", "arm")["arm"]

    trained.post("experiments", experiment["id"], "stop")
    for caller in callers:
        (listed,) = trained.post("pages", shelves=["home"], **caller)["lists"]
        assert trained.post("shelves", "preview", shelf=shelf, **caller)["items"] == listed["items"]


def test_a_preview_says_why_each_pin_is_missing_and_refuses_what_storing_would(service):
    for name in ("shown", "later", "far", "other", "backed"):
        service.put("projects", name, category="b" if name == "other" else "a")
    service.pledge("fan", "backed")
    pins = {"shown": {}, "later": {"starts_at": service.time(DAY)}, "far": {"position": 4}}
    pins |= {"other": {}, "backed": {}, "typo": {}}
    rules = [{"type": "pin", "project_id": name, **more} for name, more in pins.items()]
    shelf = {"category": ["a"], "limit": 3, "rules": rules}
    unplaced = service.post("shelves", "preview", shelf=shelf, backer_id="fan")["unplaced_pins"]
    assert [tuple(one.values()) for one in unplaced] == [
        ("later", "not_in_effect", None),
        ("far", "no_place", None),
        ("other", "filtered", "category"),
        ("backed", "already_backed", None),
        ("typo", "unknown", None),
    ]
    for wrong in ({"where": ["fundd>1"]}, {"rules": [{"type": "boost", "factor": 2, "where": ["fundd>1"]}]}):
        refusal = service.call("POST", path("shelves", "preview"), 422, json={"shelf": wrong})
        assert refusal["detail"] == service.call("PUT", path("shelves", "x"), 422, json=wrong)["detail"]
