import math
import random
from collections import Counter

import pytest
from sqlalchemy import event as sql_event

from app.store.sql import shelves
from tests.harness import DAY, HOUR, Service, event, ids, path


def sources(listed):
    return [item["source"] for item in listed["items"]]


def pin(project_id, position=1, **more):
    return {"type": "pin", "project_id": project_id, "position": position, **more}


def boost(factor, **more):
    return {"type": "boost", "factor": factor, **more}


def ladder(service, names="abcdefgh", **fields):
    """Trending in this order. `fields` has more fields for some of them."""
    service.send(event("project", id=name, **fields.get(name, {})) for name in names)
    service.send(
        event("pledge", project_id=name, backer_id=f"fan{name}{fan}")
        for rank, name in enumerate(names)
        for fan in range(len(names) - rank)
    )
    service.slice()


def shown(service, backer_id="me", **options):
    listed = service.list_for(backer_id, **options)
    scores = [item["score"] for item in listed["items"]]
    assert scores == sorted(scores, reverse=True)
    return "".join(ids(listed))


def test_a_shelf_is_stored_whole_and_followed_by_every_replica(either_service):
    service = either_service
    ladder(service)
    body = {"limit": 3, "model": "trending", "rules": [pin("h", 2, ends_at="2031-01-01T00:00:00Z")]}
    with Service(service.deployment.settings) as replica:
        assert (
            service.put("shelves", "home", **body)
            == service.get("shelves", "home")
            == {"name": "home", **body}
        )
        replica.updater.refresh()
        assert shown(service, shelf="home") == shown(replica, shelf="home") == "ahb"
        replica.put("shelves", "home", **replica.get("shelves", "home") | {"rules": []})
        service.put("shelves", "all")
        assert [one["name"] for one in service.get("shelves")["items"]] == ["all", "home"]
        service.restart()
        assert shown(service, shelf="home") == "abc"
        for _ in range(2):
            service.delete("shelves", "home")
        replica.updater.refresh()
        replica.call("GET", path("shelves", "home"), 404)
        assert "'home'" in replica.call("GET", path("trending"), 422, params={"shelf": "home"})["detail"]


def test_a_bad_shelf_is_refused_with_its_cause(service, monkeypatch):
    for body, cause in (
        ({"where": ["adlut!=true"]}, "no stored project"),
        ({"rules": [boost(2, where=["adlut=true"])]}, "no stored project"),
        ({"rules": [boost(2)]}, "needs where"),
        ({"rules": [boost(0, project_ids=["a"])]}, "factor"),
        ({"rules": [pin("a", starts_at="2030-01-02", ends_at="2030-01-01")]}, "later than"),
        ({"rules": [pin("a")] * 51}, "at most 50"),
        ({"exclude": ["x" * 100] * 1000}, "64,000 bytes"),
        ({"shelf": "other"}, "shelf"),
        ({"name": "other"}, "differs"),
    ):
        assert cause in service.call("PUT", path("shelves", "home"), 422, json=body)["detail"]
    service.call("PUT", path("shelves", "a b"), 422, json={})
    writer = {"Authorization": f"Bearer {service.post('keys', scope='write')['key']}"}
    service.call("PUT", path("shelves", "home"), 403, json={}, headers=writer)
    monkeypatch.setattr(shelves, "MAX_SHELVES", 1)
    for name, status in (("one", 200), ("one", 200), ("two", 409)):
        service.call("PUT", path("shelves", name), status, json={})
    with service.updater.write() as write:
        shelves.put_shelf(write, "one", '{"option_of_a_later_version": 1}')
    service.call("GET", path("trending"), 503, params={"shelf": "one"})


