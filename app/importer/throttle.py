"""Sizing and spacing an import's transactions, so that live writers keep getting their turn."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from app.domain.values import Micros
from app.store.sql.database import Database
from app.store.sql.journal import journaled
from app.store.sql.merge import Arrival
from app.store.sql.writes import Write, begin_write

FEWEST_ROWS, FIRST_ROWS, MOST_ROWS = 2_000, 25_000, 250_000
ALONE_SECONDS = 1.5  # to hold the write lock while nobody else is seen writing
SHARED_SECONDS = 0.2  # while somebody is
SHARED_MEMORY_SECONDS = 5.0
SQLITE_POLL_SECONDS = 0.11  # SQLite has no queue: a waiting writer looks again this often at the slowest
# A large batch's changed pages must fit, or SQLite writes each of them out many times.
SQLITE_LARGE_CACHE = "PRAGMA cache_size = -262144"

Result = TypeVar("Result")


class _RolledBack(Exception):
    pass


class Throttle:
    def __init__(self, database: Database, now: Callable[[], Micros], dry_run: bool) -> None:
        self._database, self._now, self._dry_run = database, now, dry_run
        self.import_id: int | None = None  # in the journal
        self._rows = FIRST_ROWS
        self._room = 1.0  # how many times longer the last transaction might have taken
        self._revision: int | None = None
        self._shared_until = self._rest_until = 0.0

    def rows(self) -> int:
        """How many rows the next transaction should take."""
        return self._rows

    def took(self, rows: int) -> None:
        """Size the next transaction by the last one, which wrote this many rows."""
        if 2 * rows > self._rows:
            self._rows = int(max(FEWEST_ROWS, min(rows * self._room, 4 * self._rows, MOST_ROWS)))

    def write(
        self, work: Callable[[Write], Result], arrival: Arrival | None = None, undone: bool = True
    ) -> Result:
        """Run `work` in one transaction, which a dry run rolls back, and an undo takes back if `undone`."""
        time.sleep(max(self._rest_until - time.monotonic(), 0))
        now = self._now()
        with suppress(_RolledBack), begin_write(self._database, now, arrival or Arrival(now, now)) as write:
            began = time.monotonic()
            if self._revision not in (None, write.revision - 1):
                self._shared_until = began + SHARED_MEMORY_SECONDS
            self._revision = write.revision - self._dry_run
            if self._database.is_sqlite and self._rows > FIRST_ROWS:
                write.connection.exec_driver_sql(SQLITE_LARGE_CACHE)
            result = work(journaled(write, self.import_id) if undone and self.import_id else write)
            if self._dry_run:
                raise _RolledBack
        ended = time.monotonic()
        held, shared = ended - began, ended < self._shared_until
        least_rest = min(held / 2, SQLITE_POLL_SECONDS) if self._database.is_sqlite else 0.0
        self._rest_until = ended + (max(least_rest, min(held, SHARED_SECONDS)) if shared else least_rest)
        self._room = (SHARED_SECONDS if shared else ALONE_SECONDS) / max(held, 1e-3)
        return result
