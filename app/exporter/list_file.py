"""The file that an export writes, and the finished blocks that let a stopped one go on."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from app.data.selection import Lists
from app.numerics.arrays import UNKNOWN, Rows
from app.store.files.engine import open_engine, parquet_scan
from app.store.files.writer import Schema, copy_out, ending_of
from app.store.scratch import scratch_folder
from app.store.snapshots.array_files import sync

_ITEM: Schema = {"rank": "integer", "project_id": "text", "score": "number"}
_LABELS: Schema = {"source": "text", "list_id": "text", "snapshot": "text"}
_TYPES = {"text": pa.dictionary(pa.int32(), pa.string()), "integer": pa.int32(), "number": pa.float32()}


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

    def save(self, digest: str, lists: Lists) -> None:
        with (draft := self._folder / f"{digest}.partial").open("wb") as file:
            np.savez(file, *lists)
        sync(draft)
        draft.replace(self._folder / f"{digest}.npz")

    def load(self, digest: str) -> Lists:
        with np.load(self._folder / f"{digest}.npz") as saved:
            return Lists(*saved.values())

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _dictionary(codes: Rows, names: Sequence[str | None] | pa.Array) -> pa.Array:
    """A column that holds each name once. Arrow writes these ten times faster than DuckDB writes text."""
    return pa.DictionaryArray.from_arrays(codes, pa.array(names, pa.string()), safe=False)


class DigestFile:
    """One row for each item, written as Parquet block by block, and then converted if need be."""

    def __init__(self, draft: Path, owner: str, project_ids: Sequence[str], snapshot_id: str | None) -> None:
        self._projects, self._snapshot_id = pa.array(project_ids, pa.string()), snapshot_id or ""
        self.schema: Schema = {owner: "text", **_ITEM, **_LABELS}
        self._arrow_schema = pa.schema({name: _TYPES[kind] for name, kind in self.schema.items()})
        coded = [name for name in self.schema if name != "score"]
        options = {"compression": "zstd", "write_statistics": False, "store_schema": False}
        self.writer = ParquetWriter(draft, self._arrow_schema, use_dictionary=coded, **options)
        self.rows = 0

    def add(
        self, ids: Sequence[str], list_ids: Sequence[str], lists: Lists, sources: tuple[str, str]
    ) -> None:
        """`sources` name what placed the front of a list, and what filled the rest."""
        listed = lists.indices != UNKNOWN
        owners, ranks = (axis.astype(np.int32) for axis in np.nonzero(listed))
        filled = ranks >= lists.placed[owners]
        columns = [
            _dictionary(owners, ids),
            ranks + 1,
            _dictionary(lists.indices[listed], self._projects),
            lists.scores[listed],
            _dictionary(filled.astype(np.int32) * (sources[0] != sources[1]), list(dict.fromkeys(sources))),
            _dictionary(owners, list_ids),
            _dictionary(np.zeros_like(owners), [self._snapshot_id]),
        ]
        self.writer.write_batch(pa.record_batch(columns, self._arrow_schema))
        self.rows += len(owners)


@contextmanager
def digest_file(
    path: Path, owner: str, project_ids: Sequence[str], snapshot_id: str | None, formula_safe: bool
) -> Iterator[DigestFile]:
    """The file appears when the block ends."""
    with scratch_folder(path.parent) as drafts:
        file = DigestFile(draft := drafts / "lists.parquet", owner, project_ids, snapshot_id)
        with file.writer:
            yield file
        if ending_of(path) == ".parquet":
            sync(draft)
            draft.replace(path)
        else:
            with open_engine() as engine:
                copy_out(engine, parquet_scan(draft), path, file.schema, formula_safe=formula_safe)
