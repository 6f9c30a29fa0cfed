"""Reading whole columns of a table, without a Python object for each cell where the table is large."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    LargeBinary,
    Table,
    cast,
    func,
    literal,
    select,
)
from sqlalchemy.sql.visitors import replacement_traverse

from app.data.stored_rows import Columns, StoredTable, narrowed
from app.data.vocabulary import Bytes
from app.numerics.memory import evict
from app.numerics.parallel import Threads
from app.store.sql.head import Head
from app.store.sql.tables import SCHEMA_VERSION

ROWS_AT_ONCE = 100_000
# Joining with the first takes half the time. Free text may hold it, but no UTF-8 holds the second.
SEPARATORS = b"\x1f", b"\xff"

Decoder = Callable[[Bytes], Any]


def read_columns(connection: Connection, *columns: ColumnElement[Any]) -> list[Sequence[Any]]:
    rows = connection.execute(select(*columns)).all()
    return list(zip(*rows, strict=True)) or [() for _ in columns]


def _joined(connection: Connection, column: Any, separator: bytes) -> ColumnElement[bytes]:
    """An aggregate: every value in UTF-8, with the separator between."""
    text, between = (
        func.coalesce(column, ""),
        literal(separator.decode() if separator.isascii() else separator),
    )
    if connection.dialect.name == "sqlite":
        return cast(func.group_concat(text, between), LargeBinary)
    if separator.isascii():
        return func.convert_to(func.string_agg(text, between), "UTF8", type_=LargeBinary)
    return func.string_agg(func.convert_to(text, "UTF8"), between, type_=LargeBinary)


def _inlined(element: Any, **_: Any) -> Any:
    is_text = isinstance(element, BindParameter) and isinstance(element.value, str)
    return element.render_literal_execute() if is_text else None


def text_batch(connection: Connection, columns: Sequence[Any], *where: Any) -> tuple[int, list[Bytes]]:
    """The number of rows, and each column as one text: a tenth of the time that rows would take."""
    for separator in SEPARATORS:
        joined = [_joined(connection, column, separator) for column in columns]
        # SQLite copies a bound parameter for each row, which doubles the time.
        query = select(func.count(), *(replacement_traverse(one, {}, _inlined) for one in joined)).where(
            *where
        )
        count, *texts = connection.execute(query).one()
        ended = [np.frombuffer(bytearray(text or b"") + separator, np.uint8) for text in texts]
        for text in ended:
            text *= text != separator[0]
        if not count or all(len(text) - np.count_nonzero(text) == count for text in ended):
            break
    return count, ended


def decode_batches(batches: Iterator[list[Bytes]], decoders: Sequence[Decoder]) -> list[Any]:
    """Whole columns. One batch is decoded while the database makes the next."""

    def decode(_: None, texts: list[Bytes]) -> list[Any]:
        return [decoder(text) for decoder, text in zip(decoders, texts, strict=True)]

    nothing = [np.empty(0, np.uint8)] * len(decoders)
    columns = list(zip(*Threads(1).map(decode, None, chain([nothing], batches)), strict=True))
    return [np.concatenate(columns.pop(0)) for _ in decoders]


def within(table: Table, after: int, last: int) -> ColumnElement[bool]:
    return (table.c.revision > int(after)) & (table.c.revision <= int(last))


def _count(connection: Connection, table: Table, after: int, last: int) -> int:
    return connection.execute(select(func.count()).where(within(table, after, last))).scalar_one()


def _ranges(connection: Connection, table: Table, after: int, until: int) -> Iterator[tuple[int, int]]:
    """Those revisions in ranges of whole writes, each but the last with at least ROWS_AT_ONCE rows."""
    while after < until:
        in_order = select(table.c.revision).where(within(table, after, until)).order_by(table.c.revision)
        last = connection.scalar(in_order.offset(ROWS_AT_ONCE - 1).limit(1)) or until
        yield after, last
        after = last


def read_table(
    connection: Connection,
    head: Head,
    table: Table,
    columns: Mapping[str, tuple[Any, Decoder]],
    *where: Any,
    earlier: StoredTable | None = None,
) -> StoredTable:
    """Each column is SQL for a text, and its decoder. Unchanged segments are copied from `earlier`."""
    expressions, decoders = zip(*columns.values(), strict=True)
    sql = select(*expressions).where(*where).compile(connection)
    source = head.database_id, SCHEMA_VERSION, list(columns), str(sql), sql.params
    query = hashlib.sha256(repr(source).encode()).hexdigest()
    earlier = earlier if earlier and earlier.query == query else StoredTable()
    is_kept = np.array(
        [
            last <= head.revision and _count(connection, table, after, last) == rows
            for after, last, rows in earlier.segments
        ],
        bool,
    )
    # A short last segment is read again with the rows after it, or each refit would add one.
    is_kept[-1:] &= earlier.segments[-1:, 2] >= ROWS_AT_ONCE
    segments, sizes = earlier.segments[is_kept].tolist(), []
    bounds = [0, *earlier.segments[is_kept, :2].ravel().tolist(), head.revision]

    def batches() -> Iterator[list[Bytes]]:
        for gap in zip(bounds[::2], bounds[1::2], strict=True):
            for after, last in _ranges(connection, table, *gap):
                size, texts = text_batch(connection, expressions, *where, within(table, after, last))
                if rows := _count(connection, table, after, last):
                    segments.append([after, last, rows])
                    sizes.append(size)
                yield from [texts] if size else []

    found: Columns = dict(zip(columns, decode_batches(batches(), decoders), strict=True))
    ranges = np.array(segments, np.int64).reshape(-1, 3)
    order = np.argsort(ranges[:, 0])
    numbers = narrowed(np.argsort(order))
    found["segment"] = np.repeat(numbers[is_kept.sum() :], sizes)
    if is_kept.any():
        kept, renumbered = is_kept[earlier.columns["segment"]], numbers[np.cumsum(is_kept) - 1]
        for name, column in earlier.columns.items():
            found[name] = np.append(
                renumbered[column[kept]] if name == "segment" else column[kept], found[name]
            )
            evict(column)
    return StoredTable(query, ranges[order], found)
