"""Cutting a staged file into batches that each change few pages of the database's indexes."""

from collections.abc import Callable, Iterator
from typing import Any

from app.store.files.engine import Engine, identifier, literal
from app.store.files.staging import Staged, owner_of

# Measured. SQLite logs every changed page at every commit; PostgreSQL suffers only once its buffers are full.
SQLITE_STRIPE_ROWS, POSTGRES_STRIPE_ROWS = 300_000, 2_000_000


def _stripes(engine: Engine, staged: Staged, stripe_rows: int) -> list[str]:
    """Conditions that split a large file of pledges by ranges of backers.

    A run of ids is spread over the whole index of backers, so each commit would rewrite most of that index,
    and the time would grow with the square of the rows. One range of backers at a time touches a part of
    it, and a longer run of ids; the square root balances the two.
    """
    count = round((staged.rows / stripe_rows) ** 0.5)
    if count < 2 or not {"id", "backer_id"} <= staged.mapping.keys():
        return ["true"]
    backer, shares = "coalesce(backer_id, '')", [stripe / count for stripe in range(1, count)]
    sampled = f"{staged.table} WHERE rowid % {staged.rows // 10_000 + 1} = 0"
    [(bounds,)] = engine.run(f"SELECT quantile_disc({backer}, {shares}) FROM {sampled}")
    from_bound = [f"{backer} >= {literal(bound)}" for bound in bounds or () if "\0" not in bound]
    return [
        f"{low} AND NOT {high}"
        for low, high in zip(["true", *from_bound], [*from_bound, "false"], strict=True)
    ]


def batches(
    engine: Engine, staged: Staged, size: Callable[[], int], for_sqlite: bool
) -> Iterator[tuple[float, dict[str, list[Any]]]]:
    """The part that is done, and about `size()` rows by field, with `line`. An owner's rows stay together."""
    if not staged.rows:
        return
    table, owner, names = staged.table, owner_of(staged.kind, staged.mapping), ["line", *staged.mapping]
    stripes = _stripes(engine, staged, SQLITE_STRIPE_ROWS if for_sqlite else POSTGRES_STRIPE_ROWS)
    for number, stripe in enumerate(stripes):
        start = 0
        while start < staged.rows:
            rows = size()
            stop = start + rows * len(stripes)
            # Where a stripe is dense, as when ids follow backers, fewer ids fill the batch.
            ahead = f"SELECT rowid FROM {table} WHERE rowid >= {start} AND rowid < {stop} AND {stripe}"
            stop = min([stop, *engine.columns(f"{ahead} LIMIT 1 OFFSET {rows}")[0]])
            same_owner = f"{owner} = (SELECT {owner} FROM {table} WHERE rowid = {stop})"
            [(first,)] = engine.run(
                f"SELECT min(rowid) FROM {table} WHERE rowid >= {start} AND rowid <= {stop} AND {same_owner}"
            )
            stop = first if first is not None and first > start else stop
            chosen = f"rowid >= {start} AND rowid < {stop} AND {stripe}"
            columns = engine.columns(
                f"SELECT {', '.join(map(identifier, names))} FROM {table} WHERE {chosen}"
            )
            yield (number + start / staged.rows) / len(stripes), dict(zip(names, columns, strict=True))
            start = stop
