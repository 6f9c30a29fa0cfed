"""How the workers are doing, from what they leave in SQL."""

from pydantic import BaseModel, Field

from app.domain.values import Micros
from app.services.deployment import Deployment
from app.services.snapshots import active_row
from app.store.sql import jobs, privacy, slices
from app.store.sql.head import read_head
from app.store.sql.snapshots import list_snapshots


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


def age_of(now: Micros, then: Micros | None) -> float | None:
    return None if then is None else max(now - then, 0) / 1e6


def worker_health(deployment: Deployment) -> WorkerHealth:
    now = deployment.now()
    with deployment.database.reading() as connection:
        head, last = read_head(connection), slices.latest_slice(connection)
        snapshots, refitting = list_snapshots(connection), deployment.is_leased(connection, "refit")
        ended = next((job for job in jobs.list_jobs(connection) if job.finished_at), None)
        erased_at = min(privacy.unscrubbed(connection).values(), default=now)
    active = active_row(head, snapshots)
    return WorkerHealth(
        heartbeat_age_seconds=age_of(now, last.as_of if last else None),
        slice_version=head.slice_version,
        writes_behind=head.revision - (last.revision if last else 0),
        refitting=refitting,
        last_refit_state=ended.state if ended else None,
        last_refit_seconds=snapshots[0].figures["seconds"] if snapshots else None,
        active_snapshot=head.snapshot_id,
        snapshot_age_seconds=age_of(now, active.created_at if active else None),
        pinned=head.pinned,
        pledges_since_snapshot=head.pledge_writes - (active.pledge_writes if active else 0),
        erasure_age_seconds=age_of(now, erased_at) or 0.0,
    )
