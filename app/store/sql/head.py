"""The one row that says how far writes have come and which snapshot serves."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

from app.domain.values import Micros
from app.store.sql import tables


class Head(NamedTuple):
    database_id: str
    revision: int
    arrived_at: Micros
    pledge_writes: int
    controls_revision: int
    scrub_revision: int
    snapshot_id: str | None
    pinned: bool
    clock_start: Micros | None
    clock_now: Micros | None
    interactions_rewritten_in: int
    slice_version: int  # 0 before the first slice


_QUERY = select(
    *(tables.head.c[name] for name in Head._fields[:-1]),
    select(func.coalesce(func.max(tables.slices.c.version), 0)).scalar_subquery(),
)


def read_head(connection: Connection) -> Head:
    return Head._make(connection.execute(_QUERY).one())
