"""From a project to its backers: who is likely to back it, and why one did or did not get it."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from app.api.dependencies import ADMIN, AUDIENCE, READ, StateDep
from app.api.routing import new_router
from app.api.schemas.ids import BackerId, ProjectId
from app.api.schemas.lists import ItemReason, reason_bodies
from app.domain.options import MAX_LIMIT, ModelName, ShelfFilters
from app.serving.audience import SMALLEST_SEGMENT, SUMMARISED, audience, audience_summary
from app.serving.explanations import Obstacle, diagnose
from app.serving.scoring import Caller

router = new_router("Audience")


class AudienceQuery(BaseModel, extra="forbid"):
    limit: int = Field(10, ge=1, le=MAX_LIMIT)


class AudienceItem(BaseModel):
    backer_id: str
    score: float = Field(description="In proportion to the chance that they back it soon.")
    source: str = Field(description="`walk`, or `priors` while none of its backers has backed another.")


class Audience(BaseModel):
    items: list[AudienceItem]
    snapshot: str | None


class AudienceProfile(BaseModel):
    source: str
    size: int = Field(description=f"How many prospects were counted: the best {SUMMARISED:,} at most.")
    categories: dict[str, int] = Field(
        description=f"What they back. Counts under {SMALLEST_SEGMENT} are left out."
    )
    locations: dict[str, int] = Field(description="Where they live. Small counts are left out here too.")


class ExplanationQuery(ShelfFilters):
    model: ModelName | None = Field(None, description="Default: the model that serves this backer.")


class Explanation(BaseModel):
    model: str
    snapshot: str | None
    obstacles: list[Obstacle] = Field(description="Why the project is not eligible; empty when it is.")
    filters: list[str] = Field(description="The clauses and options that reject it.")
    opted_out: bool
    history: int = Field(description="How many projects the backer has backed.")
    candidates: int = Field(description="How many projects are eligible for them, after any filter.")
    rank: int | None = Field(description="Its rank in their list, before any cap, from 1.")
    score: float | None
    source: str | None
    reasons: list[ItemReason]


@router.get("/v1/projects/{project_id}/audience", dependencies=[AUDIENCE])
async def list_audience(
    state: StateDep, project_id: ProjectId, query: Annotated[AudienceQuery, Query()]
) -> Audience:
    """The backers most likely to back it: none who already did, dismissed it or opted out."""
    context = state.updater.context()
    source, prospects = await state.run_cpu(lambda: audience(context, project_id, query.limit))
    items = [AudienceItem(**prospect._asdict(), source=source) for prospect in prospects]
    return Audience(items=items, snapshot=context.view.snapshot_id)


@router.get("/v1/projects/{project_id}/audience/summary", dependencies=[READ])
async def summarise_audience(state: StateDep, project_id: ProjectId) -> AudienceProfile:
    """The likely audience with nobody named, fit to show a creator."""
    context = state.updater.context()
    summary = await state.run_cpu(lambda: audience_summary(context, project_id))
    return AudienceProfile(**summary._asdict())


@router.get(
    "/v1/backers/{backer_id}/explanations/{project_id}",
    dependencies=[ADMIN],
    response_model_exclude_unset=True,
)
async def explain(
    state: StateDep, backer_id: BackerId, project_id: ProjectId, query: Annotated[ExplanationQuery, Query()]
) -> Explanation:
    """Why this backer does or does not get this project."""
    context = state.updater.context()
    plan = state.updater.planner.plan(context, Caller(backer_id), query)
    found = await state.run_cpu(lambda: diagnose(context, plan, project_id))
    about = {
        "model": plan.model,
        "snapshot": context.view.snapshot_id,
        "reasons": reason_bodies(context.view, found.reasons or []),
    }
    return Explanation.model_validate(found._asdict() | about)
