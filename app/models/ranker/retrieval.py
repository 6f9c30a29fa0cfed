"""Candidate retrieval: the kernels that list the candidates worth scoring, and narrow the inputs to them."""

from typing import NamedTuple

import numpy as np

from app.data.text.index import TextIndex
from app.models.ranker.history_features import CODE_KINDS, COUNT, Inputs
from app.models.ranker.neighbours import neighbour_votes
from app.models.ranker.text_features import add_text_features
from app.models.text.matching import latest_rows
from app.models.text.subsets import HEAVIEST_TERMS, champions, segment_for, table_of
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Rows, kernel
from app.numerics.intrinsics import borrowed, prefetch
from app.numerics.similarity_matrix import fetch_rows

# Why a candidate is listed. One in the margin only just is, so those left out should score no more.
REACHED, IN_MARGIN, BY_WORDS = range(3)
BEST_OVERALL, BEST_OF_CODE, BEST_AT_HOME, BEST_OF_TERM = 96, 48, 192, 3  # each times the depth
BEST_OF_PAIR = 64  # likewise, of those that share both a project's category and its place
MOST_LOOKED_UP = 4  # of a history's latest projects, by their words and by that pair
BY_PLACE, THEIR_CATEGORIES = CODE_KINDS - 1, CODE_KINDS  # rows of `ranked`

INDICES, SOURCES, SLOTS, COUNTS = range(4)  # the rows of `Scratch.by_candidate`
INDEX_OF = CODE_KINDS  # the row of `Scratch.by_project` after those of the codes


class Scratch(NamedTuple):
    """One thread's working arrays. A listed candidate's place in the list is its *slot*.

    Between requests `SLOTS`, `INDEX_OF` and `by_code` are all UNKNOWN, and `COUNTS` is all zeros.
    """

    by_candidate: Rows
    by_project: Rows
    by_code: Rows

    @classmethod
    def of(cls, candidates: int, projects: int, codes: int) -> "Scratch":
        shapes = (COUNTS + 1, candidates), (INDEX_OF + 1, projects), codes
        scratch = cls(*(np.full(shape, UNKNOWN, np.int32) for shape in shapes))
        scratch.by_candidate[COUNTS] = 0
        return scratch


@kernel()
def add_listed(listed: Rows, size: int, indices: Rows, source: int) -> int:
    """Append those that are new, and return the new size. `listed` is `Scratch.by_candidate`."""
    for index in indices:
        if index >= 0 and listed[SLOTS, index] < 0:
            listed[INDICES, size], listed[SOURCES, size], listed[SLOTS, index] = index, source, size
            size += 1
    return size


@kernel()
def _add_best(listed: Rows, size: int, best_first: Rows, count: int) -> int:
    sure = count * 3 // 4 if len(best_first) > count else count
    size = add_listed(listed, size, best_first[:sure], int(REACHED))
    return add_listed(listed, size, best_first[sure:count], int(IN_MARGIN))


@kernel()
def _in_category(ranked: Rows, first: int, stop: int, category: int, most: int) -> Rows:
    """The best of those at one place."""
    found, count = np.empty(most, np.int32), 0
    for at in range(first, stop):
        if ranked[THEIR_CATEGORIES, at] == category:
            found[count] = ranked[BY_PLACE, at]
            count += 1
            if count == most:
                break
    return found[:count]


@kernel()
def retrieve(
    inputs: Inputs,
    ranked: Rows,
    history: Rows,
    times: Doubles,
    home: int,
    depth: int,
    listed: Rows,
    size: int,
) -> int:
    """List all that the history's rows and votes reach, and the best of its words, its codes and of all.

    `ranked` is like the inputs' `orders`, but best first within a code. Two more rows have the category of
    each entry in the places' row, and all the candidates, best first.
    """
    inputs, ranked, history, times, listed = borrowed((inputs, ranked, history, times, listed))
    walk, walk_indices, matrix, matrix_indices = inputs[:4]
    firsts, _, texts, categories, creators, places, index_of, visits, now = inputs[7:]
    reached = int(REACHED)  # a constant would compile `add_listed` again
    fetch_rows(walk, walk_indices, history)
    fetch_rows(matrix, matrix_indices, history)
    for row in history:
        size = add_listed(listed, size, index_of[row : row + 1], reached)
        for values, indices in (walk, walk_indices), (matrix, matrix_indices):
            for entry in range(values.shape[1] if row < len(values) else 0):
                index = indices[row, entry]
                if values[row, entry] and listed[SLOTS, index] < 0:
                    listed[INDICES, size], listed[SOURCES, size], listed[SLOTS, index] = index, REACHED, size
                    size += 1
    voted = neighbour_votes(visits, history, times, now, index_of, listed[COUNTS])[0]
    size = add_listed(listed, size, voted, reached)

    alike = np.empty(len(texts) * HEAVIEST_TERMS * BEST_OF_TERM * depth, np.int32)
    for row in latest_rows(history, times)[: MOST_LOOKED_UP * depth]:
        for at in range(champions(texts, row, BEST_OF_TERM * depth, alike)):
            index = index_of[alike[at]]
            size = add_listed(listed, size, index_of[alike[at] : alike[at] + 1], reached)
            if index >= 0:
                listed[SOURCES, listed[SLOTS, index]] = BY_WORDS
        category, place, count = categories[row], places[row], BEST_OF_PAIR * depth
        if category >= 0 and 0 <= place < firsts.shape[1] - 1:
            both = _in_category(ranked, firsts[-1, place], firsts[-1, place + 1], category, count)
            size = add_listed(listed, size, both, reached)

    if 0 <= home < firsts.shape[1] - 1:
        local = ranked[BY_PLACE, firsts[-1, home] : firsts[-1, home + 1]]
        size = _add_best(listed, size, local, BEST_AT_HOME * depth)
    for kind, codes in enumerate((categories, creators, places)):
        for row in history:
            code = codes[row]
            if 0 <= code < firsts.shape[1] - 1:
                theirs = ranked[kind, firsts[kind, code] : firsts[kind, code + 1]]
                size = _add_best(listed, size, theirs, BEST_OF_CODE * depth)
    return _add_best(listed, size, ranked[-1], BEST_OVERALL * depth)


