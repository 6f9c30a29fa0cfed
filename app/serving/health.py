"""How the deployment is doing, as one server sees it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from app.domain.errors import CrowdRecError, UnavailableError
from app.domain.values import Micros, StoredTime
from app.services.health import WorkerHealth, WriteLockWatch, age_of, worker_health
from app.services.redis_checks import check_redis
from app.services.snapshots import Fault
from app.serving.updater import ViewUpdater

RedisState = Literal["up", "down", "unset"]


class ViewHealth(NamedTuple):
    """What can differ between processes."""

    snapshot: str | None
    snapshot_fault: Fault | None
    status_as_of: Micros | None
    database_down: bool
    redis: RedisState

    @classmethod
    def of(cls, updater: ViewUpdater) -> "ViewHealth":
        view, has_redis = updater.view, updater.deployment.settings.redis_url is not None
        redis: RedisState = "down" if updater.redis_outage.ongoing else "up" if has_redis else "unset"
        database_down = updater.database_outage.ongoing
        return cls(view.snapshot_id, updater.snapshot_fault, view.catalogue.as_of, database_down, redis)


class Serving(BaseModel):
    """Where a server has several processes, each field is that of the one that does worst."""

    snapshot: str | None = Field(description="The one that this server serves.")
    snapshot_fault: Fault | None = Field(
        description="Why this server cannot serve the active one. `outdated`: an earlier version made it."
    )
    status_lag_seconds: float | None = Field(description="The age of the status that this server serves.")
    redis: RedisState = Field(description="Down also when it answers but the slices do not reach it.")


class Health(Serving):
    now: StoredTime = Field(description="By this server's clock, from which every age is measured.")
    clock: Literal["real", "manual"]
    slice_seconds: float
    open_projects: int
    database: Literal["up", "locked", "down"] = Field(
        description="`locked`: it answers, but one transaction keeps all writes waiting. "
        "Down also when it is read-only."
    )
    worker: WorkerHealth | None = Field(description="Null while the database is down.")


def serving_of(views: Sequence[tuple[Micros, ViewHealth]], active_snapshot: str | None) -> Serving:
    """Takes each process's view with the time at which it was seen."""
    _, worst = max(
        views, key=lambda seen: (bool(seen[1].snapshot_fault), seen[1].snapshot != active_snapshot)
    )
    now, oldest = max(views, key=lambda seen: seen[0] - (seen[1].status_as_of or 0))
    return Serving(
        snapshot=worst.snapshot,
        snapshot_fault=worst.snapshot_fault,
        status_lag_seconds=age_of(now, oldest.status_as_of),
        redis="down" if any(view.redis == "down" for _, view in views) else worst.redis,
    )


def health(updater: ViewUpdater, write_lock: WriteLockWatch, others: Sequence[ViewHealth] = ()) -> Health:
    deployment, locked, worker = updater.deployment, False, None
    now, views = deployment.now(), [ViewHealth.of(updater), *others]
    if not any(view.database_down for view in views):
        with suppress(UnavailableError):
            locked = write_lock.is_locked(deployment)
            worker = worker_health(deployment)
    serving = serving_of([(now, view) for view in views], worker.active_snapshot if worker else None)
    try:
        if worker and serving.redis == "up":
            check_redis(deployment)
    except CrowdRecError:
        serving.redis = "down"
    return Health(
        **dict(serving),
        now=now,
        clock="manual" if deployment.manual_clock else "real",
        slice_seconds=deployment.settings.slice_seconds,
        open_projects=int(updater.view.catalogue.state.candidates.is_open.sum()),
        database="down" if worker is None else "locked" if locked else "up",
        worker=worker,
    )
