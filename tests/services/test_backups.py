import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from sqlalchemy import select

from app.data.synthetic import PlatformSize
from app.domain.errors import ConflictError, CrowdRecError, NotFoundError
from app.services.backups import back_up, restore
from app.services.doctor import examine
from app.settings import Settings
from app.store.sql import backups, tables
from app.store.sql.database import Database
from app.workers.status import StatusJob
from tests.conftest import required
from tests.harness import Service, ids
from tests.servers import Postgres, sql

SMALL = PlatformSize(60, 20, 12, 200, 4)
USER = """
from app.services.deployment import Deployment
from app.settings import Settings
from app.store.sql.head import read_head
from app.store.sql.database import insert_rows
from app.store.sql.tables import opt_outs
import time
database = Deployment.open(Settings()).database
with database.writing() as connection:
    insert_rows(connection, opt_outs, [(f"{time.time()}-{number}",) for number in range(2000)])
print(flush=True)
while not time.sleep(0.02):
    with database.reading() as connection:
        read_head(connection)
"""


@pytest.fixture(autouse=True)
def short_watch(monkeypatch):
    monkeypatch.setattr(backups, "WATCH_SECONDS", 0.01)


@pytest.fixture
def backup(settings, tmp_path):
    with Service(settings, time.time()) as service:
        service.put("projects", "kept", title="é\t\\N")
        back_up(settings, tmp_path / "backup")
    return tmp_path / "backup"


@contextmanager
def another_process(settings):
    """It writes, goes on reading, and is then killed."""
    url = settings.database_url.get_secret_value() if settings.database_url else ""
    environment = os.environ | {"CROWDREC_DATA_DIR": str(settings.data_dir), "CROWDREC_DATABASE_URL": url}
    with subprocess.Popen([sys.executable, "-c", USER], env=environment, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield
        finally:
            process.kill()


def contents(settings, *names):
    with closing(Database(settings)) as database, database.reading() as connection:
        chosen = (tables.metadata.tables[name] for name in names)
        return [connection.execute(select(table).order_by(*table.primary_key)).all() for table in chosen]


def database_finding(settings):
    return next(finding for finding in examine(settings) if finding.subject == "database")


def test_a_backup_moves_whole_between_the_databases_and_through_a_pooler(pgbouncer, tmp_path):
    url = pgbouncer.new_database()
    sql(url, "CREATE TABLE projects AS SELECT 'theirs' AS name")
    first = Settings(data_dir=tmp_path / "first")
    with Service(first, time.time()) as service:
        service.load_synthetic(SMALL).post("experiments", arms={"default": 1, "crowdrec": 2})
        service.post("keys", scope="read")
        listed = service.list_for("b1", model="personalrank")
    names = tables.metadata.tables.keys() - {"head", "leases", "slices", "statuses", "status_points"}
    stored, source = contents(first, *names), first
    for name, target_url in (("second", f"{url}?schema=ours"), ("third", None)):
        target = Settings(data_dir=tmp_path / name, database_url=target_url)
        shutil.copytree(first.data_dir / "snapshots", target.data_dir / "snapshots")
        back_up(source, file := tmp_path / f"{name}.backup")
        assert restore(target, file) == listed["snapshot"]
        assert contents(target, *names) == stored
        source = target
    for path in (*tmp_path.glob("*.backup"), tmp_path / "third" / "crowdrec.db"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert not [*tmp_path.rglob("*.partial"), *tmp_path.rglob("*-wal")]
    assert sql(url, "SELECT * FROM projects") == [("theirs",)]


def test_restore_waits_for_others_to_stop_and_ignores_what_their_crash_left(settings, backup, monkeypatch):
    with another_process(settings), monkeypatch.context() as patch:
        patch.setattr(backups, "WATCH_SECONDS", 10)
        with pytest.raises(ConflictError, match="another process is using"):
            restore(settings, backup)
    with another_process(settings):
        pass
    assert settings.database_url or (settings.data_dir / "crowdrec.db-wal").stat().st_size
    restore(settings, backup)
    projects, opt_outs = contents(settings, "projects", "opt_outs")
    assert ([project.title for project in projects], opt_outs) == (["é\t\\N"], [])
    assert database_finding(settings).level == "ok"


def test_a_restore_that_fails_at_its_last_step_loses_nothing(settings, backup, monkeypatch):
    def failing(real):
        def call(*arguments):
            if arguments[1] == settings.data_dir / "crowdrec.db" or arguments[1].name == "projects":
                raise OSError("no space left")
            return real(*arguments)

        return call

    with another_process(settings):
        pass
    monkeypatch.setattr(Path, "replace", failing(Path.replace))
    monkeypatch.setattr(backups, "insert_rows", failing(backups.insert_rows))
    with pytest.raises(OSError, match="no space"):
        restore(settings, backup)
    assert [len(rows) for rows in contents(settings, "projects", "opt_outs")] == [1, 2000]


def scramble_a_page(path):
    with closing(sqlite3.connect(path)) as driver:
        (page,) = driver.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = 'pledges_project'"
        ).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


def from_the_future(path):
    with closing(sqlite3.connect(path)) as driver, driver:
        driver.execute("UPDATE crowdrec_version SET version_num = '9999'")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (scramble_a_page, "damaged"),
        (lambda path: os.truncate(path, 20_000), "malformed"),
        (lambda path: path.write_bytes(b""), "no CrowdRec data"),
        (lambda path: path.write_bytes(b"PGDMP" * 1000), "not a database"),
        (from_the_future, "newer"),
        (Path.unlink, "no file"),
    ],
)
@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_bad_backup_is_refused(settings, backup, spoil, cause):
    spoil(backup)
    before = contents(settings, "head")
    with pytest.raises(CrowdRecError, match=cause):
        restore(settings, backup)
    assert contents(settings, "head") == before


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_file_shared_with_the_platform_is_not_replaced(settings, backup):
    with closing(sqlite3.connect(settings.data_dir / "crowdrec.db")) as driver:
        driver.execute("CREATE TABLE invoices (id)")
    with pytest.raises(ConflictError, match="invoices"):
        restore(settings, backup)


