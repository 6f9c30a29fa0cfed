"""Taking back an import, and counting a pledge once when it comes with and without its id."""

import os
from collections import Counter

import pytest

from app.domain.errors import NotFoundError
from app.domain.records import Pledge, Project
from app.exporter.dump import dump
from app.importer import throttle
from app.importer.run import import_paths, undo_import
from app.services.ingest import put_records
from app.store.sql import privacy, tables
from app.store.sql.extract import read_extract
from tests.harness import ids
from tests.importing import counts, opened

TABLES = "projects", "rewards", "backers", "groups", "memberships", "pledges", "interactions"
BEFORE = {
    "projects.jsonl": '{"id": "a", "creator_id": "ann", "rewards": [{"id": "r"}]}\n{"id": "b"}',
    "rewards.csv": "project_id,id,limit\nb,r,1\nb,same,1\nunrecorded,r,1\n",
    "backers.csv": "id,city,social\nann,Oslo,true\n",
    "memberships.csv": "group_id,backer_id\ng,ann\nh,ann\n",
    "pledges.csv": "id,project,user,amount\nx,a,ann,5\nsame,a,bob,1\n,b,cy,3\n",
    "interactions.csv": "user,project,kind,date\nann,a,view,2027-01-01\n",
}
WRONG = {
    "projects.jsonl": '{"id": "a", "state": "failed", "rewards": [{"id": "s"}]}\n{"id": "c"}',
    "rewards.csv": "project_id,id,limit\na,s,2\nb,r,2\nb,new,2\nunrecorded,r,2\n",
    "backers.csv": "id,city\nann,Rome\nbob,Rome\n",
    "groups.csv": "id,members\ng,bob cy\n",
    "memberships.csv": "group_id,backer_id\ng,di\nh,bob\nnew,bob\n",
    "pledges.csv": "id,project,user,amount\nx,a,bob,6\nsame,a,bob,1\ny,c,ann,1\nz,c,ann,2\ntwin,b,cy,3\n",
    "pledges-2.csv": "id,project,user,amount\nx,a,di,7\ny,c,ann,9\n",
    "interactions.csv": "user,project,kind,date\nann,a,view,2027-01-01\nann,c,follow,2027-01-02\n",
}


@pytest.fixture
def either(settings, tmp_path):
    with opened(settings, tmp_path) as importer:
        yield importer


def load(importer, files):
    return importer.run(*(importer.save(name, text) for name, text in files.items()))


def stored(importer):
    columns = {
        name: [c.name for c in tables.metadata.tables[name].c if c.name != "revision"] for name in TABLES
    }
    return {name: importer.rows(name, *columns[name]) for name in TABLES}


def put(importer, key, record):
    with importer.write() as write:
        return put_records(write, [(key, record)])[0]


def test_everything_is_as_it_was(either, monkeypatch):
    monkeypatch.setattr(throttle, "FIRST_ROWS", 2)
    load(either, BEFORE)
    before = stored(either)
    load(either, WRONG)
    either.load("projects.csv", "id\ndry\n", dry_run=True)
    assert all(rows != before[name] for name, rows in stored(either).items())
    for name in ("FEWEST_ROWS", "FIRST_ROWS", "MOST_ROWS"):
        monkeypatch.setattr(throttle, name, 1)
    done = undo_import(either.deployment)
    assert stored(either) == before
    assert (done["pledges", "removed"], done["pledges", "restored"]) == (2, 2)
    assert either.rows("deletions") == either.rows("import_journal") == []
    with pytest.raises(NotFoundError, match="no import to take back"):
        undo_import(either.deployment)


@pytest.mark.parametrize(("seconds", "sizes"), [(1e9, [8, 32, 60]), (0, [8] + [4] * 23)])
def test_its_transactions_are_sized_as_an_imports_are(importer, monkeypatch, seconds, sizes):
    importer.load("backers.csv", "id,location\n" + "".join(f"b{number},Oslo\n" for number in range(100)))
    for name, value in {"FEWEST_ROWS": 4, "FIRST_ROWS": 8, "ALONE_SECONDS": seconds}.items():
        monkeypatch.setattr(throttle, name, value)
    undo_import(importer.deployment)
    by_write = Counter(importer.rows("rewrites", "revision"))
    assert [by_write[revision] for revision in sorted(by_write)] == sizes


def test_later_writes_stay_and_the_erased_stay_erased(either):
    load(either, BEFORE)
    load(
        either,
        {
            "projects.csv": "id,title\na,Wrong\nb,Wrong\n",
            "backers.csv": WRONG["backers.csv"],
            "pledges.csv": WRONG["pledges.csv"],
            "groups.csv": WRONG["groups.csv"],
        },
    )
    put(either, "b", Project(title="Edited"))
    assert put(either, "twin", Pledge(project_id="b", backer_id="cy", amount=3)) == "duplicate"
    with either.write() as write:
        privacy.erase(write, "ann")
    assert "ann" not in repr(either.rows("import_journal"))
    undo_import(either.deployment)
    assert either.rows("projects", "id", "title", "creator_id") == [("a", None, None), ("b", "Edited", None)]
    assert either.rows("pledges", "id", "backer_id", "amount")[:3] == [
        ("same", "bob", "1"),
        ("twin", "cy", "3"),
        ("x", None, "5"),
    ]
    assert "ann" not in repr(stored(either))


