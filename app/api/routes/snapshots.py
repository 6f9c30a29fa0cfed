"""Snapshots, and the refits that make them."""

from typing import Any

from fastapi import Response
from pydantic import BaseModel, Field

from app.api.routes.records import found
from app.api.routing import ADMIN, READ, Call, PathId, new_router
from app.api.schemas.requests import example
from app.domain.values import StoredTime
from app.services import snapshots
from app.store.sql import jobs
from app.store.sql.jobs import JobState, Trigger

router = new_router("Models")
_CONTROL: dict[str, Any] = {"openapi_extra": ADMIN, "responses": {409: {}}}


class Topic(BaseModel):
    share: float
    project_ids: list[str]


class Figures(BaseModel):
    projects: int
    open_projects: int
    backers: int
    groups: int
    pledges: int
    damping: float
    warm_start: bool
    seconds: float
    likelihood: list[float] = Field(
        description="The topic model's log-likelihood of a token, after each sweep."
    )
    validation: dict[str, Any] = Field(description="For backers and for groups: each candidate's NDCG@10.")
    topics: list[Topic] = Field(description="The largest, each by its top projects.")


class SnapshotInfo(BaseModel):
    id: str
    created_at: StoredTime
    refusal: str | None = Field(description="Why it was not activated.")
    figures: Figures


class Snapshots(BaseModel):
    active: str | None
    pinned: bool = Field(description="While true, no refit replaces the active snapshot.")
    items: list[SnapshotInfo] = Field(description="Newest first.")


class Prune(BaseModel):
    model_config = example(keep=2)

    keep: int = Field(2, ge=0, le=1_000, description="How many of the newest stay, besides the active one.")


class Job(BaseModel):
    id: str
    trigger: Trigger
    state: JobState = Field(description="`refused`: it made a snapshot that failed its checks.")
    stage: str | None
    progress: float = Field(description="The part of the stage that is done.")
    detail: str | None
    snapshot_id: str | None
    created_at: StoredTime
    finished_at: StoredTime | None


class Jobs(BaseModel):
    items: list[Job] = Field(description="The last 100, newest first.")


@router.get("/v1/snapshots", openapi_extra=READ)
def list_snapshots(call: Call) -> Snapshots:
    head, rows = snapshots.stored_snapshots(call.updater.deployment)
    items = [SnapshotInfo.model_validate(row._asdict()) for row in rows]
    return Snapshots(active=head.snapshot_id, pinned=head.pinned, items=items)


def _adopted(call: Call) -> Snapshots:
    call.updater.adopt()
    return list_snapshots(call)


@router.post("/v1/snapshots/{snapshot_id}/activate", **_CONTROL)
def activate_snapshot(call: Call, snapshot_id: PathId) -> Snapshots:
    """Serve it until the next refit. This ends any pin."""
    snapshots.activate(call.updater.deployment, snapshot_id, pin=False)
    return _adopted(call)


@router.post("/v1/snapshots/{snapshot_id}/pin", **_CONTROL)
def pin_snapshot(call: Call, snapshot_id: PathId) -> Snapshots:
    """Serve it until it is unpinned. Refits go on, and are stored without being activated."""
    snapshots.activate(call.updater.deployment, snapshot_id, pin=True)
    return _adopted(call)


@router.post("/v1/snapshots/rollback", **_CONTROL)
def roll_back(call: Call) -> Snapshots:
    """Serve the snapshot before the active one, and pin it, so that no refit undoes the rollback."""
    snapshots.roll_back(call.updater.deployment)
    return _adopted(call)


@router.post("/v1/snapshots/unpin", openapi_extra=ADMIN)
def unpin(call: Call) -> Snapshots:
    """Let the next refit be activated."""
    snapshots.unpin(call.updater.deployment)
    return list_snapshots(call)


@router.post("/v1/snapshots/prune", openapi_extra=ADMIN)
def prune_snapshots(call: Call, body: Prune) -> Snapshots:
    snapshots.prune_now(call.updater.deployment, body.keep)
    return list_snapshots(call)


@router.post("/v1/refits", status_code=202, response_model=Job, openapi_extra=ADMIN)
def request_refit(call: Call) -> Response:
    """Ask a worker for a refit. Poll the job at `Location`."""
    deployment = call.updater.deployment
    with deployment.database.writing() as connection:
        job = Job(**jobs.queue_job(connection, "request", deployment.now())._asdict())
    return Response(job.model_dump_json(), 202, {"Location": f"/v1/refits/{job.id}"}, "application/json")


@router.get("/v1/refits", openapi_extra=READ)
def list_refits(call: Call) -> Jobs:
    with call.updater.deployment.database.reading() as connection:
        return Jobs(items=[Job(**row._asdict()) for row in jobs.list_jobs(connection)])


@router.get("/v1/refits/{job_id}", openapi_extra=READ)
def get_refit(call: Call, job_id: PathId) -> Job:
    return found(next((job for job in list_refits(call).items if job.id == job_id), None), "job")
