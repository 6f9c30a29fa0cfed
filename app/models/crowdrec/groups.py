"""Co-backer groups: backers of one project whose histories correlate."""

import numpy as np

from app.data.dataset import Dataset, Members
from app.domain.errors import InvalidError
from app.numerics.arrays import UNKNOWN, Mask, Offsets, Rows, kernel, offsets_of, spans, stable_order
from app.numerics.intrinsics import prefetch

LEAST_PEARSON = 0.2
WINDOW = 24  # how many of a project's next backers a group may consider
ATTEMPTS = 48  # how often one backer is considered, which keeps the work linear in the pledges
AHEAD = 12  # how far down a queue a backer is fetched
START, LENGTH, LABEL, TRIED = range(4)  # a backer's columns, side by side to share a cache line


@kernel()
def _grow(
    backers: Rows, histories: Rows, queue_indptr: Offsets, queues: Rows, visits: Rows, least: int, most: int
) -> None:
    """Label backers with their groups. `queues` holds the backers of each project.

    With histories as 0/1 vectors of length V, holding a and b ones of which s are shared, Pearson's r is
    (s - a b / V) / (spread(a) spread(b)). Summed over members, that needs one weight for each project.
    """
    projects, groups = len(visits), 0
    weights, members = np.zeros(projects), np.empty(most, np.int32)
    for project_row in visits:
        first, last = queue_indptr[project_row], queue_indptr[project_row + 1]
        for head in range(first, last - least + 1):
            size, seen, expected = 0, 0, 0.0
            for at in range(head, min(head + 8 * WINDOW, last)):
                prefetch(backers, queues[min(at + AHEAD, len(queues) - 1)], 0)
                backer = queues[at]
                start, length = backers[backer, START], backers[backer, LENGTH]
                if backers[backer, LABEL] >= 0 or backers[backer, TRIED] >= ATTEMPTS or length == projects:
                    if size == 0:
                        break
                    continue
                backers[backer, TRIED] += 1
                seen += 1
                spread, shared = np.sqrt(length * (1 - length / projects)), 0.0
                for edge in range(start, start + length):
                    shared += weights[histories[edge]]
                if size == 0 or shared - length * expected >= LEAST_PEARSON * size * spread:
                    for edge in range(start, start + length):
                        weights[histories[edge]] += 1 / spread
                    expected += length / projects / spread
                    members[size] = backer
                    size += 1
                if size == most or seen > WINDOW:
                    break
            for backer in members[:size]:
                backers[backer, LABEL] = groups if size >= least else UNKNOWN
                for edge in range(backers[backer, START], backers[backer, START] + backers[backer, LENGTH]):
                    weights[histories[edge]] = 0.0
            groups += size >= least


def co_backer_groups(
    dataset: Dataset, *, least: int = 5, most: int = 5, seed: int = 0, among: Mask | None = None
) -> Members:
    """Disjoint groups of `least` to `most` backers of one project, whose mean Pearson is 0.2 or more.

    Only backers of two or more projects take part, and of those only the ones that `among` allows.
    Small projects go first, since sharing one says more about a backer.
    """
    if not 1 <= least <= most:
        raise InvalidError(f"group sizes must satisfy 1 <= least <= most, not {least} and {most}")
    backed = dataset.backed
    lengths = np.diff(backed.indptr)
    allowed = lengths >= 2 if among is None else (lengths >= 2) & among
    backer_rows = np.random.default_rng(seed).permutation(np.flatnonzero(allowed)).astype(np.int32)
    histories = backed.project_rows[spans(backed.indptr, backer_rows)]
    lengths = lengths[backer_rows]
    queue_indptr = offsets_of(histories, len(dataset.projects))
    owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    queues = owners[stable_order(histories, queue_indptr)]
    visits = np.argsort(np.diff(queue_indptr), kind="stable").astype(np.int32)
    backers = np.zeros((len(lengths), 4), np.int32)
    backers[:, START], backers[:, LENGTH], backers[:, LABEL] = np.cumsum(lengths) - lengths, lengths, UNKNOWN
    _grow(backers, histories, queue_indptr, queues, visits, least, most)
    labels = backers[:, LABEL]
    pairs = np.sort(labels[labels >= 0].astype(np.int64) << 32 | backer_rows[labels >= 0])
    return Members(offsets_of(pairs >> 32, 0), (pairs & 0xFFFFFFFF).astype(np.int32))
