"""A campaign or pledge that is stopped stays stopped, whatever the clocks, ties and files say."""

import os
from itertools import permutations

import pytest

from app.exporter.dump import dump
from app.importer.run import import_paths
from app.settings import Settings
from tests.harness import DAY, HOUR, Service, event, ids, path


def state(service, project="p"):
    return service.get("projects", project)["state"]


def pledged(service):
    service.slice()
    return service.get("projects", "p", "status")["pledged"]


def load(service, folder, text, name="projects.csv"):
    """A file that looks newer than every write, as a copy does."""
    (file := folder / name).write_text(text)
    service.now += 1
    os.utime(file, (service.now, service.now))
    return import_paths(service.deployment, [file])


def test_a_time_far_ahead_is_refused_by_every_way_in(service, tmp_path):
    late = service.time(HOUR)
    refusal = service.call("PUT", path("projects", "p"), 422, json={"updated_at": late})
    assert "updated_at" in refusal["detail"] and "ahead" in refusal["detail"]
    answer = service.post(
        "events", events=[event("backer", id="b", updated_at=late), event("backer", id="c")]
    )
    assert [result["outcome"] for result in answer["results"]] == ["rejected", "created"]
    summary = load(service, tmp_path, f"id,updated_at\np,{late}\nq,\n")
    assert (summary.rejected, summary.files[0].new) == (1, 1)
    assert "ahead" in summary.first_rejections[0].cause


def test_an_undated_stop_beats_a_clock_that_is_a_little_ahead_and_outlasts_its_retry(service):
    ahead = service.time(200)
    service.put("projects", "p", updated_at=ahead)
    service.put("projects", "p", state="suspended")
    assert service.put("projects", "p", updated_at=ahead)["outcome"] == "stale"
    assert state(service) == "suspended"


@pytest.mark.parametrize("dated", [False, True])
def test_a_run_with_a_fast_clock_leaves_no_trace(either_service, dated):
    service = either_service
    service.now += DAY
    when = {"updated_at": service.time()} if dated else {}
    service.put("projects", "p", goal="1000", pledged="100", **when)
    service.put("backers", "b", location="Oslo", **when)
    service.pledge("fast", "p", amount="7")
    assert pledged(service) == "107"
    service.now -= DAY - 60
    service.pledge("a", "p", amount="20")
    assert pledged(service) == "127"
    assert service.get("projects", "p", "status")["momentum"]["day"] == pytest.approx(2, abs=0.01)
    service.now += 1
    assert service.put("backers", "b", updated_at=service.time())["outcome"] == "updated"
    service.put("projects", "p", goal="1000", pledged="200", updated_at=service.time())
    service.now += 2 * DAY
    service.pledge("c", "p", amount="1")
    assert pledged(service) == "201"


def test_a_clock_that_is_years_slow_moves_no_stored_time(service):
    service.put("projects", "p")
    stored = service.get("projects", "p")
    service.now -= 3650 * DAY
    service.put("projects", "q")
    assert service.get("projects", "p") == stored
    assert service.put("projects", "p", state="canceled", updated_at=service.time())["outcome"] == "updated"


@pytest.mark.parametrize(
    ("kind", "versions"),
    [
        (
            "project",
            [{"state": "draft"}, {"state": "live", "title": "z"}, {"state": "canceled", "title": "a"}],
        ),
        ("project", [{"pledged": None}, {"pledged": "900"}, {"pledged": "1000"}]),
        ("project", [{"rewards": [{"id": "r", "limit": 20, "claimed": count}]} for count in (9, 10)]),
        ("pledge", [{"amount": "9"}, {"amount": "10"}, {"amount": "1", "state": "refunded"}]),
    ],
)
def test_a_tie_goes_to_the_later_stage_and_then_the_larger_total(service, kind, versions):
    common = {"updated_at": service.time()} | (
        {"project_id": "p", "backer_id": "b"} if kind == "pledge" else {}
    )
    for number, order in enumerate(permutations(versions)):
        for version in (*order, order[0]):
            service.put(f"{kind}s", number, **common, **version)
        assert service.get(f"{kind}s", number).items() >= versions[-1].items()


@pytest.mark.parametrize("dated", [False, True])
def test_an_undated_file_never_revives_what_a_webhook_stopped(either_service, tmp_path, dated):
    service = either_service
    when = {"updated_at": service.time()} if dated else {}
    service.put("projects", "p", state="canceled", **when)
    service.put("pledges", "x", project_id="p", backer_id="b", state="refunded", **when)
    for text in ("id,state,title\np,canceled,Renamed\n", "id,state\np,live\n"):
        assert load(service, tmp_path, text).files[0].stale == 1
    load(service, tmp_path, "id,project_id,backer_id\nx,p,b\n", "pledges.csv")
    assert (state(service), service.get("pledges", "x")["state"]) == ("canceled", "refunded")


def test_a_webhook_that_repeats_a_files_stop_protects_it(service, tmp_path):
    load(service, tmp_path, "id,state\np,canceled\n")
    service.put("projects", "p", state="canceled")
    load(service, tmp_path, "id,state\np,live\n")
    assert state(service) == "canceled"


@pytest.mark.parametrize("by_file", [False, True])
def test_an_undated_version_never_makes_a_dated_stop_stale(either_service, tmp_path, by_file):
    service = either_service
    launch, stop = service.time(-2 * HOUR), service.time(-HOUR)
    service.put("projects", "p", updated_at=launch)
    if by_file:
        load(service, tmp_path, "id,title\np,Kite\n")
    else:
        service.put("projects", "p", title="Kite")
    assert service.put("projects", "p", updated_at=launch)["outcome"] == "stale"
    assert service.put("projects", "p", state="canceled", updated_at=stop)["outcome"] == "updated"
    assert ids(service.get("trending")) == []


def test_an_undated_file_makes_no_kind_of_dated_write_stale(service, tmp_path):
    before = service.time(-HOUR)
    load(service, tmp_path, "id,project_id,backer_id\nx,p,b\n", "pledges.csv")
    load(service, tmp_path, "id,location\nb,Oslo\n", "backers.csv")
    load(service, tmp_path, "group_id,backer_id\ng,b\n", "memberships.csv")
    events = [
        event("pledge", id="x", project_id="p", backer_id="b", amount="5", updated_at=before),
        event("backer", id="b", updated_at=before),
        event("group", id="g", members=[], updated_at=before),
    ]
    assert service.send(events) == ["updated"] * 3


def test_undated_files_alone_stop_and_resume_a_campaign_also_after_a_move(service, tmp_path):
    for word in ("live", "suspended", "live", "suspended"):
        load(service, tmp_path, f"id,state\np,{word}\n")
        assert state(service) == word
    dump(service.deployment, tmp_path / "dump")
    with Service(Settings(data_dir=tmp_path / "moved"), service.now + 1) as moved:
        for one in (moved, service):
            import_paths(one.deployment, [tmp_path / "dump"])
            load(one, tmp_path, "id,state\np,live\n")
            import_paths(one.deployment, [tmp_path / "dump"])
            assert state(one) == "live"
