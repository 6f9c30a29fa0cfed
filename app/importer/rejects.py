"""The rows that an import refused, kept in the engine so that any number of them fits."""

from pathlib import Path
from typing import NamedTuple

from app.store.files.engine import Engine, literal
from app.store.files.writer import Schema, batch_of, copy_out, create_table

MOST_HELD = 10_000
MOST_CHARACTERS = 2_000

_SCHEMA: Schema = {"file": "text", "line": "integer", "cause": "text", "record": "text"}
_IN_ORDER = "(FROM rejects ORDER BY file, line)"


class Rejection(NamedTuple):
    file: str
    line: int  # where the record starts; in Parquet and JSON arrays, its position from 1
    cause: str
    record: str


class Rejects:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._held: list[Rejection] = []
        create_table(engine, "rejects", _SCHEMA)

    def add(self, path: Path, line: int, cause: str, record: str) -> None:
        self._held.append(Rejection(str(path), line, cause, record[:MOST_CHARACTERS]))
        if len(self._held) >= MOST_HELD:
            self._flush()

    def move(self, path: Path, table: str, condition: str, cause: str, record: str) -> None:
        """Take rows out of a table that has a `line` column. The last three arguments are SQL."""
        columns = f"{literal(path)}, line, {cause}, left({record}, {MOST_CHARACTERS})"
        if self._engine.run(f"INSERT INTO rejects SELECT {columns} FROM {table} WHERE {condition}")[0][0]:
            self._engine.run(f"DELETE FROM {table} WHERE {condition}")

    def forget(self, path: Path) -> None:
        self._flush()
        self._engine.run(f"DELETE FROM rejects WHERE file = {literal(path)}")

    def counts(self) -> dict[str, int]:
        self._flush()
        return dict(self._engine.run("SELECT file, count(*) FROM rejects GROUP BY file"))

    def first(self, count: int) -> list[Rejection]:
        self._flush()
        return [Rejection(*row) for row in self._engine.run(f"FROM {_IN_ORDER} LIMIT {count}")]

    def save(self, path: Path) -> None:
        self._flush()
        copy_out(self._engine, _IN_ORDER, path, _SCHEMA, formula_safe=True, private=True)

    def _flush(self) -> None:
        self._engine.append("rejects", batch_of(_SCHEMA, self._held))
        self._held.clear()
