import json
import operator
import random

import duckdb
import pytest

from app.domain.errors import InvalidError
from app.domain.options import ListOptions
from app.exporter.lists import Request, export
from app.serving import attribute_store, filters
from tests.harness import DAY, HOUR, Service, event, ids, path


def kept(service, *clauses, **options):
    return "".join(sorted(ids(service.get("trending", where=clauses, limit=1000, **options))))


def refusal(service, *clauses):
    return service.call("GET", path("trending"), 422, params={"where": clauses})["detail"]


def with_values(service, name, **values):
    service.send(event("project", id=key, attributes={name: value}) for key, value in values.items())


def test_values_compare_as_they_read_whatever_their_type(service):
    with_values(service, "adult", a=True, b="true", c=" TRUE", d=False, e=None, f=["gore", "True"])
    assert (kept(service, "adult!=true"), kept(service, "adult=False")) == ("de", "d")
    assert kept(service, 'adult != "true"') == "de"
    with_values(service, "year", a=2020, b=2020.0, c="2020", d="2020.0", e="02020", f=2020.5, g="soon")
    assert kept(service, "year=2020") == kept(service, "year=2020.00") == "abcd"
    assert (kept(service, "year=02020"), kept(service, "year=2020.50")) == ("e", "f")
    assert (kept(service, "year>=2020"), kept(service, "year>2020")) == ("abcdef", "f")
    assert (kept(service, "year<2.1e3", "year!=2020"), kept(service, "year<2020")) == ("ef", "")
    with_values(
        service, "sku", a="9007199254740993", b=2**53 - 1, c=1e-7, d="=x", e="a<b=c", f="9007199254740992"
    )
    for key, value in zip(
        "abcde", ("9007199254740993", 2**53 - 1, "0.0000001", "'=x'", "a<b=c"), strict=True
    ):
        assert kept(service, f"sku={value}") == key


@pytest.mark.parametrize("fitted", [False, True])
def test_text_matches_in_any_case_and_unicode_form_but_an_id_does_not(service, fitted):
    texts = {"a": "Café Straße", "b": "CAFE\u0301 STRASSE", "c": "\uff43afé strasse", "d": "İzmir"}
    for key, text in texts.items():
        about = {"category": text, "location": text, "creator_id": text, "tags": ["x", text]}
        service.put("projects", key, **about, attributes={"Venue" if key == "a" else "venue": text})
    service.pledge("fan", "a")
    if fitted:
        service.train()
    for name in ("category", "location", "tags", "venue", "VENUE"):
        assert kept(service, f"{name}=café strasse") == kept(service, f"{name}!=izmir") == "abc"
    assert kept(service, category="café STRASSE") == kept(service, location=texts["b"]) == "abc"
    assert (kept(service, "creator_id=İzmir"), kept(service, "creator_id=izmir")) == ("d", "")
    assert kept(service, "category=izmir", category=texts["a"]) == ""


def test_built_in_numbers_follow_status_and_the_clock(service):
    service.put("projects", "a", goal=100, launched_at=service.time(-HOUR), deadline=service.time(2 * HOUR))
    service.put("projects", "b", goal=50, launched_at=service.time(-DAY), deadline=service.time(DAY))
    service.put("projects", "c")
    assert kept(service, "funded<=0") == "ab"
    service.pledge("x", "a", amount=80)
    service.pledge("y", "c", amount=80)
    service.slice()
    expected = {"funded>=0.8": "a", "funded!=0.8": "bc", "goal=50": "b", "goal>0": "ab", "backers>=1": "ac"}
    expected |= {"hours_left<=2": "a", "hours_left>2": "bc", "hours_open<=1": "a", "hours_open>=24": "bc"}
    assert {clause: kept(service, clause) for clause in expected} == expected
    start = service.now
    for seconds, soon in ((0, "a"), (HOUR - 0.01, "a"), (HOUR, "ab"), (HOUR - 0.01, "a")):
        service.now = start + seconds  # no new state is made, so the kept mask must expire by itself
        assert kept(service, "hours_left<=23", "goal>0") == soon


