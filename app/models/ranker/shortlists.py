"""Scoring only the retrieved candidates, with the kernels that otherwise score them all.

All that is retrieved gets every feature but text. The best, and those found by their words, get that too.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.data.candidates import Candidates
from app.data.history import History
from app.data.selection import Shortlist
from app.data.text.index import empty_segment, is_empty
from app.models.ranker import history_features as layout
from app.models.ranker.campaign_features import LEAST_SHARE
from app.models.ranker.history_features import AFTER_TEXT, COUNT, TEXT, Inputs, score_backers
from app.models.ranker.retrieval import (
    BY_WORDS,
    IN_MARGIN,
    INDEX_OF,
    INDICES,
    REACHED,
    SLOTS,
    SOURCES,
    Scratch,
    add_listed,
    add_text_to_some,
    narrow,
    release,
    retrieve,
)
from app.models.text.subsets import sample_segment
from app.numerics.arrays import (
    UNKNOWN,
    Doubles,
    Floats,
    Mask,
    Offsets,
    Rows,
    offsets_of,
    stable_order,
)
from app.numerics.intrinsics import BLOCK, aligned_zeros

FINALISTS = 176  # times the depth
TEXT_SAMPLE = 2_048  # candidates
CANDIDATES_PER_PLEDGE = 1_000  # with a longer history, scoring them all is quicker
LEAST_REACHED = 20  # by co-occurrence; with fewer, text decides the list, and only all of it finds the best
MOST_FOLLOWED = 16  # of a member's projects, the latest
USUAL_LIFT = 1.5  # of a code in a history

_threads = threading.local()


class Part(NamedTuple):
    """Some projects that are read as a history. A score is the sum of its parts'."""

    inputs: Inputs
    weights: Floats
    project_rows: Rows
    times: Doubles
    home: int


def _scratch(*sizes: int) -> Scratch:
    if getattr(_threads, "sizes", None) != sizes:
        _threads.scratch, _threads.sizes = Scratch.of(*sizes), sizes
    return _threads.scratch  # type: ignore[no-any-return]


def has_sparse_rows(inputs: Inputs) -> bool:
    walk, walk_indices, matrix, matrix_indices = inputs[:4]
    return len(walk) == len(walk_indices) and len(matrix) == len(matrix_indices)


