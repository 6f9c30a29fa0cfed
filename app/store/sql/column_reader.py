"""Reading whole columns of a table, without a Python object for each cell where the table is large."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Table, func, select

from app.data.vocabulary import Bytes
from app.numerics.parallel import Threads
from app.store.sql.database import SEPARATOR, joined_bytes

ROWS_AT_ONCE = 100_000


def read_columns(connection: Connection, *columns: ColumnElement[Any]) -> list[Sequence[Any]]:
    rows = connection.execute(select(*columns)).all()
    return list(zip(*rows, strict=True)) or [() for _ in columns]


def text_batch(connection: Connection, columns: Sequence[Any], *where: Any) -> tuple[int, list[Bytes]]:
    """The number of rows, and each column as one text: a tenth of the time that rows would take."""
    joined = [joined_bytes(connection, func.coalesce(column, "")) for column in columns]
    count, *texts = connection.execute(select(func.count(), *joined).where(*where)).one()
    ended = (bytearray(text or b"").replace(SEPARATOR, b"\0") + b"\0" for text in texts)
    return count, [np.frombuffer(text, np.uint8) for text in ended]


def text_batches(
    connection: Connection, table: Table, columns: Sequence[Any], *where: Any
) -> Iterator[list[Bytes]]:
    """A whole table, many rows at a time."""
    revision = table.c.revision
    after: int | None = 0
    while after is not None:
        later = revision > after
        in_order = select(revision).where(later).order_by(revision)
        after = connection.scalar(in_order.offset(ROWS_AT_ONCE).limit(1))
        within = (later,) if after is None else (later, revision <= after)
        count, texts = text_batch(connection, columns, *where, *within)
        if count:
            yield texts


def decode_batches(batches: Iterator[list[Bytes]], decoders: Sequence[Callable[[Bytes], Any]]) -> list[Any]:
    """Whole columns. One batch is decoded while the database makes the next."""

    def decode(_: None, texts: list[Bytes]) -> list[Any]:
        return [decoder(text) for decoder, text in zip(decoders, texts, strict=True)]

    nothing = [np.empty(0, np.uint8)] * len(decoders)
    columns = list(zip(*Threads(1).map(decode, None, chain([nothing], batches)), strict=True))
    return [np.concatenate(columns.pop(0)) for _ in decoders]
