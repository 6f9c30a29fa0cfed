"""The fast path for a batch of records that are all new, as in a first import: nothing needs merging."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table, func, select

from app.domain.values import EARLIEST
from app.store.files.engine import identifier
from app.store.sql import records, tables
from app.store.sql.database import among, any_row, insert_rows
from app.store.sql.shelf_figures import credit_pledges
from app.store.sql.writes import Write

ROWS_IN_A_STATEMENT = 500  # times the columns, well under SQLite's 32,766 variables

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
        write.set_head(pledge_writes=tables.head.c.pledge_writes + len(ids))
    if connection.dialect.name == "sqlite":
        _insert_into_sqlite(connection, table, whole)
    else:
        insert_rows(connection, table, list(zip(*(whole[column.name] for column in table.c), strict=True)))
    if are_pledges and any(columns["list_id"]):
        credit_pledges(connection, zip(ids, columns["project_id"], columns["list_id"], strict=True))
    return True


def _insert_into_sqlite(connection: Connection, table: Table, columns: Columns) -> None:
    """Twice as fast as `executemany`: it binds equal values and equal columns once, and never None."""
    count = len(columns["id"])
    others = ((name, cells) for name, cells in columns.items() if name != "id")
    shared = {name: cells[0] for name, cells in others if cells.count(cells[0]) == count}
    varying = {name: cells for name, cells in columns.items() if name not in shared}
    bound = [
        cells for name, cells in varying.items() if name != "counted_at" or cells != varying.get("created_at")
    ]
    flat, width = list[Any]([""]) * (count * len(bound)), len(bound)
    for at, cells in enumerate(bound):  # no stored text is empty, so "" can stand for null on the way
        flat[at::width] = ["" if cell is None else cell for cell in cells] if None in cells else cells
    # OR FAIL, and CASE in place of a function, spare SQLite a journal for undoing each statement.
    places = (bound.index(cells) + 1 for cells in varying.values())
    picked = ["?"] * len(shared) + [f"CASE WHEN column{n} <> '' THEN column{n} END" for n in places]
    names = ", ".join(map(identifier, (*shared, *varying)))
    opening = f"INSERT OR FAIL INTO {table.name} ({names}) SELECT {', '.join(picked)}"
    row, cursor = f"({', '.join('?' * width)})", connection.connection.cursor()
    for start in range(0, len(flat), width * ROWS_IN_A_STATEMENT):
        values = flat[start : start + width * ROWS_IN_A_STATEMENT]
        rows = ", ".join([row] * (len(values) // width))
        cursor.execute(f"{opening} FROM (VALUES {rows})", [*shared.values(), *values])
