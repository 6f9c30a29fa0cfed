"""From a project to its backers: who is likely to back it, and why one did or did not get it."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from app.api.routing import ADMIN, READ, Call, PathId, new_router
from app.api.schemas.lists import ItemReason, reason_bodies
from app.domain.options import MAX_LIMIT, ModelName
from app.serving.audience import SMALLEST_SEGMENT, SUMMARISED, audience, audience_summary
from app.serving.explanations import Obstacle, diagnose
from app.serving.scoring import for_backer

router = new_router("Audience")


class AudienceQuery(BaseModel, extra="forbid"):
    limit: int = Field(10, ge=1, le=MAX_LIMIT)


class AudienceItem(BaseModel):
    backer_id: str
    score: float
    source: str = Field(description="`walk`, or `priors` for a project that the walk does not know.")


class Audience(BaseModel):
    items: list[AudienceItem]
    snapshot: str | None


class AudienceProfile(BaseModel):
    source: str
    size: int = Field(description=f"How many prospects were counted: the best {SUMMARISED:,} at most.")
    categories: dict[str, int] = Field(
        description=f"What they back. Counts under {SMALLEST_SEGMENT} are left out."
    )
    locations: dict[str, int] = Field(description="Where they live, likewise.")


class ExplanationQuery(BaseModel, extra="forbid"):
    model: ModelName | None = Field(None, description="Left out: the model that serves this backer.")


class Explanation(BaseModel):
    model: str
    snapshot: str | None
    obstacles: list[Obstacle] = Field(description="Why the project is not eligible; empty when it is.")
    opted_out: bool
    history: int = Field(description="How many projects the backer has backed.")
    candidates: int = Field(description="How many projects are eligible for them.")
    rank: int | None = Field(description="Its place in their unfiltered list, from 1.")
    score: float | None
    source: str | None
    reasons: list[ItemReason]


@router.get("/v1/projects/{project_id}/audience", openapi_extra=ADMIN)
async def list_audience(call: Call, project_id: PathId, query: Annotated[AudienceQuery, Query()]) -> Audience:
    """The backers most likely to back it: none who already did, dismissed it or opted out."""
    at = call.updater.moment()
    source, prospects = await call.aside(lambda: audience(at, project_id, query.limit))
    items = [AudienceItem(**prospect._asdict(), source=source) for prospect in prospects]
    return Audience(items=items, snapshot=at.view.snapshot_id)


@router.get("/v1/projects/{project_id}/audience/summary", openapi_extra=READ)
async def summarise_audience(call: Call, project_id: PathId) -> AudienceProfile:
    """The likely audience with nobody named, fit to show a creator."""
    at = call.updater.moment()
    summary = await call.aside(lambda: audience_summary(at, project_id))
    return AudienceProfile(**summary._asdict())


@router.get("/v1/backers/{backer_id}/explanations/{project_id}", openapi_extra=ADMIN)
async def explain(
    call: Call, backer_id: PathId, project_id: PathId, query: Annotated[ExplanationQuery, Query()]
) -> Explanation:
    """Why this backer does or does not get this project."""
    updater, at = call.updater, call.updater.moment()
    model, _ = updater.model_for(backer_id, query.model, served=False)
    scored = for_backer(at, model, backer_id)
    found = await call.aside(lambda: diagnose(scored, backer_id, project_id))
    about = {
        "model": model,
        "snapshot": at.view.snapshot_id,
        "reasons": reason_bodies(at.view, found.reasons or []),
    }
    return Explanation.model_validate(found._asdict() | about)
