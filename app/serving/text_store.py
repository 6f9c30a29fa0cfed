"""A view's text index: the snapshot's, and the projects whose text was written since."""

from collections.abc import Iterable, Sequence, Set

import numpy as np

from app.data.dataset import Projects
from app.data.text import table as layout
from app.data.text.index import TextIndex, contents, empty_segment, entry_of, segment_of
from app.data.text.tokenizer import ProjectText
from app.models.text.model import TextModel
from app.numerics.arrays import Rows

MOST_RECENT = 128  # projects in the segment that a write rebuilds; more are merged into the older one


def _merged(*parts: tuple[Rows, Rows]) -> Rows:
    """One segment of these rows and tables. Of two entries for a project the later wins."""
    rows, table = (np.concatenate(arrays[::-1]) for arrays in zip(*parts, strict=True))
    rows, latest = np.unique(rows, return_index=True)
    return segment_of(rows, table[latest], np.flatnonzero(table[latest, layout.IS_INDEXED]).astype(np.int32))


class TextStore:
    """One thread at a time changes it. Each `index` is immutable."""

    def __init__(self, model: TextModel, fitted_rows: Rows) -> None:
        self._model, self._fitted = model, frozenset(fitted_rows.tolist())
        self.index: TextIndex = model.index
        self.skipped: Set[int] = frozenset()  # project rows whose text is not worth reading

    def put(
        self, projects: Projects, project_rows: Sequence[int], batches: Iterable[list[ProjectText]]
    ) -> None:
        """`batches` have the texts of these rows in turn, and `projects` their other fields."""
        changes, done = [], 0
        for texts in batches:
            rows = np.array(project_rows[done : done + len(texts)], np.int32)
            table, done = self._encode(projects, rows, texts), done + len(texts)
            # Most writes to a project are about its money or its state.
            changed = [at for at, row in enumerate(rows.tolist()) if self._differs(row, table[at])]
            changes += [(rows[changed], table[changed])] if changed else []
        if changes:
            fitted, older, recent = self.index
            if len(contents(recent)[0]) + sum(len(rows) for rows, _ in changes) > MOST_RECENT:
                self.index = fitted, _merged(contents(older), contents(recent), *changes), empty_segment()
            else:
                self.index = fitted, older, _merged(contents(recent), *changes)

    def _encode(self, projects: Projects, rows: Rows, texts: list[ProjectText]) -> Rows:
        table = self._model.encoder.encode(texts)
        self._model.put_taste(table, projects, rows)
        is_live = (projects.closes[rows] > -np.inf) | [row in self._fitted for row in rows.tolist()]
        table[is_live] = self._model.reach.as_candidates(table[is_live], projects, rows[is_live])
        return table

    def _differs(self, row: int, entry: Rows) -> bool:
        if len(stored := entry_of(self.index, row)):
            return not np.array_equal(stored, entry)
        return bool(layout.has_content(entry[None])[0])
