from decimal import Decimal

import pytest
from pydantic import ValidationError

from app.domain.records import Project
from app.domain.values import causes
from app.store.sql.records import get_projects
from tests.harness import DAY, event, ids, path

ODD_IDS = [
    "007",
    "7",
    "a:b",
    "a/b",
    "a%2Fb",
    "UHJvamVjdC0x+w==",
    "*",
    "Film & Vidéo",
    "a?b#c",
    "status",
    "'; --",
]


def test_a_record_reads_back_as_it_was_written_and_can_be_written_again(either_service):
    service = either_service
    records = {
        "projects": {
            "title": "<b>Lamp</b>",
            "tags": ["light", "灯"],
            "attributes": {
                "adult": False,
                "language": "fr",
                "ships_to": ["FR", "BE"],
                "watts": 4.5,
                "year": 2031,
            },
            "embedding": [0.25, -1.0],
            "goal": "1200.125",
            "currency": "KWD",
            "deadline": service.time(DAY),
            "rewards": [{"id": "r", "limit": 5, "claimed": None}],
        },
        "pledges": {
            "project_id": "x",
            "backer_id": "b",
            "amount": "0.000000000000000001",
            "state": "refunded",
        },
        "backers": {"location": "Lisbon", "social": True},
        "groups": {"members": ["a", "b"]},
    }
    for kind, record in records.items():
        assert service.put(kind, "x", **record) == {"id": "x", "outcome": "created"}
        stored = service.get(kind, "x")
        assert {name: stored[name] for name in record} == record
        assert service.put(kind, "x", **stored)["outcome"] == "duplicate"
        service.call("GET", path(kind, "y"), 404)


def test_the_greater_updated_at_wins(either_service):
    put = either_service.put
    assert put("projects", "p", state="suspended", updated_at="2026-01-02T00:00:00Z")["outcome"] == "created"
    assert put("projects", "p", state="live", updated_at="2026-01-01T00:00:00Z")["outcome"] == "stale"
    assert ids(either_service.list_for("anyone")) == []
    assert put("projects", "p", state="live")["outcome"] == "updated"
    assert ids(either_service.list_for("anyone")) == ["p"]


def test_a_json_number_is_exact_money_and_an_integer_id_is_its_digits(service):
    body = b'{"project_id": 7, "backer_id": 12345678901234567890, "amount": 12345678901234567.891}'
    service.call("PUT", "/v1/pledges/c", content=body)
    stored = service.get("pledges", "c")
    assert (stored["project_id"], stored["backer_id"]) == ("7", "12345678901234567890")
    assert Decimal(stored["amount"]) == Decimal("12345678901234567.891")


def test_a_batch_has_a_result_for_each_event_and_keeps_the_good_ones(either_service):
    events = [
        event("pledge", project_id="p", backer_id="a", amount="5"),
        event("project", id="p"),
        event("pledge", id="bad", project_id="p", backer_id="a", amount="-1"),
        event("pledge", project_id="p", backer_id="a", amount="5.00"),
        event("backer"),
        event("planet", id="x"),
        None,
        event("group", id="g", members=["a"]),
    ]
    answer = either_service.post("events", events=events)
    outcomes = [result["outcome"] for result in answer["results"]]
    assert outcomes == [
        "created",
        "created",
        "rejected",
        "duplicate",
        "rejected",
        "rejected",
        "rejected",
        "created",
    ]
    assert answer["rejected"] == 4
    assert "amount" in answer["results"][2]["error"]
    assert either_service.get("pledges", answer["results"][0]["id"])["amount"] == "5"


def test_an_id_in_the_body_must_be_the_one_in_the_url(service):
    assert "differs" in service.call("PUT", "/v1/projects/a", 422, json={"id": "b"})["detail"]


def test_members_are_added_and_removed_even_after_a_record_dated_in_the_future(service):
    service.put("groups", "g", members=["a"], updated_at=service.time(240))
    assert service.put("groups", "g", "members", "b")["outcome"] == "updated"
    assert service.put("groups", "g", "members", "b")["outcome"] == "duplicate"
    service.delete("groups", "g", "members", "a")
    assert service.get("groups", "g")["members"] == ["b"]
    assert service.get("groups", "g", "recommendations")["members"] == {"total": 1, "known": 0}


