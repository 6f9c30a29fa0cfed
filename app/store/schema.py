"""Bringing a database to the current schema."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from app.domain.errors import ConflictError
from app.store.database import Database, lock_schema
from app.store.tables import SCHEMA_VERSION


def stored_version(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    version: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return version


def migrate(database: Database) -> None:
    """Safe to call from several processes at once."""
    with database.reading() as connection:
        version = stored_version(connection)
    if version == SCHEMA_VERSION:
        return
    if version is not None and version > SCHEMA_VERSION:
        raise ConflictError(f"the database has schema {version}, newer than this CrowdRec's {SCHEMA_VERSION}")

    # Alembic is slow to import, and most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config

    shipped = Path(__file__).parent / "migrations"  # in a wheel; a checkout has them at the top
    scripts = shipped if shipped.is_dir() else Path(__file__).parents[2] / "migrations"
    config = Config()
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    with database.writing() as connection:
        lock_schema(connection)
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
