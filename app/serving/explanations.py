"""Why a backer did or did not get a project."""

from typing import Literal, NamedTuple

from app.domain.options import Filters
from app.domain.schedule import NotOpen, why_not_open
from app.models.scorer import Reason
from app.serving.history_store import NO_ROWS
from app.serving.postprocess import rerank
from app.serving.scoring import Scored, project_row

Obstacle = Literal[NotOpen, "already_backed", "own_project", "dismissed"]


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
    row, projects = project_row(scored.context, project_id), state.candidates.projects
    profile = view.backer_store.profile(backer_id, state)
    ranked = rerank(scored, state.index.ids, Filters())
    ids = ranked.project_ids()
    found = Diagnosis([], backer_id in view.backer_store.opted_out, len(profile.backed_rows), len(ids))
    if project_id in ids:
        at = ids.index(project_id)
        one = ranked._replace(indices=ranked.indices[at : at + 1], placed=int(at < ranked.placed))
        score, source = ranked.scores[at], ranked.sources()[at]
        return found._replace(rank=at + 1, score=score, source=source, reasons=one.reasons()[0])
    checks: dict[Obstacle, object] = {
        "already_backed": row in profile.backed_rows,
        "own_project": profile.creator >= 0 and profile.creator == projects.creator[row],
        "dismissed": row in view.backer_store.dismissed.get(backer_id, NO_ROWS),
    }
    closed = why_not_open(projects.opens[row], projects.closes[row], now)
    return found._replace(obstacles=[*closed, *(name for name, applies in checks.items() if applies)])
