"""Reading a file into a table of the engine with one text column for each field, ready to be loaded."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from app.domain.errors import InvalidError
from app.domain.fields import Form
from app.domain.values import Micros
from app.importer import mapping as naming
from app.importer.batching import backer_stripes, batches
from app.importer.conventions import Parser, infer_parsers
from app.importer.json_reader import DOCUMENTS, pointer
from app.importer.kinds import KINDS, Kind
from app.importer.options import ImportOptions
from app.importer.rejects import Rejects
from app.importer.sources import Source, open_source
from app.importer.values import CURRENCY_SIGN
from app.store.files.engine import Engine, first_line, identifier, literal

_TEXTUAL, _NUMERIC = (Form.ID, Form.TEXT), (Form.MONEY, Form.COUNT, Form.NUMBER)
_DATABASE_NULLS = r"('NULL', '\N')"
_NULLS = r"('NULL', 'null', '\N', 'NA', 'None', '0000-00-00', '0000-00-00 00:00:00')"
_JSON_FIELDS = {name for kind in KINDS.values() for name, form in kind.forms.items() if form is Form.JSON}
_ROUNDED_ID = "a spreadsheet has rounded this id; export the column as text"
_UNREADABLE = (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.NotImplementedException)


@dataclass(frozen=True)
class Staged:
    path: Path
    saved_at: Micros
    kind: Kind
    mapping: dict[str, str]  # the column of each field that has one
    ignored: list[str]
    notes: list[str]
    maps_used: set[str]
    parsers: dict[str, Parser]
    table: str  # sorted by owner
    rows: int

    def batches(self, engine: Engine, size: Callable[[], int]) -> Iterator[tuple[float, dict[str, Any]]]:
        """The part that is done, and some rows by field, with `line`."""
        owner = _owner(self.kind, self.mapping)
        return batches(engine, self.table, self.rows, owner, ["line", *self.mapping], size)


def stage(
    engine: Engine,
    rejects: Rejects,
    path: Path,
    table: str,
    options: ImportOptions,
    for_sqlite: bool,
    kind: Kind | None = None,
) -> Staged:
    """Raises InvalidError, naming the file, when it cannot be read as it is. By default it tells the kind."""
    try:
        return _stage(engine, rejects, path, table, options, for_sqlite, kind)
    except InvalidError as error:
        raise type(error)(f"{path}: {error}") from None
    except _UNREADABLE as error:
        raise InvalidError(f"{path}: it cannot be read: {first_line(error)}") from None


def _stage(
    engine: Engine,
    rejects: Rejects,
    path: Path,
    table: str,
    options: ImportOptions,
    for_sqlite: bool,
    kind: Kind | None,
) -> Staged:
    saved_at = path.stat().st_mtime_ns // 1000
    source = open_source(engine, rejects, path, options)
    if not source.columns and (named := naming.named_kinds(path, options)):  # JSON with no records
        return Staged(path, saved_at, named[0], {}, [], [], set(), {}, table, 0)
    columns = _usable(source)
    kind = naming.kind_of(path, columns, options, kind)
    mapping = naming.map_columns(kind, columns, options)
    explicit = naming.explicit_mappings(kind, columns, options)
    forms = {field: kind.forms[field] for field in mapping}
    for field, column in mapping.items():
        alike = naming.lookalikes(column, [other for other in columns if other not in source.parents])
        if alike.count(column) > 1 or (len(alike) > 1 and (field, column) not in explicit.values()):
            raise InvalidError(
                f"the columns {' and '.join(map(repr, alike))} could each be {field}; "
                f"rename one, or choose with --map {field}=COLUMN"
            )

    # Sorting puts the versions of a record in one batch, and fills the database's indexes in order.
    cells = (f"{_cell(source, kind, name, column)} AS {identifier(name)}" for name, column in mapping.items())
    problem = _wrong_type(source, [mapping[field] for field in mapping if forms[field] in _TEXTUAL])
    unsorted = f"(SELECT line, {problem} AS problem, {', '.join(cells)} FROM {source.relation})"
    striped = {"id", "backer_id"} <= mapping.keys()
    order = [*(backer_stripes(engine, unsorted, for_sqlite) if striped else ()), _owner(kind, mapping)]
    engine.run(f"CREATE TABLE {table} AS FROM {unsorted} ORDER BY {', '.join(order)}")
    [(rows,)] = engine.run(f"SELECT count(*) FROM {table}")
    notes = []
    if not source.verbatim:
        notes = _drop_totals(engine, table, source, forms)
        fixed = _fix_float_ids(engine, table, source, forms)
        notes += [f"every id in {mapping[field]!r} ends in .0, which was dropped" for field in fixed]
    record = f"to_json({{{', '.join(f'{literal(field)}: {identifier(field)}' for field in mapping)}}})"
    for condition, cause in _row_errors(engine, table, source, kind, mapping):
        rejects.move(path, table, condition, cause, record)
    parsers = infer_parsers(engine, table, source, kind, mapping, options)
    engine.run(f"DROP TABLE IF EXISTS {DOCUMENTS}")
    used = {source.parents.get(column, column) for column in mapping.values()}
    ignored = [column for column in source.columns if column not in used and column not in source.parents]
    return Staged(path, saved_at, kind, mapping, ignored, notes, set(explicit), parsers, table, rows)


def _usable(source: Source) -> list[str]:
    """Not a column of objects, whose keys stand in for it, nor a count or a text that is named `rewards`."""

    def fits(column: str) -> bool:
        if naming.plain_name(column) in _JSON_FIELDS:
            return column not in source.not_json
        return column not in source.parents.values() or naming.plain_name(column) in ("title", "id")

    return list(filter(fits, source.columns))


def _owner(kind: Kind, mapping: Mapping[str, str]) -> str:
    """SQL for the value by which a staged table is sorted."""
    return f"coalesce({', '.join(identifier(field) for field in kind.owner if field in mapping)})"


def _cell(source: Source, kind: Kind, field: str, column: str) -> str:
    if source.verbatim:
        return f"nullif({source.cells[column]}, '')"
    cell, form = f"nullif(trim({source.cells[column]}), '')", kind.forms[field]
    if form is Form.TEXT and source.syntax != "parquet":
        cell = f"nfc_normalize(replace({cell}, chr(160), ' '))"
    if form is Form.ID and source.syntax == "table":  # ="007" is how exports keep Excel from dropping zeros
        cell = f"""CASE WHEN {cell} LIKE '="_%"' THEN {cell}[3:-2] ELSE {cell} END"""
    if source.syntax == "table" and not kind.fields[field].is_required() and field != "title":
        # How databases and R write an empty cell. NA is also a place, and could be an id.
        nulls = _DATABASE_NULLS if form in _TEXTUAL else _NULLS
        cell = f"CASE WHEN {source.cells[column]} NOT IN {nulls} THEN {cell} END"
    return cell


def _wrong_type(source: Source, columns: list[str]) -> str:
    """SQL for what is wrong with a JSON record whose text alone would pass, such as an id of `true`."""
    textual = [column for column in columns if column not in source.parents]
    if source.syntax != "json" or not textual:
        return "CAST(NULL AS VARCHAR)"
    types = f"json_type(doc, [{', '.join(map(pointer, textual))}])"
    first = f"list_position(list_transform({types}, lambda t: t IN ('OBJECT', 'ARRAY', 'BOOLEAN')), true)"
    return f"[{', '.join(map(literal, textual))}][{first}] || ': expected text or a number'"


def _drop_totals(engine: Engine, table: str, source: Source, forms: Mapping[str, Form]) -> list[str]:
    """A spreadsheet's last row, if it says Total and has nothing else but sums."""
    words = [identifier(field) for field, form in forms.items() if form not in _NUMERIC]
    if source.syntax != "table" or len(words) == len(forms):
        return []
    words = [word for word in words if word != identifier("currency")]
    is_total = f"regexp_full_match(concat({', '.join(words)}), '(?i)(grand )?totals?:?|sum:?')"
    last = f"line = (SELECT max(line) FROM {table})"
    dropped = engine.run(f"SELECT line FROM {table} WHERE {last} AND {is_total}")
    for (line,) in dropped:
        engine.run(f"DELETE FROM {table} WHERE line = {line}")
    return [f"line {line} holds totals and was skipped" for (line,) in dropped]


