"""Campaigns' live status, and finding campaigns."""

from functools import partial
from typing import Annotated, Self

from fastapi import Query
from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from app.api.dependencies import READ, StateDep, UpdaterDep
from app.api.routing import new_router
from app.api.schemas.ids import ProjectId
from app.api.schemas.requests import example
from app.domain.options import MAX_LIMIT
from app.domain.rows import ProjectRow
from app.domain.status import Status
from app.domain.values import Id, StoredTime
from app.serving import campaigns
from app.serving.campaigns import Direction, Order, Phase, live_status
from app.serving.updater import ViewUpdater

router = new_router("Campaigns")


class Momentum(BaseModel):
    """Recent backers. Each one's weight halves with every half-life since their first pledge."""

    six_hours: float
    day: float
    week: float


class StatusPoint(BaseModel):
    sigma: float = Field(
        description="A score for its funding state: (floor + funding term) (1 - penalty x sold_out).",
        examples=[0.9],
    )
    funded: float | None = Field(description="pledged/goal; null with no goal.", examples=[0.4])
    pledged: str = Field(description="In the project's currency.", examples=["4800"])
    currency: str | None = Field(description="The project's, or else that of most of its pledges.")
    left_out: dict[str, str] = Field(
        description="Money in other currencies that came with no `converted_amount`.",
        examples=[{"JPY": "900"}],
    )
    sold_out: float = Field(description="The share of limited reward tiers that are gone.")
    backers: int
    momentum: Momentum
    as_of: StoredTime

    @classmethod
    def of(cls, status: Status, **more: object) -> Self:
        momentum = dict(zip(Momentum.model_fields, status.momentum, strict=True))
        return cls.model_validate(vars(status) | {"momentum": momentum} | more)


class ProjectStatus(StatusPoint):
    project_id: str
    open: bool


class StatusHistory(BaseModel):
    project_id: str
    points: list[StatusPoint] = Field(description="Oldest first; thinned to at most 200.")


class ProjectIds(BaseModel):
    model_config = example(project_ids=["p1", "p2"])

    project_ids: list[Id] = Field(max_length=MAX_LIMIT)


class Statuses(BaseModel):
    items: list[ProjectStatus]
    missing: list[str] = Field(description="Unknown, not open, or too new to have a status.")


class Campaign(BaseModel):
    id: str
    title: str | None
    category: str | None
    location: str | None
    goal: str | None
    currency: str | None
    state: str
    launched_at: StoredTime | None
    deadline: StoredTime | None
    status: StatusPoint | None = Field(description="Null unless it is open.")
    probability: float | None = Field(description="Of reaching the goal. Null with no forecast.")


class Campaigns(BaseModel):
    items: list[Campaign]
    total: int


class Search(BaseModel, extra="forbid"):
    q: str = Field(
        "",
        max_length=200,
        description="Words to find in the id, title, category or place, in any case and accents.",
    )
    phase: Phase = Field("open", description="`ended` includes canceled and suspended. Drafts are in none.")
    order: Order | SkipJsonSchema[None] = Field(
        None,
        description="Left out: `momentum` for open campaigns, and `deadline` for the others, "
        "which take only that and `goal`.",
    )
    direction: Direction | SkipJsonSchema[None] = Field(
        None, description="Left out: the largest first, but for `deadline` the nearest to now."
    )
    limit: int = Field(25, ge=1, le=MAX_LIMIT)
    offset: int = Field(0, ge=0, le=10**9)


@router.get("/v1/projects/{project_id}/status", dependencies=[READ])
async def get_status(state: StateDep, project_id: ProjectId) -> ProjectStatus:
    """Sigma and its parts: from the latest status update, or counted now for a project that was not in it."""
    deployment = state.updater.deployment
    is_open, status = True, live_status(state.updater.view, project_id, deployment.clock())
    if status is None:
        is_open, status = await state.run_sql(partial(campaigns.counted_status, deployment, project_id))
    return ProjectStatus.of(status, project_id=project_id, open=is_open)


@router.get("/v1/projects/{project_id}/status/history", dependencies=[READ])
def get_status_history(updater: UpdaterDep, project_id: ProjectId) -> StatusHistory:
    """The funding curve: the status at the launch, and after each pledge at the pledge's own time."""
    history = campaigns.status_history(updater.deployment, project_id)
    return StatusHistory(project_id=project_id, points=[StatusPoint.of(status) for status in history])


@router.post("/v1/projects/status", dependencies=[READ])
async def get_statuses(state: StateDep, body: ProjectIds) -> Statuses:
    """The status of many open projects, from the latest status update."""
    view, now = state.updater.view, state.updater.deployment.clock()

    def answer() -> Statuses:
        found = {project_id: live_status(view, project_id, now) for project_id in body.project_ids}
        items = [ProjectStatus.of(held, project_id=key, open=True) for key, held in found.items() if held]
        return Statuses(items=items, missing=[key for key, status in found.items() if status is None])

    return await state.run_cpu(answer)


def _campaigns(updater: ViewUpdater, projects: list[ProjectRow], total: int) -> Campaigns:
    context = updater.context()
    chances = campaigns.chances_of(context, [project.id for project in projects])
    items = []
    for project, chance in zip(projects, chances, strict=True):
        status = live_status(context.view, project.id, context.now)
        live = {"status": status and StatusPoint.of(status), "probability": chance}
        items.append(Campaign.model_validate(project._asdict() | live))
    return Campaigns(items=items, total=total)


@router.get("/v1/projects", dependencies=[READ])
def search_campaigns(updater: UpdaterDep, query: Annotated[Search, Query()]) -> Campaigns:
    """Find campaigns. `order=probability&direction=ascending` puts those in trouble first."""
    page = slice(query.offset, query.offset + query.limit)
    how = query.phase, query.order, query.direction
    found, total = campaigns.search(updater.deployment, updater.context(), query.q, page, *how)
    return _campaigns(updater, found, total)


@router.post("/v1/projects/lookup", dependencies=[READ])
def look_up_campaigns(updater: UpdaterDep, body: ProjectIds) -> Campaigns:
    """Titles and status for the ids of a list. Unknown ids are left out."""
    found = campaigns.look_up(updater.deployment, body.project_ids)
    return _campaigns(updater, found, len(found))
