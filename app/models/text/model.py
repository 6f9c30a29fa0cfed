"""The text model: all that it takes to encode a project on arrival, and the index of the fitted ones."""

from dataclasses import dataclass, field, replace

import numpy as np

from app.data.dataset import Dataset, Projects
from app.data.text import table as layout
from app.data.text.encoder import TextEncoder
from app.data.text.index import TextIndex, empty_segment, segment_of
from app.data.text.table import FULL_COORDINATE
from app.models.text.matching import tabulated
from app.models.text.reach import Reach, fit_reach
from app.models.text.taste import Taste, fit_taste
from app.numerics.arrays import Rows

ROWS_AT_ONCE = 2_000


@dataclass(frozen=True)
class TextModel:
    """With no arguments, what serves before any training, or after one that met no text."""

    encoder: TextEncoder = field(default_factory=TextEncoder)
    taste: Taste = field(default_factory=Taste)
    reach: Reach = field(default_factory=Reach)
    segment: Rows = field(default_factory=empty_segment)

    @property
    def index(self) -> TextIndex:
        return self.segment, (nothing := empty_segment()), nothing

    def for_serving(self) -> "TextModel":
        """It gives the same matches, quicker and from a larger array."""
        return replace(self, segment=tabulated(self.segment))

    def put_taste(self, table: Rows, projects: Projects, project_rows: Rows) -> None:
        for first in range(0, len(table), ROWS_AT_ONCE):
            some = slice(first, first + ROWS_AT_ONCE)
            vectors = self.taste.vectors(table[some], projects, project_rows[some])
            layout.taste_of(table)[some] = np.rint(vectors * FULL_COORDINATE)


def fit_text(dataset: Dataset, column_rows: Rows) -> TextModel:
    """`column_rows` are the candidates'."""
    if dataset.texts is None:
        return TextModel()
    encoder, table, projects = dataset.texts.encoder, dataset.texts.table.copy(), dataset.projects
    every = np.arange(len(table), dtype=np.int32)
    model = TextModel(encoder, fit_taste(table, projects, dataset.backed, len(encoder.centre)))
    model.put_taste(table, projects, every)
    reach = fit_reach(table, projects, dataset.backed)
    for rows in np.array_split(column_rows, len(column_rows) // ROWS_AT_ONCE + 1):
        table[rows] = reach.as_candidates(table[rows], projects, rows)
    return replace(model, reach=reach, segment=segment_of(every, table, column_rows))
