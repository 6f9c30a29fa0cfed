"""The open campaigns most like a project."""

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Projects
from app.models.personalrank.walk import WalkMatrix
from app.models.ranker.neighbours import OVERLAP, neighbour_votes, neighbourhood_of
from app.models.scorer import Reason, ReasonKind
from app.models.text.similarity import to_candidates
from app.numerics.arrays import UNKNOWN, Floats, Rows

METADATA_WEIGHTS: dict[ReasonKind, float] = {"creator": 0.3, "category": 0.25, "place": 0.1}
TEXT_WEIGHT, CLOSE_COSINE = 0.7, 0.25  # the nearest text gets the whole weight, if it is that close
MOMENTUM_WEIGHT = 0.05  # enough to break ties, not enough to make a hit anyone's neighbour
MIN_PRIOR_BACKERS = 5.0
PSEUDO_VOTES = 20.0  # with this many, the latest visits weigh half as much as the fitted walk


def shared_metadata(projects: Projects, project_row: int, others: Rows | slice) -> dict[ReasonKind, Floats]:
    """What the other projects share with this one in their metadata."""
    columns = projects.creator, projects.category, projects.location
    return {
        kind: ((codes[others] == codes[project_row]) & (codes[project_row] != UNKNOWN)) * np.float32(weight)
        for (kind, weight), codes in zip(METADATA_WEIGHTS.items(), columns, strict=True)
    }


def _recent_shares(candidates: Candidates, project_row: int) -> Floats:
    """Of what its latest backers also chose. They sum to less than 1, the fewer such choices there are."""
    history, scratch = (
        (np.array([project_row], np.int32), np.full(1, np.nan)),
        np.zeros(len(candidates), np.int32),
    )
    indices, votes = neighbour_votes(
        neighbourhood_of(candidates.visits), *history, candidates.now, candidates.index_of, scratch
    )
    shares = np.zeros(len(candidates), np.float32)
    shares[indices] = votes[:, OVERLAP] / (votes[:, OVERLAP].sum() + PSEUDO_VOTES)
    return shares


class SimilarProjects:
    """The similarity of each candidate to one project. A score of 0 means nothing in common."""

    def __init__(self, walk: WalkMatrix | None, candidates: Candidates, project_row: int) -> None:
        self._project_row = project_row
        self._parts = shared_metadata(candidates.projects, project_row, candidates.project_rows)
        is_other = (candidates.project_rows != project_row) & candidates.is_open
        if (cosines := to_candidates(candidates, project_row) * is_other).any():
            self._parts["text"] = cosines * np.float32(TEXT_WEIGHT / max(cosines.max(), CLOSE_COSINE))
        visits = np.zeros(len(candidates), np.float32)
        if walk is not None:
            walk.add_rows(np.array([project_row], np.int32), np.ones(1, np.float32), visits)
        visits[~is_other] = 0.0
        visits = (
            visits / max(visits.sum(), 1e-30) + _recent_shares(candidates, project_row) * candidates.is_open
        )
        if visits.any():
            # A walk visits every project in proportion to its backers, so only visits per backer show
            # similarity. The prior keeps a project with one or two backers from looking like everything.
            prior = max(candidates.backers[candidates.is_open].mean() / 4, MIN_PRIOR_BACKERS)
            lift = visits / (candidates.backers + prior)
            self._parts["backed"] = (lift / lift.max()).astype(np.float32)
        similarity = sum(self._parts.values(), np.zeros(len(candidates), np.float32))
        momentum = MOMENTUM_WEIGHT * candidates.psi / candidates.psi.max(initial=1e-30)
        self._parts["momentum"] = ((similarity > 0) * momentum).astype(np.float32)
        self.scores: Floats = similarity + self._parts["momentum"]

    def reasons(self, indices: Rows) -> list[list[Reason]]:
        def reasons_for(index: int) -> list[Reason]:
            found = (
                Reason(kind, float(part[index]), self._project_row if kind == "backed" else UNKNOWN)
                for kind, part in self._parts.items()
                if part[index] > 0
            )
            return sorted(found, key=lambda reason: -reason.weight)

        return [reasons_for(index) for index in indices]
