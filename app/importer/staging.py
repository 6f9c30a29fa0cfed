"""Reading a file into a table of the engine with one text column for each field, ready to be loaded."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import duckdb

from app.domain.errors import InvalidError
from app.domain.values import Micros
from app.importer import repairs
from app.importer.batching import backer_stripes, batches
from app.importer.cells import select_fields
from app.importer.conventions import Parser, infer_parsers, scaled
from app.importer.detection import kind_of, named_kinds, require
from app.importer.json_reader import DOCUMENTS
from app.importer.kinds import KINDS, Kind
from app.importer.mapping import decide, explicit_mappings, unused
from app.importer.options import FileOptions
from app.importer.rejects import Rejects
from app.importer.repairs import TABLE, Rows
from app.importer.sources import Input, Source, open_source
from app.store.files.engine import Engine, first_line, identifier, literal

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
    has_repeats: bool  # of a pledge's id

    def batches(self, engine: Engine, size: Callable[[], int]) -> Iterator[tuple[float, dict[str, Any]]]:
        """The part that is done, and some rows by field, with `line`."""
        return batches(engine, self.table, self.kind.owner_in(self.fields), ["line", *self.fields], size)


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
        has_ids = kind.name == "pledges" and "id" in fields
        repeats = has_ids and engine.run(f"SELECT count(DISTINCT id) < count(id) FROM {TABLE}")[0][0]
        is_striped = has_ids and "backer_id" in fields and not repeats
        order = [*(backer_stripes(engine, TABLE, self.for_sqlite) if is_striped else ()), owner, "line"]
        engine.run(f"CREATE TABLE {table} AS FROM {TABLE} ORDER BY {', '.join(order)}; DROP TABLE {TABLE}")
        ignored = [column for column in unused(source, plan) if column not in source.parents]
        maps_used, parsers = set(explicit_mappings(kind, source, options)), scaled(parsers, kind, plan)
        about = origin, source.saved_at, source.dumped, kind, plan
        return Staged(*about, fields, ignored, rows.notes, maps_used, parsers, table, repeats)
