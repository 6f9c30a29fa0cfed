"""How well each candidate's words, taste vector and embedding match those of some projects."""

import numpy as np

from app.data.text import index as parts
from app.data.text.index import TextIndex, add_products, entry_of, part
from app.data.text.table import (
    DIMENSIONS,
    FULL_COORDINATE,
    FULL_FRACTION,
    FULL_WEIGHT,
    LENGTH,
    TASTE_DIMENSIONS,
    TERMS,
    VECTORS,
)
from app.numerics.arrays import Doubles, Floats, Rows, kernel

MOST_PROJECTS = 64  # of a history, the latest
TERM_BUDGET, LEAST_TERMS, MOST_TERMS = (
    1_000,
    32,
    64,
)  # a long history is read by each project's heaviest terms

# The rows of `match`. The first of each pair is 0 for a candidate that has nothing to compare.
COVER, WORDS = 0, 1  # its reach, up to 1; the sum of squared cosines, divided by any reach over 1
IS_COMPARABLE, EMBEDDING = 2, 3  # its embedding has the right length; the mean cosine
TASTE = 4  # the sum of the taste vectors' products, less what the mean one would give
MEASURES = 5


@kernel()
def latest_rows(history: Rows, times: Doubles) -> Rows:
    """Up to MOST_PROJECTS, by insertion. Among equal times the later entries come first."""
    rows, kept, count = np.empty(MOST_PROJECTS + 1, np.int32), np.empty(MOST_PROJECTS + 1), 0
    for entry in range(len(history) - 1, -1, -1):
        at, time = count, -np.inf if np.isnan(times[entry]) else times[entry]
        while at and kept[at - 1] < time:
            rows[at], kept[at] = rows[at - 1], kept[at - 1]
            at -= 1
        rows[at], kept[at], count = history[entry], time, min(count + 1, MOST_PROJECTS)
    return rows[:count]


@kernel(fastmath={"contract"})
def _add_columns(segment: Rows, profile: Floats, first: int, stop: int, out: Floats) -> None:
    """Add each slot's product with these dimensions of the profile. Whole numbers keep the sums exact."""
    columns, size = part(segment, parts.COLUMNS).view(np.int8), len(out)
    for at in range(first, stop if stop * size <= len(columns) else first, 4):
        a, b = columns[at * size : (at + 1) * size], columns[(at + 1) * size : (at + 2) * size]
        c, d = columns[(at + 2) * size : (at + 3) * size], columns[(at + 3) * size : (at + 4) * size]
        of_a, of_b, of_c, of_d = profile[at], profile[at + 1], profile[at + 2], profile[at + 3]
        for slot in range(size):
            total = out[slot] + of_a * np.float32(a[slot]) + of_b * np.float32(b[slot])
            out[slot] = total + of_c * np.float32(c[slot]) + of_d * np.float32(d[slot])


@kernel()
def _profile(index: TextIndex, rows: Rows) -> tuple[Floats, int, int, int]:
    """The sum of their vectors; how many have a taste vector, and an embedding; and its length.

    Embeddings of different lengths come from different models, so the first one's length decides.
    """
    profile, tastes, embeddings, length = np.zeros(DIMENSIONS, np.float32), 0, 0, 0
    for row in rows:
        entry = entry_of(index, row)
        if len(entry):
            length = length if length else entry[LENGTH]
            vector, fits, has_taste = entry[VECTORS:TERMS].view(np.int8), length == entry[LENGTH] != 0, False
            for at in range(DIMENSIONS if fits else TASTE_DIMENSIONS):
                profile[at] += vector[at]
                has_taste |= at < TASTE_DIMENSIONS and vector[at] != 0
            tastes, embeddings = tastes + has_taste, embeddings + fits
    return profile, tastes, embeddings, length


@kernel(fastmath={"contract"})
def _match_words(index: TextIndex, rows: Rows, segment: Rows, cover: Floats, words: Floats) -> None:
    products, reaches = np.zeros(len(words), np.int32), part(segment, parts.REACHES)
    most = min(max(TERM_BUDGET // len(rows), LEAST_TERMS), MOST_TERMS)
    for row in rows:
        terms = entry_of(index, row)[TERMS : TERMS + most]
        if len(terms) and terms[0]:
            add_products(segment, terms, products)
            for slot in range(len(words)):
                words[slot] += np.float32(products[slot]) * np.float32(products[slot])
                products[slot] = 0
    for slot in range(len(words)):
        reach = np.float32(reaches[slot]) * np.float32(1 / FULL_FRACTION)
        cover[slot] = min(reach, np.float32(1))
        words[slot] *= np.float32(1 / FULL_WEIGHT**4) / max(reach, np.float32(1))


@kernel(fastmath={"contract"})
def match(index: TextIndex, rows: Rows, index_of: Rows, count: int) -> tuple[Floats, int, int]:
    """The measures, shape (MEASURES, at least `count`), and how many of `rows` have each kind of vector.

    There is at least one row. Columns past the candidates' are scratch for the later segments.
    """
    later = max(len(part(index[1], parts.SLOT_ROWS)), len(part(index[2], parts.SLOT_ROWS)))
    out, first = np.zeros((MEASURES, count + later), np.float32), 0
    profile, tastes, embeddings, length = _profile(index, rows)
    for segment in index:
        slot_rows, biases = part(segment, parts.SLOT_ROWS), part(segment, parts.BIASES)
        lengths, stop = part(segment, parts.LENGTHS), first + len(slot_rows)
        if len(slot_rows):
            _match_words(index, rows, segment, out[COVER, first:stop], out[WORDS, first:stop])
        if tastes:
            taste, usual = out[TASTE, first:stop], np.float32(tastes / FULL_FRACTION)
            _add_columns(segment, profile, 0, TASTE_DIMENSIONS, taste)
            for slot in range(len(taste)):
                taste[slot] = taste[slot] * np.float32(1 / FULL_COORDINATE**2) - usual * np.float32(
                    biases[slot]
                )
        if embeddings:
            fits, cosines = out[IS_COMPARABLE, first:stop], out[EMBEDDING, first:stop]
            _add_columns(segment, profile, TASTE_DIMENSIONS, DIMENSIONS, cosines)
            for slot in range(len(fits)):
                fits[slot] = lengths[slot] == length
                cosines[slot] *= fits[slot] * np.float32(1 / (embeddings * FULL_COORDINATE**2))
        for slot in range(len(slot_rows) if first else 0):  # a fit's slots are in their places already
            place = index_of[slot_rows[slot]]
            for measure in range(MEASURES):
                if place >= 0:
                    out[measure, place] = out[measure, first + slot]
                out[measure, first + slot] = 0.0
        first = count
        if not count:
            break
    return out, tastes, embeddings
