from dataclasses import replace

import numpy as np
import pytest

from app.data.candidates import candidates_of
from app.data.interactions import InteractionLog, events_of
from app.data.splits import open_rows
from app.data.status import StatusParams
from app.data.synthetic import PlatformSize, generate_platform
from app.models import registry, relearning
from app.models.relearning import LearnedFrom
from app.numerics.arrays import DAY
from app.services.snapshots import stored_snapshots
from app.settings import Settings
from tests.harness import Service, event

THEN = LearnedFrom(1_000.0, 5_000, 4_000, [100, 0], "digest")


@pytest.mark.parametrize(
    ("changes", "stands"),
    [
        ({}, True),
        ({"pledge_writes": 5_080, "pledges": 4_080, "counts": [110, 0], "time": DAY}, True),
        ({"pledge_writes": 5_081}, False),
        ({"pledge_writes": 4_999}, False),  # a backup was restored
        ({"pledges": 3_900}, False),
        ({"time": 999.0}, False),
        ({"time": 1_000.0 + DAY}, False),
        ({"counts": [89, 0]}, False),
        ({"counts": [100, 1]}, False),
        ({"digest": "another"}, False),
    ],
)
def test_weights_stand_only_while_little_has_changed(changes, stands):
    assert THEN.stands_for(replace(THEN, **changes)) == stands


def test_a_large_platform_learns_from_its_latest_pledges_with_the_same_status_and_cases(monkeypatch):
    dataset = generate_platform(PlatformSize(3_000, 400, 20, 8_000, 10), 0, now := 1.8e9)
    candidates = candidates_of(dataset, open_rows(dataset, now), now, StatusParams())
    assert relearning.recent_history(dataset, candidates) is dataset
    monkeypatch.setattr(relearning, "LEARNED_PLEDGES", 200)
    monkeypatch.setattr(relearning, "LATEST_PLEDGES", 50)
    recent = relearning.recent_history(dataset, candidates)
    assert len(recent.pledges) < 4_000
    assert np.array_equal(recent.pledges.time[-200:], dataset.pledges.time[-200:])
    assert np.array_equal(
        candidates_of(recent, candidates.project_rows, now, StatusParams()).psi, candidates.psi
    )
    assert np.array_equal(recent.chosen.project_rows, dataset.chosen.project_rows)
    for row in set(dataset.pledges.backer_row[-50:].tolist()) - {-1}:
        assert np.array_equal(recent.backed.row(row)[0], dataset.backed.row(row)[0])

    untimed = replace(dataset, pledges=replace(dataset.pledges, time=np.full(8_000, np.nan)))
    assert 200 <= len(relearning.recent_history(untimed, candidates).pledges) < 400


def test_compacting_keeps_each_backers_records_together():
    dataset = generate_platform(PlatformSize(300, 40, 20, 800, 10), 0, 1.8e9)
    people = np.arange(dataset.backer_count + 5, dtype=np.int32)
    log = InteractionLog(people, events_of(people, 0, 0))
    dataset = replace(dataset, interactions=log).where(np.arange(800) % 9 == 0)
    kept = np.setdiff1d(np.append(dataset.pledges.backer_row, dataset.members.backer_rows), [-1])
    small = dataset.compacted()
    assert np.array_equal(np.append(kept, -1)[small.pledges.backer_row], dataset.pledges.backer_row)
    assert np.array_equal(kept[small.members.backer_rows], dataset.members.backer_rows)
    assert np.array_equal(small.backer_location, dataset.backer_location[kept])
    rows = small.interactions.person_rows
    assert np.array_equal(rows[kept], np.arange(small.backer_count))
    assert len(set(rows)) == len(people) and rows.min() == 0


def test_saving_memory_on_a_large_platform_changes_no_table(service, monkeypatch):
    def tables():
        service.train()
        snapshot = service.deployment.snapshot_store.load(stored_snapshots(service.deployment)[1][0].folder)
        matrices = snapshot.walk, snapshot.models.ranker.fitted.cooccurrence
        return [
            *(one.values for one in matrices),
            snapshot.names.backers.text,
            *snapshot.stored.pledges.columns.values(),
        ]

    service.send(event("project", id=f"p{n}") for n in range(6))
    service.send(event("pledge", project_id=f"p{n % 5}", backer_id=f"b{n // 2}") for n in range(100))
    usual = tables()
    monkeypatch.setattr(relearning, "LEARNED_PLEDGES", 60)
    monkeypatch.setattr(relearning, "LATEST_PLEDGES", 10)
    service.now += 2 * DAY  # so that the weights are learned again
    np.testing.assert_equal(tables(), usual)
    assert len(list((service.deployment.settings.data_dir / "snapshots").iterdir())) == 2


def test_a_refit_keeps_the_weights_but_no_table_and_learns_again_without_those_who_left(service, monkeypatch):
    learned = []
    monkeypatch.setattr(
        registry,
        "learn_ranker",
        lambda *given, fit=registry.learn_ranker, **options: learned.append(1) or fit(*given, **options),
    )

    def keeps_weights():
        learned.clear()
        service.train()
        kept = stored_snapshots(service.deployment)[1][0].figures["kept_weights"]
        assert kept == (not learned)
        return kept

    service.send(event("project", id=f"p{n}") for n in range(6))
    service.send(
        event("pledge", project_id=f"p{(n + k) % 5}", backer_id=f"b{n}") for n in range(100) for k in (0, 1)
    )
    assert not keeps_weights()
    for backer in "b1", "b2", "b3":
        service.pledge(backer, "p5")
    assert keeps_weights()
    walked = service.list_for("b4", model="personalrank")["items"]
    assert next(item["source"] for item in walked if item["project_id"] == "p5") != "trending"
    for backer in "b4", "b5":  # the changes add up
        service.pledge(backer, "p5")
    assert not keeps_weights()
    service.delete("backers", "b6")
    assert not keeps_weights()
    service.put("backers", "b7", "opt-out")
    assert not keeps_weights()
    service.put("projects", "p1", title="A board game")
    assert not keeps_weights()
    assert keeps_weights()


def test_the_seed_setting_reaches_the_topic_model(tmp_path):
    with Service(Settings(data_dir=tmp_path / "data", seed=7)) as service:
        service.send(event("pledge", project_id=n % 3, backer_id=n % 4) for n in range(9))
        service.send(event("project", id=n) for n in range(3))
        service.train()
        assert service.updater.view.snapshot.models.topics.params.seed == 7