def test_a_name_is_known_exactly_while_a_stored_project_has_it(either_service):
    service = either_service
    assert "no stored project has it" in refusal(service, "adult!=true")
    assert kept(service, "tags=x", "category!=y", "goal>1") == ""
    service.put("projects", "open")
    service.put("projects", "ended", state="failed", attributes={"adult": True})
    service.pledge("fan", "open")
    with Service(service.deployment.settings) as replica:
        for step in (service.train, service.restart, replica.restart):
            step()
            assert kept(service, "adult!=true") == kept(replica, "adult!=true") == "open"
        assert "did you mean 'adult'?" in refusal(service, "adlut!=true")
        service.put("projects", "ended", state="failed", attributes={"mature": True})
        for step in (replica.updater.refresh, replica.restart):
            step()
            assert refusal(service, "adult!=true") == refusal(replica, "adult!=true")
    service.put("projects", "ended", attributes={"mature": True})
    assert (kept(service, "mature!=true"), kept(service, "mature=true")) == ("open", "ended")
    service.delete("projects", "ended")
    for step in (service.slice, service.restart):
        step()
        assert "no stored project has it" in refusal(service, "mature!=true")


def test_a_campaign_that_a_wrong_clock_reopens_never_passes_unchecked(service):
    for key, days in (("a", 1), ("b", 90)):
        service.put("projects", key, deadline=service.time(-days * DAY), attributes={"adult": True})
    service.now -= 100 * DAY
    service.updater.refresh()
    assert (kept(service), kept(service, "adult!=true"), kept(service, "adult=true")) == ("ab", "", "a")


def test_malformed_clauses_and_limits_name_their_cause(service):
    with_values(service, "adult", a=True)
    for clauses, cause in (
        (["adult"], "is not a name, an operator"),
        (["adult!true"], "is not a name, an operator"),
        (["=true"], "has no name"),
        (["adult!= "], "has no value"),
        (["adult!==true"], "unknown operator"),
        (["adult<>true"], "needs a number"),
        (["goal>=nan"], "needs a number"),
        (["goal<=1e999"], "needs a number"),
        (["funded=>0.8"], "funded is a number"),
        (["hours_left!=soon"], "hours_left is a number"),
        (["category>=3"], "category is text"),
        (["tags<3"], "tags is text"),
        (["adult=" + "x" * 2_100], "at most 2100"),
        (["adult=x"] * 101, "at most 100"),
    ):
        assert cause in refusal(service, *clauses)
    for where in ("adult=true", [5], ["\ud800=1"], [None]):
        service.call("POST", path("visitors", "recommendations"), 422, content=json.dumps({"where": where}))


def test_masks_agree_with_a_plain_reading_through_rewrites(service, monkeypatch):
    monkeypatch.setattr(attribute_store, "LEAST_GARBAGE", 5)
    monkeypatch.setattr(filters, "MOST_MASKS", 4)
    draw, stored = random.Random(0), {}
    compare = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}

    def meets(values, name, sign, wanted):
        if sign in compare:
            return name in values and compare[sign](values[name], wanted[0])
        held = values.get(name, [])
        return any(one in (held if isinstance(held, list) else [held]) for one in wanted) == (sign == "=")

    service.put("projects", "ended", state="failed", attributes={"size": 1, "ships": []})
    for _ in range(12):
        old_state, old = service.updater.context(), dict(stored)
        for key in draw.sample("abcdefghijklmnopqrst", 12):
            values = {"size": draw.randrange(5), "ships": draw.sample("wxyz", draw.randrange(3))}
            stored[key] = dict(draw.sample(sorted(values.items()), draw.randrange(3)))
        service.send(event("project", id=key, attributes=values) for key, values in stored.items())
        for _ in range(5):
            sign = draw.choice(["!=", "=", *compare])
            asked = [("size", sign, [draw.randrange(5)]), ("ships", "=", draw.sample("wxyz", 2))]
            asked = draw.sample([*asked, ("ships", "!=", ["w"])], draw.randint(1, 3))
            where = [f"{name}{sign}{value}" for name, sign, wanted in asked for value in wanted]
            now, before = (
                sorted(key for key, values in some.items() if all(meets(values, *one) for one in asked))
                for some in (stored, old)
            )
            assert kept(service, *where) == "".join(now)
            mask = old_state.state.columns.mask(ListOptions(where=where).clauses, service.now)
            assert (
                sorted(key for key, stays in zip(old_state.state.index.ids, mask, strict=True) if stays)
                == before
            )
    store = service.updater.view.catalogue.attribute_store
    assert store._entry_count < 50 and len(service.updater.context().state.columns._kept) <= 4


