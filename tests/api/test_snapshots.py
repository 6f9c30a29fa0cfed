import json

import pytest

from app.services import training
from app.store.snapshots.array_files import MANIFEST
from app.store.sql.leases import LEASE_SECONDS, Lease, LeaseLostError
from tests.harness import HOUR, event, path


@pytest.fixture
def small(either_service):
    either_service.send(event("project", id=f"p{n}") for n in range(5))
    either_service.send(
        event("pledge", project_id=f"p{(n + k) % 5}", backer_id=f"b{n}") for n in range(20) for k in (0, 1)
    )
    return either_service


def serving(service):
    return service.list_for("b1")["snapshot"]


def folder_of(service, snapshot_id):
    return service.deployment.settings.data_dir / "snapshots" / snapshot_id


def test_a_requested_refit_is_a_job_to_poll(small):
    response = small.client.post("/v1/refits")
    assert (response.status_code, response.json()["state"]) == (202, "queued")
    assert small.post("refits")["id"] == response.json()["id"]
    small.task()
    job = small.call("GET", response.headers["location"])
    assert (job["state"], job["progress"], job["snapshot_id"]) == ("succeeded", 1, serving(small))
    figures = small.get("snapshots")["items"][0]["figures"]
    assert (figures["pledges"], figures["warm_start"]) == (40, False)
    assert figures["likelihood"] and figures["topics"]


def test_refits_come_after_enough_pledges_and_on_schedule_but_not_for_nothing(small):
    def triggers():
        small.task()
        return [job["trigger"] for job in small.get("refits")["items"]][::-1]

    assert triggers() == []
    small.now += HOUR
    assert triggers() == ["schedule"]
    small.now += HOUR
    assert triggers() == ["schedule"]
    small.send(event("pledge", project_id="p1", backer_id=f"n{n}") for n in range(1000))
    assert triggers() == ["schedule", "pledges"]
    assert small.get("snapshots")["items"][0]["figures"]["warm_start"]


def test_no_refit_undoes_a_pin_or_a_rollback_and_pruning_spares_the_active_snapshot(small):
    first, second = small.train().snapshot_id, small.train().snapshot_id
    assert small.post("snapshots", "rollback")["active"] == serving(small) == first
    for _ in range(4):
        assert "pinned" in small.train().detail
    assert serving(small) == first
    small.call("POST", path("snapshots", second, "activate"), 404)
    kept = [item["id"] for item in small.post("snapshots", "prune", keep=1)["items"]]
    assert sorted(kept) == sorted(folder.name for folder in folder_of(small, "").iterdir())
    assert kept[1:] == [first]
    small.call("POST", path("snapshots", "rollback"), 409)
    small.post("snapshots", "unpin")
    assert small.train().snapshot_id == serving(small)


def test_a_rollback_pins_the_snapshot_that_was_named_once_and_never_returns_to_those_it_left(small):
    def roll_back(to, status=200):
        return small.call("POST", path("snapshots", "rollback"), status, params={"to": to})

    def rolled_back():
        return [item["id"] for item in small.get("snapshots")["items"] if item["rolled_back_at"]]

    small.deployment.settings = small.deployment.settings.model_copy(update={"keep_snapshots": 9})
    oldest, good, bad = (small.train().snapshot_id for _ in range(3))
    assert small.get("snapshots")["rollback_to"] == good
    meanwhile = small.train().snapshot_id
    for _ in ("one operator", "another"):
        answer = roll_back(good)
        assert (answer["active"], answer["serving"], answer["pinned"]) == (good, good, True)
    assert (rolled_back(), answer["rollback_to"]) == ([meanwhile, bad], oldest)

    small.post("snapshots", "unpin")
    newest = small.train().snapshot_id
    assert small.get("snapshots")["rollback_to"] == good
    assert "rolled back from" in roll_back(bad, 409)["detail"]
    roll_back("pruned", 404)
    small.call("POST", path("snapshots", "rollback"), 422, params={"too": good})
    assert serving(small) == newest
    assert small.post("snapshots", "rollback")["active"] == good
    small.post("snapshots", bad, "activate")
    assert rolled_back() == [newest, meanwhile]


