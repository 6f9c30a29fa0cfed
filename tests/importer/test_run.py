import csv
import os
import random
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from app.domain.errors import InvalidError, NotFoundError
from app.domain.records import Backer, Pledge, Project
from app.domain.rows import ERASED_PREFIX, backer_digest
from app.domain.values import micros_at
from app.importer import loading, staging, throttle
from app.importer.run import import_paths
from app.settings import Settings
from app.store.sql import privacy, records, tables
from app.store.sql.head import read_head
from app.store.sql.writers import writer_of
from app.store.sql.writes import begin_write
from tests.harness import START, ids
from tests.importing import BOOKKEEPING, counts, opened

PLEDGES = "id,project_id,backer_id,amount,updated_at\n"


@pytest.fixture
def importer(settings, tmp_path):
    with opened(settings, tmp_path) as importer:
        yield importer


@pytest.fixture
def local(tmp_path):
    with opened(Settings(data_dir=tmp_path / "local"), tmp_path) as importer:
        yield importer


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("app.store.sql.database._MANY_ROWS", 10)
    for name in ("FEWEST_ROWS", "FIRST_ROWS", "MOST_ROWS"):
        monkeypatch.setattr(throttle, name, 60)
    for name in ("SQLITE_STRIPE_ROWS", "POSTGRES_STRIPE_ROWS"):
        monkeypatch.setattr(staging, name, 50)


def many_pledges(count=400, seed=0):
    choose = random.Random(seed)
    times = ["", "2026-05-01T00:00:00Z", "2999-01-01T00:00:00Z"]
    rows = [
        f"x{number},p{choose.randrange(9)},{choose.choice(['', f'b{choose.randrange(99)}'])},g\\1,"
        f"{choose.choice(['', 0, 5])},{choose.choice(times)},{choose.choice(times[:2])}\n"
        for number in range(count)
    ]
    return "id,project_id,backer_id,group_id,amount,created_at,updated_at\n", rows


def head(importer):
    with importer.database.reading() as connection:
        return read_head(connection)


def test_the_summary_says_what_each_row_was(importer):
    importer.load("pledges.csv", PLEDGES + "same,p,b,1,\nnewer,p,b,1,2026-01-02\nolder,p,b,1,2026-01-02\n")
    rows = "same,p,b,1.00,\nnewer,p,b,2,2026-01-03\nolder,p,b,2,2026-01-01\nnew,p,b,3,\nbad,,b,3,\n"
    assert counts(importer.load("pledges.csv", PLEDGES + rows, dry_run=True)) == (1, 1, 1, 1, 1)
    assert importer.rows("pledges", "amount") == ["1"] * 3
    assert counts(importer.load("pledges.csv", PLEDGES + rows)) == (1, 1, 1, 1, 1)
    assert importer.rows("pledges", "id", "amount") == [
        ("new", "3"),
        ("newer", "2"),
        ("older", "1"),
        ("same", "1"),
    ]


def test_the_bulk_path_stores_what_the_merge_rules_store(importer, local, small_batches, monkeypatch):
    header, rows = many_pledges()
    files = [
        importer.save("pledges.csv", header + "".join(rows)),
        importer.save("backers.csv", "id,location,social\nb1,,true\nb2,Oslo,false\nb3,,\n"),
    ]
    importer.run(*files)
    monkeypatch.setattr(loading, "add_if_new", lambda *_: False)
    local.run(*files)
    assert len(importer.rows("pledges")) == head(importer).pledge_writes == 400
    for table, extra in (("pledges", BOOKKEEPING[:5]), ("backers", BOOKKEEPING[:4])):
        assert importer.rows(table) == local.rows(table)
        assert importer.rows(table, *extra) == local.rows(table, *extra)
    assert len(set(importer.rows("pledges", "revision"))) >= 7
    assert set(importer.rows("pledges", "counted_at")) == {
        None,
        1_777_593_600_000_000,
        importer.deployment.now(),
    }


