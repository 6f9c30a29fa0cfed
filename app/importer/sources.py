"""Opening a file of any format as a DuckDB relation whose cells are text."""

import gzip
import io
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

import duckdb
import orjson

from app.domain.errors import InvalidError
from app.importer.csv_reader import copy_table, numbered_scan
from app.importer.json_reader import DOCUMENTS, copy_json, parsed, pointer, read_documents
from app.importer.kinds import KINDS, is_known_column
from app.importer.lines import MAX_RECORD_LENGTH, lines_of
from app.importer.options import FileOptions
from app.importer.rejects import Rejects
from app.store.files.engine import Engine, first_line, identifier, iso_text, parquet_scan
from app.store.files.workbook import WORKBOOKS, sheet_lines
from app.store.files.writer import DUMP_COLUMN, unescape_formula

SAMPLE_ROWS = 500
NULLS = ("NULL", r"\N", "null", "NA", "None", "0000-00-00", "0000-00-00 00:00:00")  # of databases and R

Syntax = Literal["table", "json", "parquet"]
_SYNTAXES: dict[str, Syntax] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", *WORKBOOKS), "table"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".bz2", ".xz", ".zst", ".numbers")


class Input(NamedTuple):
    file: Path
    sheet: str | None = None  # of a workbook that has several

    @property
    def path(self) -> Path:
        return self.file if self.sheet is None else Path(f"{self.file}#{self.sheet.replace('/', ' ')}")

    @property
    def is_in_dump(self) -> bool:
        return all(self.file.with_stem(kind).exists() for kind in ("erasures", "exposures"))


@dataclass(frozen=True)
class Source:
    relation: str  # it has a column `line`
    columns: list[str]  # as the file names them; a key inside a cell of JSON is `column.key`
    cells: dict[str, str]  # the SQL for each column's text
    syntax: Syntax
    separator: str = ""
    verbatim: bool = False  # as a dump wrote it, so every value means just what it says
    dumped: bool = False  # by any release, and perhaps saved again since: there is nothing to infer
    saved_at: int = 0
    parents: dict[str, str] = field(default_factory=dict)  # of the columns that are keys inside another
    samples: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # of filled cells


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_data_file(path: Path) -> bool:
    """Whether a file in a folder is meant for import. Hidden files and Office's lock files are not."""
    return _suffix(path) in _SYNTAXES and not path.name.startswith((".", "~$")) and path.is_file()


def open_source(engine: Engine, rejects: Rejects, origin: Input, options: FileOptions) -> Source:
    """It replaces the source opened before."""
    if (suffix := _suffix(origin.file)) in _ARCHIVES:
        raise InvalidError("only gzip is unpacked; unpack it first, or save it as CSV")
    saved_at = origin.file.stat().st_mtime_ns // 1000
    try:
        if _SYNTAXES.get(suffix) == "parquet":
            source = _open_parquet(engine, origin.file)
        else:
            source = _open_text(engine, rejects, origin, options)
        source = replace(source, saved_at=saved_at)
        if DUMP_COLUMN in source.columns:
            return _as_dumped(source)
        return replace(source, dumped=True) if origin.is_in_dump else _sampled(engine, source)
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


def _pieces(origin: Input, encoding: str) -> Iterator[str]:
    """Its lines, a long one in several pieces."""
    if _suffix(origin.file) in WORKBOOKS:
        yield from sheet_lines(origin.file, origin.sheet)
        return
    opener: Any = gzip.open if origin.file.suffix.lower() == ".gz" else open
    with opener(origin.file, "rb") as file:
        # A dump that a spreadsheet has saved again has other line ends, and is tidied like any table.
        verbatim = file.peek(io.DEFAULT_BUFFER_SIZE).partition(b"\n")[0].endswith(f",{DUMP_COLUMN}".encode())
        text = io.TextIOWrapper(file, encoding, newline="\n" if verbatim else None)
        yield from iter(partial(text.readline, MAX_RECORD_LENGTH + 1), "")  # one may be a byte-order mark


