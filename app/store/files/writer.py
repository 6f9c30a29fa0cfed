"""Writing columns to Parquet, CSV or JSON Lines, in bounded memory. A file appears whole or not at all."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from app.domain.errors import InvalidError
from app.store.files.engine import Column, Engine, identifier, iso_text, literal, open_engine
from app.store.scratch import scratch_folder
from app.store.snapshots.array_files import sync

FileFormat = Literal["parquet", "csv", "jsonl"]
ColumnType = Literal["text", "integer", "number", "boolean", "time"]
"""A time is given as microseconds since 1970, and written as a timestamp in UTC."""
Schema = Mapping[str, ColumnType]
Batch = Mapping[str, Column]
"""Equally long lists or arrays, by column name. None and NaN are null."""

DUMP_COLUMN = "crowdrec_dump"
"""The last column of each file of a dump. It tells the importer that the values need no tidying."""

# Apostrophes before a formula get one more too, so that `unescape_formula` knows which to take off.
_FORMULA = literal(r"^'*(\s*[-=+@\x{FF0D}\x{FF1D}\x{FF0B}\x{FF20}]|[\t\r])")
_SQL_TYPES = {"integer": "BIGINT", "number": "DOUBLE", "time": "BIGINT"}  # DuckDB knows the others' names
_COPY_OPTIONS = {
    ".parquet": "FORMAT parquet, COMPRESSION zstd",
    ".csv": "FORMAT csv, HEADER",
    ".csv.gz": "FORMAT csv, HEADER, COMPRESSION gzip",
    ".jsonl": "FORMAT json",
    ".jsonl.gz": "FORMAT json, COMPRESSION gzip",
}


def ending_of(path: Path) -> str:
    """The end of the name, which picks the format."""
    for ending in _COPY_OPTIONS:
        if path.name.lower().endswith(ending):
            return ending
    raise InvalidError(f"{path}: the name must end in one of {', '.join(_COPY_OPTIONS)}")


def batch_of(schema: Schema, rows: Sequence[Sequence[Any]]) -> Batch:
    return {name: [row[index] for row in rows] for index, name in enumerate(schema)}


def write_file(
    path: Path, schema: Schema, batches: Iterable[Batch], *, formula_safe: bool = False, private: bool = False
) -> int:
    """Write the batches in order, and give the number of rows.

    `formula_safe` is for a CSV that people will open: text that a spreadsheet would run gets a leading
    apostrophe, which `unescape_formula` takes off again.
    """
    ending_of(path)
    with open_engine() as engine:
        create_table(engine, "written", schema)
        for batch in batches:
            engine.append("written", {name: batch[name] for name in schema})
        return copy_out(engine, "written", path, schema, formula_safe=formula_safe, private=private)


def create_table(engine: Engine, table: str, schema: Schema) -> None:
    columns = ", ".join(f"{identifier(name)} {_SQL_TYPES.get(kind, kind)}" for name, kind in schema.items())
    engine.run(f"CREATE TABLE {table} ({columns})")


def copy_out(
    engine: Engine, source: str, path: Path, schema: Schema, *, formula_safe: bool, private: bool = False
) -> int:
    """Write a table or subquery of the engine. Only its owner may read a `private` file."""
    ending = ending_of(path)
    columns = ", ".join(
        f"{_written(identifier(name), kind, ending, formula_safe)} AS {identifier(name)}"
        for name, kind in schema.items()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(path.parent) as drafts:
        draft = drafts / "draft"
        draft.touch(0o600 if private else 0o666)
        options = f"{_COPY_OPTIONS[ending]}, USE_TMP_FILE false"
        [(rows,)] = engine.run(f"COPY (SELECT {columns} FROM {source}) TO {literal(draft)} ({options})")
        sync(draft)
        draft.replace(path)
    return int(rows)


def _written(column: str, kind: ColumnType, ending: str, formula_safe: bool) -> str:
    if kind == "time":
        moment = f"make_timestamp({column})"
        return f"CAST({moment} AS TIMESTAMPTZ)" if ending == ".parquet" else f"{iso_text(moment)} || 'Z'"
    if kind == "text" and formula_safe and ending.startswith(".csv"):
        return f"CASE WHEN regexp_matches({column}, {_FORMULA}) THEN '''' || {column} ELSE {column} END"
    return column


def unescape_formula(cell: str) -> str:
    """SQL for the text that a cell of a `formula_safe` CSV was written from."""
    escaped = f"starts_with({cell}, '''') AND regexp_matches({cell}, {_FORMULA})"
    return f"CASE WHEN {escaped} THEN substr({cell}, 2) ELSE {cell} END"
