"""How well each candidate's words, taste vector and embedding match those of some projects."""

import numpy as np
from numpy.typing import NDArray

from app.data.text import index as parts
from app.data.text.index import PARTS, TextIndex, add_products, entry_of, part
from app.data.text.table import (
    DIMENSIONS,
    FULL_COORDINATE,
    FULL_FRACTION,
    FULL_WEIGHT,
    LENGTH,
    TASTE_DIMENSIONS,
    TERMS,
    VECTORS,
    WIDTH,
)
from app.numerics.arrays import Doubles, Floats, Rows, kernel
from app.numerics.intrinsics import aligned_empty, borrowed, prefetch

MOST_PROJECTS = 64  # of a history, the latest
# A long history is read by each project's heaviest terms.
TERM_BUDGET, LEAST_TERMS, MOST_TERMS = 1_000, 32, 64
MOST_TABULATED = 1 << 26  # cosines, of two bytes each
COSINE_SHIFT = 6  # brings a product of terms' weights to 16 bits
LONGEST_PROFILE = 245.0  # its product with a vector fits 16 bits, though both were rounded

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


@kernel()
def _add_columns(
    columns: NDArray[np.int8], profile: Floats, scale: float, sums: NDArray[np.int16], out: Floats
) -> None:
    """Add a multiple of each slot's exact product with the profile. `sums` is scratch over the slots.

    16-bit numbers take half the time of floats. A longer profile is a multiple of a short one, and the rest.
    """
    size, squares = len(out), 0.0
    for coordinate in profile:
        squares += coordinate**2
    unit = np.float32(np.ceil(np.sqrt(squares) / LONGEST_PROFILE) if len(columns) else 0)
    short, taken = np.zeros(len(profile), np.int16), np.float32(0)
    while unit:
        for at in range(len(profile)):
            short[at] = np.rint((profile[at] - taken * short[at]) / unit)
        for slot in range(size):
            sums[slot] = 0
        for at in range(0, len(profile), 8):
            some = columns[at * size :]
            a, b, c, d = some, some[size:], some[2 * size :], some[3 * size :]
            e, f, g, h = some[4 * size :], some[5 * size :], some[6 * size :], some[7 * size :]
            of_a, of_b, of_c, of_d, of_e, of_f, of_g, of_h = short[at : at + 8]
            for slot in range(size):
                half = of_a * a[slot] + of_b * b[slot] + of_c * c[slot] + of_d * d[slot]
                sums[slot] += half + of_e * e[slot] + of_f * f[slot] + of_g * g[slot] + of_h * h[slot]
        for slot in range(size):
            out[slot] += np.float32(unit * scale / FULL_COORDINATE**2) * np.float32(sums[slot])
        taken, unit = unit, np.float32(unit > 1)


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


@kernel()
def _put_cosines(segment: Rows, terms: Rows, products: Rows, cosines: NDArray[np.uint16]) -> None:
    """`products` is scratch over the slots."""
    for slot in range(len(cosines)):
        products[slot] = 1 << COSINE_SHIFT - 1
    add_products(segment, terms, products)
    for slot in range(len(cosines)):
        cosines[slot] = min(np.int32(products[slot] >> COSINE_SHIFT), np.int32(0xFFFF))


