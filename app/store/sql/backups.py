"""A backup is one SQLite file, whichever database it came from or goes to."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from sqlalchemy import JSON, Connection, MetaData, Text, cast, delete, exc, inspect, select, text, update

from app.domain.errors import ConflictError, InvalidError, NotFoundError, UnavailableError
from app.settings import Settings
from app.store.scratch import scratch_folder
from app.store.snapshots.array_files import sync
from app.store.sql import schema, tables
from app.store.sql.database import SQLITE_FILE, Database, chunks, insert_rows
from app.store.sql.sqlite_backend import IN_USE, SqliteBackend

WATCH_SECONDS = 1.5  # every running CrowdRec process reads the database more often than this

_LOCK_REFUSALS = ("55P03", "40P01")  # a lock timeout, a deadlock
_BLOCKED = text("SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))")


def write_backup(database: Database, path: Path) -> None:
    """The database as of one moment, in the schema that it has, while writes go on."""
    if path.exists():
        raise ConflictError(f"{path} exists already, and a backup replaces nothing")
    if not path.parent.is_dir():
        raise NotFoundError(f"there is no folder {path.parent}")
    if isinstance(database.backend, SqliteBackend) and not database.backend.path.exists():
        raise NotFoundError(f"there is no database at {database.backend.path}: check CROWDREC_DATA_DIR")
    with _draft(path.parent) as (draft, file):
        with database.reading() as source:
            if (version := schema.stored_version(source)) is None:
                raise NotFoundError("the database holds no CrowdRec data: check CROWDREC_DATABASE_URL")
            if isinstance(database.backend, SqliteBackend):
                _copy_file(database.backend.path, file)
            else:
                with draft.writing() as target:
                    schema.upgrade(draft, target, version)
                    _copy_rows(source, target)
        with draft.reading() as connection:
            schema.check_integrity(connection)
        _seal(draft, file)
        file.replace(path)
        sync(path.parent)


def restore_backup(database: Database, path: Path, data_dir: Path) -> None:
    """Replace all that the database holds, in one step. The backup itself is only read."""
    if not path.is_file():
        raise NotFoundError(f"there is no file {path}")
    backend = database.backend
    folder = backend.path.parent if isinstance(backend, SqliteBackend) else data_dir
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _draft(folder) as (draft, file):
        _prepare(path, draft, file)
        if isinstance(backend, SqliteBackend):
            _seal(draft, file)
            if backend.path.exists():
                _check_all_ours(database)
            backend.replace_with(file)
            sync(folder)
            return
        with database.writing(patient=True) as target, draft.reading() as source:
            _lock_out_others(target)
            schema.upgrade(database, target)
            target.execute(text(f"TRUNCATE {', '.join(tables.metadata.tables)}"))
            _copy_rows(source, target)
            target.execute(text(f"ANALYZE {', '.join(tables.metadata.tables)}"))


@contextmanager
def _draft(parent: Path) -> Iterator[tuple[Database, Path]]:
    with scratch_folder(parent) as folder:
        (file := folder / SQLITE_FILE).touch(0o600)
        with closing(Database(Settings.model_construct(data_dir=file.parent))) as draft:
            yield draft, file


def _seal(draft: Database, file: Path) -> None:
    """Leave one file, which can be read without making a log beside it."""
    draft.close()
    try:
        with closing(sqlite3.connect(file)) as driver:
            driver.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.Error as error:
        raise UnavailableError(f"cannot write in {file.parents[1]}: {error}") from error
    sync(file)


def _copy_file(source: Path, target: Path, *, immutable: bool = False) -> None:
    address = f"{source.resolve().as_uri()}?mode=ro&immutable={immutable:d}"
    with closing(sqlite3.connect(address, uri=True)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def _prepare(backup: Path, draft: Database, file: Path) -> None:
    """Copy the backup, check the copy, and make it ready to serve."""
    try:
        _copy_file(backup, file, immutable=not os.path.exists(f"{backup}-wal"))
        with draft.reading() as connection:
            if schema.stored_version(connection) is None:
                raise InvalidError(f"{backup} cannot be restored: it holds no CrowdRec data")
            schema.check_integrity(connection)
    except (sqlite3.DatabaseError, UnavailableError) as error:
        raise InvalidError(f"{backup} cannot be restored: {error}") from error
    schema.migrate(draft)
    with draft.writing() as connection:
        connection.execute(delete(tables.leases))
        connection.execute(delete(tables.process_reports))
        # Under a new id, the later slices that Redis holds are another database's.
        connection.execute(update(tables.head).values(database_id=uuid4().hex))


def _check_all_ours(database: Database) -> None:
    """SQLite's file is replaced whole. A damaged one cannot be asked."""
    with closing(database), suppress(UnavailableError), database.reading() as connection:
        if theirs := schema.foreign_tables(connection):
            raise ConflictError(
                f"a restore would lose the table {theirs[0]}, which is not CrowdRec's: restore to a new file"
            )


def _lock_out_others(connection: Connection) -> None:
    """A pooler hides who is connected, so lock our tables and see whether anyone comes to wait for them."""
    if schema.stored_version(connection) is None:
        return
    present = sorted(schema.own_tables().intersection(inspect(connection).get_table_names()))
    connection.execute(text("SET LOCAL lock_timeout = '2s'"))
    try:
        connection.execute(text(f"LOCK TABLE {', '.join(present)}"))
    except exc.OperationalError as error:
        if getattr(error.orig, "sqlstate", None) in _LOCK_REFUSALS:
            raise ConflictError(IN_USE) from error
        raise
    give_up = time.monotonic() + WATCH_SECONDS
    while time.monotonic() < give_up:
        if connection.scalar(_BLOCKED):
            raise ConflictError(IN_USE)
        time.sleep(0.02)


def _copy_rows(source: Connection, target: Connection) -> None:
    """Between the two dialects. The file gives the columns, since its schema may be an older one."""
    layout = MetaData()
    if source.dialect.name == "sqlite":
        layout.reflect(source, only=list(tables.metadata.tables))
    else:
        layout.reflect(target, only=lambda name, _: name != schema.VERSION_TABLE)
    for table in layout.tables.values():
        target.execute(delete(table))  # what a migration seeds
        columns = (cast(column, Text) if isinstance(column.type, JSON) else column for column in table.c)
        for rows in chunks(source, select(*columns)):
            insert_rows(target, table, rows)
