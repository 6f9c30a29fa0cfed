"""How the deployment is doing, as one API process sees it."""

from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, Field

from app.domain.errors import CrowdRecError, UnavailableError
from app.domain.values import StoredTime
from app.services.health import WorkerHealth, age_of, worker_health
from app.services.redis_checks import check_redis
from app.services.snapshots import Fault
from app.serving.updater import ViewUpdater

RedisState = Literal["up", "down", "unset"]


class Health(BaseModel):
    now: StoredTime = Field(description="By this process's clock, from which every age is measured.")
    clock: Literal["real", "manual"]
    snapshot: str | None = Field(description="The one that this process serves.")
    snapshot_fault: Fault | None = Field(
        description="Why this process cannot serve the active one. `outdated`: an earlier version made it."
    )
    status_lag_seconds: float | None = Field(description="The age of the status that this process serves.")
    slice_seconds: float
    open_projects: int
    database: Literal["up", "down"]
    redis: RedisState = Field(description="Down also when it answers but the slices do not reach it.")
    worker: WorkerHealth | None = Field(description="Null while the database is down.")


def _redis_state(updater: ViewUpdater, database_up: bool) -> RedisState:
    if updater.deployment.settings.redis_url is None:
        return "unset"
    if updater.redis_outage.ongoing:
        return "down"
    try:
        if database_up:
            check_redis(updater.deployment)
    except CrowdRecError:
        return "down"
    return "up"


def health(updater: ViewUpdater) -> Health:
    deployment, view, worker = updater.deployment, updater.view, None
    if not updater.database_outage.ongoing:
        with suppress(UnavailableError):
            worker = worker_health(deployment)
    return Health(
        now=deployment.now(),
        clock="manual" if deployment.manual_clock else "real",
        snapshot=view.snapshot_id,
        snapshot_fault=updater.snapshot_fault,
        status_lag_seconds=age_of(deployment.now(), view.catalogue.as_of),
        slice_seconds=deployment.settings.slice_seconds,
        open_projects=int(view.catalogue.state.candidates.is_open.sum()),
        database="up" if worker else "down",
        redis=_redis_state(updater, worker is not None),
        worker=worker,
    )
