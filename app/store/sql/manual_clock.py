"""The clock of CROWDREC_CLOCK. It stands still until it is moved, and processes share its time in SQL."""

import threading

from sqlalchemy import Connection, bindparam, func, select, update

from app.domain.errors import ConflictError
from app.domain.values import CLOCK_SKEW, Micros, to_iso
from app.store.sql import tables
from app.store.sql.head import Head, read_head

_TIMES = tables.projects.c.updated_at, tables.pledges.c.counted_at
_LATEST = (select(func.max(time)).where(time.table.c.revision > bindparam("seen")) for time in _TIMES)
_LATEST_TIMES = select(*(query.scalar_subquery() for query in _LATEST))


class ManualClock:
    """Telling the time takes no I/O: a process passes each head row that it reads to `follow`."""

    def __init__(self, start: Micros) -> None:
        self._start = self.now = start
        self._following = threading.Lock()
        self._latest_record = 0, 0  # a revision, and the latest time in the records up to it

    def __call__(self) -> float:
        return self.now / 1e6

    def follow(self, head: Head) -> None:
        """A move made under another CROWDREC_CLOCK is not this clock's."""
        if head.clock_start == self._start and head.clock_now is not None:
            with self._following:
                self.now = max(self.now, head.clock_now)

    def lock(self, connection: Connection) -> Micros:
        """The present time. Until the commit, no other process can move it, write, or make a slice."""
        connection.execute(select(tables.head.c.revision).with_for_update())
        self.follow(read_head(connection))
        return self.now

    def move(self, connection: Connection, now: Micros) -> Micros:
        """Store a time, which processes follow once it is committed."""
        if now < self.lock(connection):
            raise ConflictError(f"the clock is at {to_iso(self.now)}, and does not go back")
        connection.execute(update(tables.head).values(clock_start=self._start, clock_now=now))
        return now

    def is_before_records(self, connection: Connection, head: Head, now: Micros) -> bool:
        """Whether any stored project or pledge is from after that time."""
        seen, latest = self._latest_record
        if head.revision > seen:
            latest = max([latest, *filter(None, connection.execute(_LATEST_TIMES, {"seen": seen}).one())])
            self._latest_record = head.revision, latest
        return latest > now + CLOCK_SKEW
