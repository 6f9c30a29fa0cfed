"""Deciding when a refit or a scrub is due."""

from typing import Literal

from app.domain.values import Micros, micros_at
from app.services.deployment import Deployment
from app.store.snapshots.array_files import DamagedError
from app.store.sql import jobs, privacy
from app.store.sql.head import Head, read_head
from app.store.sql.jobs import Trigger
from app.store.sql.snapshots import SnapshotRow, list_snapshots

FIRST_FIT_PLEDGES = 100
NEW_SHARE = 0.01  # a large platform's models gain nothing from fewer new pledges than this
REST_SECONDS = 30.0  # after a refit that failed or repaired, before the next one that nobody asked for

Task = Trigger | Literal["scrub", "tidy"]


def due_task(deployment: Deployment, watching_since: Micros, *, inspect_files: bool = True) -> Task | None:
    """For a caller that holds the refit lease, or has just seen that nobody does."""
    settings, now = deployment.settings, deployment.now()
    with deployment.database.reading() as connection:
        head, snapshots, recent = (
            read_head(connection),
            list_snapshots(connection),
            jobs.list_jobs(connection),
        )
        erased_at = min(privacy.unscrubbed(connection).values(), default=now)
    if any(job.state == "running" for job in recent):
        return "tidy"
    if now - erased_at >= micros_at(settings.erasure_seconds):
        return "scrub"
    last = recent[0] if recent else None
    if last and last.state == "queued":
        return last.trigger
    troubled = last and (last.state == "failed" or last.trigger == "repair") and last.finished_at
    if troubled and now - troubled < micros_at(min(REST_SECONDS, settings.refit_seconds)):
        return None
    if not snapshots:
        if head.pledge_writes >= min(FIRST_FIT_PLEDGES, settings.refit_pledges):
            return "pledges"
        waited = now - watching_since >= micros_at(settings.refit_seconds)
        return "schedule" if head.pledge_writes and waited else None
    if inspect_files and not head.pinned and _is_damaged(deployment, head, snapshots):
        return "repair"
    return _due_again(deployment, head, snapshots)


def _is_damaged(deployment: Deployment, head: Head, snapshots: list[SnapshotRow]) -> bool:
    try:
        for row in snapshots:
            if row.id == head.snapshot_id:
                deployment.snapshot_store.glance(row.folder)
    except DamagedError:
        return True
    return False


def _due_again(deployment: Deployment, head: Head, snapshots: list[SnapshotRow]) -> Trigger | None:
    settings, newest = deployment.settings, snapshots[0]
    if head.pledge_writes - newest.pledge_writes >= max(
        settings.refit_pledges, NEW_SHARE * newest.figures["pledges"]
    ):
        return "pledges"
    changed = head.revision > newest.revision + 1  # publishing it was a write too
    return (
        "schedule"
        if changed and deployment.now() - newest.created_at >= micros_at(settings.refit_seconds)
        else None
    )
