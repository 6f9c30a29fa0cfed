"""Why a backer did or did not get a project."""

from typing import Literal, NamedTuple

import numpy as np

from app.domain.options import Filters
from app.models.scorer import Reason
from app.serving.history_store import NO_ROWS
from app.serving.postprocess import rerank
from app.serving.scoring import Scored, project_row

Obstacle = Literal["not_live", "not_launched", "past_deadline", "already_backed", "own_project", "dismissed"]


class Diagnosis(NamedTuple):
    obstacles: list[Obstacle]
    opted_out: bool
    history: int
    candidates: int
    rank: int | None = None
    score: float | None = None
    source: str | None = None
    reasons: list[Reason] | None = None


def diagnose(scored: Scored, backer_id: str, project_id: str) -> Diagnosis:
    """The rank comes from the real list. The obstacles only name why a project is missing from it."""
    view, state, now = scored.context
    row, projects, profile = (
        project_row(scored.context, project_id),
        state.candidates.projects,
        view.backer_store.profile(backer_id, state),
    )
    ranked = rerank(scored, state.index.ids, Filters())
    ids = ranked.project_ids()
    found = Diagnosis([], backer_id in view.backer_store.opted_out, len(profile.backed_rows), len(ids))
    if project_id in ids:
        at = ids.index(project_id)
        one = ranked._replace(indices=ranked.indices[at : at + 1], placed=int(at < ranked.placed))
        return found._replace(
            rank=at + 1, score=ranked.scores[at], source=ranked.sources()[at], reasons=one.reasons()[0]
        )
    live = projects.closes[row] > -np.inf and projects.opens[row] < np.inf
    checks: dict[Obstacle, object] = {
        "not_live": not live,
        "not_launched": live and now < projects.opens[row],
        "past_deadline": live and projects.closes[row] <= now,
        "already_backed": row in profile.backed_rows,
        "own_project": profile.creator >= 0 and profile.creator == projects.creator[row],
        "dismissed": row in view.backer_store.dismissed.get(backer_id, NO_ROWS),
    }
    return found._replace(obstacles=[obstacle for obstacle, applies in checks.items() if applies])
