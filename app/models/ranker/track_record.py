"""How many backers a campaign's category, creator and place usually bring. Its words have no part in this."""

from dataclasses import dataclass, field

import numpy as np

from app.data.dataset import Dataset, Projects
from app.numerics.arrays import Doubles, Rows

PSEUDO_PROJECTS, SWEEPS = 3.0, 4


def _codes(projects: Projects, rows: Rows) -> tuple[Rows, ...]:
    return tuple(codes[rows] for codes in (projects.category, projects.creator, projects.location))


@dataclass(frozen=True)
class TrackRecord:
    """A ridge regression of the log of a project's backers. With no arguments, it gives zeros."""

    # (3, codes + 2): the first and the last are 0, for no code and for one that is newer than the fit.
    effects: Doubles = field(default_factory=lambda: np.zeros((3, 1)))

    def of(self, projects: Projects, rows: Rows) -> Doubles:
        """Over the mean project."""
        pairs = zip(self.effects, _codes(projects, rows), strict=True)
        return np.asarray(sum(effects.take(codes + 1, mode="clip") for effects, codes in pairs))


def fit_track_record(dataset: Dataset) -> TrackRecord:
    """By backfitting, on the projects that have a backer. Having a code is worth nothing by itself."""
    backers = np.bincount(dataset.backed.project_rows)
    if not len(rows := np.flatnonzero(backers).astype(np.int32)):
        return TrackRecord()
    columns, rest = np.array(_codes(dataset.projects, rows)) + 1, np.log1p(backers[rows])
    effects, rest = np.zeros((len(columns), columns.max() + 2)), rest - rest.mean()
    for _ in range(SWEEPS):
        for theirs, codes in zip(effects, columns, strict=True):
            if (coded := codes > 0).any():
                rest += theirs[codes]
                sums = np.bincount(codes[coded], rest[coded] - rest[coded].mean(), len(theirs))
                theirs[:] = sums / (np.bincount(codes, minlength=len(theirs)) + PSEUDO_PROJECTS)
                rest -= theirs[codes]
    return TrackRecord(effects)
