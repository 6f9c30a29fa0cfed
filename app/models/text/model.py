"""The text model: all that it takes to encode a project on arrival, and the index of the fitted ones."""

from dataclasses import dataclass, field, replace

import numpy as np

from app.data.dataset import Dataset, Projects
from app.data.text import table as layout
from app.data.text.encoder import TextEncoder
from app.data.text.index import SLOT_ROWS, TextIndex, add_products, empty_segment, part, segment_of
from app.data.text.table import FULL_COORDINATE, FULL_FRACTION, FULL_WEIGHT, TASTE_DIMENSIONS, TERMS
from app.models.text.taste import Taste, fit_taste
from app.numerics.arrays import Doubles, Rows, kernel

SAMPLE_SIZE, LEAST_SAMPLE = 2_000, 30  # projects that stand for the platform's pledges
USUAL_QUANTILE = 0.75  # of the projects' likeness to that sample
MOST_REACH = 10_000.0
ROWS_AT_ONCE = 10_000


@kernel()
def _likeness(table: Rows, project_rows: Rows, sample: Rows, shares: Doubles) -> Doubles:
    """Each project's mean squared cosine with the others of the sample."""
    out, products, sampled = np.zeros(len(table)), np.zeros(len(shares), np.int32), part(sample, SLOT_ROWS)
    for at in range(len(table)):
        add_products(sample, table[at, TERMS:], products)
        for slot in range(len(shares)):
            out[at] += shares[slot] * (sampled[slot] != project_rows[at]) * float(products[slot]) ** 2
            products[slot] = 0
        out[at] /= FULL_WEIGHT**4
    return out


@dataclass(frozen=True)
class TextModel:
    """With no arguments, what serves before any training, or after one that met no text."""

    encoder: TextEncoder = field(default_factory=TextEncoder)
    taste: Taste = field(default_factory=Taste)
    mean_taste: Doubles = field(default_factory=lambda: np.zeros(TASTE_DIMENSIONS))  # over the pledges
    sample: Rows = field(default_factory=empty_segment)
    shares: Doubles = field(default_factory=lambda: np.zeros(0))  # of the pledges, for each of the sample
    usual: float = 0.0  # likeness to the sample; 0: there were too few pledges to tell
    segment: Rows = field(default_factory=empty_segment)

    @property
    def index(self) -> TextIndex:
        return self.segment, (nothing := empty_segment()), nothing

    def put_taste(self, table: Rows, projects: Projects, project_rows: Rows) -> None:
        for first in range(0, len(table), ROWS_AT_ONCE):
            some = slice(first, first + ROWS_AT_ONCE)
            vectors = self.taste.vectors(table[some], projects, project_rows[some])
            layout.taste_of(table)[some] = np.rint(vectors * FULL_COORDINATE)

    def as_candidates(self, table: Rows, project_rows: Rows) -> Rows:
        """A copy with what keeps a text from being worth anything over the pledges as a whole."""
        table, reach = table.copy(), np.ones(len(table))
        if self.usual:
            reach = _likeness(table, project_rows, self.sample, self.shares) / self.usual
        table[:, layout.IS_INDEXED] = 1
        table[:, layout.REACH] = np.rint(reach.clip(0.01, MOST_REACH) * FULL_FRACTION) * (
            table[:, TERMS] != 0
        )
        bias = (layout.taste_of(table) * self.mean_taste).sum(axis=1) / FULL_COORDINATE
        table[:, layout.BIAS] = np.rint(bias * FULL_FRACTION)
        return table


def _sample(backers: Doubles) -> tuple[Rows, Doubles]:
    """Systematic sampling by backers, so that every popular project is in it. With each one's share."""
    if np.count_nonzero(backers) <= SAMPLE_SIZE:
        rows = np.flatnonzero(backers)
        return rows.astype(np.int32), backers[rows] / max(backers.sum(), 1.0)
    points = (np.arange(SAMPLE_SIZE) + 0.5) * (backers.sum() / SAMPLE_SIZE)
    rows, counts = np.unique(np.searchsorted(np.cumsum(backers), points), return_counts=True)
    return rows.astype(np.int32), counts / SAMPLE_SIZE


def fit_text(dataset: Dataset, column_rows: Rows) -> TextModel:
    """`column_rows` are the candidates'."""
    if dataset.texts is None:
        return TextModel()
    encoder, table, projects = dataset.texts.encoder, dataset.texts.table.copy(), dataset.projects
    every, edges = np.arange(len(table), dtype=np.int32), dataset.backed
    backers = np.bincount(edges.project_rows, minlength=len(table)) * layout.has_content(table).astype(float)
    model = TextModel(encoder, fit_taste(table, projects, edges, backers, len(encoder.centre)))
    model.put_taste(table, projects, every)
    rows, shares = _sample(backers)
    model = replace(model, mean_taste=shares @ layout.taste_of(table)[rows] / FULL_COORDINATE)
    if len(with_words := rows[table[rows, TERMS] != 0]) >= LEAST_SAMPLE:
        sample = segment_of(rows, table[rows], np.arange(len(rows), dtype=np.int32))
        usual = np.quantile(_likeness(table[with_words], with_words, sample, shares), USUAL_QUANTILE)
        model = replace(model, sample=sample, shares=shares, usual=float(usual))
    table[column_rows] = model.as_candidates(table[column_rows], column_rows)
    return replace(model, segment=segment_of(every, table, column_rows))