def test_a_request_narrows_a_shelf_and_never_lifts_its_filters_or_caps(service):
    french = {"attributes": {"site": "fr"}, "creator_id": "one"}
    ladder(
        service,
        a={"attributes": {"site": "de"}},
        b=french,
        c=french,
        d=french,
        e=french | {"creator_id": "two"},
    )
    service.put("shelves", "fr", where=["site=fr"], exclude=["b"], limit=2, max_per_creator=1)
    assert (shown(service, shelf="fr"), shown(service, shelf="fr", max_per_creator=9)) == ("ce", "ce")
    assert (
        shown(service, shelf="fr", limit=9)
        == shown(service, shelf="fr", limit=9, where=["site=fr", "site=de"])
        == "cde"
    )
    assert (shown(service, shelf="fr", where="site=de"), shown(service, shelf="fr", exclude="c")) == (
        "",
        "de",
    )
    lifting = {"shelf": "fr", "where": [], "exclude": [], "max_per_creator": None, "model": None}
    for listed in (
        service.post("visitors", "recommendations", **lifting),
        service.post("groups", "recommendations", members=["me"], **lifting),
        service.post("backers", "recommendations", backer_ids=["me"], **lifting)["lists"][0],
        service.post("pages", shelves=[lifting])["lists"][0],
        service.get("groups", "g", "recommendations", shelf="fr"),
        service.get("projects", "h", "similar", shelf="fr"),
        service.get("trending", shelf="fr"),
    ):
        assert ids(listed) == ["c", "e"]
    reranked = service.post("rerank", project_ids=list("edcba"), backer_id="me", shelf="fr")
    assert (ids(reranked), [one["filter"] for one in reranked["dropped"]]) == (
        list("cde"),
        ["exclude", "site=fr"],
    )
    assert service.get("backers", "me", "explanations", "a", shelf="fr")["filters"] == ["site=fr"]
    service.put("shelves", "wide", limit=1000)
    service.call(
        "POST", path("backers", "recommendations"), 422, json={"backer_ids": ["me"] * 101, "shelf": "wide"}
    )


def test_the_model_is_the_requests_then_the_shelfs_then_the_arms(service):
    service.put("shelves", "walk", model="personalrank")
    service.put("shelves", "plain")
    service.post("experiments", arms={"crowdrec": 1, "trending": 1})
    service.call("GET", path("backers", "refused", "recommendations"), 422, params={"where": "x=1"})
    models = [
        service.list_for("me", **options)["model"]
        for options in ({"shelf": "walk", "model": "default"}, {"shelf": "walk"})
    ]
    assert models == ["default", "personalrank"]
    assert sum(arm["backers"] for arm in service.get("experiments")["items"][0]["arms"]) == 0
    assert service.list_for("me", shelf="plain")["model"] in ("crowdrec", "trending")
    assert service.get("trending", shelf="walk")["model"] == "trending"


def test_pins_hold_between_their_dates_and_only_for_the_eligible(service):
    ladder(service, e={"state": "suspended"}, f={"attributes": {"adult": True}})
    window = {"starts_at": service.time(HOUR), "ends_at": service.time(DAY)}
    rules = [
        pin("e"),
        pin("f"),
        pin("nope"),
        pin("h", **window),
        pin("g"),
        pin("g", 4),
        pin("a", 3),
        pin("d", 9),
    ]
    service.put("shelves", "home", where=["adult!=true"], limit=4, rules=rules)
    assert shown(service, shelf="home") == "gbac"
    service.now += HOUR
    first = service.list_for("me", shelf="home")
    assert (ids(first), sources(first)) == (list("hgab"), ["pinned"] * 3 + ["trending"])
    assert shown(service, shelf="home", cursor=first["next_cursor"]) == "cd"
    assert (shown(service, shelf="home", limit=1), shown(service, shelf="home", limit=20)) == ("h", "hgabcd")
    assert shown(service, "fanh0", shelf="home", exclude="g", model="trending") == "bcad"
    assert ids(service.post("rerank", project_ids=list("bch"), backer_id="me", shelf="home")) == list("hbc")
    service.now += DAY - HOUR
    assert shown(service, shelf="home") == "gbac"


def test_a_boost_says_so_and_outlives_its_attribute(service):
    ladder(service, g={"attributes": {"staff": True}})
    rules = [
        boost(100, where=["staff=true"]),
        boost(0.01, project_ids=["a"]),
        boost(9, project_ids=["h"], starts_at=service.time(1)),
    ]
    service.put("shelves", "home", rules=rules)
    listed = service.list_for("me", shelf="home")
    assert (ids(listed), sources(listed)) == (list("gbcdefha"), ["boosted"] + ["trending"] * 7)
    service.put("projects", "g")
    assert shown(service, shelf="home") == "bcdefgha"


