"""Co-occurrence as of a fit: how much the owners of one project lately chose another."""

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
from app.numerics.similarity_matrix import SimilarityMatrix, matrix_bytes

RECENT_SHARE = 0.3  # an edge's half-life is the age of the oldest among this share of the latest
LEAST_HALF_LIFE = 7 * DAY  # the latest visits already cover less
# An owner of n projects gives each 1 / n^SPREAD: less than the plain walk discounts heavy backers.
SPREAD = 2 / 3
GROUP_KEPT = 64  # at most, in a row of the large matrices that only groups read
WIDEST_SCAN = 8_192  # candidates; among more, a row looks only at those that it reached
MOST_PAIRS = 100_000_000  # an owner with more, such as an id that all guests share, links nothing
INFINITY_BITS, TIED_BITS = 0x7F800000, 1 << 16  # counts within 1% of each other are tied for the last places
LARGEST_LINKING_GROUP = 100  # members; sharing a larger group says little about two people


@dataclass(frozen=True)
class Cooccurrence(SimilarityMatrix):
    """How much each candidate was backed lately by the backers of each project."""

    sums: Doubles  # (fitted candidates,) of each column


@kernel()
def _store_largest(counts: Floats, columns: Rows, values: Floats, indices: Rows) -> None:
    """Fill one row of a pruned matrix, finding the least count that is kept by bisection."""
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
                values[kept], indices[kept] = counts[index], columns[index]
                kept += 1


@kernel()
def _count_pairs(
    by_project: tuple[Offsets, Rows],
    picks: tuple[Offsets, Rows, Floats],
    own: Rows,
    is_wide: bool,
    values: Floats,
    indices: Rows,
    sums: Doubles,
) -> None:
    """`by_project` lists the owners of each project, and `picks` the weighted candidates of each owner."""
    (owner_indptr, owners), (pick_indptr, picked, weights) = by_project, picks
    width = len(sums)
    counts, found = np.zeros(width, np.float32), np.empty(width, np.float32)
    reached = np.empty(width + 1, np.int32)
    for index in range(width):
        reached[index] = index
    for row in range(len(values)):
        if owner_indptr[row] == owner_indptr[row + 1]:
            continue
        size = 0 if is_wide else width
        for owner in owners[owner_indptr[row] : owner_indptr[row + 1]]:
            for pick in range(pick_indptr[owner], pick_indptr[owner + 1]):
                if is_wide:
                    reached[size] = picked[pick]
                    size += (counts[picked[pick]] == 0) & (weights[pick] > 0)
                counts[picked[pick]] += weights[pick]
        if own[row] >= 0:
            counts[own[row]] = 0.0
        for at in range(size if is_wide else 0):
            found[at], counts[reached[at]] = counts[reached[at]], 0.0
        if len(indices):
            _store_largest(found[:size] if is_wide else counts, reached, values[row], indices[row])
        for entry in range(values.shape[1]):
            if len(indices):
                sums[indices[row, entry]] += values[row, entry]
            else:
                values[row, entry] = counts[entry]
                sums[entry] += counts[entry]
        for index in range(0 if is_wide else width):
            counts[index] = 0.0


def fit_cooccurrence(edges: Edges, projects: int, column_rows: Rows) -> Cooccurrence:
    """Entry (i, v) sums decay(b, v) / degree(b)^SPREAD over the owners b of both. No time means no decay."""
    own = inverse_index(projects, column_rows)
    picked = np.flatnonzero(own[edges.project_rows] >= 0)
    owners, indices, times = edges.owner_rows()[picked], own[edges.project_rows[picked]], edges.times[picked]
    # Ages count from the latest pledge, so that a platform that went quiet keeps what it learnt.
    ages = np.fmax(np.nanmax(times, initial=-np.inf) - times, 0.0)
    half_life = max(
        np.quantile(timed, RECENT_SHARE) if len(timed := ages[~np.isnan(times)]) else 0, LEAST_HALF_LIFE
    )
    lengths, pick_indptr = np.diff(edges.indptr), offsets_of(owners, len(edges))
    weights = (np.exp2(-ages / half_life) / lengths[owners] ** SPREAD).astype(np.float32)

    pairs = (lengths - 1) * np.diff(pick_indptr)
    linking = np.flatnonzero((pairs > 0) & (pairs <= MOST_PAIRS)).astype(np.int32)
    rows = edges.project_rows[spans(edges.indptr, linking)]
    owner_indptr = offsets_of(rows, projects)
    by_project = owner_indptr, np.repeat(linking, lengths[linking])[stable_order(rows, owner_indptr)]
    budget = matrix_bytes(projects, len(edges.project_rows))
    matrix, sums = SimilarityMatrix.zeros(projects, len(column_rows), budget), np.zeros(len(column_rows))
    is_wide = len(matrix.indices) > 0 and matrix.width > WIDEST_SCAN
    _count_pairs(
        by_project, (pick_indptr, indices, weights), own, is_wide, matrix.values, matrix.indices, sums
    )
    return Cooccurrence(matrix.values, matrix.indices, matrix.width, sums)


def member_edges(dataset: Dataset) -> Edges:
    """Each member of several groups, with all that those groups chose. Such people link groups."""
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


def joint_edges(dataset: Dataset) -> Edges:
    """One graph of the groups' choices, `member_edges`, and the pledges of all who are in a group."""
    backed, rows = dataset.backed, np.unique(dataset.members.backer_rows)
    picks, lengths = spans(backed.indptr, rows), np.diff(backed.indptr)[rows]
    pledged = Edges(np.append(0, np.cumsum(lengths)), backed.project_rows[picks], backed.times[picks])
    parts = dataset.chosen, member_edges(dataset), pledged
    return Edges(
        np.append(0, np.cumsum(np.concatenate([np.diff(part.indptr) for part in parts]))),
        np.concatenate([part.project_rows for part in parts]),
        np.concatenate([part.times for part in parts]),
    )
