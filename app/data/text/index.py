"""An inverted index over encoded projects, in immutable segments so that a write rebuilds only a small one.

A segment is one flat array, because each array that a kernel takes adds to the time of every list. It holds
the table of its projects, and the same by term and by dimension for those that are indexed. These are
numbered by *slot*.
"""

import numpy as np
from numpy.typing import NDArray

from app.data.text.table import (
    BIAS,
    DIMENSIONS,
    FULL_WEIGHT,
    LENGTH,
    REACH,
    TASTE_DIMENSIONS,
    TERMS,
    VECTORS,
    WEIGHT_BITS,
    WIDTH,
    blank,
)
from app.data.text.tokenizer import TERM_BITS
from app.numerics.arrays import Rows, kernel, offsets_of

TextIndex = tuple[Rows, Rows, Rows]
"""A fit's segment, whose slots are the fitted candidates, and two of later writes. The last entry wins."""

# The parts of a segment. It starts with their offsets.
PROJECT_ROWS, TABLE, SLOT_ROWS, LENGTHS, REACHES, BIASES, COLUMNS, BUCKETS, POSTINGS = range(PARTS := 9)
ENTRY_BITS = TERM_BITS + WEIGHT_BITS


def segment_of(project_rows: Rows, table: Rows, indexed: Rows) -> Rows:
    """`project_rows` ascend, and `indexed` has the place in `table` of each slot."""
    theirs = table[indexed]
    slots, ranks = np.nonzero(theirs[:, TERMS:])
    postings = np.sort(theirs[slots, TERMS + ranks].astype(np.int64) << 32 | slots)
    bits = min(len(postings).bit_length(), TERM_BITS)
    vectors = theirs[:, VECTORS:TERMS].view(np.int8)
    columns = vectors[:, : DIMENSIONS if theirs[:, LENGTH].any() else TASTE_DIMENSIONS].T
    parts: tuple[NDArray[np.integer], ...] = (
        project_rows,
        table.ravel(),
        project_rows[indexed],
        *(theirs[:, column] for column in (LENGTH, REACH, BIAS)),
        columns.flatten().view(np.int32),
        offsets_of(postings >> 32 + ENTRY_BITS - bits, 1 << bits),  # by a term's first bits
        np.column_stack((postings >> 32, postings & 0xFFFFFFFF)).ravel(),
    )
    return np.concatenate((np.cumsum([PARTS + 1, *map(len, parts)]), *parts), dtype=np.int32)


def empty_segment() -> Rows:
    return segment_of(np.zeros(0, np.int32), blank(0), np.zeros(0, np.int32))


def contents(segment: Rows) -> tuple[Rows, Rows]:
    """Its project rows and their table."""
    rows, table = (segment[segment[number] : segment[number + 1]] for number in (PROJECT_ROWS, TABLE))
    return rows, table.reshape(-1, WIDTH)


@kernel(inline="always")
def part(segment: Rows, number: int) -> Rows:
    return segment[segment[number] : segment[number + 1]]


@kernel()
def is_empty(index: TextIndex) -> bool:
    return bool(len(index[0]) + len(index[1]) + len(index[2]) == 3 * (PARTS + 3))


@kernel()
def entry_of(index: TextIndex, project_row: int) -> Rows:
    """The project's row of the table, or nothing."""
    for number in range(len(index) - 1, -1, -1):
        rows = part(index[number], PROJECT_ROWS)
        low, high = (project_row, project_row) if number == 0 else (0, len(rows))  # a fit has every row
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if rows[middle] < project_row else (low, middle)
        if low < len(rows) and rows[low] == project_row:
            return part(index[number], TABLE)[low * WIDTH : (low + 1) * WIDTH]
    return index[0][:0]


@kernel()
def add_products(segment: Rows, terms: Rows, products: Rows) -> None:
    """Add each slot's dot product with these terms. In integers, the split into segments cannot show."""
    buckets, postings, shift = part(segment, BUCKETS), part(segment, POSTINGS), ENTRY_BITS
    while 1 << ENTRY_BITS - shift < len(buckets) - 1:
        shift -= 1
    for entry in terms:
        if not entry:
            break
        bucket, weight = np.uint32(entry >> shift), entry & FULL_WEIGHT
        for at in range(np.uint64(buckets[bucket]), np.uint64(buckets[np.uint32(bucket + 1)])):
            theirs = postings[np.uint64(2) * at] ^ entry - weight  # their weight, if the term is the same
            products[np.uint32(postings[np.uint64(2) * at + np.uint64(1)])] += (
                weight * theirs if theirs <= FULL_WEIGHT else 0
            )
