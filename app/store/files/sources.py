"""Opening a file of any format as a DuckDB relation whose cells are text."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TextIO

import duckdb
import orjson

from app.domain.errors import InvalidError
from app.store.files.engine import (
    Engine,
    file_pattern,
    first_line,
    identifier,
    iso_text,
    literal,
    parquet_scan,
)
from app.store.files.framing import MAX_RECORD_LENGTH, Reject, frame_table
from app.store.files.options import ImportOptions
from app.store.files.rejects import Rejects

SAMPLE_ROWS = 500
MOST_COLUMNS = 2_000
MAX_DOCUMENT_BYTES = 64_000_000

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
        opener = _open_parquet if _SYNTAXES.get(_suffix(path)) == "parquet" else _open_text
        return _with_inner_keys(engine, opener(engine, rejects, path, options))
    except UnicodeError:
        raise InvalidError(
            f"it is not {options.encoding} text; name its encoding, such as --encoding cp1252 (Excel's "
            'plain CSV in the West) or --encoding utf-16 ("Unicode text")'
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidError(f"it is not a whole gzip file: {error}") from None


def _open_parquet(engine: Engine, _: Rejects, path: Path, __: ImportOptions) -> Source:
    scan, cells = parquet_scan([path]), {}
    try:
        described = engine.run(f"DESCRIBE FROM {scan}")
    except duckdb.Error as error:
        raise InvalidError(f"it is not a whole Parquet file: {first_line(error)}") from None
    for position, (name, sql_type, *_rest) in enumerate(described):
        cell = f"c{position}"
        if sql_type.endswith("]") or sql_type.startswith(("STRUCT", "MAP")):
            cell = f"to_json({cell})"
        elif sql_type.startswith("TIMESTAMP"):
            cell = iso_text(cell) + (" || 'Z'" if "TIME ZONE" in sql_type else "")
        cells[name] = f"CAST({cell} AS VARCHAR)"
    renamed = ", ".join(f"{identifier(name)} AS c{position}" for position, name in enumerate(cells))
    return Source(
        f"(SELECT row_number() OVER () AS line, {renamed} FROM {scan})", list(cells), cells, "parquet"
    )


def _open_text(engine: Engine, rejects: Rejects, path: Path, options: ImportOptions) -> Source:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    copy_path, reject = engine.scratch / "source", partial(rejects.add, path)
    with (
        opener(path, "rt", encoding=options.encoding) as text,
        copy_path.open("w", -1, "utf-8", newline="") as copy,
    ):
        first = text.readline().removeprefix("\ufeff")
        if "\0" in first[:4]:
            raise UnicodeError
        lines = chain([first] if first else [], text)
        syntax = _SYNTAXES.get(_suffix(path), "json" if first.startswith(("{", "[")) else "table")
        if syntax == "json":
            line_by_line = _frame_json(lines, copy, reject)
        else:
            header = frame_table(lines, copy, options, reject)
    if syntax == "json":
        return _json_source(engine, rejects, path, copy_path, line_by_line)
    cells = [f"c{position}" for position in range(len(header.names))]
    named = {
        name or f"(column {at})": cell
        for at, (name, cell) in enumerate(zip(header.names, cells, strict=True), 1)
    }
    columns = [name or f"(column {at})" for at, name in enumerate(header.names, 1)]
    return Source(_scan(copy_path, cells, header.separator, '"'), columns, named, "table", header.separator)


def _scan(copy_path: Path, cells: list[str], separator: str, quote: str) -> str:
    columns = ", ".join(["line: 'BIGINT'", *(f"{cell}: 'VARCHAR'" for cell in cells)])
    return (
        f"read_csv({file_pattern(copy_path)}, columns = {{{columns}}}, delim = {literal(separator)}, "
        f"quote = '{quote}', escape = '{quote}', new_line = '\\n', header = false, auto_detect = false, "
        f"parallel = false, max_line_size = {8 * MAX_RECORD_LENGTH}, buffer_size = {16 * MAX_RECORD_LENGTH})"
    )


def _frame_json(lines: Iterator[str], copy: TextIO, reject: Reject) -> bool:
    """Copy the file, with line numbers if it has one record a line. Tells whether it has."""
    head: list[str] = []
    line_by_line = False
    for line in lines:
        head.append(line)
        text = line.strip()
        if text.startswith("[") or text == "{" or len(text) > MAX_RECORD_LENGTH:
            break
        if line_by_line := text.startswith("{") and text.endswith("}"):
            break
    # What stands before the JSON, such as a comment, is blanked so that the lines keep their numbers.
    for number, line in enumerate(chain(head, lines), 1):
        if not line_by_line:
            copy.write("\n" if line.startswith(("//", "#", "```")) else line)
        elif len(line) > MAX_RECORD_LENGTH or "\x01" in line:
            reject(number, "the line is too long, or holds a raw control character", line)
        elif (text := line.strip()) and not text.startswith(("//", "#", "```")):
            copy.write(f"{number}\x01{text.removesuffix(',')}\n")
    return line_by_line


def _json_source(engine: Engine, rejects: Rejects, path: Path, copy_path: Path, line_by_line: bool) -> Source:
    if line_by_line:
        engine.run(f"CREATE OR REPLACE TABLE documents AS FROM {_scan(copy_path, ['doc'], chr(1), '')}")
    else:
        limit = min(MAX_DOCUMENT_BYTES, copy_path.stat().st_size + 1024)
        scan = f"read_json_objects({file_pattern(copy_path)}, format = 'auto', maximum_object_size = {limit})"
        try:
            _set_documents(engine, f"SELECT json AS doc FROM {scan}")
        except duckdb.InvalidInputException as error:
            cause = first_line(error).rpartition('source"')[2].lstrip(", ")
            raise InvalidError(f"it is not valid JSON: {cause}") from None
    _unwrap(engine)
    is_object = "CASE WHEN json_valid(doc) THEN json_type(doc) = 'OBJECT' ELSE false END"
    rejects.move(path, "documents", f"NOT ({is_object})", "'not a valid JSON object'", "doc")
    found = engine.run(
        "SELECT key FROM (SELECT line, unnest(json_keys(doc)) AS key FROM documents) "
        f"GROUP BY key ORDER BY count(*) DESC, key LIMIT {MOST_COLUMNS}"
    )
    cells = {key: f"json_extract_string(doc, {pointer(key)})" for (key,) in found if "\0" not in key}
    # Web Robots' crawl keeps each campaign under "data".
    if {"robot_id", "data"} <= cells.keys():
        engine.run("UPDATE documents SET doc = coalesce(doc -> '/data', '{}')")
        keys = engine.run("SELECT DISTINCT unnest(json_keys(doc)) AS key FROM documents ORDER BY key")
        cells = {key: f"json_extract_string(doc, {pointer(key)})" for (key,) in keys}
    return Source("documents", list(cells), cells, "json")


def _set_documents(engine: Engine, query: str) -> None:
    numbered = f"SELECT row_number() OVER () AS line, CAST(doc AS VARCHAR) AS doc FROM ({query})"
    engine.run(f"CREATE OR REPLACE TABLE documents AS {numbered}")


def _unwrap(engine: Engine) -> None:
    """Take the records out of an API's answer, such as {"projects": [...], "total": 2}."""
    documents = engine.run("SELECT doc FROM documents LIMIT 2")
    whole = _parsed(documents[0][0]) if len(documents) == 1 else None
    if isinstance(whole, dict) and "id" not in whole:
        lists = [key for key, value in whole.items() if isinstance(value, list) and key != "rewards"]
        lists = [key for key in lists if whole[key] and isinstance(whole[key][0], dict)]
        if len(lists) > 1:
            raise InvalidError(f"it holds several lists ({', '.join(map(repr, lists))}); save each as a file")
        if lists:
            _set_documents(
                engine,
                f"""SELECT unnest(from_json(doc -> {pointer(lists[0])}, '["JSON"]')) AS doc FROM documents""",
            )