def _open_text(engine: Engine, rejects: Rejects, origin: Input, options: FileOptions) -> Source:
    path, copy_path, pieces = origin.path, engine.copy_path, _pieces(origin, options.encoding)
    first, reject = next(pieces, "").removeprefix("\ufeff"), partial(rejects.add, path)
    if "\0" in first[:4]:  # UTF-16 with no byte-order mark is valid UTF-8
        raise UnicodeError
    pieces, verbatim = chain([first] if first else [], pieces), first.endswith(f",{DUMP_COLUMN}\n")
    syntax = _SYNTAXES.get(_suffix(origin.file), "json" if first.startswith(("{", "[")) else "table")
    with copy_path.open("w", -1, "utf-8", newline="") as copy:
        if syntax == "json":
            line_by_line = copy_json(pieces, copy, reject)
        else:
            header = copy_table(lines_of(pieces), copy, partial(is_known_column, options), reject, verbatim)
    if syntax == "json":
        cells = read_documents(engine, rejects, path, copy_path, line_by_line)
        return Source(DOCUMENTS, list(cells), cells, "json")
    columns = [name or f"(column {number})" for number, name in enumerate(header.names, 1)]
    names = [f"c{index}" for index in range(len(columns))]
    relation = numbered_scan(copy_path, names, header.separator, '"')
    cells = dict(zip(columns, names, strict=True))
    return Source(relation, columns, cells, "table", header.separator, verbatim)


def _as_dumped(source: Source) -> Source:
    columns = [column for column in source.columns if column != DUMP_COLUMN]
    if source.syntax != "table":
        return replace(source, columns=columns, verbatim=True, dumped=True)
    cells = {name: unescape_formula(source.cells[name]) for name in columns}
    return replace(source, columns=columns, cells=cells, dumped=True)


def _sampled(engine: Engine, source: Source) -> Source:
    """The keys of a column of JSON objects are offered as columns too: `creator.id`, `category.name`."""
    if not source.cells:
        return source
    filled = {name: f"nullif(left(trim({cell}), 100000), '')" for name, cell in source.cells.items()}
    listed = ", ".join(f"{cell} AS s{index}" for index, cell in enumerate(filled.values()))
    head = engine.columns(f"SELECT {listed} FROM {source.relation} LIMIT {SAMPLE_ROWS}")
    samples = {name: [text for text in texts if text] for name, texts in zip(filled, head, strict=True)}
    # A column that is blank or constant at first may be sorted, with the refunds at the end.
    own = {field for kind in KINDS.values() for field in kind.fields}
    if len(head[0]) == SAMPLE_ROWS and (late := [n for n in filled.keys() - own if len({*samples[n]}) < 3]):
        common = ", ".join(f"coalesce(approx_top_k({filled[name]}, 10), [])" for name in late)
        for name, texts in zip(late, engine.run(f"SELECT {common} FROM {source.relation}")[0], strict=True):
            samples[name] += [text for text in texts if text not in samples[name]]
    cells, parents = dict(source.cells), {}
    for column, cell in source.cells.items():
        samples[column] = [text for text in samples[column] if text not in NULLS]
        objects = [value for value in map(parsed, samples[column]) if isinstance(value, dict)]
        if 2 * len(objects) > len(samples[column]):
            is_object = f"starts_with({cell}, '{{') AND json_valid({cell})"
            for key in dict.fromkeys(key for value in objects for key in value if "\0" not in key):
                name, inner = f"{column}.{key}", f"json_extract_string({cell}, {pointer(key)})"
                cells[name], parents[name] = f"CASE WHEN {is_object} THEN {inner} ELSE {cell} END", column
                held = (value[key] for value in objects if value.get(key) is not None)
                samples[name] = [one if type(one) is str else orjson.dumps(one).decode() for one in held]
    return replace(source, columns=[*source.columns, *parents], cells=cells, parents=parents, samples=samples)
