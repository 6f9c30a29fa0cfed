"""Deciding when a refit or a scrub is due."""

from typing import Literal

from app.domain.values import Micros, micros_at
from app.services.deployment import Deployment
from app.services.snapshots import inspect_snapshots
from app.store.sql import jobs, privacy
from app.store.sql.head import read_head
from app.store.sql.jobs import Trigger
from app.store.sql.snapshots import list_snapshots

FIRST_FIT_PLEDGES = 100
NEW_SHARE = 0.01  # a large platform's models gain nothing from fewer new pledges than this
BACKOFF_SECONDS = 30.0  # after a refit that failed or repaired, before the next one that nobody asked for

Task = Trigger | Literal["scrub", "fail_orphans"]


def due_task(deployment: Deployment, watching_since: Micros, *, inspect_files: bool = True) -> Task | None:
    """For a caller that holds the refit lease, or has just seen that nobody does."""
    settings, now, is_manual = deployment.settings, deployment.now(), deployment.manual_clock is not None

    def has_passed(seconds: float, since: Micros) -> bool:
        """A manual clock would never end the wait, nor would one that was set back."""
        return is_manual or abs(now - since) >= micros_at(seconds)

    with deployment.database.reading() as connection:
        head, snapshots = read_head(connection), list_snapshots(connection)
        recent, erased_at = jobs.list_jobs(connection), privacy.unscrubbed(connection).values()
    if any(job.state == "running" for job in recent):
        return "fail_orphans"
    if erased_at and has_passed(settings.erasure_seconds, min(erased_at)):
        return "scrub"
    last = recent[0] if recent else None
    if last and last.state == "queued":
        return last.trigger
    backoff_from = last and (last.state == "failed" or last.trigger == "repair") and last.finished_at
    if backoff_from and not has_passed(min(BACKOFF_SECONDS, settings.refit_seconds), backoff_from):
        return None
    fault = inspect_snapshots(deployment) if inspect_files else None
    if fault == "outdated":
        return "upgrade"
    if fault and not head.pinned:
        return "repair"
    if is_manual:
        return None
    if snapshots:
        newest = snapshots[0]
        enough = newest.pledge_writes + max(settings.refit_pledges, NEW_SHARE * newest.figures["pledges"])
        # Publishing it was a write too. A preview's fit lacks pledges that were stored before it.
        changed = head.revision > newest.revision + 1 or head.pledge_writes > newest.pledge_writes
        since = newest.created_at
    else:
        enough = min(FIRST_FIT_PLEDGES, settings.refit_pledges)
        changed, since = head.pledge_writes > 0, watching_since
    if head.pledge_writes >= enough:
        return "pledges"
    return "schedule" if changed and has_passed(settings.refit_seconds, since) else None
