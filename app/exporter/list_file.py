"""The file that an export writes, and the finished blocks that let a stopped one go on."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from app.exporter.items import ARROW_TYPES, Items
from app.store.files.engine import open_engine, parquet_scan
from app.store.files.writer import Schema, copy_out, ending_of
from app.store.scratch import scratch_folder
from app.store.snapshots.array_files import sync


class Checkpoints:
    """A folder beside the file. Its blocks hold candidate indices and scores, and name nobody."""

    def __init__(self, path: Path) -> None:
        ending_of(path)
        self._folder = path.with_name(f"{path.name}.unfinished")

    def snapshot_id(self) -> str | None:
        """Of the run that left them."""
        return next((path.stem for path in self._folder.glob("*.snapshot")), None)

    def begin(self, snapshot_id: str | None) -> None:
        if self.snapshot_id() != str(snapshot_id):
            self.remove()
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self._folder / f"{snapshot_id}.snapshot").touch()

    def __contains__(self, digest: str) -> bool:
        return (self._folder / f"{digest}.npz").exists()

    def save(self, digest: str, items: Items) -> None:
        with (draft := self._folder / f"{digest}.partial").open("wb") as file:
            np.savez(file, *items)
        sync(draft)
        draft.replace(self._folder / f"{digest}.npz")

    def load(self, digest: str) -> Items:
        with np.load(self._folder / f"{digest}.npz") as saved:
            return Items(*saved.values())

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


class DigestFile:
    """One row for each item, written as Parquet block by block, and then converted if need be."""

    def __init__(self, draft: Path, schema: Schema) -> None:
        self._arrow_schema = pa.schema({name: ARROW_TYPES[kind] for name, kind in schema.items()})
        coded = [name for name in schema if name != "score"]
        options = {"compression": "zstd", "write_statistics": False, "store_schema": False}
        self.writer = ParquetWriter(draft, self._arrow_schema, use_dictionary=coded, **options)
        self.rows = 0

    def add(self, columns: list[Any]) -> None:
        self.writer.write_batch(pa.record_batch(columns, self._arrow_schema))
        self.rows += len(columns[0])


@contextmanager
def digest_file(path: Path, schema: Schema, formula_safe: bool) -> Iterator[DigestFile]:
    """The file appears when the block ends."""
    with scratch_folder(path.parent) as drafts:
        file = DigestFile(draft := drafts / "lists.parquet", schema)
        with file.writer:
            yield file
        if ending_of(path) == ".parquet":
            sync(draft)
            draft.replace(path)
        else:
            with open_engine() as engine:
                copy_out(engine, parquet_scan(draft), path, schema, formula_safe=formula_safe)
