"""Ids to rows and back, in three arrays, so that millions of ids can be mapped from disk and shared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from app.models.arrays import UNKNOWN, Offsets, Rows, kernel


@kernel()
def _fill_slots(hashes: Offsets, named: NDArray[np.bool_], slots: Rows) -> None:
    last = len(slots) - 1
    for row in range(len(hashes)):
        if named[row]:
            slot = hashes[row] & last
            while slots[slot] != UNKNOWN:
                slot = (slot + 1) & last
            slots[slot] = row


@dataclass(frozen=True)
class Vocabulary:
    text: NDArray[np.uint8]  # each id in UTF-8, followed by NUL
    starts: Offsets  # (rows + 1,)
    slots: Rows  # an open-addressed hash table of rows

    @classmethod
    def of(cls, ids: Sequence[str]) -> "Vocabulary":
        """An empty id keeps its row and can never be looked up."""
        text = "\0".join([*ids, ""]).encode()
        characters = np.frombuffer(text, np.uint8)
        starts = np.concatenate(([0], np.flatnonzero(characters == 0) + 1))
        slots = np.full(1 << (2 * len(ids)).bit_length(), UNKNOWN, np.int32)
        hashes = np.fromiter(map(crc32, map(str.encode, ids)), np.int64, len(ids))
        _fill_slots(hashes, np.diff(starts) > 1, slots)
        return cls(characters, starts, slots)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def _views(self) -> tuple[memoryview, memoryview, memoryview]:
        # Reading one element of a memoryview costs a third of what it does in an array.
        return self.text.data, self.starts.data, self.slots.data

    def row(self, name: str) -> int:
        text, starts, slots = self._views
        wanted = name.encode()
        last = len(slots) - 1
        slot = crc32(wanted) & last
        while (row := slots[slot]) != UNKNOWN and text[starts[row] : starts[row + 1] - 1] != wanted:
            slot = (slot + 1) & last
        return row

    def id(self, row: int) -> str:
        text, starts, _ = self._views
        return str(text[starts[row] : starts[row + 1] - 1], "utf-8")

    def ids(self, first: int = 0, stop: int | None = None) -> list[str]:
        last = len(self) if stop is None else min(stop, len(self))
        return self.text[self.starts[first] : self.starts[last]].tobytes().decode().split("\0")[:-1]

    def rows_in(self, other: "Vocabulary") -> Rows:
        """For each of our rows, the row of the same id in `other`."""
        rows: Mapping[str, int] = dict(zip(other.ids(), range(len(other)), strict=True))
        return np.array([rows.get(name, UNKNOWN) for name in self.ids()], np.int32)

    def without(self, rows: Rows) -> "Vocabulary":
        ids = self.ids()
        for row in rows:
            ids[row] = ""
        return Vocabulary.of(ids)


@dataclass(frozen=True)
class Names:
    """What the rows and codes of a dataset stand for."""

    projects: Vocabulary
    backers: Vocabulary
    groups: Vocabulary
    categories: Vocabulary
    creators: Vocabulary
    places: Vocabulary


class GrowingVocabulary:
    """A vocabulary followed by the names met since. One thread adds; any may read."""

    def __init__(self, base: Vocabulary) -> None:
        self._base, self._base_size = base, len(base)
        self._rows: dict[str, int] = {}
        self._ids: list[str] = []

    def __len__(self) -> int:
        return self._base_size + len(self._ids)

    def row(self, name: str) -> int:
        row = self._base.row(name)
        return self._rows.get(name, UNKNOWN) if row == UNKNOWN else row

    def add(self, name: str | None) -> int:
        """The name's row, new or not. None is UNKNOWN."""
        if name is None:
            return UNKNOWN
        if (row := self.row(name)) == UNKNOWN:
            row = len(self)
            self._ids.append(name)
            self._rows[name] = row
        return row

    def id(self, row: int) -> str:
        return self._base.id(row) if row < self._base_size else self._ids[row - self._base_size]
