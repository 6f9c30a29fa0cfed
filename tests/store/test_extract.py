import random
from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest

from app.importer.options import ImportOptions
from app.importer.run import import_paths, undo_import
from app.services.backups import back_up, restore
from app.services.snapshots import active_row, stored_snapshots
from app.settings import Settings
from app.store.snapshots.array_files import load_tree, save_tree
from app.store.sql import column_reader, extract
from tests.harness import Service, event


def test_the_dataset_says_what_the_records_do(either_service, monkeypatch):
    monkeypatch.setattr(column_reader, "ROWS_AT_ONCE", 1)
    service, place = either_service, "Två\nlines \x1f ÿ"
    service.put(
        "projects", "p", location=place, currency="EUR", creator_id="b", rewards=[{"id": "r", "limit": 3}]
    )
    service.send([event("backer", id="c"), event("backer", id="b", location=place, social=True)])
    service.pledge("b", "q", amount="2.5", created_at=service.time(-60))
    service.pledge("a", "p", amount="7", reward_id="r")
    service.pledge("c", "p", amount="9", currency="USD")
    service.pledge("gone", "p", state="canceled")
    service.pledge(None, "q", group_id="g", amount="4", state="refunded")
    service.put("groups", "g", members=["c", "a"])
    with service.deployment.database.reading() as connection:
        found = extract.read_extract(connection)
    dataset, names = found.dataset, found.names
    assert (names.backers.ids(), names.projects.ids(), names.places.ids()) == (
        list("abc"),
        list("pq"),
        [place],
    )
    pledges = dataset.pledges
    columns = pledges.backer_row, pledges.group_row, pledges.project_row, pledges.reward_row, pledges.amount
    assert np.transpose(columns).tolist() == [
        [-1, 0, 1, -1, 0],
        [0, -1, 0, 0, 7],
        [1, -1, 1, -1, 2.5],
        [2, -1, 0, -1, 0],
    ]
    assert (pledges.time - service.now).round(3).tolist() == [0, 0, -60, 0]
    assert dataset.backer_location.tolist() == dataset.backer_creator.tolist() == [-1, 0, -1]
    assert (dataset.backer_social.tolist(), dataset.members.row(0).tolist()) == ([False, True, False], [0, 2])


def assert_same(ours, theirs, name="extract"):
    if is_dataclass(ours):
        for field in fields(ours):
            assert_same(getattr(ours, field.name), getattr(theirs, field.name), f"{name}.{field.name}")
    else:
        np.testing.assert_array_equal(ours, theirs, name, strict=isinstance(ours, np.ndarray))


def read_both_ways(service, earlier):
    with service.deployment.database.reading() as connection:
        found, whole = extract.read_extract(connection, earlier), extract.read_extract(connection)
    assert_same(replace(found, stored=None), replace(whole, stored=None))
    return found


@pytest.fixture
def rows_read(monkeypatch):
    counts, text_batch = [], column_reader.text_batch

    def counting(*arguments):
        counts.append((found := text_batch(*arguments))[0])
        return found

    monkeypatch.setattr(column_reader, "ROWS_AT_ONCE", 4)
    monkeypatch.setattr(column_reader, "text_batch", counting)
    return counts


def random_pledge(service, pick):
    return event(
        "pledge",
        id=f"x{pick(range(60))}",
        project_id=pick("pqrs"),
        backer_id=f"b{pick(range(25))}",
        group_id=pick([None, None, "g", "h"]),
        amount=pick([None, "0.1", "7.33", "25"]),
        currency=pick([None, None, "EUR", "SEK"]),
        reward_id=pick([None, "r", "other"]),
        state=pick(["active"] * 4 + ["refunded", "canceled"]),
        created_at=service.time(pick([-500, -500, -9, 100])),
    )


def test_reading_on_top_of_an_earlier_read_gives_what_a_whole_read_does(either_service, rows_read, tmp_path):
    service, pick = either_service, random.Random(0).choice
    for name in "pq":
        totals = {"goal": 50, "pledged": 900, "rewards": [{"id": "r", "limit": 3, "claimed": 2}]}
        service.put("projects", name, deadline=service.time(9_000), **totals)

    def someone():
        return f"b{pick(range(25))}"

    def wrong_import():
        rows = [f"x{pick(range(60))},t,b{pick(range(40))},3" for _ in range(5)]
        (tmp_path / "pledges.csv").write_text("\n".join(["id,project_id,backer_id,amount", *rows]))
        import_paths(service.deployment, [tmp_path / "pledges.csv"], ImportOptions(allow_moves=True))

    def set_the_clock_back():
        service.now -= 3_600
        service.put("backers", "early")

    steps = [
        lambda: service.send(random_pledge(service, pick) for _ in range(6)),
        lambda: service.send(event("backer", id=someone(), location=pick("ABCDEF")) for _ in range(5)),
        lambda: service.delete("pledges", f"x{pick(range(60))}"),
        lambda: service.client.post(f"/v1/backers/{someone()}/merge", json={"from": someone()}),
        wrong_import,
        lambda: undo_import(service.deployment),
        lambda: service.delete("backers", someone()),
        set_the_clock_back,
    ]
    earlier = None
    for number, step in enumerate(steps[:2] * 3 + steps + steps[:4]):
        service.now += 1
        step()
        found = read_both_ways(service, earlier)
        save_tree(found.stored, tmp_path / str(number))
        earlier = found.names, load_tree(type(found.stored), tmp_path / str(number))
    assert len(found.withdrawn.time) and found.dataset.reported.pledged.any()


def active(service):
    return service.deployment.snapshot_store.load(active_row(*stored_snapshots(service.deployment)).folder)


def test_a_refit_reads_only_the_changed_segments_and_follows_a_restore(tmp_path, rows_read):
    def pledge(service, backer):
        service.send(event("pledge", id=f"{backer}{to}", backer_id=backer, project_id=to) for to in "pqrs")

    settings = Settings(data_dir=tmp_path / "data")
    with Service(settings) as service:
        for backer in "abc":
            pledge(service, backer)
        service.train()
        back_up(settings, tmp_path / "backup")
        pledge(service, "lost")
        service.delete("pledges", "bp")
        rows_read.clear()
        service.train()
        assert list(filter(None, rows_read)) == [3, 4]
    restore(settings, tmp_path / "backup")
    with Service(settings) as service:
        pledge(service, "d")
        service.delete("backers", "a")
        snapshot = active(service)
        names = read_both_ways(service, (snapshot.names, snapshot.stored)).names.backers.ids()
        assert [name for name in names if len(name) < 9] == list("bcd")
        service.task()
        assert active(service).forget(["b"]).stored is None