def test_backup_makes_no_database_and_replaces_no_file(settings, tmp_path):
    with pytest.raises(NotFoundError):
        back_up(settings, tmp_path / "backup")
    with pytest.raises(ConflictError, match="exists"):
        back_up(settings, tmp_path)
    assert not list(tmp_path.rglob("*.db"))


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_doctor_fails_a_damaged_file_and_backup_refuses_it(settings, backup):
    scramble_a_page(settings.data_dir / "crowdrec.db")
    assert database_finding(settings).level == "failed"
    with pytest.raises(CrowdRecError, match="damaged"):
        back_up(settings, backup.with_name("other"))


def test_doctor_fails_a_damaged_postgresql_page(tmp_path):
    with required(Postgres) as server:
        settings = Settings(data_dir=tmp_path, database_url=server.url())
        with Service(settings) as service:
            service.put("backers", "b1")
        ((file,),) = sql(server.url(), "SELECT pg_relation_filepath('backers')")
        sql(server.url(), "CHECKPOINT")
        server.stop()
        (server.folder / "data" / file).write_bytes(b"\xff" * 8192)
        server.start()
        assert "invalid page" in database_finding(settings).detail


def test_a_restored_deployment_serves_though_snapshots_and_redis_moved_on(tmp_path, redis_server):
    settings = Settings(data_dir=tmp_path / "data", redis_url=redis_server.url, keep_snapshots=2)
    with Service(settings, time.time()) as service:
        service.load_synthetic(SMALL)
        back_up(settings, tmp_path / "backup")
        service.put("projects", "later", goal="10")
        later = {service.train().snapshot_id for _ in range(2)}
        leased(service).tick()
        assert redis_server.client.hexists("crowdrec:sigma", "later")
    snapshot_id = restore(settings, tmp_path / "backup")
    assert {path.name for path in (settings.data_dir / "snapshots").iterdir()} == {snapshot_id} - later
    with Service(settings, time.time()) as service:
        leased(service).tick()
        listed = service.list_for("b1", limit=100)
    assert listed["snapshot"] == snapshot_id and ids(listed) and "later" not in ids(listed)
    assert not redis_server.client.hexists("crowdrec:sigma", "later")


def leased(service):
    job = StatusJob(service.deployment, service.deployment.redis_store())
    assert job.lease.acquire()
    return job


def test_a_copy_of_the_first_releases_file_can_be_restored(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "store" / "released" / "0.1.0.tar.xz", tmp_path / "old")
    back_up(Settings(data_dir=tmp_path / "old"), tmp_path / "backup")
    for number, file in enumerate((tmp_path / "backup", tmp_path / "old" / "crowdrec.db")):
        settings = Settings(data_dir=tmp_path / f"new{number}")
        shutil.copytree(tmp_path / "old" / "snapshots", settings.data_dir / "snapshots")
        refitted = restore(settings, file)
        assert [path.name for path in (settings.data_dir / "snapshots").iterdir()] == [refitted]
        assert not (tmp_path / "old" / "snapshots" / refitted).exists()
        assert len(contents(settings, "pledges")[0]) >= 200