def test_caps_and_pins_agree_with_a_walk_down_the_whole_ranking(service):
    draw = random.Random(1)
    about = {
        f"p{n:03}": {
            "creator_id": draw.choice(["big"] * 9 + [None, f"c{n % 7}"]),
            "category": "abcde"[n // 30],
        }
        for n in range(150)
    }
    service.send(event("project", id=name, **fields) for name, fields in about.items())
    ranking = ids(service.get("trending", limit=1000))
    service.put("shelves", "home", rules=[pin(last := ranking[-1])])
    for limit, per_creator, per_category in ((5, 1, 9), (12, 9, 2), (12, 2, 3), (40, 1, 1), (200, 3, 3)):
        kept = [last]
        for capped in (True, False):
            for name in ranking:
                same = Counter(
                    key
                    for other in kept
                    for key, value in about[name].items()
                    if value and about[other][key] == value
                )
                fits = same["creator_id"] < per_creator and same["category"] < per_category
                if len(kept) < limit and name not in kept and (fits or not capped):
                    kept.append(name)
        caps = {"max_per_creator": per_creator, "max_per_category": per_category}
        assert ids(service.get("trending", shelf="home", limit=limit, **caps)) == [last, *sorted(kept[1:])]


def test_details_come_from_memory_and_follow_writes(service):
    about = {
        "title": '<b>"é"',
        "category": "Art",
        "location": "Oslo",
        "creator_id": "c",
        "goal": "10",
        "currency": "EUR",
    }
    about |= {
        "launched_at": None,
        "deadline": service.time(DAY),
        "tags": ["x"],
        "attributes": {"image": "a.png"},
    }
    service.put("projects", "a", **about)
    service.put("projects", "b", title="Plain")
    assert service.get("trending", details=True)["items"][0]["status"] is None
    service.pledge("fan", "a", amount="2.5")
    service.train()
    service.put("shelves", "cards", details=True)
    queries = []
    sql_event.listen(service.deployment.database._engine, "engine_connect", queries.append)
    first, second = service.post("pages", shelves=["cards"], backer_id="me")["lists"][0]["items"]
    assert (first["project"], second["project"]["title"], queries) == (about, "Plain", [])
    assert first["status"] == {
        "pledged": "2.5",
        "currency": "EUR",
        "funded": 0.25,
        "backers": 1,
        "sold_out": 0,
    }
    service.put("projects", "a", title="Renamed")
    assert service.get("trending", shelf="cards")["items"][0]["project"]["title"] == "Renamed"
    assert "project" not in service.get("trending", shelf="cards", details=False)["items"][0]


def test_boosts_and_pages_with_fitted_models(trained):
    for model in ("default", "crowdrec", "personalrank", "trending"):
        item = trained.list_for("b1", model=model, reasons=True)["items"][5]
        trained.put("shelves", "up", model=model, rules=[boost(3, project_ids=[item["project_id"]])])
        (boosted,) = (
            one
            for one in trained.list_for("b1", shelf="up", reasons=True)["items"]
            if one["source"] == "boosted"
        )
        expected = item["score"] + math.log(3) if model in ("default", "crowdrec") else item["score"] * 3
        assert boosted == item | {"score": pytest.approx(expected, rel=1e-3), "source": "boosted"}

    subject, *_ = ids(trained.list_for("b1"))
    trained.put("shelves", "mine", limit=4, max_per_category=1)
    trained.put("shelves", "soon", where=["hours_left<=200"], new_share=0.2)
    entries = ["mine", {"similar_to": subject}, "soon", {"model": "trending", "limit": 3}, "mine"]
    page, seen = trained.post("pages", backer_id="b1", shelves=entries, where=["goal>=1"]), [subject]
    assert [one["shelf"] for one in page["lists"]] == ["mine", None, "soon", None, "mine"]
    assert len({one["list_id"] for one in page["lists"]}) == 5
    for entry, listed in zip(entries, page["lists"], strict=True):
        options = {"where": "goal>=1", "exclude": seen} | (
            {"shelf": entry} if isinstance(entry, str) else entry
        )
        if options.pop("similar_to", None):
            alone = trained.get("projects", subject, "similar", viewer_id="b1", **options)
        else:
            alone = trained.list_for("b1", **options)
        assert listed["items"] == alone["items"] != []
        seen += ids(listed)
    assert not set(seen[1:]) & set(
        ids(trained.list_for("b1", cursor=page["lists"][0]["next_cursor"], limit=99))
    )
    refused = trained.call("POST", path("pages"), 422, json={"shelves": ["mine", {"limt": 3}]})
    assert refused["detail"] == "shelves.1.options.limt: Extra inputs are not permitted"
    for bad in ({"backer_id": "b1", "viewed": ["p1"]}, {"shelves": []}, {"shelves": ["mine", "gone"]}):
        trained.call("POST", path("pages"), 422, json={"shelves": ["mine"]} | bad)