def test_the_later_row_wins_at_any_size_and_a_second_import_changes_nothing(local, small_batches):
    choose = random.Random(1)
    keys = [f"x{choose.choice([0, choose.randrange(70)])}" for _ in range(400)]
    rows = [(key, f"b{choose.randrange(99)}", choose.choice(["", "", "2026-01-01"])) for key in keys]
    text = PLEDGES + "".join(f"{key},p,{backer},1,{time}\n" for key, backer, time in rows)
    local.load("pledges.csv", text)
    latest = {key: backer for key, backer, _ in sorted(rows, key=lambda row: row[2])}
    assert local.rows("pledges", "id", "backer_id") == sorted(latest.items())
    revisions = local.rows("pledges", "revision")
    assert counts(local.load("pledges.csv", text))[:2] == (0, 0)
    assert local.rows("pledges", "revision") == revisions


def test_equal_rows_with_no_id_are_separate_gifts(local, small_batches):
    text = "project,user,amount\n" + "p,u,5\np,,5\n" * 150
    assert counts(local.load("pledges.csv", text)) == (300, 0, 0, 0, 0)
    assert counts(local.load("pledges.csv", text + "p,u,5.00\n")) == (1, 0, 300, 0, 0)


def test_of_two_undated_files_the_later_wins_every_time(local):
    files = (
        local.save("projects-1.csv", "id,title\nv,Zebra\n"),
        local.save("projects-2.csv", "id,title\nv,Ant\n"),
    )
    for _ in range(2):
        local.run(*files)
        assert local.rows("projects", "title") == ["Ant"]


def test_an_interrupted_import_is_simply_run_again(importer, small_batches):
    def interrupt(stage, done):
        if stage.startswith("loading") and done > 0.5:
            raise KeyboardInterrupt

    text = "project_id,backer_id\n" + "".join(f"p{number % 7},b{number}\n" for number in range(200))
    with pytest.raises(KeyboardInterrupt):
        import_paths(importer.deployment, [importer.save("pledges.csv", text)], progress=interrupt)
    assert 0 < (kept := len(importer.rows("pledges"))) < 200
    assert counts(importer.load("pledges.csv", text)) == (200 - kept, 0, kept, 0, 0)
    assert len(importer.rows("projects")) == 7


def test_an_old_file_does_not_undo_a_live_write(importer):
    path = importer.save("pledges.csv", PLEDGES + "x,p,b,5,\n")
    os.utime(path, (START - 60, START - 60))
    with importer.write() as write:
        records.put_pledges(write, [Pledge(project_id="p", backer_id="b", state="canceled").row("x")])
    assert counts(importer.run(path)) == (0, 0, 0, 1, 0)
    assert importer.rows("pledges", "state") == ["canceled"]


def test_live_writes_get_their_turn_during_an_import(importer, monkeypatch):
    monkeypatch.setattr(throttle, "FIRST_ROWS", 2_000)
    monkeypatch.setattr(throttle, "MOST_ROWS", 2_000)
    header, rows = many_pledges(10_000)
    path, finished = importer.save("pledges.csv", header + "".join(rows)), Event()

    def keep_writing():
        revisions = []
        while not finished.wait(0.005):
            with begin_write(importer.database, micros_at(START)) as write:
                writer_of(tables.backers).put(write, [Backer().row(f"live{len(revisions)}")])
            revisions.append(write.revision)
        return revisions

    with ThreadPoolExecutor(1) as pool:
        live = pool.submit(keep_writing)
        try:
            assert counts(importer.run(path))[0] == 10_000
        finally:
            finished.set()
    batches = importer.rows("pledges", "revision")
    assert any(min(batches) < revision < max(batches) for revision in live.result())


def test_an_erased_backer_never_comes_back(importer):
    for name, text in {
        "pledges.csv": "project_id,backer_id,amount\np,gone,5\np,kept,6\n",
        "backers.csv": "id,location\ngone,Oslo\n",
        "memberships.csv": "group_id,backer_id\ng,gone\ng,kept\n",
        "opt_outs.csv": "backer_id\ngone\n",
        "dismissals.csv": "backer_id,project_id\ngone,p\n",
        "exposures.csv": f"experiment_id,backer_digest,arm\ne,{backer_digest('gone')},default\n",
    }.items():
        importer.save(f"export/{name}", text)
    with importer.write() as write:
        privacy.erase(write, "gone")
    for _ in range(2):
        assert sum(file.erased for file in importer.run(importer.folder / "export").files) == 5
        [(kept, _), (alias, amount)] = sorted(importer.rows("pledges", "backer_id", "amount"))
        assert (kept, alias.startswith(ERASED_PREFIX), amount) == ("kept", True, "5")
    assert importer.rows("memberships") == [("g", "kept")]
    assert not any(map(importer.rows, ("backers", "opt_outs", "dismissals", "exposures")))


