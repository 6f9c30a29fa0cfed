"""JSON and JSON Lines as a table of the engine, with each record's line and its text, `doc`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import duckdb
import orjson

from app.domain.errors import InvalidError
from app.importer.csv_reader import TOO_LONG, Reject, numbered_scan, read_head
from app.importer.lines import MAX_RECORD_LENGTH, MAX_UNBROKEN_LENGTH, lines_of
from app.importer.rejects import Rejects
from app.store.files.engine import Engine, file_pattern, first_line, literal

DOCUMENTS = "documents"
MOST_KEYS = 2_000
MAX_DOCUMENT_BYTES = 16_000_000  # DuckDB parses one in over ten times its size
RECORDS_AT_ONCE = 10_000

_AFTER_NUMBER = "\x01"  # JSON never holds it raw
_COMMENTS = ("//", "#", "```")
_TOO_LARGE = (
    f"it holds a record, or an object round the records, of over {MAX_UNBROKEN_LENGTH // 10**6} MB; "
    "save the records as a plain array, or one to a line"
)


def pointer(key: str) -> str:
    return literal("/" + key.replace("~", "~0").replace("/", "~1"))


def parsed(text: str) -> Any:
    """The object or array that the text is, or None."""
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text) if text.startswith(("{", "[")) else None
    return None


def copy_json(pieces: Iterator[str], copy: TextIO, reject: Reject) -> bool:
    """Copy the file, with line numbers if it has one record a line. Tells whether it has."""
    head, line_by_line = read_head(pieces), False
    for line in head:
        text = line.strip()
        goes_on = text.endswith(("{", "[")) or (text[:1] + text[-1:] == "{," and not parsed(text[:-1]))
        if text.startswith("[") or goes_on or len(line) >= MAX_RECORD_LENGTH:
            break
        if line_by_line := text.startswith("{") and text.endswith("}"):
            break
    if not line_by_line:
        _copy_whole(chain(head, pieces), copy)
        return False
    for number, line in enumerate(lines_of(chain(head, pieces)), 1):
        if len(line) >= MAX_RECORD_LENGTH:
            reject(number, TOO_LONG, line)
        elif _AFTER_NUMBER in line:
            reject(number, "the line holds a raw control character", line)
        elif (text := line.strip()) and not text.startswith(_COMMENTS):
            copy.write(f"{number}{_AFTER_NUMBER}{text.removesuffix(',')}\n")
    return True


def _copy_whole(pieces: Iterator[str], copy: TextIO) -> None:
    """An array may be one line of any length. DuckDB measures its records; this spares it the plain cases."""
    starts_line, is_comment, unclosed = True, False, 0
    for piece in pieces:
        is_comment = piece.startswith(_COMMENTS) if starts_line else is_comment
        starts_line = piece[-1] == "\n"
        unclosed = 0 if "}" in piece else unclosed + len(piece)
        if unclosed > MAX_UNBROKEN_LENGTH:
            raise InvalidError(_TOO_LARGE)
        copy.write("\n" if is_comment else piece)


def read_documents(
    engine: Engine, rejects: Rejects, path: Path, copy_path: Path, line_by_line: bool
) -> dict[str, str]:
    """Fill the table from `copy_json`'s copy. Gives the SQL for the text under each key."""
    if line_by_line:
        scan = numbered_scan(copy_path, ["doc"], _AFTER_NUMBER, quote="")
        engine.run(f"CREATE OR REPLACE TABLE {DOCUMENTS} AS FROM {scan}")
    else:
        limit = min(MAX_UNBROKEN_LENGTH, copy_path.stat().st_size + 1024)
        scan = f"read_json_objects({file_pattern(copy_path)}, format = 'auto', maximum_object_size = {limit})"
        try:
            numbered = f"SELECT row_number() OVER () AS line, CAST(json AS VARCHAR) AS doc FROM {scan}"
            engine.run(f"CREATE OR REPLACE TABLE {DOCUMENTS} AS {numbered}")
        except duckdb.InvalidInputException as error:
            if "maximum_object_size" in first_line(error):
                raise InvalidError(_TOO_LARGE) from None
            cause = first_line(error).rpartition(f'{copy_path.name}"')[2].lstrip(", ")
            cause = cause.replace("input length is 0", "a record is missing, as after a trailing comma")
            raise InvalidError(f"it is not valid JSON: {cause}") from None
    _unwrap(engine)
    too_large = literal(f"the record is too long: it may have {MAX_DOCUMENT_BYTES // 10**6} MB")
    rejects.move(path, DOCUMENTS, f"strlen(doc) > {MAX_DOCUMENT_BYTES}", too_large, "doc")
    is_object = "CASE WHEN json_valid(doc) THEN json_type(doc) = 'OBJECT' ELSE false END"
    rejects.move(path, DOCUMENTS, f"NOT ({is_object})", "'not a valid JSON object'", "doc")
    keys = _keys(engine)
    if "robot_id" in keys and "data" in keys:  # Web Robots' crawl
        engine.run(f"UPDATE {DOCUMENTS} SET doc = coalesce(doc -> '/data', '{{}}')")
        keys = _keys(engine)
    return {key: f"json_extract_string(doc, {pointer(key)})" for key in keys}


def _keys(engine: Engine) -> list[str]:
    every = f"SELECT unnest(json_keys(doc)) AS key FROM {DOCUMENTS}"
    commonest = f"SELECT key FROM ({every}) GROUP BY key ORDER BY count(*) DESC, key LIMIT {MOST_KEYS}"
    return [key for (key,) in engine.run(commonest) if "\0" not in key]


def _unwrap(engine: Engine) -> None:
    """Take the records out of an API's answer, such as {"projects": [...], "total": 2}."""
    documents = engine.run(f"SELECT doc FROM {DOCUMENTS} LIMIT 2")
    try:  # not orjson, which would round an id of over 19 digits
        whole = json.loads(documents[0][0]) if len(documents) == 1 else None
    except json.JSONDecodeError as error:
        before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip(", \t\n")
        is_trailing = "," in (before[-1:], error.doc[error.pos : error.pos + 1]) and after[:1] in ("]", "}")
        cause = "a trailing comma" if is_trailing else error.msg
        raise InvalidError(f"it is not valid JSON: {cause} after {before[-40:]!r}") from None
    if not isinstance(whole, dict) or "id" in whole:
        return
    lists = [key for key, held in whole.items() if held and type(held) is list and type(held[0]) is dict]
    if len(lists) > 1:
        raise InvalidError(f"it holds several lists ({', '.join(map(repr, lists))}); save each as a file")
    if lists:
        records = whole[lists[0]]
        engine.run(f"CREATE OR REPLACE TABLE {DOCUMENTS} (line BIGINT, doc VARCHAR)")
        for first in range(0, len(records), RECORDS_AT_ONCE):
            texts = list(map(json.dumps, records[first : first + RECORDS_AT_ONCE]))
            engine.append(DOCUMENTS, {"line": range(first + 1, first + 1 + len(texts)), "doc": texts})
