"""The open campaigns most like a project."""

from typing import NamedTuple
from weakref import ref

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Projects
from app.models.personalrank.walk import WalkMatrix
from app.models.ranker.neighbours import OVERLAP, neighbour_votes, neighbourhood_of
from app.models.scorer import Reason, ReasonKind
from app.models.text.similarity import to_candidates
from app.numerics.arrays import UNKNOWN, Floats, Offsets, Rows

METADATA_WEIGHTS: dict[ReasonKind, float] = {"creator": 0.3, "category": 0.25, "place": 0.1}
TEXT_WEIGHT, CLOSE_COSINE = 0.7, 0.25  # the nearest text gets the whole weight, if it is that close
MOMENTUM_WEIGHT = 0.05  # enough to break ties, not enough to make a hit anyone's neighbour
MIN_PRIOR_BACKERS = 5.0
PSEUDO_VOTES = 20.0  # with this many, the latest visits weigh half as much as the fitted walk


def _codes(projects: Projects) -> tuple[Rows, Rows, Rows]:
    return projects.creator, projects.category, projects.location


def shared_metadata(projects: Projects, project_row: int, others: Rows | slice) -> dict[ReasonKind, Floats]:
    """What the other projects share with this one in their metadata."""
    return {
        kind: ((codes[others] == codes[project_row]) & (codes[project_row] != UNKNOWN)) * np.float32(weight)
        for (kind, weight), codes in zip(METADATA_WEIGHTS.items(), _codes(projects), strict=True)
    }


class _Columns(NamedTuple):
    """What all projects' lists need of one state of the candidates."""

    codes: list[Rows]  # in the order of `METADATA_WEIGHTS`
    closed: Offsets
    backers: Floats  # with a prior, which keeps a project with one or two from looking like everything
    momentum: Floats


_latest: tuple[ref[Candidates], _Columns] | None = None


def _columns_of(candidates: Candidates) -> _Columns:
    global _latest
    if (latest := _latest) is None or latest[0]() is not candidates:
        is_open, backers, psi = candidates.is_open, candidates.backers, candidates.psi
        prior = max(backers[is_open].sum() / max(is_open.sum(), 1) / 4, MIN_PRIOR_BACKERS)
        columns = _Columns(
            [codes[candidates.project_rows] for codes in _codes(candidates.projects)],
            np.flatnonzero(~is_open),
            (backers + prior).astype(np.float32),
            (MOMENTUM_WEIGHT * psi / psi.max(initial=1e-30)).astype(np.float32),
        )
        _latest = latest = ref(candidates), columns
    return latest[1]


def _visits(walk: WalkMatrix | None, candidates: Candidates, history: Rows, left_out: Offsets) -> Floats:
    """The walk's shares, and those of what the latest backers also chose, which sum to less when few."""
    visits, scratch = np.zeros(len(candidates), np.float32), np.zeros(len(candidates), np.int32)
    if walk is not None:
        walk.add_rows(history, np.ones(1, np.float32), visits)
    visits[left_out] = 0.0
    visits /= max(visits.sum(), 1e-30)
    neighbourhood, times = neighbourhood_of(candidates.visits), np.full(1, np.nan)
    indices, votes = neighbour_votes(
        neighbourhood, history, times, candidates.now, candidates.index_of, scratch
    )
    visits[indices] += votes[:, OVERLAP] / (votes[:, OVERLAP].sum() + PSEUDO_VOTES)
    visits[left_out] = 0.0
    return visits


class SimilarProjects:
    """The similarity of each candidate to one project. A score of 0 means nothing in common."""

    def __init__(self, walk: WalkMatrix | None, candidates: Candidates, project_row: int) -> None:
        self._candidates, self._project_row = candidates, project_row
        columns, own = _columns_of(candidates), candidates.index_of[project_row : project_row + 1]
        left_out, text = (
            np.concatenate((columns.closed, own[own >= 0]), dtype=np.int64),
            to_candidates(candidates, project_row),
        )
        text[left_out] = 0.0
        text *= np.float32(TEXT_WEIGHT / max(text.max(initial=0.0), CLOSE_COSINE))
        # A walk visits every project in proportion to its backers, so only visits per backer show similarity.
        backed = _visits(walk, candidates, np.array([project_row], np.int32), left_out)
        backed /= columns.backers
        backed /= max(backed.max(initial=0.0), 1e-30)
        self.scores: Floats = text + backed
        by_kind = zip(columns.codes, _codes(candidates.projects), METADATA_WEIGHTS.values(), strict=True)
        for theirs, codes, weight in by_kind:
            if (code := codes[project_row]) != UNKNOWN:
                self.scores += (theirs == code) * np.float32(weight)
        self.scores += columns.momentum * (self.scores > 0)
        self._text, self._backed, self._momentum = text, backed, columns.momentum

    def reasons(self, indices: Rows) -> list[list[Reason]]:
        rows = self._candidates.project_rows[indices]
        parts = shared_metadata(self._candidates.projects, self._project_row, rows)
        parts |= {"text": self._text[indices], "backed": self._backed[indices]}
        parts["momentum"] = (self.scores[indices] > 0) * self._momentum[indices]

        def reasons_for(at: int) -> list[Reason]:
            found = (
                Reason(kind, float(part[at]), self._project_row if kind == "backed" else UNKNOWN)
                for kind, part in parts.items()
                if part[at] > 0
            )
            return sorted(found, key=lambda reason: -reason.weight)

        return list(map(reasons_for, range(len(indices))))
