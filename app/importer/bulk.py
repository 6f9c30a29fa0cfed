"""The fast path for a batch of records that are all new, as in a first import: nothing needs merging."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table, func, select

from app.domain.values import EARLIEST
from app.store.sql import records, tables
from app.store.sql.database import among, any_row, insert_rows
from app.store.sql.shelf_figures import credit_pledges
from app.store.sql.sqlite_insert import insert_columns
from app.store.sql.writes import Write

Columns = Mapping[str, Sequence[Any]]


def _any_stored(connection: Connection, table: Table, ids: Sequence[str]) -> bool:
    # Batches come in the order of their ids, so one look at the range often answers for all of them.
    first = connection.scalar(select(func.min(table.c.id)).where(table.c.id >= min(ids)))
    return first is not None and first <= max(ids) and any_row(connection, among(connection, table.c.id, ids))


def add_if_new(write: Write, table: Table, columns: Columns) -> bool:
    """Store pledges or backers as their `put` would, or give False if any needs more than an insert."""
    ids, are_pledges, connection = columns["id"], table is tables.pledges, write.connection
    if _any_stored(connection, table, ids):
        return False
    if not records.may_be_inserted(write, table, ids, columns.get("backer_id", ())):
        return False
    arrived_at, now = write.arrival.at, write.now
    whole = {
        **columns,
        "updated_at": [arrived_at if time is None else time for time in columns["updated_at"]],
        "received_at": [None] * len(ids),
        "last_dated_at": [EARLIEST if time is None else None for time in columns["updated_at"]],
        "revision": [write.revision] * len(ids),
    }
    if are_pledges:
        whole["counted_at"] = [time if time is None or time < now else now for time in columns["created_at"]]
        write.count_pledge_writes(len(ids))
    if connection.dialect.name == "sqlite":
        insert_columns(connection, table, whole)
    else:
        insert_rows(connection, table, list(zip(*(whole[column.name] for column in table.c), strict=True)))
    if are_pledges and any(columns["list_id"]):
        credit_pledges(connection, zip(ids, columns["project_id"], columns["list_id"], strict=True))
    return True
