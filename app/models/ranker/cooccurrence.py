"""What the ranker keeps of a graph: PersonalRank's table, and a short walk over time-decayed edges."""

from dataclasses import dataclass

import numpy as np

from app.data.dataset import Dataset, Edges
from app.numerics.arrays import (
    DAY,
    Doubles,
    Floats,
    Offsets,
    Rows,
    inverse_index,
    kernel,
    offsets_of,
    spans,
    stable_order,
)
from app.numerics.similarity_matrix import SimilarityMatrix

HALF_LIFE = 60 * DAY  # of an edge; momentum already covers the last days
SPREAD = 2 / 3  # an owner of n projects gives each 1 / n^SPREAD: less than the plain walk discounts keen ones
KEPT = 256  # entries in a row of the ranker's own tables, once they are too large to be dense
DENSE_BYTES = 32 << 20
INFINITY_BITS, TIED_BITS = 0x7F800000, 1 << 16  # counts within 1% of each other are tied for the last places
LARGEST_LINKING_GROUP = 100  # members; sharing a larger group says little about two people


def table_bytes(projects: int) -> int:
    return max(DENSE_BYTES, projects * KEPT * 8)


@dataclass(frozen=True)
class Cooccurrence(SimilarityMatrix):
    """How much each position was backed lately by the backers of each project."""

    sums: Doubles  # (fitted positions,) of each column


@kernel()
def _store_largest(counts: Floats, values: Floats, indices: Rows) -> None:
    """Fill one row of a cut table, finding the least count that is kept by bisection."""
    bits, room = counts.view(np.int32), len(values)  # floats that are not negative order as their bits do
    # Too many pass `low`, and not too many pass `high`. Most rows end at the first try, where both are 0.
    low, high, bar = 0, INFINITY_BITS, 0
    while high - low > TIED_BITS:
        passing = np.int32(0)
        for index in range(len(bits)):
            passing = np.int32(passing + (bits[index] > np.int32(bar)))
        low, high = (bar, high) if passing > room else (low, bar)
        bar = (low + high) >> 1
    kept = 0
    for least, most in (high, INFINITY_BITS), (low, high):
        for index in range(len(bits) if least < most else 0):
            if least < bits[index] <= most and kept < room:
                values[kept], indices[kept] = counts[index], index
                kept += 1


@kernel()
def _count_steps(
    fans: tuple[Offsets, Rows],
    picks: tuple[Offsets, Rows, Floats],
    own: Rows,
    values: Floats,
    indices: Rows,
    sums: Doubles,
) -> None:
    """`fans` lists the owners of each project, and `picks` the weighted positions of each owner."""
    (fan_indptr, owners), (pick_indptr, picked, weights) = fans, picks
    counts = np.zeros(len(sums), np.float32)
    for row in range(len(values)):
        if fan_indptr[row] == fan_indptr[row + 1]:
            continue
        for owner in owners[fan_indptr[row] : fan_indptr[row + 1]]:
            for pick in range(pick_indptr[owner], pick_indptr[owner + 1]):
                counts[picked[pick]] += weights[pick]
        if own[row] >= 0:
            counts[own[row]] = 0.0
        if len(indices):
            _store_largest(counts, values[row], indices[row])
        for entry in range(values.shape[1]):
            if len(indices):
                sums[indices[row, entry]] += values[row, entry]
            else:
                values[row, entry] = counts[entry]
                sums[entry] += counts[entry]
        for index in range(len(counts)):
            counts[index] = 0.0


def edges_to(edges: Edges, projects: int, column_rows: Rows) -> tuple[Rows, Rows, Doubles]:
    """The owner, position and time of each edge that ends at a candidate."""
    indices = inverse_index(projects, column_rows)[edges.project_rows]
    picked = np.flatnonzero(indices >= 0)
    return edges.owner_rows()[picked], indices[picked], edges.times[picked]


def fit_cooccurrence(edges: Edges, projects: int, column_rows: Rows, now: float) -> Cooccurrence:
    """Entry (i, v) sums decay(b, v) / degree(b)^SPREAD over the owners b of both. No time means no decay."""
    owners, indices, times = edges_to(edges, projects, column_rows)
    # Ages count from the latest pledge, so that a platform that went quiet keeps what it learnt.
    ages = np.fmax(min(now, np.nanmax(times, initial=-np.inf)) - times, 0.0)
    lengths, pick_indptr = np.diff(edges.indptr), offsets_of(owners, len(edges))
    weights = (np.exp2(-ages / HALF_LIFE) / lengths[owners] ** SPREAD).astype(np.float32)

    linking = np.flatnonzero((lengths > 1) & (np.diff(pick_indptr) > 0)).astype(np.int32)
    rows = edges.project_rows[spans(edges.indptr, linking)]
    fan_indptr = offsets_of(rows, projects)
    fans = fan_indptr, np.repeat(linking, lengths[linking])[stable_order(rows, fan_indptr)]
    table, sums = (
        SimilarityMatrix.zeros(projects, len(column_rows), table_bytes(projects)),
        np.zeros(len(column_rows)),
    )
    own = inverse_index(projects, column_rows)
    _count_steps(fans, (pick_indptr, indices, weights), own, table.values, table.indices, sums)
    return Cooccurrence(table.values, table.indices, table.width, sums)


def member_edges(dataset: Dataset) -> Edges:
    """Each member of several groups, with all that those groups chose. Such people link groups' tastes."""
    members, chosen = dataset.members, dataset.chosen
    sizes = np.diff(members.indptr)
    group_rows = np.repeat(np.arange(len(members), dtype=np.int32), sizes)
    small = sizes[group_rows] <= LARGEST_LINKING_GROUP
    _, backer_store, memberships = np.unique(
        members.backer_rows[small], return_inverse=True, return_counts=True
    )
    links = memberships[backer_store] > 1
    group_rows = group_rows[small][links]
    picks = spans(chosen.indptr, group_rows)
    owners = np.repeat(backer_store[links], np.diff(chosen.indptr)[group_rows]).astype(np.int32)
    return Edges.of(owners, chosen.project_rows[picks], chosen.times[picks], len(memberships))
