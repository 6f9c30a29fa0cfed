"""Encoding millions of ids, and parsing numbers, without making a Python object of each."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.vocabulary import Bytes, Vocabulary, as_text, bounds_of, find_rows, slots_for
from app.numerics.arrays import UNKNOWN, Doubles, Offsets, Rows, kernel

WORD = 8
MINUS, POINT, ZERO = b"-.0"


@kernel()
def _words(text: Bytes, indptr: Offsets, rows: Offsets, depth: int) -> NDArray[np.uint64]:
    """Eight bytes of each name, from `depth` on, as a big-endian sort key."""
    words = np.zeros(len(rows), np.uint64)
    for index, row in enumerate(rows):
        for at in range(indptr[row] + depth, indptr[row] + depth + WORD):
            words[index] = words[index] << np.uint64(8) | np.uint64(text[at] if at < indptr[row + 1] else 0)
    return words


@kernel()
def _gathered(text: Bytes, indptr: Offsets, order: Offsets) -> Bytes:
    gathered, size = np.empty(len(text), np.uint8), 0
    for row in order:
        for at in range(indptr[row], indptr[row + 1]):
            gathered[size] = text[at]
            size += 1
    return gathered[:size]


def _sorted(text: Bytes, indptr: Offsets, order: Offsets) -> Offsets:
    """Sort the rows of distinct names. Each pass sorts those that still tie by their next eight bytes."""
    tied, runs, depth = np.arange(len(order)), np.zeros(len(order), np.int32), 0
    while len(tied):
        words = _words(text, indptr, order[tied], depth)
        permutation = np.lexsort((words, runs)) if runs[0] != runs[-1] else np.argsort(words)
        order[tied], words = order[tied[permutation]], words[permutation]
        same = (words[1:] == words[:-1]) & (runs[1:] == runs[:-1])
        ties = np.append(same, False) | np.append(False, same)
        tied, runs, depth = tied[ties], np.cumsum(np.append(True, ~same), dtype=np.int32)[ties], depth + WORD
    return order


@kernel()
def decimals(text: Bytes) -> Doubles:
    """Parse plain decimal numbers, each followed by NUL. An empty one is NaN."""
    numbers, count = np.empty(len(text)), 0
    digits, divisor, fraction, empty = 0.0, 1.0, False, True
    for byte in text:
        if byte == 0:
            numbers[count], count = np.nan if empty else digits / divisor, count + 1
            digits, divisor, fraction, empty = 0.0, 1.0, False, True
        elif byte == MINUS:
            divisor = -1.0
        elif byte == POINT:
            fraction = True
        else:
            digits, divisor, empty = digits * 10 + (byte - ZERO), divisor * (10 if fraction else 1), False
    return numbers[:count].copy()


class IdEncoder:
    """Codes names in order of appearance, then renumbers them in sorted order. "" and None are UNKNOWN.

    The rows of an `earlier` vocabulary are codes too. Its names stay only if they are encoded or kept.
    """

    def __init__(self, earlier: Vocabulary | None = None) -> None:
        earlier = earlier or Vocabulary.of([])
        self._text, self._indptr, self._slots = earlier.text, earlier.indptr, earlier.slots.copy()
        self._size, self._is_used = len(earlier), np.zeros(len(earlier) + 1, bool)

    def keep(self, codes: Rows) -> Rows:
        if len(self._is_used) > 1:  # the last entry takes UNKNOWN and the new codes
            self._is_used[np.minimum(codes, np.int32(len(self._is_used) - 1))] = True
        return codes

    def encode(self, names: Iterable[str | None]) -> Rows:
        return self.encode_text(as_text(names))

    def encode_text(self, source: Bytes) -> Rows:
        bounds = bounds_of(source)
        size = self._size + len(bounds)
        self._text = _with_room(self._text, self._indptr[self._size] + len(source))
        self._indptr = _with_room(self._indptr, size)
        if 3 * size > 2 * len(self._slots):
            self._slots = slots_for(self._text, self._indptr[: self._size + 1], size)
        codes, self._size = find_rows(self._text, self._indptr, self._slots, self._size, source, bounds, True)
        return self.keep(codes)

    def finish(self) -> tuple[Vocabulary, Rows]:
        """The vocabulary, and the row of each code; its last entry maps UNKNOWN to itself."""
        used = np.append(np.flatnonzero(self._is_used[:-1]), np.arange(len(self._is_used) - 1, self._size))
        order = _sorted(self._text, self._indptr, used)
        rows = np.full(self._size + 1, UNKNOWN, np.int32)
        rows[order] = np.arange(len(order), dtype=np.int32)
        return Vocabulary.from_text(_gathered(self._text, self._indptr, order)), rows


def _with_room(array: NDArray[Any], size: int) -> NDArray[Any]:
    if size <= len(array):
        return array
    larger = np.empty(2 * size, array.dtype)
    larger[: len(array)] = array
    return larger
