"""JSON and JSON Lines as a table of the engine, with each record's line and its text, `doc`."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import duckdb
import orjson

from app.domain.errors import InvalidError
from app.store.files.engine import Engine, file_pattern, first_line, literal
from app.store.files.framing import HEAD_LINES, MAX_RECORD_LENGTH, Reject, numbered_scan
from app.store.files.rejects import Rejects

DOCUMENTS = "documents"
MOST_KEYS = 2_000
MAX_DOCUMENT_BYTES = 64_000_000

_AFTER_NUMBER = "\x01"  # JSON never holds it raw
_COMMENTS = ("//", "#", "```")


def pointer(key: str) -> str:
    return literal("/" + key.replace("~", "~0").replace("/", "~1"))


def parsed(text: str) -> Any:
    """The object or array that the text is, or None."""
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text) if text.startswith(("{", "[")) else None
    return None


def frame_json(lines: Iterator[str], copy: TextIO, reject: Reject) -> bool:
    """Copy the file, with line numbers if it has one record a line. Tells whether it has."""
    head: list[str] = []
    line_by_line = False
    for line in islice(lines, HEAD_LINES):
        head.append(line)
        text = line.strip()
        if text.startswith("[") or text.endswith(("{", "[")) or len(text) > MAX_RECORD_LENGTH:
            break
        if line_by_line := text.startswith("{") and text.endswith("}"):
            break
    for number, line in enumerate(chain(head, lines), 1):
        if not line_by_line:
            copy.write("\n" if line.startswith(_COMMENTS) else line)
        elif len(line) > MAX_RECORD_LENGTH or _AFTER_NUMBER in line:
            reject(number, "the line is too long, or holds a raw control character", line)
        elif (text := line.strip()) and not text.startswith(_COMMENTS):
            copy.write(f"{number}{_AFTER_NUMBER}{text.removesuffix(',')}\n")
    return line_by_line


def read_documents(
    engine: Engine, rejects: Rejects, path: Path, copy_path: Path, line_by_line: bool
) -> dict[str, str]:
    """Fill the table from `frame_json`'s copy. Gives the SQL for the text under each key."""
    if line_by_line:
        scan = numbered_scan(copy_path, ["doc"], _AFTER_NUMBER, quote="")
        engine.run(f"CREATE OR REPLACE TABLE {DOCUMENTS} AS FROM {scan}")
    else:
        limit = min(MAX_DOCUMENT_BYTES, copy_path.stat().st_size + 1024)
        scan = f"read_json_objects({file_pattern(copy_path)}, format = 'auto', maximum_object_size = {limit})"
        try:
            _fill(engine, f"SELECT json AS doc FROM {scan}")
        except duckdb.InvalidInputException as error:
            cause = first_line(error).rpartition(f'{copy_path.name}"')[2].lstrip(", ")
            raise InvalidError(f"it is not valid JSON: {cause}") from None
    _unwrap(engine)
    is_object = "CASE WHEN json_valid(doc) THEN json_type(doc) = 'OBJECT' ELSE false END"
    rejects.move(path, DOCUMENTS, f"NOT ({is_object})", "'not a valid JSON object'", "doc")
    keys = _keys(engine)
    if "robot_id" in keys and "data" in keys:  # Web Robots' crawl
        engine.run(f"UPDATE {DOCUMENTS} SET doc = coalesce(doc -> '/data', '{{}}')")
        keys = _keys(engine)
    return {key: f"json_extract_string(doc, {pointer(key)})" for key in keys}


def _keys(engine: Engine) -> list[str]:
    every = f"SELECT unnest(json_keys(doc)) AS key FROM {DOCUMENTS}"
    found = engine.run(
        f"SELECT key FROM ({every}) GROUP BY key ORDER BY count(*) DESC, key LIMIT {MOST_KEYS}"
    )
    return [key for (key,) in found if "\0" not in key]


def _fill(engine: Engine, query: str) -> None:
    numbered = f"SELECT row_number() OVER () AS line, CAST(doc AS VARCHAR) AS doc FROM ({query})"
    engine.run(f"CREATE OR REPLACE TABLE {DOCUMENTS} AS {numbered}")


def _unwrap(engine: Engine) -> None:
    """Take the records out of an API's answer, such as {"projects": [...], "total": 2}."""
    documents = engine.run(f"SELECT doc FROM {DOCUMENTS} LIMIT 2")
    whole = parsed(documents[0][0]) if len(documents) == 1 else None
    if not isinstance(whole, dict) or "id" in whole:
        return
    lists = [
        key
        for key, value in whole.items()
        if value and isinstance(value, list) and isinstance(value[0], dict)
    ]
    if len(lists) > 1:
        raise InvalidError(f"it holds several lists ({', '.join(map(repr, lists))}); save each as a file")
    if lists:
        records = f"""from_json(doc -> {pointer(lists[0])}, '["JSON"]')"""
        _fill(engine, f"SELECT unnest({records}) AS doc FROM {DOCUMENTS}")
