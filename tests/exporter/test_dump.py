import pytest

from app.domain.errors import ConflictError
from app.domain.experiments import Design
from app.domain.records import Backer, Group, Pledge, Project
from app.domain.shelves import Shelf
from app.exporter.dump import dump
from app.importer.kinds import KINDS
from app.services.ingest import delete_record
from app.settings import Settings
from app.store.sql import experiments, groups, keys, privacy, records, shelf_figures, shelves, tables
from app.store.sql.backer_merges import put_merges
from app.store.sql.interactions import put_interactions
from app.store.sql.writers import writer_of
from tests.importing import opened

ODD_IDS = ["007", "7", "a\\b", "it's", '"q"', "Zoë", "é", "*", "=1", "😀"]
REBUILT = {
    "head",
    "interaction_head",
    "rewrites",
    "changes",
    "statuses",
    "status_points",
    "slices",
    "snapshots",
    "jobs",
    "leases",
    "process_reports",
}


def fill(importer):
    importer.load("pledges.csv", "project_id,backer_id\nplaceholder,gone\n")
    tiers = [{"id": "r", "limit": 10**15, "claimed": 0}, {"id": "free"}]
    project = Project(
        title='Two\n"lines", here',
        goal="0." + "1" * 50,
        deadline="9999-12-31T23:59:59.999999Z",
        rewards=tiers,
    )
    with importer.write() as write:
        records.put_whole_projects(write, [project.row(key) for key in ODD_IDS])
        writer_of(tables.backers).put(
            write, [Backer(social=at % 2, location="Oslo").row(key) for at, key in enumerate(ODD_IDS)]
        )
        times = [None, "2026-01-01T00:00:00.000001Z", "2999-01-01"]
        pledges = [
            Pledge(
                project_id=key, backer_id=key, amount="1.500", list_id="e.x", created_at=times[at % 3]
            ).row(key)
            for at, key in enumerate(ODD_IDS)
        ]
        records.put_pledges(write, pledges)
        groups.put_groups(write, [Group(members=[*ODD_IDS, "gone"]).row("g"), Group(members=[]).row("empty")])
        put_interactions(write.connection, [("7", "*", "view", None, None)], write.now)
        privacy.set_opt_out(write, "007", True)
        privacy.set_dismissed(write, "7", "*", True)
        keys.add_key(write, keys.KeyRow("k1", "shop", "read", "ab" * 32, write.now, None))
        rules = [{"type": "pin", "project_id": "=1", "ends_at": "2031-01-01"}]
        shelves.put_shelf(
            write, "accueil-é", Shelf(where=['tags="a", b'], new_share=1, rules=rules).definition()
        )
        shelves.put_shelf(write, "007", Shelf().definition())
        experiments.add_experiment(
            write,
            experiments.ExperimentRow(
                "e",
                None,
                {"trending": 0.1, "default": 1.0},
                write.now,
                None,
                Design(shelves=["007"]).definition(),
            ),
        )
        experiments.add_exposures(write.connection, [experiments.Exposure("e", "7", "default", write.now)])
        shelf_figures.raise_counts(write.connection, [(20_000, "007", "process", 3, 0, 0)])
        shelf_figures.put_credits(write.connection, [("7", "7", "007", 480_000, "b001122")])
    with importer.write() as write:
        privacy.erase(write, "gone")
        put_merges(write, [("é", "7"), ("visitor", "007")])
        for record, key in ("project", "*"), ("pledge", "=1"), ("group", "never sent"):
            delete_record(write, record, key, None)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("file_format", ["parquet", "csv", "jsonl"])
def test_a_dump_survives_the_other_database_unchanged(postgres, tmp_path, file_format):
    with (
        opened(Settings(data_dir=tmp_path / "a"), tmp_path) as first,
        opened(Settings(data_dir=tmp_path / "b", database_url=postgres.new_database()), tmp_path) as second,
    ):
        source, target = (second, first) if file_format == "jsonl" else (first, second)
        fill(source)
        target.now += 1000
        assert all(dump(source.deployment, tmp_path / "one", file_format).values())
        assert not target.run(tmp_path / "one").rejected
        dump(target.deployment, tmp_path / "two", file_format)
        assert contents(tmp_path / "one") == contents(tmp_path / "two")
        for kind in KINDS.keys() - {"erasures"}:
            assert source.rows(kind) == target.rows(kind)
        assert source.rows("pledges", "counted_at") == target.rows("pledges", "counted_at")
        again = source.run(tmp_path / "two")
        assert not any(file.new or file.updated or file.stale for file in again.files)
        assert source.rows("projects") == target.rows("projects")
        assert not any(b"gone" in content for content in contents(tmp_path / "one").values())


@pytest.mark.parametrize("file_format", ["parquet", "csv", "jsonl"])
def test_an_empty_dump_reads_back_and_is_never_overwritten(tmp_path, file_format):
    with opened(Settings(data_dir=tmp_path / "data"), tmp_path) as importer:
        dump(importer.deployment, tmp_path / "dump", file_format)
        assert [file.kind for file in importer.run(tmp_path / "dump").files] == list(KINDS)
        with pytest.raises(ConflictError, match="not empty"):
            dump(importer.deployment, tmp_path / "dump")


def test_every_table_is_dumped_or_can_be_rebuilt():
    assert tables.metadata.tables.keys() == KINDS.keys() | REBUILT | {"import_writes", "import_journal"}
