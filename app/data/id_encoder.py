"""Encoding millions of ids, and parsing numbers, without making a Python object of each."""

from collections.abc import Iterable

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
    gathered, size = np.empty(indptr[len(order)], np.uint8), 0
    for row in order:
        for at in range(indptr[row], indptr[row + 1]):
            gathered[size] = text[at]
            size += 1
    return gathered


def _sorted_rows(text: Bytes, indptr: Offsets, size: int) -> Offsets:
    """Argsort distinct names. Each pass sorts those that still tie by their next eight bytes."""
    order, tied, runs, depth = np.arange(size), np.arange(size), np.zeros(size, np.int64), 0
    while len(tied):
        words = _words(text, indptr, order[tied], depth)
        permutation = np.lexsort((words, runs)) if runs[0] != runs[-1] else np.argsort(words)
        order[tied], words = order[tied][permutation], words[permutation]
        same = (words[1:] == words[:-1]) & (runs[1:] == runs[:-1])
        ties = np.append(same, False) | np.append(False, same)
        tied, runs, depth = tied[ties], np.cumsum(np.append(True, ~same))[ties], depth + WORD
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
    """Codes names in order of appearance, then renumbers them in sorted order. "" and None are UNKNOWN."""

    def __init__(self) -> None:
        self._text, self._indptr = np.empty(0, np.uint8), np.zeros(1, np.int64)
        self._slots, self._size = np.full(1, UNKNOWN, np.int32), 0

    def encode(self, names: Iterable[str | None]) -> Rows:
        return self.encode_text(as_text(names))

    def encode_text(self, source: Bytes) -> Rows:
        bounds = bounds_of(source)
        if (needed := self._indptr[self._size] + len(source)) > len(self._text):
            self._text = np.append(self._text, np.empty(needed, np.uint8))
        if (size := self._size + len(bounds)) >= len(self._indptr):
            self._slots = slots_for(self._text, self._indptr[: self._size + 1], size + size // 2)
            self._indptr = np.append(self._indptr, np.empty(size + size // 2 - len(self._indptr), np.int64))
        codes, self._size = find_rows(self._text, self._indptr, self._slots, self._size, source, bounds, True)
        return codes

    def finish(self) -> tuple[Vocabulary, Rows]:
        """The vocabulary, and the row of each code; its last entry maps UNKNOWN to itself."""
        order = _sorted_rows(self._text, self._indptr, self._size)
        rows = np.full(len(order) + 1, UNKNOWN, np.int32)
        rows[order] = np.arange(len(order))
        return Vocabulary.from_text(_gathered(self._text, self._indptr, order)), rows