def _fix_float_ids(engine: Engine, table: str, source: Source, forms: Mapping[str, Form]) -> Iterator[str]:
    """pandas writes whole numbers as 12.0 in a column with gaps, and those ids would match nothing.

    Yields the fields that it changed.
    """
    for field in [field for field, form in forms.items() if form is Form.ID and source.syntax != "parquet"]:
        column = identifier(field)
        other = rf"SELECT 1 FROM {table} WHERE NOT regexp_full_match({column}, '\d+\.0') LIMIT 1"
        repair = f"UPDATE {table} SET {column} = {column}[:-3] WHERE {column} IS NOT NULL"
        if not engine.run(other) and engine.run(repair)[0][0]:
            yield field


def _row_errors(
    engine: Engine, table: str, source: Source, kind: Kind, mapping: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """SQL conditions and causes for what no field's own rule can see."""
    yield "problem IS NOT NULL", "problem"
    for field in mapping:
        if kind.forms[field] is Form.ID and source.syntax == "table" and not source.verbatim:
            column = identifier(field)
            rounded = rf"contains({column}, 'E+') AND regexp_full_match({column}, '\d([.,]\d+)?E\+\d\d')"
            yield rounded, literal(f"{mapping[field]}: {_ROUNDED_ID}")
    if kind.most:
        owner, (field, most) = _owner(kind, mapping), kind.most
        too_many = f"SELECT {owner} FROM {table} GROUP BY ALL HAVING count(DISTINCT {field}) > {most}"
        cause = f"one {kind.owner[0]} may have at most {most:,} {kind.name}"
        yield f"{owner} IN ({too_many})", literal(cause)
    if "amount" in mapping and "currency" not in mapping:
        sign = f"regexp_extract(amount, {literal(CURRENCY_SIGN)})"
        signed = f"TRY_CAST(amount AS DOUBLE) IS NULL AND regexp_matches(amount, '\\d') AND {sign} <> ''"
        by_sign = f"SELECT {sign} AS s FROM {table} WHERE {signed} GROUP BY s ORDER BY count(*) DESC, s"
        if len(found := engine.run(by_sign)) > 1:
            cause = f"{mapping['amount']}: most amounts are in {found[0][0]}; add a currency column"
            yield f"{signed} AND {sign} <> {literal(found[0][0])}", literal(cause)
