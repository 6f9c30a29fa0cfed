"""Refit jobs. The API asks for one by inserting a row; whoever holds the refit lease runs it."""

from secrets import token_hex
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from app.domain.values import Micros
from app.store.sql import tables

KEPT_JOBS = 100

Trigger = Literal["request", "command", "schedule", "pledges", "repair", "upgrade"]
JobState = Literal["queued", "running", "succeeded", "refused", "failed"]

_job = tables.jobs.c


class JobRow(NamedTuple):
    id: str
    trigger: Trigger
    state: JobState
    stage: str | None
    progress: float
    detail: str | None
    snapshot_id: str | None
    created_at: Micros
    finished_at: Micros | None


def list_jobs(connection: Connection) -> list[JobRow]:
    """Newest first."""
    return [JobRow(*row) for row in connection.execute(select(tables.jobs).order_by(_job.created_at.desc()))]


def queue_job(connection: Connection, trigger: Trigger, now: Micros) -> JobRow:
    """A job that has not started yet will see everything written so far, so it serves this request too."""
    jobs = list_jobs(connection)
    if waiting := [job for job in jobs if job.state == "queued"]:
        return waiting[0]
    created_at = max(now, jobs[0].created_at + 1) if jobs else now
    job = JobRow(token_hex(8), trigger, "queued", None, 0.0, None, None, created_at, None)
    connection.execute(insert(tables.jobs).values(job._asdict()))
    if old := [job.id for job in jobs[KEPT_JOBS - 1 :]]:
        connection.execute(delete(tables.jobs).where(_job.id.in_(old)))
    return job


def update_job(connection: Connection, job_id: str, **values: Any) -> JobRow:
    change = update(tables.jobs).where(_job.id == job_id).values(**values).returning(tables.jobs)
    return JobRow._make(connection.execute(change).one())


def fail_running_jobs(connection: Connection, now: Micros) -> None:
    """For the holder of the refit lease: a job that still says it runs has lost its process."""
    detail = "its process ended before the fit did, as when the worker is stopped or memory runs out"
    failure = {"state": "failed", "detail": detail, "finished_at": now}
    connection.execute(update(tables.jobs).where(_job.state == "running").values(**failure))
