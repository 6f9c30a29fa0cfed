"""Bringing a database to the current schema, beside whatever else it holds."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text
from sqlalchemy.schema import CreateSchema

from app.domain.errors import ConflictError, UnavailableError
from app.store.sql import tables
from app.store.sql.database import Database, lock_schema
from app.store.sql.sqlite_backend import SqliteBackend
from app.store.sql.tables import SCHEMA_VERSION

VERSION_TABLE = "crowdrec_version"
# Release 0.1.0 kept its version under Alembic's default name, as the platform may do too.
_FIRST_VERSION, _FIRST_VERSION_TABLE = "0001", "alembic_version"


def _recorded_version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    version: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return version


def stored_version(connection: Connection) -> str | None:
    """None when the database holds no CrowdRec. Release 0.1.0 is known by its tables."""
    if version := _recorded_version(connection):
        return version
    inspector = inspect(connection)
    columns = inspector.get_columns("head") if inspector.has_table("head") else []
    names = {column["name"] for column in columns}
    return _FIRST_VERSION if {"database_id", "pledge_writes", "scrub_revision"} <= names else None


def check_not_newer(version: str | None) -> None:
    if version is not None and version > SCHEMA_VERSION:
        cause = f"schema {version} is newer than this CrowdRec's {SCHEMA_VERSION}"
        raise ConflictError(f"{cause}: upgrade CrowdRec")


def check_encoding(connection: Connection) -> None:
    query = "PRAGMA encoding" if connection.dialect.name == "sqlite" else "SHOW server_encoding"
    if (encoding := connection.scalar(text(query))) not in ("UTF8", "UTF-8"):
        raise ConflictError(
            f"the database's encoding is {encoding}: give CrowdRec one in UTF-8, "
            "as made by CREATE DATABASE crowdrec ENCODING 'UTF8' TEMPLATE template0"
        )


def check_integrity(connection: Connection) -> None:
    """Reads the whole database."""
    is_sqlite = connection.dialect.name == "sqlite"
    if is_sqlite and (verdict := connection.scalar(text("PRAGMA integrity_check(1)"))) != "ok":
        raise UnavailableError(f"the database is damaged: {verdict.splitlines()[-1]}")
    if stored_version(connection) != SCHEMA_VERSION:
        return
    if missing := sorted(own_tables() - {VERSION_TABLE, *inspect(connection).get_table_names()}):
        raise UnavailableError(f"the database is damaged: it has no table {missing[0]}")
    if not is_sqlite:  # PostgreSQL checks each page that it reads
        for name in tables.metadata.tables:
            connection.execute(text(f"SELECT sum(pg_column_size(whole)) FROM {name} AS whole"))
    if connection.scalar(text("SELECT count(*) FROM head")) != 1:
        raise UnavailableError("the database is damaged: its head table must have one row")


def migrate(database: Database) -> None:
    """Safe to call from several processes at once. A failure changes nothing."""
    with database.reading() as connection:
        version = _recorded_version(connection)
    check_not_newer(version)
    if version != SCHEMA_VERSION:
        with database.writing(patient=True) as connection:
            upgrade(database, connection)


def upgrade(database: Database, connection: Connection, target: str = SCHEMA_VERSION) -> None:
    # Alembic is slow to import, and most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config

    shipped = Path(__file__).parent / "migrations"  # in a wheel; a checkout has them at the top
    scripts = shipped if shipped.is_dir() else Path(__file__).parents[3] / "migrations"
    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))

    lock_schema(connection)
    check_not_newer(version := stored_version(connection))
    if version is None:
        check_encoding(connection)
        schema = None if isinstance(database.backend, SqliteBackend) else database.backend.schema
        if schema and not inspect(connection).has_schema(schema):  # IF NOT EXISTS needs the right to create
            connection.execute(CreateSchema(schema))
    elif _recorded_version(connection) is None:
        command.stamp(config, version)
        # Beside any table of someone else's, it could be theirs as well, whatever revision it holds.
        if not foreign_tables(connection):
            connection.execute(text(f"DROP TABLE IF EXISTS {_FIRST_VERSION_TABLE}"))
    command.upgrade(config, target)


def own_tables() -> set[str]:
    return {*tables.metadata.tables, VERSION_TABLE}


def foreign_tables(connection: Connection) -> list[str]:
    return sorted(set(inspect(connection).get_table_names()) - {*own_tables(), _FIRST_VERSION_TABLE})