def finalists(scores: Floats, count: int, in_margin: Mask, is_kept: Mask) -> tuple[Offsets, Mask]:
    """The places of the best and of those kept anyway, and their margin, which the last quarter joins."""
    if len(scores) <= count:
        return np.arange(len(scores)), in_margin
    lowest, low = np.sort(scores)[[-count, -count * 3 // 4]].tolist()
    kept = np.flatnonzero(is_kept | (scores >= lowest))
    return kept, (in_margin | (scores <= low) & ~is_kept).take(kept)


class Retriever:
    """For one state of the candidates. Any thread may use it."""

    def __init__(self, candidates: Candidates, inputs: Inputs, blends: Floats) -> None:
        """`blends` are those of `score_backers`."""
        self.inputs, self._rows, count = inputs, candidates.project_rows, len(candidates)
        columns, firsts, texts, self._codes = inputs[5], inputs[7], inputs[9], inputs[10:13]
        self._sizes = count, len(candidates.projects), firsts.shape[1]
        width = len(columns) + 2  # a row fills one cache line
        self.table = (
            aligned_zeros(count * width // BLOCK + 1, np.float32).ravel()[: count * width].reshape(-1, width)
        )
        self.table[:, :-2], self.table[:, -2:] = columns.T, blends[:, :count].T
        theirs = [codes[self._rows] for codes in self._codes]
        self.keys = np.column_stack((*theirs, self._rows))

        # What a candidate scores for a usual history that does not reach it.
        blend = blends.mean(axis=0)
        weights, unseen = blend[count:], columns[layout.UNSEEN_SHARES + 2]
        usual = blend[:count] + weights[layout.UNSEEN] * unseen
        usual -= weights[layout.WALK] * np.log1p(columns[layout.WALK_SHARE] * np.float32(count / LEAST_SHARE))
        usual[~candidates.is_open] = -1e6
        lifted = usual + USUAL_LIFT * weights[layout.CODES] * columns[layout.COLD_GAIN]
        overall, within = (np.argsort(-key).astype(np.int32) for key in (usual, lifted))
        by_code = (codes[within] + 1 for codes in theirs)
        orders = [within[stable_order(one, offsets_of(one, 0))] for one in by_code]
        self.ranked = np.array([*orders, theirs[0][orders[-1]], overall])

        self.stride = -(-count // TEXT_SAMPLE)
        sampled = self._rows[:: self.stride].copy()
        self.sample = None if is_empty(texts) else (sample_segment(texts, sampled), empty_segment())

    def shortlist(
        self, parts: Sequence[Part], start: Floats | int, depth: int, extra: tuple[Rows, Floats] | None = None
    ) -> tuple[Shortlist, bool] | None:
        """With whether the first part had a personal feature. None where every candidate is better scored.

        `start` is the shared score of each candidate, or the row of `blends` that has it. `extra` gives some
        candidates, and what to add to their scores.
        """
        rows = (
            parts[0].project_rows if len(parts) == 1 else np.concatenate([one.project_rows for one in parts])
        )
        if self._needs_all(rows):
            return None
        scratch = _scratch(*self._sizes)
        listed, sizes = scratch.by_candidate, _threads.__dict__.pop("sizes")  # an error leaves it unusable
        size = 0 if extra is None else add_listed(listed, 0, extra[0], REACHED)
        for inputs, _, project_rows, times, home in parts:
            size = retrieve(inputs, self.ranked, project_rows, times, home, depth, listed, size)
        scores, known = self._without_text(parts, rows, start, size, scratch)
        if extra is not None:
            scores[listed[SLOTS].take(extra[0])] += extra[1]
        release(self.keys, size, listed, scratch.by_project[INDEX_OF])
        _threads.sizes = sizes

        sources = listed[SOURCES, :size]
        kept, in_margin = finalists(scores, FINALISTS * depth, sources == IN_MARGIN, sources == BY_WORDS)
        indices, scores = listed[INDICES].take(kept), scores.take(kept)
        for number, one in enumerate(parts):
            known |= self._add_text(one, indices, scores) and not number
        return Shortlist(indices, scores, float(scores.max(initial=-np.inf, where=in_margin))), known

    def _needs_all(self, rows: Rows) -> bool:
        if len(rows) > max(self._sizes[0] // CANDIDATES_PER_PLEDGE, MOST_FOLLOWED):
            return True
        if self.sample is None or not len(rows):
            return False
        together = self.inputs[2]
        return int(np.count_nonzero(together.take(rows[rows < len(together)], axis=0))) < LEAST_REACHED

    def reached_from(self, history: History) -> tuple[Rows, Mask]:
        """What it retrieves but for its own projects, and which of those are in the margin."""
        scratch, (_, rows, times, home, _) = _scratch(*self._sizes), history
        listed, sizes = scratch.by_candidate, _threads.__dict__.pop("sizes")
        own = add_listed(listed, 0, self.inputs[-3].take(rows), REACHED)
        if len(rows) > MOST_FOLLOWED:
            latest = np.sort(np.argsort(-times, kind="stable")[:MOST_FOLLOWED])
            rows, times = rows[latest], times[latest]
        size = retrieve(self.inputs, self.ranked, rows, times, home, 1, listed, own)
        found = listed[INDICES, own:size].copy(), listed[SOURCES, own:size] == IN_MARGIN
        release(self.keys, size, listed, scratch.by_project[INDEX_OF])
        _threads.sizes = sizes
        return found

    def _without_text(
        self, parts: Sequence[Part], rows: Rows, start: Floats | int, size: int, scratch: Scratch
    ) -> tuple[Floats, bool]:
        columns, blends, orders, firsts, home = narrow(
            self.table, self.keys, self._codes, rows, parts[0].home, size, scratch
        )
        indices, slots = scratch.by_candidate[INDICES, :size], scratch.by_candidate[SLOTS]
        blend = blends[start if isinstance(start, int) else 0]
        if not isinstance(start, int):
            blend[:size] = start.take(indices)
        categories, creators, places, index_of = scratch.by_project
        known = False
        for number, (inputs, weights, project_rows, times, _) in enumerate(parts):
            theirs = columns if inputs[5] is self.inputs[5] else inputs[5].take(indices, axis=1)
            by_project = inputs[9], categories, creators, places, index_of
            narrowed = (*inputs[:5], theirs, orders, firsts, slots, *by_project, *inputs[-2:])
            blend[size:], blend[size + TEXT : size + AFTER_TEXT] = weights[:COUNT], 0.0
            edges = np.array([0, len(project_rows)]), project_rows, times
            homes, out = np.array([UNKNOWN if number else home], np.int32), blend[None, :size]
            known |= score_backers(narrowed, blend[None], *edges, homes, out).item() and not number
        return blend[:size], known

    def _add_text(self, one: Part, indices: Rows, scores: Floats) -> bool:
        if self.sample is None or not len(one.project_rows):
            return False
        (inputs, weights, rows, times, _), (sample, nothing) = one, self.sample
        of_all = inputs[9], self._rows, inputs[-3], inputs[5][layout.COLDNESS], sample, nothing, self.stride
        return add_text_to_some(*of_all, weights[TEXT:AFTER_TEXT], rows, times, indices, scores)
