"""Living in a database, and behind a pooler, that the platform uses too."""

import sqlite3
import time
from contextlib import closing

import pytest
from sqlalchemy import inspect, text

from app.data.synthetic import PlatformSize
from app.domain.errors import CrowdRecError, InvalidError
from app.exporter.dump import dump
from app.settings import Settings
from app.store.sql.database import Database
from app.store.sql.schema import migrate, stored_version, upgrade
from app.store.sql.tables import SCHEMA_VERSION
from tests.harness import Service
from tests.servers import sql

ALEMBIC = ("CREATE TABLE alembic_version (version_num text)", "INSERT INTO alembic_version VALUES ('{}')")


@pytest.fixture
def empty(settings):
    with closing(Database(settings)) as database:
        yield database


def run(database, *statements):
    with database.writing() as connection:
        for statement in statements:
            result = connection.execute(text(statement))
        return result.all() if result.returns_rows else None


def table_names(database):
    with database.reading() as connection:
        return set(inspect(connection).get_table_names())


def refusal(url):
    with pytest.raises(CrowdRecError) as caught, closing(Database(Settings(database_url=url))) as database:
        migrate(database)
    (line,) = str(caught.value).splitlines()
    return line


def as_first_release(database):
    with database.writing() as connection:
        upgrade(database, connection, "0001")
    run(database, "ALTER TABLE crowdrec_version RENAME TO alembic_version", "UPDATE head SET revision = 7")
    if not database.is_sqlite:
        run(database, "ALTER INDEX crowdrec_version_pkc RENAME TO alembic_version_pkc")


@pytest.mark.parametrize("revision", ["0001", "fe12ab"])
def test_the_platforms_alembic_version_is_not_taken_for_ours(empty, revision):
    run(empty, *(statement.format(revision) for statement in ALEMBIC))
    migrate(empty)
    assert run(empty, "SELECT * FROM alembic_version") == [(revision,)]
    assert run(empty, "SELECT * FROM crowdrec_version") == [(SCHEMA_VERSION,)]
    assert run(empty, "SELECT count(*) FROM head") == [(1,)]


@pytest.mark.parametrize("shared", [False, True])
def test_a_database_of_the_first_release_is_adopted(empty, shared):
    as_first_release(empty)
    if shared:
        run(empty, "CREATE TABLE invoices (id text)")
    migrate(empty)
    assert run(empty, "SELECT * FROM crowdrec_version") == [(SCHEMA_VERSION,)]
    assert run(empty, "SELECT revision FROM head")[0][0] >= 7
    assert ("alembic_version" in table_names(empty)) == shared


def test_a_clashing_table_is_named_and_nothing_changes(empty):
    run(empty, "CREATE TABLE projects (name text)")
    with pytest.raises(CrowdRecError, match=r"projects.* already exists.*(file of its own|\?schema=)"):
        migrate(empty)
    assert table_names(empty) == {"projects"}


def test_a_role_needs_rights_but_only_on_its_own_schema(postgres):
    url = postgres.new_database()
    sql(url, "CREATE ROLE guest LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    guest = url.replace("crowdrec@", "guest@")
    assert "lacks rights" in refusal(guest) and "lacks rights" in refusal(f"{guest}?schema=ours")
    sql(url, "CREATE SCHEMA ours AUTHORIZATION guest")
    with closing(Database(Settings(database_url=f"{guest}?schema=ours"))) as database:
        migrate(database)
    assert sql(url, "SELECT DISTINCT schemaname FROM pg_tables WHERE tableowner = 'guest'") == [("ours",)]


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_another_encoding_is_refused(postgres, encoding):
    url = postgres.new_database(f"ENCODING '{encoding}' TEMPLATE template0")
    assert f"encoding is {encoding}" in refusal(url)
    assert sql(url, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == [(0,)]


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("connection_limit=5", "connection_limit"),
        ("connect_timeout=soon", "connect_timeout"),
        ("sslmode=maybe", "sslmode"),
        ("schema=a&schema=b", "schema"),
        ("port=x", "port"),
    ],
)
def test_a_bad_url_option_is_named(postgres, option, named):
    assert named in refusal(f"{postgres.url()}?{option}")


def test_sqlite_needs_a_file_and_a_recent_version(tmp_path, monkeypatch):
    assert "sqlite:///PATH" in refusal("sqlite://")
    assert "No such file" in refusal(f"sqlite:///{tmp_path}/none/a.db")
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(InvalidError, match=r"3\.35 or newer"):
        Database(Settings(data_dir=tmp_path))


def test_the_urls_options_win_over_our_defaults(postgres):
    url = f"{postgres.url()}?connect_timeout=42&keepalives_idle=77"
    with closing(Database(Settings(database_url=url))) as database, database.reading() as connection:
        used = connection.connection.driver_connection.info.get_parameters()
    assert (used["connect_timeout"], used["keepalives_idle"], used["tcp_user_timeout"]) == (
        "42",
        "77",
        "15000",
    )


@pytest.mark.parametrize(("option", "prepares"), [("", True), ("?pgbouncer=true", False)])
def test_a_direct_connection_prepares_statements_unless_told_not_to(postgres, option, prepares):
    with closing(Database(Settings(database_url=postgres.url() + option))) as database:
        counts = [run(database, "SELECT count(*) FROM pg_prepared_statements")[0][0] for _ in range(8)]
    assert (counts[-1] > 0) == prepares


def test_what_the_platform_sets_for_its_own_clients_does_not_apply(postgres):
    url = postgres.new_database()
    for setting in (
        "statement_timeout = 100",
        "idle_in_transaction_session_timeout = 100",
        "default_transaction_isolation = serializable",
    ):
        sql(postgres.url(), f"ALTER DATABASE {url.rpartition('/')[2]} SET {setting}")
    with closing(Database(Settings(database_url=url))) as database:
        migrate(database)
        for begin, isolation in ((database.reading, "repeatable read"), (database.writing, "read committed")):
            with begin() as connection:
                connection.execute(text("SELECT pg_sleep(0.15)"))
                time.sleep(0.15)
                assert connection.scalar(text("SHOW transaction_isolation")) == isolation
                assert stored_version(connection) == SCHEMA_VERSION


def test_all_works_through_pgbouncer_beside_clashing_tables_and_nothing_leaks(pgbouncer, tmp_path):
    url = pgbouncer.new_database()
    sql(url, "CREATE TABLE projects AS SELECT 'theirs' AS name;" + ";".join(ALEMBIC).format("0001"))
    session = "SELECT name, setting FROM pg_settings UNION SELECT name, statement FROM pg_prepared_statements"
    before = set(sql(url, session))
    settings = Settings(data_dir=tmp_path, database_url=f"{url}?schema=Crowd-Rec")
    with Service(settings) as first, Service(settings) as second:
        first.load_synthetic(PlatformSize(60, 20, 12, 200, 4))
        for number in range(8):  # psycopg would prepare a statement at its sixth use
            for service in (first, second):
                service.pledge(f"new{number}", "p1")
        assert second.get("pledges", "new7>p1")["backer_id"] == "new7" and first.list_for("b1")["items"]
        assert sum(dump(first.deployment, tmp_path / "dump").values()) > 200
    assert set(sql(url, session)) == before
    assert sql(url, "SELECT * FROM projects, alembic_version") == [("theirs", "0001")]
