"""Opening a file of any format as a DuckDB relation whose cells are text."""

import gzip
import io
import zlib
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import duckdb

from app.domain.errors import InvalidError
from app.importer.csv_reader import copy_table, numbered_scan
from app.importer.json_reader import DOCUMENTS, copy_json, parsed, pointer, read_documents
from app.importer.lines import lines_of, pieces_of
from app.importer.options import ImportOptions
from app.importer.rejects import Rejects
from app.store.files.engine import Engine, first_line, identifier, iso_text, parquet_scan
from app.store.files.writer import DUMP_COLUMN, unescape_formula

SAMPLE_ROWS = 500

Syntax = Literal["table", "json", "parquet"]
_SYNTAXES: dict[str, Syntax] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "table"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
_WORKBOOK = "a workbook cannot be read; save the sheet as CSV (UTF-8)"
_ARCHIVE = "only gzip is unpacked; unpack it first"
_UNREADABLE = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods", ".numbers"), _WORKBOOK),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".bz2", ".xz", ".zst"), _ARCHIVE),
}


@dataclass(frozen=True)
class Source:
    relation: str  # it has a column `line`
    columns: list[str]  # as the file names them; a key inside a cell of JSON is `column.key`
    cells: dict[str, str]  # the SQL for each column's text
    syntax: Syntax
    separator: str = ""
    parents: dict[str, str] = field(default_factory=dict)  # of the columns that are keys inside another
    not_json: frozenset[str] = frozenset()  # columns that were seen to hold something else than JSON
    verbatim: bool = False  # as a dump wrote it, so every value means just what it says


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_data_file(path: Path) -> bool:
    """Whether a file in a folder is meant for import. Hidden files and Office's lock files are not."""
    return _suffix(path) in _SYNTAXES and not path.name.startswith((".", "~$")) and path.is_file()


def open_source(engine: Engine, rejects: Rejects, path: Path, options: ImportOptions) -> Source:
    """It replaces the source opened before."""
    if advice := _UNREADABLE.get(_suffix(path)):
        raise InvalidError(advice)
    try:
        if _SYNTAXES.get(_suffix(path)) == "parquet":
            source = _open_parquet(engine, path)
        else:
            source = _open_text(engine, rejects, path, options)
        return _as_dumped(source) if DUMP_COLUMN in source.columns else _with_inner_keys(engine, source)
    except UnicodeError:
        raise InvalidError(
            f"it is not {options.encoding} text; name its encoding, such as --encoding cp1252 (Excel's "
            'plain CSV in the West) or --encoding utf-16 ("Unicode text")'
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidError(f"it is not a whole gzip file: {error}") from None


def _open_parquet(engine: Engine, path: Path) -> Source:
    scan, cells = parquet_scan(path), {}
    try:
        described = engine.run(f"DESCRIBE FROM {scan}")
    except duckdb.Error as error:
        raise InvalidError(f"it is not a whole Parquet file: {first_line(error)}") from None
    for index, (name, sql_type, *_rest) in enumerate(described):
        cell = f"c{index}"
        if sql_type.endswith("]") or sql_type.startswith(("STRUCT", "MAP")):
            cell = f"to_json({cell})"
        elif sql_type.startswith("TIMESTAMP"):
            cell = iso_text(cell) + (" || 'Z'" if "TIME ZONE" in sql_type else "")
        elif sql_type in ("FLOAT", "DOUBLE"):  # pandas stores whole ids this way in a column with gaps
            cell = rf"regexp_replace(CAST({cell} AS VARCHAR), '\.0$', '')"
        cells[name] = f"CAST({cell} AS VARCHAR)"
    renamed = ", ".join(f"{identifier(name)} AS c{index}" for index, name in enumerate(cells))
    relation = f"(SELECT row_number() OVER () AS line, {renamed} FROM {scan})"
    return Source(relation, list(cells), cells, "parquet")


def _open_text(engine: Engine, rejects: Rejects, path: Path, options: ImportOptions) -> Source:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    copy_path, reject = engine.copy_path, partial(rejects.add, path)
    with opener(path, "rb") as file, copy_path.open("w", -1, "utf-8", newline="") as copy:
        # A dump that a spreadsheet has saved again has other line ends, and is tidied like any table.
        verbatim = file.peek(io.DEFAULT_BUFFER_SIZE).partition(b"\n")[0].endswith(f",{DUMP_COLUMN}".encode())
        pieces = pieces_of(io.TextIOWrapper(file, options.encoding, newline="\n" if verbatim else None))
        first = next(pieces, "").removeprefix("\ufeff")
        if "\0" in first[:4]:  # UTF-16 with no byte-order mark is valid UTF-8
            raise UnicodeError
        pieces = chain([first] if first else [], pieces)
        syntax = _SYNTAXES.get(_suffix(path), "json" if first.startswith(("{", "[")) else "table")
        if syntax == "json":
            line_by_line = copy_json(pieces, copy, reject)
        else:
            header = copy_table(lines_of(pieces), copy, options, reject, verbatim)
    if syntax == "json":
        cells = read_documents(engine, rejects, path, copy_path, line_by_line)
        return Source(DOCUMENTS, list(cells), cells, "json")
    columns = [name or f"(column {number})" for number, name in enumerate(header.names, 1)]
    names = [f"c{index}" for index in range(len(columns))]
    relation = numbered_scan(copy_path, names, header.separator, '"')
    cells = dict(zip(columns, names, strict=True))
    return Source(relation, columns, cells, "table", header.separator, verbatim=verbatim)


def _as_dumped(source: Source) -> Source:
    columns = [column for column in source.columns if column != DUMP_COLUMN]
    if source.syntax != "table":
        return replace(source, columns=columns, verbatim=True)
    cells = {name: unescape_formula(source.cells[name]) for name in columns}
    return replace(source, columns=columns, cells=cells)


def _with_inner_keys(engine: Engine, source: Source) -> Source:
    """Offer the keys of a column of JSON objects as columns: `creator.id`, `category.name`."""
    if not source.cells:
        return source
    listed = ", ".join(f"{cell} AS s{index}" for index, cell in enumerate(source.cells.values()))
    samples = engine.columns(f"SELECT {listed} FROM {source.relation} LIMIT {SAMPLE_ROWS}")
    cells, parents, not_json = dict(source.cells), {}, set()
    for (column, cell), sample in zip(source.cells.items(), samples, strict=True):
        values = [parsed(text) for text in sample if text]
        objects = [value for value in values if isinstance(value, dict)]
        if 2 * values.count(None) > len(values):
            not_json.add(column)
        elif 2 * len(objects) > len(values):
            is_object = f"starts_with({cell}, '{{') AND json_valid({cell})"
            for key in dict.fromkeys(key for value in objects for key in value if "\0" not in key):
                name, inner = f"{column}.{key}", f"json_extract_string({cell}, {pointer(key)})"
                cells[name], parents[name] = f"CASE WHEN {is_object} THEN {inner} ELSE {cell} END", column
    columns = [*source.columns, *parents]
    return replace(source, columns=columns, cells=cells, parents=parents, not_json=frozenset(not_json))
