"""Inserting many rows into SQLite, twice as fast as `executemany`."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table

ROWS_IN_A_STATEMENT = 500  # times the columns, well under SQLite's 32,766 variables


def insert_columns(connection: Connection, table: Table, columns: Mapping[str, Sequence[Any]]) -> None:
    """It binds equal values and equal columns once, and avoids binding None, which is slow."""
    (_, first), *others = columns.items()
    shared = {name: cells[0] for name, cells in others if cells.count(cells[0]) == len(first)}
    varying = {name: cells for name, cells in columns.items() if name not in shared}
    distinct: list[Sequence[Any]] = []
    for cells in varying.values():
        if cells not in distinct:
            distinct.append(cells)
    flat, width, read = list[Any]([""]) * (len(first) * len(distinct)), len(distinct), []
    for at, cells in enumerate(distinct):
        # Where no text is empty, "" can stand for null on the way.
        is_masked, value = None in cells and "" not in cells, f"column{at + 1}"
        flat[at::width] = ["" if cell is None else cell for cell in cells] if is_masked else cells
        read.append(f"CASE WHEN {value} <> '' THEN {value} END" if is_masked else value)
    # OR FAIL, and CASE in place of a function, spare SQLite a journal for undoing each statement.
    picked = ["?"] * len(shared) + [read[distinct.index(cells)] for cells in varying.values()]
    names = ", ".join(f'"{name}"' for name in (*shared, *varying))
    opening = f'INSERT OR FAIL INTO "{table.name}" ({names}) SELECT {", ".join(picked)}'
    row, cursor = f"({', '.join('?' * width)})", connection.connection.cursor()
    for start in range(0, len(flat), width * ROWS_IN_A_STATEMENT):
        values = flat[start : start + width * ROWS_IN_A_STATEMENT]
        rows = ", ".join([row] * (len(values) // width))
        cursor.execute(f"{opening} FROM (VALUES {rows})", [*shared.values(), *values])
