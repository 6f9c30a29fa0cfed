"""How the database and the workers are doing, the latter from what they leave in SQL."""

import time

from pydantic import BaseModel, Field

from app.domain.values import Micros
from app.services.deployment import Deployment
from app.services.snapshots import active_row
from app.store.sql import jobs, privacy, slices
from app.store.sql.head import read_head
from app.store.sql.snapshots import list_snapshots
from app.store.sql.write_lock import is_locked

LOCKED_SECONDS = 2.0
LOCKED = (
    f"one transaction has held the write lock for over {LOCKED_SECONDS:g} s. Lists are still served, but "
    "writes wait and then get 503. Look for an open transaction in another program, or for a large import"
)


class WorkerHealth(BaseModel):
    """Workers serve no HTTP. What they leave in SQL says how they are doing."""

    running: bool = Field(description="Whether a worker holds the lease for making slices.")
    heartbeat_age_seconds: float | None = Field(description="Since the last slice; null before the first.")
    slice_version: int
    writes_behind: int = Field(description="Write transactions that no slice reflects yet.")
    refitting: bool
    last_refit_state: str | None = Field(description="Of the last refit that ended.")
    last_refit_detail: str | None = Field(description="Its cause, if it failed or was refused.")
    last_refit_seconds: float | None
    active_snapshot: str | None
    snapshot_age_seconds: float | None
    pinned: bool
    pledges_since_snapshot: int
    erasure_age_seconds: float = Field(
        description="Of the oldest erasure not yet taken out of the snapshots."
    )


class WriteLockWatch:
    """Waits for a stuck lock once for all who ask at about the same time."""

    def __init__(self) -> None:
        self._locked_at = -float("inf")

    def is_locked(self, deployment: Deployment) -> bool:
        was_locked = time.monotonic() - self._locked_at < 2 * LOCKED_SECONDS
        locked = is_locked(deployment.database, 0.1 if was_locked else LOCKED_SECONDS)
        self._locked_at = time.monotonic() if locked else -float("inf")
        return locked


def age_of(now: Micros, then: Micros | None) -> float | None:
    return None if then is None else max(now - then, 0) / 1e6


def worker_health(deployment: Deployment) -> WorkerHealth:
    now = deployment.now()
    with deployment.database.reading() as connection:
        head, last = read_head(connection), slices.latest_slice(connection)
        snapshots, refitting = list_snapshots(connection), deployment.is_leased(connection, "refit")
        running = deployment.is_leased(connection, "status")
        ended = next((job for job in jobs.list_jobs(connection) if job.finished_at), None)
        erased_at = min(privacy.unscrubbed(connection).values(), default=now)
    active = active_row(head, snapshots)
    return WorkerHealth(
        running=running,
        heartbeat_age_seconds=age_of(now, last.as_of if last else None),
        slice_version=head.slice_version,
        writes_behind=head.revision - (last.revision if last else 0),
        refitting=refitting,
        last_refit_state=ended.state if ended else None,
        last_refit_detail=ended.detail if ended else None,
        last_refit_seconds=snapshots[0].figures["seconds"] if snapshots else None,
        active_snapshot=head.snapshot_id,
        snapshot_age_seconds=age_of(now, active.created_at if active else None),
        pinned=head.pinned,
        pledges_since_snapshot=head.pledge_writes - (active.pledge_writes if active else 0),
        erasure_age_seconds=age_of(now, erased_at) or 0.0,
    )
