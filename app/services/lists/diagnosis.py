"""Why a backer did or did not get a project."""

from typing import Literal, NamedTuple

import numpy as np

from app.domain.options import Filters
from app.models.scoring import Reason
from app.services.lists.asking import Scored, project_row
from app.services.lists.cutting import rerank
from app.services.view.histories import NO_ROWS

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
    view, frame, now = scored.at
    row, projects, person = (
        project_row(scored.at, project_id),
        frame.board.projects,
        view.people.person(backer_id, frame),
    )
    listing = rerank(scored, frame.layout.ids, Filters())
    ids = listing.project_ids()
    found = Diagnosis([], backer_id in view.people.opted_out, len(person.backed_rows), len(ids))
    if project_id in ids:
        at = ids.index(project_id)
        one = listing._replace(positions=listing.positions[at : at + 1], placed=int(at < listing.placed))
        return found._replace(
            rank=at + 1, score=listing.scores[at], source=listing.sources()[at], reasons=one.reasons()[0]
        )
    live = projects.closes[row] > -np.inf and projects.opens[row] < np.inf
    checks: dict[Obstacle, object] = {
        "not_live": not live,
        "not_launched": live and now < projects.opens[row],
        "past_deadline": live and projects.closes[row] <= now,
        "already_backed": row in person.backed_rows,
        "own_project": person.creator >= 0 and person.creator == projects.creator[row],
        "dismissed": row in view.people.dismissed.get(backer_id, NO_ROWS),
    }
    return found._replace(obstacles=[obstacle for obstacle, applies in checks.items() if applies])
