from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from app.domain.errors import ConflictError, UnavailableError
from app.settings import Settings
from app.store.sql import tables
from app.store.sql.database import Database, among, chunks, insert_rows
from app.store.sql.schema import VERSION_TABLE, migrate, stored_version
from tests.servers import free_port


def test_migrations_build_exactly_the_declared_schema(database):
    with database.reading() as connection:
        assert stored_version(connection) == tables.SCHEMA_VERSION
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []


def test_rows_are_inserted_by_column_name(database):
    with database.writing() as connection:
        connection.execute(text("DROP TABLE dismissals"))
        connection.execute(text("CREATE TABLE dismissals (project_id text, added text, backer_id text)"))
        insert_rows(connection, tables.dismissals, [("backer", "project")])
        assert connection.execute(text("SELECT * FROM dismissals")).all() == [("project", None, "backer")]


def test_truncating_the_log_leaves_a_deleted_row_in_no_file(database, settings, monkeypatch):
    def readable():
        return any(b"forget-me" in path.read_bytes() for path in settings.data_dir.glob("*.db*"))

    monkeypatch.setattr("app.store.sql.sqlite_backend.CHECKPOINT_SECONDS", 0.01)
    with database.writing() as connection:
        insert_rows(connection, tables.opt_outs, [("forget-me",)])
    with database.reading() as reader:
        assert reader.execute(select(tables.opt_outs)).all()
        with database.writing() as connection:
            connection.execute(tables.opt_outs.delete())
        assert database.truncate_log() != database.is_sqlite
    assert readable() == database.is_sqlite
    assert database.truncate_log() and not readable()


def test_a_newer_schema_is_refused(database):
    with database.writing() as connection:
        connection.execute(text("UPDATE crowdrec_version SET version_num = '9999'"))
    with pytest.raises(ConflictError, match="9999"):
        migrate(database)


def test_a_read_sees_one_moment(database):
    def write():
        with database.writing() as connection:
            insert_rows(connection, tables.opt_outs, [("late",)])

    with database.reading() as connection, ThreadPoolExecutor(1) as pool:
        assert connection.execute(select(tables.opt_outs)).all() == []
        pool.submit(write).result()
        assert connection.execute(select(tables.opt_outs)).all() == []


def test_any_number_of_awkward_ids_can_be_looked_up(database):
    ids = [f"{n}" for n in range(60_000)] + ["007", "a'b", 'c"d', "e\\f", "%s", "NULL", "{é,}", "\\N"]
    column = tables.opt_outs.c.backer_id
    with database.writing() as connection:
        insert_rows(connection, tables.opt_outs, [(backer_id,) for backer_id in [*ids, "other"]])
    with database.reading() as connection:
        query = select(column).where(among(connection, column, ids))
        assert sorted(row[0] for rows in chunks(connection, query) for row in rows) == sorted(ids)


def test_an_outage_is_named_without_the_password():
    database = Database(Settings(database_url=f"postgresql://u:s3cr%25t@127.0.0.1:{free_port()}/none"))
    with pytest.raises(UnavailableError, match="database is unavailable") as caught:
        migrate(database)
    assert "s3cr" not in str(caught.value)
