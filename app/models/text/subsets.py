"""Matching text against a few candidates, at a cost that does not follow the size of the catalogue.

They are indexed on the spot, beside a fixed sample that stands for the catalogue in means and deviations.
"""

import numpy as np

from app.data.text import index as parts
from app.data.text.index import ENTRY_BITS, PARTS, TextIndex, entry_of, part, segment_of
from app.data.text.table import (
    BIAS,
    DIMENSIONS,
    FULL_WEIGHT,
    LENGTH,
    REACH,
    TASTE_DIMENSIONS,
    TERMS,
    VECTORS,
    WIDTH,
)
from app.numerics.arrays import Rows, kernel
from app.numerics.intrinsics import borrowed, prefetch

HEAVIEST_TERMS = 12  # of a project, by which others are looked up
_BUCKET_BITS, _FILTER_BITS = 10, 14


@kernel()
def table_of(index: TextIndex, project_rows: Rows) -> Rows:
    """Their entries. That of a project with none, or of UNKNOWN, is blank."""
    index, project_rows = borrowed((index, project_rows))
    table, fitted = np.zeros((len(project_rows), WIDTH), np.int32), part(index[0], parts.TABLE)
    rows = fitted.reshape(-1, WIDTH)
    for row in project_rows:  # most texts are short, and the processor follows a longer one by itself
        prefetch(part(index[0], parts.PROJECT_ROWS)[None], 0, max(row, 0))
        for column in range(0, WIDTH // 2 if 0 <= row < len(rows) else 0, 16):
            prefetch(rows, row, column)
    for at in range(len(project_rows)):
        if project_rows[at] >= 0:
            entry = entry_of(index, project_rows[at])
            stop = len(entry)
            for column in range(TERMS, len(entry), 16):
                if not entry[column]:
                    stop = column
                    break
            for column in range(stop):
                table[at, column] = entry[column]
    return table


def sample_segment(index: TextIndex, project_rows: Rows) -> Rows:
    numbers = np.arange(len(project_rows), dtype=np.int32)
    return segment_of(numbers, table_of(index, project_rows), numbers)


@kernel()
def champions(index: TextIndex, project_row: int, count: int, out: Rows) -> int:
    """Put in `out` the project rows in which each of its heaviest terms weighs most; returns how many.

    That is up to `count` for each term and segment.
    """
    index, found = borrowed(index), 0
    for segment in index:
        buckets, postings, shift = part(segment, parts.BUCKETS), part(segment, parts.POSTINGS), ENTRY_BITS
        while 1 << ENTRY_BITS - shift < len(buckets) - 1:
            shift -= 1
        for entry in entry_of(index, project_row)[TERMS : TERMS + HEAVIEST_TERMS]:
            first, low = buckets[entry >> shift], np.int64(buckets[entry >> shift])
            high = np.int64(buckets[(entry >> shift) + 1]) if entry else low
            while low < high:  # postings ascend by term and then by weight
                middle = (low + high) >> 1
                low, high = (
                    (middle + 1, high) if postings[2 * middle] <= entry | FULL_WEIGHT else (low, middle)
                )
            for at in range(max(low - count, first), low):
                if postings[2 * at] ^ entry <= FULL_WEIGHT:
                    out[found] = part(segment, parts.SLOT_ROWS)[postings[2 * at + 1]]
                    found += 1
    return found


@kernel()
def segment_for(table: Rows, queries: int) -> Rows:
    """`segment_of` a table whose first rows are queries and whose others are slots. A row is its place.

    It indexes only the terms that a query may have.
    """
    table = borrowed(table)
    slots, wanted = len(table) - queries, np.zeros(1 << _FILTER_BITS, np.uint8)
    dimensions = TASTE_DIMENSIONS
    for row in range(queries):
        dimensions = DIMENSIONS if table[row, LENGTH] else dimensions
        for column in range(TERMS, WIDTH):
            wanted[table[row, column] >> ENTRY_BITS - _FILTER_BITS] = 1
    shared, count = np.empty((slots * WIDTH + 1, 2), np.int32), 0
    for slot in range(slots):
        for entry in table[queries + slot, TERMS:]:
            if not entry:
                break
            shared[count, 0], shared[count, 1] = entry, slot
            count += wanted[np.uint32(entry) >> ENTRY_BITS - _FILTER_BITS]

    sizes = (queries, queries * WIDTH, slots, slots, slots, slots, dimensions // 4 * slots)
    sizes_of_all = (*sizes, (1 << _BUCKET_BITS) + 1, 2 * count)
    segment = np.zeros(PARTS + 1 + sum(sizes_of_all), np.int32)
    segment[0] = PARTS + 1
    for number, size in enumerate(sizes_of_all):
        segment[number + 1] = segment[number] + size
    for row in range(queries):
        segment[segment[parts.PROJECT_ROWS] + row] = row
        for column in range(WIDTH):
            segment[segment[parts.TABLE] + row * WIDTH + column] = table[row, column]
    columns = part(segment, parts.COLUMNS).view(np.int8)
    for slot in range(slots):
        entry_row = table[queries + slot]
        segment[segment[parts.SLOT_ROWS] + slot] = queries + slot
        for number, column in (parts.LENGTHS, LENGTH), (parts.REACHES, REACH), (parts.BIASES, BIAS):
            segment[segment[number] + slot] = entry_row[column]
        vector = entry_row[VECTORS:TERMS].view(np.int8)
        for dimension in range(dimensions):
            columns[np.uint64(dimension * slots + slot)] = vector[dimension]
    buckets, postings = part(segment, parts.BUCKETS), part(segment, parts.POSTINGS)
    for at in range(count):
        buckets[shared[at, 0] >> ENTRY_BITS - _BUCKET_BITS] += 1
    for bucket in range(1, len(buckets)):
        buckets[bucket] += buckets[bucket - 1]
    for at in range(count):
        bucket = shared[at, 0] >> ENTRY_BITS - _BUCKET_BITS
        buckets[bucket] -= 1
        postings[2 * buckets[bucket]], postings[2 * buckets[bucket] + 1] = shared[at, 0], shared[at, 1]
    return segment


def segment_among(index: TextIndex, query_rows: Rows, slot_rows: Rows) -> Rows:
    """`segment_for` these projects, under their own rows. `query_rows` ascend."""
    segment = segment_for(table_of(index, np.concatenate((query_rows, slot_rows))), len(query_rows))
    for number, rows in (parts.PROJECT_ROWS, query_rows), (parts.SLOT_ROWS, slot_rows):
        segment[segment[number] : segment[number + 1]] = rows
    return segment