def tabulated(segment: Rows) -> Rows:
    """A fit's segment, and after its parts each project's cosines with the slots, unless they are too many.

    A list then reads one row for a project, in place of the postings of all its terms.
    """
    table, slots = parts.contents(segment)[1], segment[parts.SLOT_ROWS + 1] - segment[parts.SLOT_ROWS]
    if not 0 < (count := len(table) * int(slots)) <= MOST_TABULATED:
        return segment
    longer, products = np.zeros(segment[PARTS] + (count + 1) // 2, np.int32), np.empty(slots, np.int32)
    longer[: segment[PARTS]] = segment[: segment[PARTS]]
    rows = longer[segment[PARTS] :].view(np.uint16)[:count].reshape(-1, slots)
    for terms, cosines in zip(table[:, TERMS : TERMS + MOST_TERMS], rows, strict=True):
        _put_cosines(segment, terms, products, cosines)
    return longer


@kernel()
def fetch_text(index: TextIndex, row: int) -> None:
    """Prefetch the start of what `match` reads for a fitted project."""
    segment = index[0]
    slots, flat = segment[parts.SLOT_ROWS + 1] - segment[parts.SLOT_ROWS], segment[None]
    for column in range(0, TERMS + 16, 16):
        prefetch(flat, 0, segment[parts.TABLE] + row * WIDTH + column)
    for column in range(0, min(slots // 2, 128) if len(segment) > segment[PARTS] else 0, 16):
        prefetch(flat, 0, segment[PARTS] + row * slots // 2 + column)


@kernel()
def _cosines(index: TextIndex, rows: Rows, at: int, segment: Rows, products: Rows) -> NDArray[np.uint16]:
    """Of one of the rows with each slot. `products` is scratch over the slots."""
    row, size, table = rows[at], len(products), segment[segment[PARTS] :].view(np.uint16)
    entry, most = entry_of(index, row), min(max(TERM_BUDGET // len(rows), LEAST_TERMS), MOST_TERMS)
    is_fitted = len(entry) and entry.ctypes.data == part(segment, parts.TABLE)[row * WIDTH :].ctypes.data
    if len(table) and is_fitted and (most == MOST_TERMS or not entry[TERMS + most]):
        return table[row * size : (row + 1) * size]
    cosines = np.empty(size, np.uint16)
    _put_cosines(segment, entry[TERMS : TERMS + most], products, cosines)
    return cosines


@kernel(fastmath={"contract"})
def _match_words(index: TextIndex, rows: Rows, segment: Rows, cover: Floats, words: Floats) -> None:
    size, reaches, products = len(words), part(segment, parts.REACHES), cover.view(np.int32)
    a = _cosines(index, rows, len(rows) - 1, segment, products)
    for slot in range(size):
        words[slot] = np.float32(a[slot]) ** 2
    for at in range(0, len(rows) - 3, 3):  # memory gives several rows quicker than one after another
        a, b = _cosines(index, rows, at, segment, products), _cosines(index, rows, at + 1, segment, products)
        c = _cosines(index, rows, at + 2, segment, products)
        for slot in range(size):
            words[slot] += np.float32(a[slot]) ** 2 + np.float32(b[slot]) ** 2 + np.float32(c[slot]) ** 2
    for at in range((len(rows) - 1) // 3 * 3, len(rows) - 1):
        a = _cosines(index, rows, at, segment, products)
        for slot in range(size):
            words[slot] += np.float32(a[slot]) ** 2
    for slot in range(size):
        reach, one = np.float32(reaches[slot]) * np.float32(1 / FULL_FRACTION), np.float32(1)
        cover[slot] = reach if reach < one else one
        words[slot] *= np.float32(4**COSINE_SHIFT / FULL_WEIGHT**4) / (reach if reach > one else one)


@kernel(fastmath={"contract"})
def _fill(
    index: TextIndex, rows: Rows, index_of: Rows, count: int, in_order: bool, with_taste: bool, out: Floats
) -> tuple[int, int]:
    index, rows, index_of, out = borrowed((index, rows, index_of, out))
    profile, tastes, embeddings, length = _profile(index, rows)
    tastes *= with_taste
    first = 0
    for segment in index:
        slot_rows, biases = part(segment, parts.SLOT_ROWS), part(segment, parts.BIASES)
        lengths, size = part(segment, parts.LENGTHS), len(slot_rows)
        for measure in range(0 if first or in_order else MEASURES):
            for place in range(size, count):
                out[measure, place] = 0.0
        stop, sums = first + size, out[COVER].view(np.int16)[2 * first : 2 * first + size]
        columns, split = part(segment, parts.COLUMNS).view(np.int8), TASTE_DIMENSIONS * size
        if size and tastes:
            taste, usual = out[TASTE, first:stop], np.float32(tastes / FULL_FRACTION)
            for slot in range(size):
                taste[slot] = -usual * np.float32(biases[slot])
            _add_columns(columns[:split], profile[:TASTE_DIMENSIONS], 1.0, sums, taste)
        if size and embeddings:
            fits, cosines = out[IS_COMPARABLE, first:stop], out[EMBEDDING, first:stop]
            for slot in range(size):
                fits[slot], cosines[slot] = lengths[slot] == length, 0.0
            _add_columns(columns[split:], profile[TASTE_DIMENSIONS:], 1 / embeddings, sums, cosines)
            for slot in range(size):
                cosines[slot] *= fits[slot]
        if size:
            _match_words(index, rows, segment, out[COVER, first:stop], out[WORDS, first:stop])
        for slot in range(size if first and not in_order else 0):  # a fit's slots are in their places already
            place = index_of[slot_rows[slot]]
            for measure in range(MEASURES if place >= 0 else 0):
                out[measure, place] = out[measure, first + slot]
        first = stop if in_order else count
        if not count:
            break
    return tastes, embeddings


@kernel(inline="always")
def match(
    index: TextIndex, rows: Rows, index_of: Rows, count: int, in_order: bool, with_taste: bool
) -> tuple[Floats, int, int]:
    """The measures, shape (MEASURES, at least `count`), and how many of `rows` have each kind of vector.

    There is at least one row. The measures of a kind that none has are left unset. `in_order` says that the
    segments' slots, one after another, are the candidates. If not, the columns past theirs are scratch.
    """
    later = 0 if in_order else max(len(part(index[1], parts.SLOT_ROWS)), len(part(index[2], parts.SLOT_ROWS)))
    width = count + later + 15 & -16  # whole cache lines
    out = aligned_empty(MEASURES * width).reshape(MEASURES, width)
    tastes, embeddings = _fill(index, rows, index_of, count, bool(in_order), bool(with_taste), out)
    return out, tastes, embeddings
