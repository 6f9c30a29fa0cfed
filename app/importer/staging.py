"""Reading a file into a table of the engine with one text column for each field, ready to be loaded."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import duckdb

from app.domain.errors import InvalidError
from app.domain.values import Micros
from app.importer import repairs
from app.importer.cells import select_fields
from app.importer.conventions import Parser, infer_parsers, scaled
from app.importer.detection import kind_of, named_kinds, require
from app.importer.json_reader import DOCUMENTS
from app.importer.kinds import KINDS, Kind
from app.importer.mapping import columns_in, decide, explicit_mappings, unused
from app.importer.options import FileOptions
from app.importer.rejects import Rejects
from app.importer.repairs import TABLE, Rows
from app.importer.sources import Input, Source, open_source
from app.store.files.engine import Engine, first_line, identifier, literal

# Measured. SQLite logs every changed page at every commit; PostgreSQL suffers only once its buffers are full.
SQLITE_STRIPE_ROWS, POSTGRES_STRIPE_ROWS = 300_000, 2_000_000
SAMPLED_ONE_IN = 101
_UNREADABLE = (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.NotImplementedException)


@dataclass(frozen=True)
class Staged:
    origin: Input
    saved_at: Micros
    dumped: bool
    kind: Kind
    plan: FileOptions  # all that was given or decided
    fields: list[str]
    ignored: list[str]
    notes: list[str]
    maps_used: set[str]
    parsers: dict[str, Parser]
    table: str  # sorted by owner, and then by line
    has_repeats: bool  # of an id

    def batches(self, engine: Engine, size: Callable[[], int]) -> Iterator[tuple[float, dict[str, Any]]]:
        """The part that is done, and about `size()` rows by field. An owner's rows stay together."""
        table, owner, names = self.table, self.kind.owner_in(self.fields), ["line", *self.fields]
        [(rows,)], start = engine.run(f"SELECT count(*) FROM {table}"), 0
        while start < rows:
            last = start + size() - 1
            own = f"SELECT {owner} FROM {table} WHERE rowid = {last}"
            is_next = f"rowid > {last} AND coalesce({owner} <> ({own}), true)"
            [(end,)] = engine.run(f"SELECT rowid FROM {table} WHERE {is_next} LIMIT 1") or [(rows,)]
            chosen = (
                f"{', '.join(map(identifier, names))} FROM {table} WHERE rowid >= {start} AND rowid < {end}"
            )
            yield start / rows, dict(zip(names, engine.columns(f"SELECT {chosen}"), strict=True))
            start = end


def _backer_stripes(engine: Engine, for_sqlite: bool) -> list[str]:
    """Sort keys that split a large file of pledges by ranges of backers.

    A run of ids is spread over the whole index of backers, so each commit would rewrite most of that index,
    and the time would grow with the square of the rows. One range of backers at a time touches a part of
    it, and a longer run of ids; the square root balances the two.
    """
    [sample] = engine.columns(f"SELECT backer_id FROM {TABLE} WHERE line % {SAMPLED_ONE_IN} = 0")
    backers = sorted(backer_id for backer_id in sample if backer_id and "\0" not in backer_id)
    stripe_rows = SQLITE_STRIPE_ROWS if for_sqlite else POSTGRES_STRIPE_ROWS
    count = round((len(backers) * SAMPLED_ONE_IN / stripe_rows) ** 0.5)
    bounds = [backers[len(backers) * stripe // count] for stripe in range(1, count)]
    passed = [f"CAST(backer_id >= {literal(bound)} AS SMALLINT)" for bound in bounds]
    return [" + ".join(passed)] if passed else []


@dataclass(frozen=True)
class Stager:
    engine: Engine
    rejects: Rejects
    for_sqlite: bool = False

    def stage(
        self, origin: Input, table: str, options: FileOptions, kind: Kind | None, taken: Collection[str] = ()
    ) -> Staged:
        """Raises InvalidError, naming the file, when it cannot be read as it is."""
        try:
            source = open_source(self.engine, self.rejects, origin, options)
            if not source.columns:  # JSON with no records, which can be of any kind
                if not source.dumped and self.engine.copy_path.read_bytes().strip() == b"":
                    raise InvalidError("it is empty")
                kind = kind or KINDS[(named_kinds(origin) or ("projects",))[0]]
                cells = dict.fromkeys(kind.fields, "CAST(NULL AS VARCHAR)")
                source = replace(source, columns=list(cells), cells=cells, dumped=True)
            ignored = {column for name in options.ignore for column in columns_in(name, source)}
            source = replace(source, columns=[column for column in source.columns if column not in ignored])
            if kind:
                require(kind, source, options)
            return self._stage(
                origin, table, options, source, kind or kind_of(origin, source, options, taken)
            )
        except InvalidError as error:
            raise type(error)(f"{origin.path}: {error}") from None
        except _UNREADABLE as error:
            raise InvalidError(f"{origin.path}: it cannot be read: {first_line(error)}") from None

    def _stage(self, origin: Input, table: str, options: FileOptions, source: Source, kind: Kind) -> Staged:
        engine, plan = self.engine, decide(kind, source, options)
        engine.run(f"CREATE OR REPLACE TABLE {TABLE} AS {select_fields(source, kind, plan)}")
        engine.run(f"DROP TABLE IF EXISTS {DOCUMENTS}")
        rows = Rows(engine, kind, {field: joined for field, joined in plan.columns.items() if joined})
        if not source.dumped:
            plan = replace(plan, anonymous=repairs.repair(rows, source.syntax, plan.anonymous))
        parsers, plan = infer_parsers(engine, TABLE, source, kind, rows.fields, plan)
        if "amount" in rows.fields and not source.dumped:
            repairs.apply_refunds(rows, parsers)
        fields, owner = rows.fields, kind.owner_in(rows.fields)
        if kind.most:
            counted, most = kind.most
            too_many = f"SELECT {owner} FROM {TABLE} GROUP BY ALL HAVING count(DISTINCT {counted}) > {most}"
            cause = f"one {kind.owner[0]} may have at most {most:,} {kind.name}"
            rows.set("problem", literal(cause), f"{owner} IN ({too_many})")
        record = f"to_json({{{', '.join(f'{literal(field)}: {identifier(field)}' for field in fields)}}})"
        self.rejects.move(origin.path, TABLE, "problem IS NOT NULL", "problem", record)

        # Sorting puts the versions of a record in one batch, and fills the database's indexes in order.
        repeats = "id" in fields and engine.run(f"SELECT count(DISTINCT id) < count(id) FROM {TABLE}")[0][0]
        is_striped = kind.name == "pledges" and {"id", "backer_id"} <= {*fields} and not repeats
        order = [*(_backer_stripes(engine, self.for_sqlite) if is_striped else ()), owner, "line"]
        engine.run(f"CREATE TABLE {table} AS FROM {TABLE} ORDER BY {', '.join(order)}; DROP TABLE {TABLE}")
        ignored = [column for column in unused(source, plan) if column not in source.parents]
        maps_used, parsers = set(explicit_mappings(kind, source, options)), scaled(parsers, kind, plan)
        about = origin, source.saved_at, source.dumped, kind, plan
        return Staged(*about, fields, ignored, rows.notes, maps_used, parsers, table, repeats)