def pointer(key: str) -> str:
    return literal("/" + key.replace("~", "~0").replace("/", "~1"))


def _parsed(text: str) -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text) if text.startswith(("{", "[")) else None
    return None


def _with_inner_keys(engine: Engine, source: Source) -> Source:
    """Offer the keys of a column of JSON objects as columns: `creator.id`, `category.name`."""
    if not source.cells:
        return source
    listed = ", ".join(f"{cell} AS s{position}" for position, cell in enumerate(source.cells.values()))
    samples = engine.columns(f"SELECT {listed} FROM {source.relation} LIMIT {SAMPLE_ROWS}")
    cells, parents, not_json = dict(source.cells), {}, set()
    for (column, cell), sample in zip(source.cells.items(), samples, strict=True):
        values = [_parsed(text) for text in sample if text]
        objects = [value for value in values if isinstance(value, dict)]
        if 2 * values.count(None) > len(values):
            not_json.add(column)
        elif 2 * len(objects) > len(values):
            is_object = f"starts_with({cell}, '{{') AND json_valid({cell})"
            for key in dict.fromkeys(key for value in objects for key in value if "\0" not in key):
                inner = (
                    f"CASE WHEN {is_object} THEN json_extract_string({cell}, {pointer(key)}) ELSE {cell} END"
                )
                cells[f"{column}.{key}"], parents[f"{column}.{key}"] = inner, column
    return replace(
        source,
        columns=[*source.columns, *parents],
        cells=cells,
        parents=parents,
        not_json=frozenset(not_json),
    )
