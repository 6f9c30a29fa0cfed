"""Forecasts of campaigns' funding."""

import math
from collections.abc import Sequence
from decimal import Decimal

from pydantic import BaseModel, Field

from app.api.dependencies import READ, StateDep, UpdaterDep
from app.api.routes.campaigns import ProjectIds
from app.api.routing import new_router
from app.api.schemas.ids import ProjectId
from app.domain.values import money_text
from app.serving.forecasts import Forecast, NoForecast
from app.serving.scoring import project_row, rows_of
from app.serving.view import RequestContext

router = new_router("Campaigns")


class Interval(BaseModel):
    """The sum at the deadline, in the project's currency. Eight in ten end between `low` and `high`."""

    low: str = Field(examples=["6100"])
    median: str = Field(examples=["12400"])
    high: str = Field(examples=["15900"])


class Similar(BaseModel):
    """The ended campaigns nearest in goal, length and category, when they were at this one's stage."""

    campaigns: int
    median_funded: float = Field(description="Their median pledged/goal at that stage.")
    ahead_of: float = Field(description="The share of them whose pledged/goal was lower than this one's is.")
    success_rate: float


class ProjectForecast(BaseModel):
    project_id: str
    probability: float | None = Field(None, description="The chance of reaching the goal.", examples=[0.71])
    pledged: Interval | None = None
    needed: str | None = Field(
        None, description="The money still needed to reach the goal.", examples=["7200"]
    )
    needed_per_day: str | None = Field(
        None, description="`needed` for each day left; with under a day left, all of it.", examples=["400"]
    )
    similar: Similar | None = Field(None, description="Null until 30 campaigns have ended.")
    reason: NoForecast | None = Field(
        None, description="Why there is no forecast. The other figures are then null."
    )
    learned_from: int = Field(
        description="How many ended campaigns it was trained on. With 0, it uses built-in weights."
    )
    status_as_of: str | None


class ProjectForecasts(BaseModel):
    items: list[ProjectForecast]
    missing: list[str] = Field(description="The ids that no project has.")


def _fields(forecast: Forecast | NoForecast) -> dict[str, object]:
    if isinstance(forecast, str):
        return {"reason": forecast}
    places = max(2, 4 - math.floor(math.log10(forecast.goal)))  # a goal in a coin may be far below 1

    def money(value: float) -> str:
        return money_text(Decimal(repr(round(value, places))))

    return {
        "probability": round(forecast.probability, 4),
        "pledged": dict(zip(Interval.model_fields, map(money, forecast.pledged), strict=True)),
        "needed": money(forecast.needed),
        "needed_per_day": money(forecast.needed_per_day),
        "similar": forecast.similar and {k: round(v, 4) for k, v in forecast.similar._asdict().items()},
    }


def _forecasts(context: RequestContext, ids: Sequence[str], rows: Sequence[int]) -> list[ProjectForecast]:
    forecasts = context.state.columns.forecasts
    shared = {"learned_from": forecasts.model.learned_from, "status_as_of": context.state.status_as_of}
    return [
        ProjectForecast.model_validate({"project_id": project_id, **_fields(forecast), **shared})
        for project_id, forecast in zip(ids, forecasts.of(rows, context.now), strict=True)
    ]


@router.get("/v1/projects/{project_id}/forecast", dependencies=[READ])
async def get_forecast(updater: UpdaterDep, project_id: ProjectId) -> ProjectForecast:
    """The chance that an open or scheduled campaign reaches its goal, and its likely sum."""
    context = updater.context()
    return _forecasts(context, [project_id], [project_row(context, project_id)])[0]


@router.post("/v1/projects/forecast", dependencies=[READ])
async def get_forecasts(state: StateDep, body: ProjectIds) -> ProjectForecasts:
    """The forecasts of many campaigns, in the order asked."""
    context = state.updater.context()

    def answer() -> ProjectForecasts:
        found = {project_id: rows_of(context, [project_id]) for project_id in body.project_ids}
        known = {project_id: int(rows[0]) for project_id, rows in found.items() if len(rows)}
        items = _forecasts(context, list(known), list(known.values()))
        return ProjectForecasts(items=items, missing=[key for key in found if key not in known])

    return await state.run_cpu(answer)
