"""The file that an export writes, and the finished blocks that let a stopped one go on."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from app.models.arrays import UNKNOWN
from app.models.selection import Lists
from app.store.files.engine import Engine, literal, open_engine
from app.store.files.writer import ColumnType, copy_out, ending_of


class Checkpoints:
    """A folder beside the file. It holds positions and scores, and names nobody."""

    def __init__(self, path: Path) -> None:
        self._folder = path.with_name(f"{path.name}.unfinished")

    def snapshot_id(self) -> str | None:
        """Of the run that left them."""
        return next((path.stem for path in self._folder.glob("*.snapshot")), None)

    def begin(self, snapshot_id: str | None) -> None:
        if self.snapshot_id() != str(snapshot_id):
            self.remove()
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / f"{snapshot_id}.snapshot").touch()

    def __contains__(self, digest: str) -> bool:
        return (self._folder / f"{digest}.npz").exists()

    def save(self, digest: str, lists: Lists) -> None:
        with (draft := self._folder / f"{digest}.partial").open("wb") as file:
            np.savez(file, *lists)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._folder / f"{digest}.npz")

    def load(self, digest: str) -> Lists:
        with np.load(self._folder / f"{digest}.npz") as saved:
            return Lists(*saved.values())

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


@dataclass(frozen=True)
class DigestFile:
    """One row for each item. Ids become text inside DuckDB, which is many times quicker than in Python."""

    engine: Engine
    path: Path
    owner: str
    formula_safe: bool

    def _remember(self, variable: str, names: Sequence[str]) -> None:
        # No id holds a control character.
        self.engine.connection.execute(
            f"SET VARIABLE {variable} = string_split(?, chr(10))", ["\n".join(names)]
        )

    def name_positions(self, project_ids: Sequence[str]) -> None:
        self._remember("projects", project_ids)

    def add(
        self, ids: Sequence[str], lists: Lists, sources: tuple[str, str], id_prefix: str, first: int
    ) -> None:
        """`sources` name what placed the front of a list, and what filled the rest."""
        listed = lists.positions != UNKNOWN
        owners, places = np.nonzero(listed)
        items = {
            "owner": owners,
            "place": places,
            "position": lists.positions[listed],
            "score": lists.scores[listed],
        }
        self._remember("owners", ids)
        self.engine.connection.register("added", items | {"placed": places < lists.placed[owners]})
        front, rest = map(literal, sources)
        self.engine.run(
            f"""INSERT INTO items SELECT getvariable('owners')[owner + 1], place + 1, position, score,
            if(placed, {front}, {rest}), {literal(id_prefix)}, {first} + owner FROM added"""
        )

    def finish(self, snapshot_id: str | None) -> int:
        layout: dict[str, ColumnType] = {
            self.owner: "text",
            "rank": "integer",
            "project_id": "text",
            "score": "number",
        }
        layout |= dict.fromkeys(("source", "list_id", "snapshot"), "text")
        source = f"""(
            SELECT owner AS {self.owner}, rank, getvariable('projects')[position + 1] AS project_id, score,
            source, prefix || number AS list_id, nullif({literal(snapshot_id or "")}, '') AS snapshot
            FROM items)"""
        return copy_out(self.engine, source, self.path, layout, formula_safe=self.formula_safe)


@contextmanager
def digest_file(path: Path, owner: str, *, formula_safe: bool) -> Iterator[DigestFile]:
    ending_of(path)
    with open_engine() as engine:
        engine.run(
            "CREATE TABLE items "
            "(owner TEXT, rank INT, position INT, score FLOAT, source TEXT, prefix TEXT, number INT)"
        )
        yield DigestFile(engine, path, owner, formula_safe)
