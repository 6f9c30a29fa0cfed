"""How the deployment is doing, as one API process sees it."""

from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, Field

from app.domain.errors import CrowdRecError, UnavailableError
from app.domain.values import Micros
from app.services.deployment import Deployment
from app.services.redis_checks import check_redis
from app.services.view.live import Live
from app.store import jobs, leases, privacy, slices
from app.store.head import read_head
from app.store.snapshots import list_snapshots

RedisState = Literal["up", "down", "unset"]


class WorkerHealth(BaseModel):
    """Workers serve no HTTP. What they leave in SQL says how they are doing."""

    heartbeat_age_seconds: float | None = Field(description="Since the last slice; null before the first.")
    slice_version: int
    writes_behind: int = Field(description="Write transactions that no slice reflects yet.")
    refitting: bool
    last_refit_state: str | None = Field(description="Of the last refit that ended.")
    last_refit_seconds: float | None
    active_snapshot: str | None
    snapshot_age_seconds: float | None
    pinned: bool
    pledges_since_snapshot: int
    erasure_age_seconds: float = Field(
        description="Of the oldest erasure not yet taken out of the snapshots."
    )


class Health(BaseModel):
    snapshot: str | None = Field(description="The one that this process serves.")
    status_lag_seconds: float | None = Field(description="The age of the status that this process serves.")
    slice_seconds: float
    open_projects: int
    database: Literal["up", "down"]
    redis: RedisState = Field(description="Down also when it answers but the slices do not reach it.")
    worker: WorkerHealth | None = Field(description="Null while the database is down.")


def _age(now: Micros, then: Micros | None) -> float | None:
    return None if then is None else max(now - then, 0) / 1e6


def worker_health(deployment: Deployment) -> WorkerHealth:
    now = deployment.now()
    with deployment.database.reading() as connection:
        head, last = read_head(connection), slices.latest_slice(connection)
        snapshots, refitting = list_snapshots(connection), leases.is_held(connection, "refit", now)
        ended = next((job for job in jobs.list_jobs(connection) if job.finished_at), None)
        erased_at = min(privacy.unscrubbed(connection).values(), default=now)
    active = next((row for row in snapshots if row.id == head.snapshot_id), None)
    return WorkerHealth(
        heartbeat_age_seconds=_age(now, last.as_of if last else None),
        slice_version=head.slice_version,
        writes_behind=head.revision - (last.revision if last else 0),
        refitting=refitting,
        last_refit_state=ended.state if ended else None,
        last_refit_seconds=snapshots[0].figures["seconds"] if snapshots else None,
        active_snapshot=head.snapshot_id,
        snapshot_age_seconds=_age(now, active.created_at if active else None),
        pinned=head.pinned,
        pledges_since_snapshot=head.pledge_writes - (active.pledge_writes if active else 0),
        erasure_age_seconds=_age(now, erased_at) or 0.0,
    )


def _redis_state(live: Live, database_up: bool) -> RedisState:
    if live.deployment.settings.redis_url is None:
        return "unset"
    if live.redis_outage.ongoing:
        return "down"
    try:
        if database_up:
            check_redis(live.deployment)
    except CrowdRecError:
        return "down"
    return "up"


def health(live: Live) -> Health:
    deployment, view, worker = live.deployment, live.view, None
    if not live.database_outage.ongoing:
        with suppress(UnavailableError):
            worker = worker_health(deployment)
    return Health(
        snapshot=view.snapshot_id,
        status_lag_seconds=_age(deployment.now(), view.catalogue.as_of),
        slice_seconds=deployment.settings.slice_seconds,
        open_projects=int(view.catalogue.frame.board.is_open.sum()),
        database="up" if worker else "down",
        redis=_redis_state(live, worker is not None),
        worker=worker,
    )
