"""How the deployment is doing, as one server sees it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from app.domain.errors import CrowdRecError, UnavailableError
from app.domain.values import Micros, StoredTime
from app.services.health import WorkerHealth, age_of, worker_health
from app.services.redis_checks import check_redis
from app.services.snapshots import Fault
from app.serving.updater import ViewUpdater

RedisState = Literal["up", "down", "unset"]


class ViewHealth(NamedTuple):
    """What can differ between the processes of one server."""

    snapshot: str | None
    snapshot_fault: Fault | None
    status_as_of: Micros | None
    database_down: bool
    redis_down: bool

    @classmethod
    def of(cls, updater: ViewUpdater) -> "ViewHealth":
        view, outages = updater.view, (updater.database_outage.ongoing, updater.redis_outage.ongoing)
        return cls(view.snapshot_id, updater.snapshot_fault, view.catalogue.as_of, *outages)


class Health(BaseModel):
    """Where a server has several processes, each field is that of the one that does worst."""

    now: StoredTime = Field(description="By this server's clock, from which every age is measured.")
    clock: Literal["real", "manual"]
    snapshot: str | None = Field(description="The one that this server serves.")
    snapshot_fault: Fault | None = Field(
        description="Why this server cannot serve the active one. `outdated`: an earlier version made it."
    )
    status_lag_seconds: float | None = Field(description="The age of the status that this server serves.")
    slice_seconds: float
    open_projects: int
    database: Literal["up", "down"]
    redis: RedisState = Field(description="Down also when it answers but the slices do not reach it.")
    worker: WorkerHealth | None = Field(description="Null while the database is down.")


def _redis_state(updater: ViewUpdater, views: Sequence[ViewHealth], database_up: bool) -> RedisState:
    if updater.deployment.settings.redis_url is None:
        return "unset"
    if any(view.redis_down for view in views):
        return "down"
    try:
        if database_up:
            check_redis(updater.deployment)
    except CrowdRecError:
        return "down"
    return "up"


def health(updater: ViewUpdater, others: Sequence[ViewHealth] = ()) -> Health:
    deployment, views, worker = updater.deployment, [ViewHealth.of(updater), *others], None
    if not any(view.database_down for view in views):
        with suppress(UnavailableError):
            worker = worker_health(deployment)
    worst = max(
        views,
        key=lambda view: (
            bool(view.snapshot_fault),
            bool(worker and view.snapshot != worker.active_snapshot),
        ),
    )
    return Health(
        now=deployment.now(),
        clock="manual" if deployment.manual_clock else "real",
        snapshot=worst.snapshot,
        snapshot_fault=worst.snapshot_fault,
        status_lag_seconds=age_of(
            deployment.now(), min((view.status_as_of for view in views), key=lambda time: time or 0)
        ),
        slice_seconds=deployment.settings.slice_seconds,
        open_projects=int(updater.view.catalogue.state.candidates.is_open.sum()),
        database="up" if worker else "down",
        redis=_redis_state(updater, views, worker is not None),
        worker=worker,
    )