def test_every_list_is_filtered_before_the_cut(trained, tmp_path):
    everything = ids(trained.get("trending", limit=1000))
    for key in (wanted := everything[-6:]):
        trained.put("projects", key, **trained.get("projects", key) | {"attributes": {"site": "fr"}})

    for method, parts, body in (
        ("GET", ("backers", "nobody", "recommendations"), {}),
        ("GET", ("groups", "none", "recommendations"), {}),
        ("GET", ("projects", everything[0], "similar"), {}),
        ("GET", ("trending",), {}),
        ("POST", ("visitors", "recommendations"), {"viewed": everything[:2]}),
        ("POST", ("groups", "recommendations"), {"members": ["b1", "b2"]}),
        ("POST", ("backers", "recommendations"), {"backer_ids": ["nobody"]}),
        ("POST", ("rerank",), {"project_ids": everything, "backer_id": "nobody"}),
    ):
        place = "params" if method == "GET" else "json"
        listed = trained.call(method, path(*parts), **{place: body | {"where": ["site=fr"]}})
        assert sorted(ids(listed.get("lists", [listed])[0])) == sorted(wanted)
        trained.call(method, path(*parts), 422, **{place: body | {"where": ["stie=fr"]}})
    for groups in (False, True):
        request = Request(tmp_path / "out.csv", groups, ["nobody"], ListOptions(where=["site=fr"]))
        export(trained.deployment, request)
        assert sorted(
            duckdb.sql(f"SELECT project_id FROM '{request.path}'").fetchnumpy()["project_id"]
        ) == sorted(wanted)
        with pytest.raises(InvalidError, match="no stored project"):
            export(trained.deployment, Request(tmp_path / "bad.csv", groups, [], ListOptions(where=["x=1"])))
    assert not list(tmp_path.glob("bad*"))


def test_rerank_and_explanations_say_what_kept_a_project_out(service):
    projects = {
        "ended": {"state": "failed"},
        "soon": {"launched_at": service.time(1)},
        "mine": {"creator_id": "me"},
    }
    projects |= {"late": {"deadline": service.time(-1)}, "adult": {"attributes": {"adult": True}}}
    projects |= {key: {} for key in ("fine", "backed", "hidden", "skipped", "ours")}
    service.send(event("project", id=key, **fields) for key, fields in projects.items())
    for key in ("backed", "ended", "adult"):
        service.pledge("me", key)
    service.put("backers", "me", "dismissals", "hidden")
    service.send([event("group", id="g", members=["me"]), event("pledge", group_id="g", project_id="ours")])
    asked = {"where": ["adult!=true"], "exclude": ["skipped"]}

    def dropped(**caller):
        listed = service.post("rerank", project_ids=["nope", "nope", *projects], **asked, **caller)
        assert sorted(ids(listed) + [one["project_id"] for one in listed["dropped"]]) == sorted(
            ["nope", *projects]
        )
        return {one["project_id"]: one["filter"] or one["reason"] for one in listed["dropped"]}

    for_all = {"nope": "unknown", "ended": "not_live", "soon": "not_launched", "late": "past_deadline"}
    for_all |= {"adult": "adult!=true", "skipped": "exclude"}
    own = {"mine": "own_project", "backed": "already_backed", "hidden": "dismissed"}
    assert dropped(backer_id="me") == for_all | own
    assert dropped(group_id="g") == for_all | dict.fromkeys(("mine", "backed", "ours"), "excluded_for_group")
    explained = service.get("backers", "me", "explanations", "adult", **asked, category="Art")
    assert explained["obstacles"] == ["filtered", "already_backed"]
    assert explained["filters"] == ["adult!=true", "category"]
