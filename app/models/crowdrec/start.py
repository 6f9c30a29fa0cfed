"""The sampler's starting state, found by moving whole groups between topics.

A token's topic is held in place twice over, by its group and by its backer, so single-token draws
settle on whatever topic a group had first. Drawing one topic for all of a group's tokens has no such trap.
"""

import numpy as np

from app.models.arrays import Doubles, Offsets, Rows, kernel
from app.models.crowdrec.draws import uniforms
from app.models.crowdrec.tokens import Topics

RESCALE_EVERY = 4  # this many factors cannot take a product out of float32's range


@kernel(fastmath=True)
def _rescale(odds: np.ndarray) -> None:
    total = np.float32(0)
    for topic in range(len(odds)):
        total += odds[topic]
    scale = np.float32(1) / total
    for topic in range(len(odds)):
        odds[topic] = odds[topic] * scale + np.float32(1e-20)


@kernel(fastmath=True)
def move_groups(
    groups: Rows,
    group_starts: Offsets,
    project_rows: Rows,
    topics: Topics,
    counts: Rows,
    sizes: Offsets,
    smoothing: Doubles,
    backer_smoothing: float,
    counter: int,
) -> None:
    """Redraw the topic of each of `groups` from the product of Eq. 5.5 over its tokens.

    `counts` (projects, topics) and `sizes` (topics,) cover the tokens that have a topic, all taken as d = 0.
    `smoothing` is beta1 psi, and `backer_smoothing` is B eta.
    """
    count = len(sizes)
    odds, inverse, room = (
        np.empty(count, np.float32),
        np.empty(count, np.float32),
        np.empty(count, np.float32),
    )
    for group in groups:
        start, stop = group_starts[group], group_starts[group + 1]
        for token in range(start, stop):
            if topics[token] >= 0:
                counts[project_rows[token], topics[token]] -= 1
                sizes[topics[token]] -= 1
        for topic in range(count):
            odds[topic] = 1
            inverse[topic] = np.float32(1) / np.float32(sizes[topic] + 1)
            room[topic] = np.float32(1) / np.float32(sizes[topic] + backer_smoothing + (stop - start) / 2)
        _rescale(room)
        for token in range(start, stop):
            project = project_rows[token]
            lift = np.float32(1 / smoothing[project])
            for topic in range(count):
                odds[topic] *= (
                    np.float32(counts[project, topic]) * inverse[topic] * lift + np.float32(1)
                ) * (room[topic] * np.float32(count))
            if (stop - token) % RESCALE_EVERY == 1:
                _rescale(odds)
        left, chosen = uniforms(counter + group)[0], 0
        while chosen < count - 1 and left >= odds[chosen]:
            left -= odds[chosen]
            chosen += 1
        for token in range(start, stop):
            topics[token] = chosen
            counts[project_rows[token], chosen] += 1
        sizes[chosen] += stop - start


@kernel()
def count_placed(project_rows: Rows, topics: Topics, counts: Rows, sizes: Offsets) -> None:
    """Fill the two tables of `move_groups`."""
    for token in range(len(topics)):
        if topics[token] >= 0:
            counts[project_rows[token], topics[token]] += 1
            sizes[topics[token]] += 1