def truncate(folder):
    file = max(folder.glob("*.npy"), key=lambda file: file.stat().st_size)
    file.write_bytes(file.read_bytes()[:-1])


def flip_a_bit(folder):
    content = bytearray((file := folder / "backed.project_rows.npy").read_bytes())
    content[-1] ^= 1
    file.write_bytes(content)


def raise_the_format(folder):
    (folder / MANIFEST).write_text(
        json.dumps(json.loads((folder / MANIFEST).read_text()) | {"format_version": 99})
    )


@pytest.mark.parametrize("damage", [truncate, flip_a_bit, raise_the_format])
def test_a_damaged_snapshot_is_refused_and_the_previous_one_serves(trained, damage):
    sound, damaged = serving(trained), training.train(trained.deployment).snapshot_id
    damage(folder_of(trained, damaged))
    trained.updater.adopt()
    assert serving(trained) == sound
    trained.restart()
    assert serving(trained) == sound
    assert "refused" in trained.call("POST", path("snapshots", damaged, "activate"), 409)["detail"]


def test_a_truncated_active_snapshot_is_replaced_without_being_asked(small):
    damaged = training.train(small.deployment).snapshot_id
    truncate(folder_of(small, damaged))
    small.task()
    assert serving(small) not in (None, damaged)


def test_a_damaged_pinned_snapshot_is_shown_as_such_and_is_refitted_once_unpinned(small):
    def faults():
        return {item["id"]: item["fault"] for item in small.get("snapshots")["items"] if item["fault"]}

    sound, damaged = small.train().snapshot_id, small.train().snapshot_id
    small.post("snapshots", damaged, "pin")
    flip_a_bit(folder_of(small, damaged))  # which only its checksum shows
    small.restart()
    small.state.reporter.send(small.updater)
    small.task()
    stored = small.get("snapshots")
    assert (stored["active"], stored["serving"], faults()) == (damaged, sound, {damaged: "damaged"})
    (finding,) = small.get("overview")["findings"]
    assert f"{damaged} is damaged, and {sound} serves in its place. No refit" in finding["message"]

    small.post("snapshots", "unpin")
    small.task()
    assert serving(small) not in (sound, damaged)
    assert (faults(), small.get("snapshots")["rollback_to"]) == ({damaged: "damaged"}, sound)

    flip_a_bit(folder_of(small, sound))
    small.call("POST", path("snapshots", "rollback"), 409)
    assert small.get("snapshots")["rollback_to"] is None
    flip_a_bit(folder_of(small, sound))  # as when the files are restored
    small.now += 60
    small.task()
    assert sound not in faults()


def test_a_snapshot_that_fails_its_checks_is_stored_and_not_activated(small, monkeypatch):
    good = small.train().snapshot_id
    monkeypatch.setattr(training, "regression", lambda *_: "clearly worse")
    job = small.train()
    assert (job.state, serving(small)) == ("refused", good)
    assert small.get("snapshots")["items"][0]["refusal"] == "clearly worse"
    assert small.post("snapshots", job.snapshot_id, "activate")["active"] == serving(small) == job.snapshot_id


def test_a_fit_that_lost_its_lease_publishes_nothing(small):
    def stall(stage, done):
        if stage == "writing the snapshot":
            small.now += LEASE_SECONDS["refit"] + 1
            assert Lease(small.deployment.database, small.deployment.clock, "refit").acquire()

    with pytest.raises(LeaseLostError):
        training.train(small.deployment, stall)
    assert small.get("snapshots") == dict.fromkeys(("active", "serving", "rollback_to")) | {
        "pinned": False,
        "items": [],
    }
    assert small.get("refits")["items"][0]["state"] == "failed"
