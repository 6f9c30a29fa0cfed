"""How widely a text appeals, measured on a sample of what is backed, so that no choice of words buys reach.

A text that is like much of what is backed would rise in many lists. Its matches are scaled down to the usual,
and below that where it is more so than nearly any real campaign's, as copied and stuffed texts are.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from app.data.dataset import Edges, Projects
from app.data.text import table as layout
from app.data.text.index import add_products, empty_segment, segment_of
from app.data.text.table import FULL_COORDINATE, FULL_FRACTION, FULL_WEIGHT, TASTE_DIMENSIONS, TERMS
from app.numerics.arrays import Doubles, Rows, kernel

SAMPLE_SIZE, LEAST_SAMPLE = 2_000, 30  # projects
QUANTILES = 0.75, 0.97  # of their likeness to the rest: the usual one, and the most that is plausible
LEAST_LIKENESS = 1e-5
LEAST_REACH, MOST_REACH = 0.01, 10_000.0


@kernel()
def _likeness(table: Rows, owners: Rows, sample: Rows, sample_owners: Rows, shares: Doubles) -> Doubles:
    """Each project's mean squared cosine with those of the sample that have another owner."""
    out, products = np.zeros(len(table)), np.zeros(len(shares), np.int32)
    for at in range(len(table)):
        add_products(sample, table[at, TERMS:], products)
        for slot in range(len(shares)):
            out[at] += shares[slot] * (sample_owners[slot] != owners[at]) * float(products[slot]) ** 2
            products[slot] = 0
        out[at] /= FULL_WEIGHT**4
    return out


def _owners(projects: Projects, rows: Rows) -> Rows:
    """Its creator, or else the project itself. A sequel may be like its creator's earlier campaigns."""
    return np.where(projects.creator[rows] >= 0, projects.creator[rows], -1 - rows).astype(np.int32)


@dataclass(frozen=True)
class Reach:
    """With no arguments, every text has the usual reach."""

    sample: Rows = field(default_factory=empty_segment)
    owners: Rows = field(default_factory=lambda: np.zeros(0, np.int32))
    shares: Doubles = field(default_factory=lambda: np.zeros(0))  # of the backers that each stands for
    usual: float = 0.0  # likeness to the sample; 0: there were too few projects to tell
    plausible: float = 0.0
    mean_taste: Doubles = field(default_factory=lambda: np.zeros(TASTE_DIMENSIONS))  # over the pledges

    def as_candidates(self, table: Rows, projects: Projects, project_rows: Rows) -> Rows:
        """A copy that is ready to be indexed."""
        table, (reach, excess) = table.copy(), np.ones((2, len(table)))
        if self.usual:
            likeness = _likeness(
                table, _owners(projects, project_rows), self.sample, self.owners, self.shares
            )
            reach, excess = likeness / self.usual, np.maximum(likeness / self.plausible, 1.0)
        reach, tastes = (reach * excess).clip(LEAST_REACH, MOST_REACH), layout.taste_of(table)
        tastes[:] = np.rint(tastes / excess[:, None] ** 2)
        table[:, layout.IS_INDEXED] = 1
        table[:, layout.REACH] = np.rint(reach * FULL_FRACTION) * (table[:, TERMS] != 0)
        table[:, layout.BIAS] = np.rint(
            (tastes * self.mean_taste).sum(axis=1) * FULL_FRACTION / FULL_COORDINATE
        )
        return table


def _sample(mass: Doubles) -> tuple[Rows, Doubles]:
    """Systematic sampling, so that every popular project is in it. With each one's share."""
    if np.count_nonzero(mass) <= SAMPLE_SIZE:
        rows = np.flatnonzero(mass)
        return rows.astype(np.int32), mass[rows] / mass[rows].sum()
    points = (np.arange(SAMPLE_SIZE) + 0.5) * (mass.sum() / SAMPLE_SIZE)
    rows, counts = np.unique(np.searchsorted(np.cumsum(mass), points), return_counts=True)
    return rows.astype(np.int32), counts / SAMPLE_SIZE


def fit_reach(table: Rows, projects: Projects, backed: Edges) -> Reach:
    """Each backer has one list, so each has one vote, shared among their projects."""
    sizes = np.diff(backed.indptr)
    votes = np.bincount(backed.project_rows, np.repeat(1 / np.maximum(sizes, 1), sizes), len(table))
    has_content = layout.has_content(table)
    pledges = np.bincount(backed.project_rows, minlength=len(table)) * has_content
    mean_taste = (
        np.einsum("p,pd->d", pledges, layout.taste_of(table)) / FULL_COORDINATE / max(pledges.sum(), 1)
    )
    rows, shares = _sample(np.where(has_content, votes, 0.0))
    theirs = table[rows]
    sample = segment_of(rows, theirs, np.arange(len(rows), dtype=np.int32))
    reach = Reach(sample, _owners(projects, rows), shares, mean_taste=mean_taste)
    if (has_words := theirs[:, TERMS] != 0).sum() < LEAST_SAMPLE:
        return reach
    likeness = _likeness(theirs[has_words], reach.owners[has_words], sample, reach.owners, shares)
    usual, plausible = np.maximum(np.quantile(likeness, QUANTILES), LEAST_LIKENESS).tolist()
    return replace(reach, usual=usual, plausible=plausible)
