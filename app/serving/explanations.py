"""Why a caller did or did not get a project."""

from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from app.domain.schedule import NotOpen, why_not_open
from app.models.scorer import Reason
from app.serving.history_store import NO_ROWS
from app.serving.plans import Plan
from app.serving.postprocess import rerank
from app.serving.scoring import project_row
from app.serving.view import RequestContext

Obstacle = Literal[NotOpen, "filtered", "already_backed", "own_project", "dismissed"]
DropReason = Literal["unknown", Obstacle, "excluded_for_group"]


class Obstacles:
    """Names what keeps a project out of a list. The list itself decides what is in it."""

    def __init__(self, context: RequestContext, plan: Plan[Any]) -> None:
        view, state, now = self._context = context
        filters, backer_id = plan.options, plan.caller.backer_id
        clauses = (*(plan.shelf.all_clauses if plan.shelf else ()), *filters.clauses)
        self._masks = [(clause.label, state.columns.mask((clause,), now)) for clause in clauses]
        self._excluded = set(filters.exclude)
        self._backed: Collection[int] = ()
        self._dismissed: Collection[int] = ()
        self._creator = -1
        if backer_id is not None:
            profile = view.backer_store.profile(backer_id, state)
            self._backed, self._creator = set(profile.backed_rows.tolist()), profile.creator
            self._dismissed = set(view.backer_store.dismissed.get(backer_id, NO_ROWS).tolist())

    def filters(self, project_id: str, row: int) -> list[str]:
        """Those that reject it. Clauses are tested only on candidates."""
        index = self._context.state.selector.index_of[row]
        unmet = [label for label, mask in self._masks if index >= 0 and not mask[index]]
        return [*unmet, "exclude"] if project_id in self._excluded else unmet

    def of(self, project_id: str, row: int) -> Iterator[Obstacle]:
        """Those that hold for everyone come first."""
        projects = self._context.state.candidates.projects
        yield from why_not_open(projects.opens[row], projects.closes[row], self._context.now)
        if self.filters(project_id, row):
            yield "filtered"
        if row in self._backed:
            yield "already_backed"
        if self._creator >= 0 and self._creator == projects.creator[row]:
            yield "own_project"
        if row in self._dismissed:
            yield "dismissed"


class Dropped(NamedTuple):
    project_id: str
    reason: DropReason
    filter: str | None = None


def why_dropped(context: RequestContext, project_ids: Collection[str], plan: Plan[Any]) -> list[Dropped]:
    """For the ids that a rerank left out. With no backer, it was for a group.

    Each gets only its first obstacle, so the answer tells no more of anyone's history than the gap does.
    """
    obstacles, known = Obstacles(context, plan), len(context.state.candidates.projects)
    # A backer's obstacle is missing only if a write removed it during this request.
    otherwise: DropReason = "excluded_for_group" if plan.caller.backer_id is None else "already_backed"

    def explain(project_id: str) -> Dropped:
        row = context.view.catalogue.ids.row(project_id)
        if not 0 <= row < known or project_id in context.view.deleted_projects:
            return Dropped(project_id, "unknown")
        reason = next(obstacles.of(project_id, row), otherwise)
        return Dropped(
            project_id, reason, obstacles.filters(project_id, row)[0] if reason == "filtered" else None
        )

    return list(map(explain, project_ids))


class Diagnosis(NamedTuple):
    obstacles: list[Obstacle]
    filters: list[str]
    opted_out: bool
    history: int
    candidates: int
    rank: int | None = None
    score: float | None = None
    source: str | None = None
    reasons: list[Reason] | None = None


def diagnose(context: RequestContext, plan: Plan[Any], project_id: str) -> Diagnosis:
    """The rank comes from the real list. The obstacles only name why a project is missing from it."""
    (view, state, _), backer_id = context, plan.caller.backer_id or ""
    row, profile = project_row(context, project_id), view.backer_store.profile(backer_id, state)
    ranked, opted_out = (
        rerank(plan.score(context), None, plan.options, plan.shelf),
        view.backer_store.opted_out,
    )
    found = Diagnosis([], [], backer_id in opted_out, len(profile.backed_rows), len(ranked.indices))
    if len(places := np.flatnonzero(ranked.indices == state.selector.index_of[row])):
        at = int(places[0])
        one = ranked._replace(indices=ranked.indices[at : at + 1], by_model=ranked.by_model[at : at + 1])
        score, source = ranked.scores[at], one.sources()[0]
        return found._replace(rank=at + 1, score=score, source=source, reasons=one.reasons()[0])
    obstacles = Obstacles(context, plan)
    return found._replace(
        obstacles=list(obstacles.of(project_id, row)), filters=obstacles.filters(project_id, row)
    )