def test_erasures_from_elsewhere_erase_here(importer):
    importer.load("pledges.csv", "project_id,backer_id\np,gone\n")
    rows = "".join(f"{backer_digest(backer_id)},2026-01-01\n" for backer_id in ("gone", "unknown"))
    assert counts(importer.load("erasures.csv", "digest,erased_at\n" + rows)) == (2, 0, 0, 0, 0)
    assert importer.rows("pledges", "backer_id")[0].startswith(ERASED_PREFIX)


def test_a_pledge_file_alone_gives_recommendations(service, tmp_path):
    (path := tmp_path / "gifts.csv").write_text("Donor,Campaign\nann,kite\nbob,kite\nbob,lamp\ncy,boat\n")
    assert "count as open" in import_paths(service.deployment, [path]).notes[0]
    service.slice()
    service.train()
    assert ids(service.get("backers", "ann", "recommendations", model="personalrank")) == ["lamp", "boat"]


def test_placeholders_yield_to_real_records(importer):
    importer.load("pledges.csv", "project_id,backer_id\na,x\nb,x\nc,x\n")
    assert importer.rows("projects", "state") == ["live"] * 3
    with importer.write() as write:
        records.put_whole_projects(write, [Project(state="failed", updated_at="1971-01-01").row("a")])
    summary = importer.load("projects.csv", "id\nb\n")
    assert importer.rows("projects", "state") == ["failed", "live", "draft"]
    assert "no longer open" in summary.notes[0]


def test_there_are_no_placeholders_beside_real_projects(local):
    pledges = local.save("pledges.csv", "project_id,backer_id\nended,x\n")
    local.run(pledges, local.save("projects.csv", "id,goal\nrejected,?\n"))
    local.load("projects.csv", "id\nopen\n")
    assert "not recommended" in local.run(pledges).notes[0]
    assert local.rows("projects", "id") == ["open"]


def test_rewards_are_part_of_a_project_only_where_the_file_has_them(local):
    local.load("projects.jsonl", '{"id": "v", "rewards": [{"id": "a", "limit": 5, "title": "Mug"}]}')
    local.load("rewards.csv", 'project_id,id,limit\nv,b,"1,500"\nv,c,unlimited\n')
    local.load("projects.csv", "id,title,rewards\nv,Kite,3\n")
    assert local.rows("rewards", "id", "limit") == [("a", 5), ("b", 1500), ("c", None)]
    local.load("projects.jsonl", '{"id": "v", "rewards": []}')
    assert local.rows("rewards") == []


def test_rejected_rows_are_listed_for_a_spreadsheet(local):
    summary = local.load("projects.csv", "id,goal\na,1\n=cmd()\nb,?\n")
    rows = list(csv.DictReader(summary.rejects_path.read_text().splitlines()))
    assert [(row["line"], row["record"]) for row in rows] == [
        ("3", "'=cmd()"),
        ("4", '{"id":"b","goal":"?"}'),
    ]
    with pytest.raises(InvalidError, match="would overwrite"):
        local.run(local.folder / "projects.csv", rejects=local.folder / "projects.csv")


def test_folders(local):
    for name in ("README.md", ".hidden.csv", "~$projects.csv"):
        local.save(f"in/{name}", "id,goal\nno,1\n")
    with pytest.raises(NotFoundError, match="the folder has no"):
        local.run(local.folder / "in")
    local.save("in/rates.csv", "day,rate\n1,2,3\n")
    local.save("in/projects.csv", "id\nyes\n")
    summary = local.run(local.folder / "in", local.folder / "in/projects.csv")
    assert (len(summary.files), summary.rejected, local.rows("projects", "id")) == (1, 0, ["yes"])
    assert "rates.csv" in summary.notes[0]