def test_placeholders_come_and_go(importer):
    importer.load("pledges.csv", "project,user\na,u\nb,u\n")
    importer.load("projects.csv", "id,title\na,Kite\n")
    undo_import(importer.deployment)
    assert importer.rows("projects", "title", "state") == [(f"{key} (placeholder)", "live") for key in "ab"]


def test_a_running_server_follows(service, tmp_path):
    def load(**files):
        service.now += 1
        for name, text in files.items():
            (tmp_path / f"{name}.csv").write_text(text)
        import_paths(service.deployment, [tmp_path / f"{name}.csv" for name in files])
        service.slice()

    def seen():
        return sorted(ids(service.list_for("u"))), service.get("projects", "a", "status")["pledged"]

    load(projects="id,goal\na,9\nb,9\n", pledges="id,project,user,amount\nx,a,v,5\n")
    before = seen()
    load(projects="id,state\nb,failed\nc,live\n", pledges="id,project,user,amount\nx,a,v,6\ny,a,u,1\n")
    assert seen() == (["c"], "7")
    undo_import(service.deployment)
    service.slice()
    assert seen() == before == (["a", "b"], "5")


def test_a_files_totals_are_as_new_as_the_file(service, tmp_path):
    files = {
        "projects.json": '{"id": "p", "raised": 30, "updated_at": "2026-01-01", '
        '"rewards": [{"id": "a", "limit": 2, "claimed": 1}]}',
        "rewards.csv": "project,id,limit,claimed,updated_at\np,b,2,1,2026-01-01\np,c,2,1,2026-01-01\n",
        "pledges.csv": "project,user,amount,tier,date\n" + "".join(f"p,u,10,{t},2026-02-01\n" for t in "abc"),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (service.now - 60, service.now - 60))
    service.pledge("v", "p", amount="5", reward_id="c")
    import_paths(service.deployment, [tmp_path / name for name in files])
    service.slice()
    status = service.get("projects", "p", "status")
    assert (status["pledged"], status["sold_out"]) == ("35", pytest.approx(1 / 3, abs=1e-3))
    assert service.deployment.read(read_extract).dataset.reported.claimed.tolist() == [0, 0, 0]
    assert service.get("projects", "p")["updated_at"] == "2026-01-01T00:00:00Z"
    dump(service.deployment, tmp_path / "dump")
    with opened(
        service.deployment.settings.model_copy(update={"data_dir": tmp_path / "other"}), tmp_path
    ) as other:
        other.run(tmp_path / "dump")
        assert other.rows("projects", "total_at") == [(service.now - 60) * 10**6]
        assert other.rows("rewards", "total_at") == [(service.now - 60) * 10**6] * 3


BACKFILL = """project,user,amount,date,status
p,u,10,2027-01-02,paid
p,u,10,2027-01-02,paid
p,v,10,2027-01-03 08:01:07,refunded
p,,10,2027-01-03 08:01:07,paid
"""
WEBHOOKS = {
    "same-day": ("u", "2027-01-02T15:00:00Z"),
    "next-day": ("u", "2027-01-03T01:00:00Z"),
    "seconds-later": ("v", "2027-01-03T08:01:09Z"),
    "anonymous": (None, "2027-01-03T08:01:07Z"),
}


@pytest.mark.parametrize("file_first", [False, True])
def test_a_backfill_and_webhooks_count_each_pledge_once(either, file_first):
    if file_first:
        either.load("pledges.csv", BACKFILL)
    for _ in range(2):
        for key, (backer, time) in WEBHOOKS.items():
            put(either, key, Pledge(project_id="p", backer_id=backer, amount=10, created_at=time))
        os.utime(either.save("pledges.csv", BACKFILL), (either.now + 1, either.now + 1))
        summary = either.run(either.folder / "pledges.csv")
        states = dict(either.rows("pledges", "id", "state"))
        assert len(states) == 5 and states.keys() > WEBHOOKS.keys() and states["seconds-later"] == "refunded"
        assert counts(summary)[0] <= 1 and "count once: 3" in summary.notes[0]


def test_pledges_that_only_a_time_zone_tells_apart_are_pointed_out(importer):
    put(importer, "x", Pledge(project_id="p", backer_id="u", amount=5, created_at="2027-01-02T09:01:07Z"))
    summary = importer.load("pledges.csv", "project,user,amount,date\np,u,5,2027-01-02 10:01:07\n")
    assert "may now count twice: 1" in summary.notes[0]


def test_an_ended_projects_total_is_as_new_as_the_file_too(service, tmp_path):
    (tmp_path / "projects.csv").write_text("id,raised,state,updated_at\np,30,canceled,2026-01-01\n")
    (tmp_path / "pledges.csv").write_text("project,user,amount,date\np,u,30,2026-02-01\n")
    for path in tmp_path.glob("*.csv"):
        os.utime(path, (service.now - 60, service.now - 60))
    import_paths(service.deployment, tmp_path.glob("*.csv"))
    assert service.get("projects", "p", "status")["pledged"] == "30"
    dataset = service.deployment.read(read_extract).dataset
    assert (dataset.reported.pledged.tolist(), dataset.projects.closes.tolist()) == ([0], [1_767_225_600])
