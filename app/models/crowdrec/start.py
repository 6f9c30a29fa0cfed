"""The sampler's starting state, found by moving whole groups between topics.

A token's topic is held in place twice over, by its group and by its backer, so single-token draws
settle on whatever topic a group had first. Drawing one topic for all of a group's tokens has no such trap.
"""

from math import ceil

import numpy as np
from numpy.typing import NDArray

from app.models.crowdrec.draws import new_counter, uniforms
from app.models.crowdrec.tokens import Topics
from app.numerics.arrays import Doubles, Floats, Offsets, Rows, kernel
from app.numerics.intrinsics import prefetch
from app.numerics.parallel import Progress

# A pass reads a whole row for each token, so narrow cells halve its traffic to memory. One that passes
# 65,535 wraps round and back, which can only make this start a little worse: the sweeps count afresh.
Cells = NDArray[np.uint16]

RESCALE_EVERY, MOST_LIFT = 4, 1e8  # so many factors of that size keep a product inside float32's range
CELLS_PER_CACHE_LINE = 32
ROWS_AHEAD, CELLS_AHEAD = 12, 64  # in tokens


@kernel(fastmath=True, inline="always")
def _rescale(odds: Floats, total: float) -> None:
    """Make `odds` sum to `total`, keeping each far enough from 0 to stay a normal float."""
    before = np.float32(0)
    for topic in range(len(odds)):
        before += odds[topic]
    scale = np.float32(total) / before
    for topic in range(len(odds)):
        odds[topic] = odds[topic] * scale + np.float32(1e-20)


@kernel(fastmath=True)
def _move_groups(
    groups: Offsets,
    group_indptr: Offsets,
    project_rows: Rows,
    topics: Topics,
    counts: Cells,
    sizes: Rows,
    smoothing: Doubles,
    backer_smoothing: float,
    counter: int,
) -> None:
    """Redraw the topic of each of `groups` from the product of Eq. 5.5 over its tokens.

    `counts` (projects, topics) and `sizes` (topics,) cover the tokens that have a topic, all taken as d = 0.
    """
    count, one, last = len(sizes), np.float32(1), len(topics) - 1
    odds, room, slope = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    for group in groups:
        start, stop = group_indptr[group], group_indptr[group + 1]
        for token in range(start, stop):
            coming = min(token + CELLS_AHEAD, last)
            prefetch(counts, project_rows[coming], topics[coming])
            if topics[token] >= 0:
                counts[project_rows[token], topics[token]] -= 1
                sizes[topics[token]] -= 1
        # A topic grows as the group's tokens join it; its size halfway stands for all of them.
        extra = np.float32(backer_smoothing + (stop - start) / 2)
        for topic in range(count):
            room[topic] = one / (np.float32(sizes[topic]) + extra)
        _rescale(room, count)
        for topic in range(count):
            odds[topic], slope[topic] = one, room[topic] / (np.float32(sizes[topic]) + one)
        for token in range(start, stop):
            ahead = project_rows[min(token + ROWS_AHEAD, last)]
            for topic in range(0, count + CELLS_PER_CACHE_LINE - 1, CELLS_PER_CACHE_LINE):
                prefetch(counts, ahead, topic)
            project = project_rows[token]
            lift = np.float32(min(1 / smoothing[project], MOST_LIFT))
            for topic in range(count):
                odds[topic] *= np.float32(counts[project, topic]) * slope[topic] * lift + room[topic]
            if (stop - token) % RESCALE_EVERY == 1:
                _rescale(odds, 1)
        left, chosen = uniforms(counter + group)[0], 0
        while chosen < count - 1 and left >= odds[chosen]:
            left -= odds[chosen]
            chosen += 1
        for token in range(start, stop):
            topics[token] = chosen
            counts[project_rows[token], chosen] += 1
        sizes[chosen] += stop - start


def place_groups(
    group_indptr: Offsets,
    project_rows: Rows,
    topics: Topics,
    topic_count: int,
    smoothing: Doubles,
    backer_smoothing: float,
    most_passes: int,
    rng: np.random.Generator,
    progress: Progress,
) -> None:
    """Draw a topic for each group that has a token with none. The more is new, the more passes.

    `smoothing` is beta1 psi, by project, and `backer_smoothing` is B eta.
    """
    is_new = topics < 0
    groups = np.flatnonzero(np.logical_or.reduceat(is_new, group_indptr[:-1]))
    passes = ceil(most_passes * np.count_nonzero(is_new) / len(topics))
    if passes > 1:  # with the most backed projects side by side, each pass touches far fewer pages
        by_size = np.argsort(-smoothing)
        project_rows, smoothing = np.argsort(by_size).astype(np.int32).take(project_rows), smoothing[by_size]
    counts, placed = np.zeros((len(smoothing), topic_count), np.uint16), topics[~is_new]
    np.add.at(counts.ravel(), project_rows[~is_new] * np.int64(topic_count) + placed, np.uint16(1))
    sizes = np.bincount(placed, minlength=topic_count).astype(np.int32)
    for done in range(passes):
        progress("topics: start", done / passes)
        # The first groups seed the topics, so they must not all be alike, as neighbours in the scan are.
        turns = groups if done else rng.permutation(groups)
        state = (project_rows, topics, counts, sizes)
        _move_groups(turns, group_indptr, *state, smoothing, backer_smoothing, new_counter(rng))
