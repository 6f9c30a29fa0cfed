"""SQLite: opening, closing and replacing its file, and the write-ahead log beside it."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection

from app.domain.errors import ConflictError, CrowdRecError, InvalidError, UnavailableError
from app.domain.rows import backer_digest

OLDEST_VERSION = (3, 35)  # for RETURNING
CHECKPOINT_SECONDS = 0.5  # that emptying the log waits for readers, while writers wait for it
GIVE_WAY_SECONDS = 0.25
IN_USE = "another process is using the database: stop it first"

_SETUP = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -32768;
    PRAGMA journal_size_limit = 67108864;
"""


class SqliteBackend:
    def __init__(self, path: Path, wait_seconds: float) -> None:
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            raise InvalidError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and CrowdRec needs 3.35 or newer: "
                "use a newer Python build, or set CROWDREC_DATABASE_URL to PostgreSQL"
            )
        self.path, self._timeout = path, wait_seconds
        self._queue = Path(f"{path}-queue")

    @contextmanager
    def folder_lock(self, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
        """Makes processes take turns at opening, closing and replacing the file.

        It is on the folder because closing any descriptor of the file would drop SQLite's own locks.
        """
        try:
            folder = os.open(self.path.parent, os.O_RDONLY)
        except OSError as error:
            raise UnavailableError(f"the database is unavailable: {error}") from error
        try:
            fcntl.flock(folder, mode)
            yield
        finally:
            os.close(folder)

    def connect(self) -> sqlite3.Connection:
        with self.folder_lock(fcntl.LOCK_SH):
            # The sqlite3 module opens no transaction for a SELECT, so we say BEGIN ourselves.
            driver = sqlite3.connect(self.path, self._timeout, isolation_level=None, check_same_thread=False)
            try:
                driver.executescript(_SETUP)
                driver.create_function("backer_digest", 1, backer_digest, deterministic=True)
            except BaseException:
                driver.close()
                raise
        return driver

    def begin(self, connection: Connection, *, write: bool, patient: bool) -> None:
        if not write:
            connection.exec_driver_sql("BEGIN")
            return
        with ExitStack() as waiting:
            with suppress(OSError):  # there is no such file until some writer has given way
                fcntl.flock(waiting.enter_context(self._queue.open("rb")), fcntl.LOCK_SH | fcntl.LOCK_NB)
            connection.exec_driver_sql("BEGIN IMMEDIATE")

    def give_way(self) -> None:
        """Let the waiting writers of every process go first. Each holds a shared lock on a file."""
        give_up = time.monotonic() + GIVE_WAY_SECONDS
        with suppress(OSError), self._queue.open("ab") as queue:
            while time.monotonic() < give_up:
                with suppress(BlockingIOError):
                    fcntl.flock(queue, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return
                time.sleep(0.001)

    def explain(self, cause: BaseException) -> CrowdRecError | None:
        if type(cause) is sqlite3.DatabaseError:
            return UnavailableError(f"the database is damaged: {cause}")
        if not isinstance(cause, sqlite3.OperationalError | sqlite3.InterfaceError | sqlite3.InternalError):
            return None
        if str(cause).endswith("already exists"):
            return ConflictError(f"{cause} in {self.path}: give CrowdRec a database file of its own")
        return UnavailableError(f"the database is unavailable: {cause}")

    def is_locked(self, seconds: float) -> bool:
        """Whether the write lock stays taken for that long, with no commit meanwhile."""
        try:
            with closing(self.connect()) as own:
                own.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")
                before = own.execute("PRAGMA data_version").fetchone()
                try:
                    own.executescript("BEGIN IMMEDIATE; ROLLBACK")
                except sqlite3.OperationalError as error:
                    if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                        raise
                    return bool(own.execute("PRAGMA data_version").fetchone() == before)
        except sqlite3.Error as error:
            raise self.explain(error) or error from error
        return False

    def truncate_log(self) -> bool:
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(self.path, CHECKPOINT_SECONDS)) as own:
            return not own.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        return False

    def replace_with(self, draft: Path) -> None:
        """Move a closed database over this one, which may be missing or damaged."""
        with self.folder_lock():
            # A log left by a crash would be replayed onto the new file. The old one must not lose it either.
            self.truncate_log()
            with self.path.open("ab") as old:
                try:  # every open connection holds a shared lock on part of the file
                    fcntl.lockf(old, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except (BlockingIOError, PermissionError):
                    raise ConflictError(IN_USE) from None
                logs = [Path(f"{self.path}-{suffix}") for suffix in ("wal", "shm", "journal")]
                moves = [(log, draft.with_name(f"old-{log.name}")) for log in logs if log.exists()]
                try:
                    for log, moved in moves:
                        log.replace(moved)
                    draft.replace(self.path)
                except BaseException:
                    for log, moved in moves:
                        if draft.exists() and moved.exists():
                            moved.replace(log)
                    raise
