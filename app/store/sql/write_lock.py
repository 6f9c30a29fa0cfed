"""Whether a database that answers would also take a write."""

from sqlalchemy import exc, func, select

from app.store.sql import tables
from app.store.sql.database import Database
from app.store.sql.sqlite_backend import SqliteBackend

_LOCK_TIMEOUT = "55P03"
_REVISION = select(tables.head.c.revision)


def is_locked(database: Database, seconds: float) -> bool:
    """Whether one transaction keeps the write lock for that long. A moving queue of writes does not.

    It writes nothing. Raises UnavailableError if the database is down or read-only.
    """
    if isinstance(database.backend, SqliteBackend):
        return database.backend.is_locked(seconds)
    with database.writing() as connection:
        connection.execute(select(func.set_config("lock_timeout", f"{seconds * 1000:.0f}ms", True)))
        before = connection.scalar(_REVISION)
        try:
            with connection.begin_nested() as attempt:
                connection.execute(_REVISION.with_for_update())
                attempt.rollback()
        except exc.OperationalError as error:
            if getattr(error.orig, "sqlstate", None) != _LOCK_TIMEOUT:
                raise
            return bool(connection.scalar(_REVISION) == before)
    return False