@pytest.mark.parametrize("fitted", [False, True])
def test_odd_ids_work_in_every_route_and_never_collide(either_service, fitted):
    service = either_service
    for name in ODD_IDS:
        service.put("projects", name, title=name)
        service.put("backers", name, location=name)
        service.put("pledges", name, project_id=name, backer_id=name)
        service.put("groups", name, "members", name)
    service.train() if fitted else service.slice()
    for name in ODD_IDS:
        others = set(ODD_IDS) - {name}
        assert service.get("projects", name)["title"] == service.get("backers", name)["location"] == name
        assert service.get("pledges", name)["backer_id"] == name
        assert service.get("groups", name)["members"] == [name]
        for listed in (
            service.list_for(name, limit=50),
            service.get("groups", name, "recommendations", limit=50),
            service.get("projects", name, "similar", limit=50, viewer_id=name),
            service.get("trending", limit=50, exclude=name),
            service.post("rerank", project_ids=ODD_IDS, backer_id=name),
        ):
            assert set(ids(listed)) == others
        assert service.get("projects", name, "status")["project_id"] == name
        assert service.get("projects", name, "status", "history")["points"][-1]["backers"] == 1
        assert name not in [item["backer_id"] for item in service.get("projects", name, "audience")["items"]]
        assert service.get("backers", name, "explanations", name)["obstacles"] == ["already_backed"]
        service.put("backers", name, "dismissals", name)
        assert service.get("backers", name, "data")["dismissed_project_ids"] == [name]
    for name in ODD_IDS:
        service.get("backers", name)
        service.delete("backers", name)
        service.call("GET", path("backers", name), 404)


def test_a_description_is_read_only_with_its_own_record(service):
    service.put("projects", "p", title="Lamp", description="It shines.")
    assert service.get("projects", "p")["description"] == "It shines."
    brief = service.deployment.read(get_projects, ["p"])["p"]
    assert (brief.title, brief.description) == ("Lamp", None)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"tags": ["x"] * 101}, "at most 100 items"),
        ({"tags": ["x" * 201]}, "at most 200 characters"),
        ({"tags": "a, b"}, "tags: Input should be a valid list"),
        ({"attributes": {f"a{n}": 1 for n in range(101)}}, "at most 100 attributes"),
        ({"attributes": {f"a{n}": "x" * 400 for n in range(50)}}, "at most 16,000 bytes"),
        ({"attributes": {"a": {"b": 1}}}, "a: expected text, a number, a boolean or a list of text"),
        ({"attributes": {"a": [1]}}, "a: a list holds only text"),
        ({"attributes": {"a": 2**60}}, "send a long id as text"),
        ({"attributes": {"a>b": 1}}, "reads as an operator"),
        ({"attributes": {"goal": 1}}, "`where` already has this name"),
        ({"embedding": [0.5] * 4097}, "at most 4096 items"),
    ],
)
def test_content_past_a_limit_is_refused_with_its_cause(body, cause):
    with pytest.raises(ValidationError) as failure:
        Project.model_validate(body)
    assert cause in causes(failure.value)


def test_an_anonymous_pledge_counts_as_money_and_links_nothing(service):
    service.send(event("project", id=name, goal="100") for name in "abc")
    service.pledge("ann", "a")
    service.slice()
    service.send(event("pledge", id=f"x{n}", project_id=name, amount="10") for n, name in enumerate("aab"))
    for step in service.slice, service.train:
        step()
        status = service.get("projects", "a", "status")
        assert (status["pledged"], status["backers"]) == ("20", 3)
        listed = service.list_for("ann", model="personalrank")["items"]
        assert [(item["project_id"], item["source"]) for item in listed] == [
            ("b", "trending"),
            ("c", "trending"),
        ]
    untold = service.post("events", events=[event("pledge", project_id="a", amount="10")])
    assert "needs an id or a created_at" in untold["results"][0]["error"]
