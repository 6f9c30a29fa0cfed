"""The latest report of each API process, through which replicas know of each other. Times are real ones."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, select

from app.domain.values import CLOCK_SKEW, Micros, micros_at, system_clock
from app.store.sql import tables
from app.store.sql.database import any_row, upsert

KEPT_SECONDS = 300

_table = tables.process_reports


class ReportRow(NamedTuple):
    replica_id: str
    number: int
    reported_at: Micros
    has_fault: bool
    report: str


def _is_recent() -> ColumnElement[bool]:
    now = micros_at(system_clock())
    return _table.c.reported_at.between(now - micros_at(KEPT_SECONDS), now + CLOCK_SKEW)


def save_report(connection: Connection, row: ReportRow) -> None:
    adding = upsert(connection, _table).values(row._asdict())
    connection.execute(adding.on_conflict_do_update(index_elements=_table.primary_key, set_=row._asdict()))


def drop_old_reports(connection: Connection) -> None:
    connection.execute(delete(_table).where(~_is_recent()))


def reports_of_others(connection: Connection, replica_id: str) -> Sequence[ReportRow]:
    query = select(_table).where(_is_recent(), _table.c.replica_id != replica_id)
    return list(map(ReportRow._make, connection.execute(query)))


def any_snapshot_fault(connection: Connection) -> bool:
    """Whether some process could not load the active snapshot."""
    return any_row(connection, _is_recent() & _table.c.has_fault)
