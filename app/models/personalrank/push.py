"""Columns of PersonalRank's matrix by reverse push (Andersen et al., 2007), which stays near each project.

A node's residual is settled and handed to its neighbours until none exceeds a threshold. Every entry is then
too low by at most that threshold, and a column's work follows its project's backers over the threshold.
"""

from dataclasses import dataclass

import numpy as np

from app.numerics.arrays import Doubles, Floats, Offsets, Rows, kernel, offsets_of, stable_order

LEAST_KEPT = 0.03  # of the threshold; smaller entries are left out
TOUCHED = 1e-30  # the residual of a node that was pushed, as 0 marks those never reached
LEAST_BUFFER = 1 << 20


@dataclass(frozen=True)
class PushGraph:
    """Its nodes are the projects, and then the backers of several."""

    indptr: Offsets
    neighbours: Rows
    shares: Floats  # (nodes,) one over the degree
    gains: Floats  # (projects,) what the returns through backers of one project multiply a residual by
    damping: float
    threshold: float

    @classmethod
    def of(
        cls,
        indptr: Offsets,
        project_rows: Rows,
        degree: Doubles,
        diagonal: Doubles,
        damping: float,
        threshold: float,
    ) -> "PushGraph":
        """From the fields of a `WalkSystem`."""
        count, lengths = len(degree), np.diff(indptr)
        by_project = offsets_of(project_rows, count)
        owners = np.repeat(np.arange(count, count + len(lengths), dtype=np.int32), lengths)
        return cls(
            np.append(by_project, by_project[-1] + indptr[1:]),
            np.append(owners[stable_order(project_rows, by_project)], project_rows),
            (1 / np.append(degree, lengths)).astype(np.float32),
            (degree / diagonal).astype(np.float32),
            damping,
            threshold,
        )


@kernel()
def _push(
    graph: tuple[Offsets, Rows, Floats, float, float],
    nodes: Floats,
    column_rows: Rows,
    counts: Rows,
    rows: Rows,
    values: Floats,
) -> int:
    """Write the entries of as many columns as surely fit, and return how many columns that is.

    `nodes` holds each node's residual, 0 before and after, beside its share: one cache miss fetches both.
    """
    indptr, neighbours, gains, damping, threshold = graph
    size, projects, bar, written = len(nodes), len(gains), np.float32(threshold), 0
    settled, queue = np.zeros(projects, np.float32), np.empty(size + 1, np.int32)
    reached = np.empty(size + 1, np.int32)
    for column, start in enumerate(column_rows):
        if written + projects > len(rows):
            return column
        nodes[start, 0], queue[0], reached[0] = 1.0, start, start
        head, tail, count = 0, 1, 1
        while head != tail:
            node, head = queue[head], head + 1 if head < size else 0
            mass, nodes[node, 0] = nodes[node, 0], TOUCHED
            if node < projects:
                mass *= gains[node]
                settled[node] += mass
            mass *= np.float32(damping)
            for edge in range(indptr[node], indptr[node + 1]):
                other = np.uint32(neighbours[edge])
                before = nodes[other, 0]
                after = nodes[other, 0] = before + mass * nodes[other, 1]
                reached[count] = queue[tail] = other  # kept only if the counters move, which spares branches
                count += before == 0
                tail += (after > bar) & (before <= bar)
                tail = 0 if tail > size else tail
        for at in range(count):
            node = reached[at]
            if node < projects:
                value, settled[node] = settled[node] + nodes[node, 0] * gains[node], 0.0
                if value > LEAST_KEPT * threshold:
                    rows[written], values[written] = node, value * (1.0 - damping)
                    written += 1
                    counts[column] += 1
            nodes[node, 0] = 0.0
    return len(column_rows)


def push_columns(graph: PushGraph, column_rows: Rows) -> tuple[Rows, Rows, Floats]:
    """How many entries each column has, and their rows and values, one column after another."""
    arrays = graph.indptr, graph.neighbours, graph.gains, graph.damping, graph.threshold
    nodes, counts = np.zeros((len(graph.shares), 2), np.float32), np.zeros(len(column_rows), np.int32)
    nodes[:, 1], room, done, parts = graph.shares, len(graph.gains) + LEAST_BUFFER, 0, []
    while done < len(column_rows):
        rows, values = np.empty(room, np.int32), np.empty(room, np.float32)
        first, done = done, done + _push(arrays, nodes, column_rows[done:], counts[done:], rows, values)
        parts.append((rows[: (written := counts[first:done].sum())], values[:written]))
    rows, values = map(np.concatenate, zip(*parts, strict=True))
    return counts, rows, values