@kernel()
def narrow(
    table: Floats,
    keys: Rows,
    codes: tuple[Rows, Rows, Rows],
    history: Rows,
    home: int,
    size: int,
    scratch: Scratch,
) -> tuple[Floats, Floats, Rows, Rows, int]:
    """The listed candidates' `columns`, `blends` without the weights, `orders` and `firsts`, and the home.

    By candidate, `table` has the columns and then two shared scores, and `keys` the codes and then the
    project row. Only the history's codes are indexed, under the new numbers in `scratch.by_project`.
    """
    codes, (listed, by_project, by_code) = borrowed((codes, scratch))
    width = table.shape[1] - 2
    columns, blends = np.empty((width, size), np.float32), np.empty((2, size + COUNT), np.float32)
    theirs = np.empty((CODE_KINDS, size), np.int32)
    for slot in range(size):
        ahead, index = listed[INDICES, min(slot + 16, size - 1)], np.uint32(listed[INDICES, slot])
        prefetch(table, ahead, 0)
        prefetch(keys, ahead, 0)
        for column in range(width):
            columns[column, slot] = table[index, column]
        blends[0, slot], blends[1, slot] = table[index, width], table[index, width + 1]
        for kind in range(CODE_KINDS):
            theirs[kind, slot] = keys[index, kind]
        by_project[INDEX_OF, np.uint32(keys[index, CODE_KINDS])] = slot

    orders, firsts = (
        np.empty((CODE_KINDS, size), np.int32),
        np.zeros((CODE_KINDS, len(history) + 3), np.int32),
    )
    wanted, slots, new_home = np.empty(len(history) + 1, np.int32), np.empty(size + 1, np.int32), UNKNOWN
    for kind, of_rows in enumerate(codes):
        for at in range(len(wanted)):
            code = of_rows[history[at]] if at < len(history) else home if kind == CODE_KINDS - 1 else UNKNOWN
            wanted[at] = code if code < len(by_code) else UNKNOWN
            if wanted[at] >= 0 and by_code[code] < 0:
                by_code[code] = at
            number = by_code[code] if wanted[at] >= 0 else at if code >= 0 else UNKNOWN
            if at < len(history):
                by_project[kind, history[at]] = number
            new_home = number
        count = 0
        for slot in range(size):
            code = theirs[kind, slot]
            theirs[kind, slot], slots[count] = by_code[code] if code >= 0 else UNKNOWN, slot
            count += theirs[kind, slot] >= 0
        for slot in slots[:count]:
            firsts[kind, theirs[kind, slot] + 1] += 1
        placed = 0
        for at in range(firsts.shape[1]):
            placed, firsts[kind, at] = placed + firsts[kind, at], placed
        for slot in slots[:count]:
            orders[kind, firsts[kind, theirs[kind, slot] + 1]] = slot
            firsts[kind, theirs[kind, slot] + 1] += 1
        for code in wanted:
            if code >= 0:
                by_code[code] = UNKNOWN
    return columns, blends, orders, firsts, new_home


@kernel()
def release(keys: Rows, size: int, listed: Rows, index_of: Rows) -> None:
    for index in listed[INDICES, :size]:
        listed[SLOTS, index], index_of[keys[index, CODE_KINDS]] = UNKNOWN, UNKNOWN


@kernel()
def add_text_to_some(
    texts: TextIndex,
    project_rows: Rows,
    index_of: Rows,
    coldness: Floats,
    sample: Rows,
    nothing: Rows,
    stride: int,
    weights: Floats,
    history: Rows,
    times: Doubles,
    indices: Rows,
    scores: Floats,
) -> bool:
    """`add_text_features` for these candidates. `sample` is a segment of every `stride`-th candidate."""
    texts, sample, nothing, history = borrowed((texts, sample, nothing, history))
    latest, sampled = latest_rows(history, times), -(-len(project_rows) // stride)
    queries = len(latest)
    rows, places = np.empty(queries + len(indices), np.int32), np.empty(queries + len(indices), np.int32)
    numbers, order = np.empty(queries, np.int32), np.empty(queries)
    for at, row in enumerate(latest):
        index = index_of[row]
        rows[at], places[at] = row, index // stride if index >= 0 and index % stride == 0 else UNKNOWN
        numbers[at], order[at] = at, -at
    out, theirs = (
        np.zeros((1, sampled + len(indices)), np.float32),
        np.zeros(sampled + len(indices), np.float32),
    )
    for slot, index in enumerate(indices):
        is_own = False
        for row in history:
            is_own |= row == project_rows[index]
        rows[queries + slot], places[queries + slot] = (
            UNKNOWN if is_own else project_rows[index],
            sampled + slot,
        )
        theirs[sampled + slot] = coldness[index]
    some = sample, segment_for(table_of(texts, rows), queries), nothing
    known = add_text_features(some, weights, numbers, order, places, theirs, sampled, out)
    for slot in range(len(indices)):
        scores[slot] += out[0, sampled + slot]
    return known
