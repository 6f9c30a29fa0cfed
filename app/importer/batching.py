"""Ordering a file's rows, and splitting them into batches that each change few pages of the database."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from app.store.files.engine import Engine, identifier, literal

# Measured. SQLite logs every changed page at every commit; PostgreSQL suffers only once its buffers are full.
SQLITE_STRIPE_ROWS, POSTGRES_STRIPE_ROWS = 300_000, 2_000_000
SAMPLED_ONE_IN = 101


def backer_stripes(engine: Engine, rows: str, for_sqlite: bool) -> list[str]:
    """Sort keys that split a large file of pledges by ranges of backers. `rows` is SQL for its rows.

    A run of ids is spread over the whole index of backers, so each commit would rewrite most of that index,
    and the time would grow with the square of the rows. One range of backers at a time touches a part of
    it, and a longer run of ids; the square root balances the two.
    """
    [sample] = engine.columns(f"SELECT backer_id FROM {rows} WHERE line % {SAMPLED_ONE_IN} = 0")
    backers = sorted(backer_id for backer_id in sample if backer_id and "\0" not in backer_id)
    stripe_rows = SQLITE_STRIPE_ROWS if for_sqlite else POSTGRES_STRIPE_ROWS
    count = round((len(backers) * SAMPLED_ONE_IN / stripe_rows) ** 0.5)
    bounds = [backers[len(backers) * stripe // count] for stripe in range(1, count)]
    passed = [f"CAST(backer_id >= {literal(bound)} AS SMALLINT)" for bound in bounds]
    return [" + ".join(passed)] if passed else []


def batches(
    engine: Engine, table: str, owner: str, names: Sequence[str], size: Callable[[], int]
) -> Iterator[tuple[float, dict[str, list[Any]]]]:
    """The part that is done, and about `size()` rows by column. An owner's rows stay together."""
    [(rows,)], start = engine.run(f"SELECT count(*) FROM {table}"), 0
    while start < rows:
        last = start + size() - 1
        same_owner = f"{owner} = (SELECT {owner} FROM {table} WHERE rowid = {last})"
        while engine.run(f"SELECT 1 FROM {table} WHERE rowid = {last + 1} AND {same_owner}"):
            ahead = f"rowid BETWEEN {last} AND {last + size()}"
            [(last,)] = engine.run(f"SELECT max(rowid) FROM {table} WHERE {ahead} AND {same_owner}")
        listed = ", ".join(map(identifier, names))
        columns = engine.columns(f"SELECT {listed} FROM {table} WHERE rowid BETWEEN {start} AND {last}")
        yield start / rows, dict(zip(names, columns, strict=True))
        start = last + 1
