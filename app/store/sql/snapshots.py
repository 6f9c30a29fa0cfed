"""The snapshots' rows in SQL."""

from collections.abc import Collection, Sequence
from secrets import token_hex
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from app.domain.values import Micros, to_datetime
from app.store.sql import tables
from app.store.sql.writes import Write

Fault = Literal["damaged", "outdated"]


class SnapshotRow(NamedTuple):
    id: str
    folder: str  # a new one after each scrub: a folder never changes
    created_at: Micros
    revision: int
    pledge_writes: int
    refusal: str | None
    figures: dict[str, Any]
    rolled_back_at: Micros | None = None
    fault: Fault | None = None

    @property
    def is_trusted(self) -> bool:
        """Whether it may serve without an operator naming it."""
        return not self.refusal and self.rolled_back_at is None


def new_name(now: Micros) -> str:
    return f"{to_datetime(now):%Y%m%dT%H%M%S}-{token_hex(3)}"


def list_snapshots(connection: Connection) -> list[SnapshotRow]:
    """Newest first."""
    column = tables.snapshots.c
    query = select(tables.snapshots).order_by(column.revision.desc(), column.created_at.desc())
    return [SnapshotRow(*row) for row in connection.execute(query)]


def add_snapshot(write: Write, row: SnapshotRow) -> None:
    write.connection.execute(insert(tables.snapshots).values(row._asdict()))


def move_snapshot(write: Write, snapshot_id: str, folder: str) -> None:
    table = tables.snapshots
    write.connection.execute(update(table).where(table.c.id == snapshot_id).values(folder=folder, fault=None))


def set_rolled_back(write: Write, ids: Collection[str], at: Micros | None) -> None:
    table = tables.snapshots
    write.connection.execute(update(table).where(table.c.id.in_(ids)).values(rolled_back_at=at))


def set_fault(connection: Connection, folder: str, fault: Fault | None) -> None:
    """By folder, since a scrub may have moved the snapshot while its old files were being checked."""
    table = tables.snapshots
    connection.execute(update(table).where(table.c.folder == folder).values(fault=fault))


def remove_snapshots(write: Write, ids: Collection[str]) -> None:
    """With them go the notes of rewrites that every remaining snapshot already reflects."""
    write.remove(tables.snapshots.c.id, ids)
    oldest = select(func.min(tables.snapshots.c.revision)).scalar_subquery()
    rewrite, sliced = tables.rewrites.c, select(func.max(tables.slices.c.revision)).scalar_subquery()
    # The status job learns of removed projects from these notes too.
    is_counted = (rewrite.kind != "removed project") | (rewrite.revision <= func.coalesce(sliced, oldest))
    write.connection.execute(delete(tables.rewrites).where(rewrite.revision <= oldest, is_counted))


def ids_past_deadline(connection: Connection, now: Micros) -> Sequence[str]:
    """The projects whose pledges a view can do without while it has no snapshot."""
    return connection.scalars(select(tables.projects.c.id).where(tables.projects.c.deadline < now)).all()
