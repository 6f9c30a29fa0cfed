"""Repairing the times that a server stored while its clock ran fast."""

from typing import TYPE_CHECKING

from sqlalchemy import Connection, Table, case, delete, func, or_, select, update

from app.domain.durations import DAY
from app.domain.values import CLOCK_SKEW, Micros
from app.store.sql import tables

if TYPE_CHECKING:
    from app.store.sql.writes import Write

# A clock that steps back further is more likely wrong now than before, so nothing is moved.
LONGEST_STEP = 31 * DAY

_job = tables.jobs.c
_OWN_TIMES = (
    tables.erasures.c.erased_at,
    _job.created_at,
    _job.finished_at,
    tables.snapshots.c.created_at,
    tables.deletions.c.deleted_at,
    tables.deletions.c.written_at,
)


def move_back(write: "Write", step: Micros) -> None:
    """Move the future times that came from our clock back by `step`, which keeps their order."""
    connection, horizon, pledge = write.connection, write.now + CLOCK_SKEW, tables.pledges.c
    ahead = pledge.created_at.is_distinct_from(pledge.counted_at), pledge.counted_at > horizon
    write.retire_pledges(connection.execute(select(tables.pledges).where(*ahead)).all())
    earlier = update(tables.pledges).values(counted_at=pledge.counted_at - step, revision=write.revision)
    connection.execute(earlier.where(*ahead))
    for table in (tables.projects, tables.rewards):
        _undate(connection, table, horizon)
        ids = connection.scalars(select(table.c[0]).where(table.c.updated_at > horizon))
        write.touch(tables.projects, set(ids))
    for table in (tables.projects, tables.rewards, tables.pledges, tables.backers, tables.groups):
        record = table.c
        arrived = or_(record.last_dated_at.is_not(None), record.updated_at == record.received_at)
        updated_at = case((arrived, record.updated_at - step), else_=record.updated_at)
        times = {"updated_at": updated_at, "received_at": record.received_at - step}
        arrived_at = func.coalesce(record.received_at, record.updated_at)
        connection.execute(update(table).where(arrived_at > horizon).values(times))
    for column in _OWN_TIMES:
        connection.execute(update(column.table).where(column > horizon).values({column: column - step}))
    connection.execute(delete(tables.status_points).where(tables.status_points.c.as_of > horizon))


def _undate(connection: Connection, table: Table, horizon: Micros) -> None:
    """Later pledges add to a total from its `updated_at` on, so a future one gives way to its arrival."""
    record = table.c
    times = {"last_dated_at": record.updated_at, "updated_at": record.received_at}
    future = record.last_dated_at.is_(None), record.updated_at > horizon, record.received_at > horizon
    connection.execute(update(table).where(*future).values(times))
