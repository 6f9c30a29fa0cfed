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
    assert small.get("snapshots") == {"active": None, "pinned": False, "items": []}
    assert small.get("refits")["items"][0]["state"] == "failed"
