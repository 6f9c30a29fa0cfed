"""Ids to rows and back, in three arrays, so that millions of ids can be mapped from disk and shared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from app.numerics.arrays import UNKNOWN, Offsets, Rows, kernel
from app.numerics.intrinsics import prefetch

Bytes = NDArray[np.uint8]

# Lets kernels hash a name as zlib's `crc32` does, which is what a lookup from Python uses.
_CRC_TABLE = np.array([crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)])
AHEAD = 8  # names between the three fetches of one look-up


@kernel()
def _first_slots(source: Bytes, bounds: Offsets, slots: int) -> Rows:
    found = np.empty(len(bounds) - 1, np.int32)
    for name in range(len(found)):
        crc = 0xFFFFFFFF
        for at in range(bounds[name], bounds[name + 1] - 1):
            crc = _CRC_TABLE[(crc ^ source[np.uint64(at)]) & 0xFF] ^ (crc >> 8)
        found[name] = (crc ^ 0xFFFFFFFF) & (slots - 1)
    return found


@kernel()
def find_rows(
    text: Bytes, indptr: Offsets, slots: Rows, size: int, source: Bytes, bounds: Offsets, add: bool
) -> tuple[Rows, int]:
    """The row of each name in `source`, and the new `size`. With `add`, unknown names are appended."""
    rows = _first_slots(source, bounds, len(slots))
    for name in range(len(rows)):
        if name + 3 * AHEAD < len(rows):  # a look-up misses the cache three times in a row
            prefetch(slots[None], 0, rows[name + 3 * AHEAD])
            prefetch(indptr[None], 0, slots[rows[name + 2 * AHEAD]])
            prefetch(text[None], 0, indptr[max(slots[rows[name + AHEAD]], 0)])
        start, stop, slot = bounds[name], bounds[name + 1], np.int64(rows[name])
        rows[name] = UNKNOWN
        if stop - start == 1:
            continue
        while slots[slot] != UNKNOWN:  # linear probing
            at, shift = start, indptr[slots[slot]] - start
            while at < stop and text[np.uint64(at + shift)] == source[np.uint64(at)]:
                at += 1
            if at == stop:
                break
            slot = (slot + 1) & (len(slots) - 1)
        if add and slots[slot] == UNKNOWN:
            for at in range(start, stop):
                text[indptr[size] + at - start] = source[at]
            slots[slot], indptr[size + 1] = size, indptr[size] + stop - start
            size += 1
        rows[name] = slots[slot]
    return rows, size


@kernel()
def _fill_slots(text: Bytes, indptr: Offsets, slots: Rows) -> None:
    """The names are distinct, so each takes the first free slot."""
    firsts = _first_slots(text, indptr, len(slots))
    for row in range(len(firsts)):
        prefetch(slots[None], 0, firsts[min(row + 2 * AHEAD, len(firsts) - 1)])
        slot = np.int64(firsts[row])
        while slots[slot] != UNKNOWN:
            slot = (slot + 1) & (len(slots) - 1)
        if indptr[row + 1] - indptr[row] > 1:
            slots[slot] = row


def slots_for(text: Bytes, indptr: Offsets, capacity: int) -> Rows:
    slots = np.full(1 << (2 * capacity).bit_length(), UNKNOWN, np.int32)
    _fill_slots(text, indptr, slots)
    return slots


def as_text(names: Iterable[str | None]) -> Bytes:
    """Each name in UTF-8, followed by NUL."""
    return np.frombuffer(bytearray("\0".join([*(name or "" for name in names), ""]), "utf-8"), np.uint8)


def bounds_of(text: Bytes) -> Offsets:
    return np.append(0, np.flatnonzero(text == 0) + 1)


@dataclass(frozen=True)
class Vocabulary:
    text: Bytes
    indptr: Offsets  # (rows + 1,)
    slots: Rows  # a hash table of rows, with open addressing

    @classmethod
    def of(cls, ids: Sequence[str]) -> "Vocabulary":
        """An empty id keeps its row and can never be looked up."""
        return cls.from_text(as_text(ids))

    @classmethod
    def from_text(cls, text: Bytes) -> "Vocabulary":
        indptr = bounds_of(text)
        return cls(text, indptr, slots_for(text, indptr, len(indptr) - 1))

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def _views(self) -> tuple[memoryview, memoryview, memoryview]:
        # Reading one element of a memoryview costs a third of what it does in an array.
        return self.text.data, self.indptr.data, self.slots.data

    def row(self, name: str) -> int:
        text, indptr, slots = self._views
        encoded = name.encode()
        last = len(slots) - 1
        slot = crc32(encoded) & last
        while (row := slots[slot]) != UNKNOWN and text[indptr[row] : indptr[row + 1] - 1] != encoded:
            slot = (slot + 1) & last
        return row

    def id(self, row: int) -> str:
        text, indptr, _ = self._views
        return str(text[indptr[row] : indptr[row + 1] - 1], "utf-8")

    def ids(self, first: int = 0, stop: int | None = None) -> list[str]:
        last = len(self) if stop is None else min(stop, len(self))
        return self.text[self.indptr[first] : self.indptr[last]].tobytes().decode().split("\0")[:-1]

    def rows_in(self, other: "Vocabulary") -> Rows:
        """For each of our rows, the row of the same id in `other`."""
        table = other.text, other.indptr, other.slots, len(other)
        return find_rows(*table, self.text, self.indptr, False)[0]

    def without(self, rows: Rows) -> "Vocabulary":
        kept = np.ones(len(self.text), bool)
        for row in rows:
            kept[self.indptr[row] : self.indptr[row + 1] - 1] = False
        return Vocabulary.from_text(self.text[kept])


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
    """A fixed vocabulary plus the names added since. One thread may add while others read."""

    def __init__(self, base: Vocabulary) -> None:
        self._base, self._base_size = base, len(base)
        self.added: dict[str, int] = {}
        self._ids: list[str] = []

    def __len__(self) -> int:
        return self._base_size + len(self._ids)

    def row(self, name: str) -> int:
        row = self._base.row(name)
        return self.added.get(name, UNKNOWN) if row == UNKNOWN else row

    def add(self, name: str | None) -> int:
        """The name's row, added if it is new. None maps to UNKNOWN."""
        if name is None:
            return UNKNOWN
        if (row := self.row(name)) == UNKNOWN:
            row = len(self)
            self._ids.append(name)
            self.added[name] = row
        return row

    def id(self, row: int) -> str:
        return self._base.id(row) if row < self._base_size else self._ids[row - self._base_size]
