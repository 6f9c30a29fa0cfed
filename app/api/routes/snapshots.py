"""Snapshots, and the refits that make them."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from app.api.dependencies import ADMIN, READ, UpdaterDep
from app.api.routing import new_router
from app.api.schemas.ids import JobId, SnapshotId
from app.api.schemas.requests import example
from app.domain.errors import found
from app.domain.values import Id, StoredTime
from app.services import snapshots
from app.serving.updater import ViewUpdater
from app.store.sql import jobs
from app.store.sql.jobs import JobState, Trigger
from app.store.sql.snapshots import Fault

router = new_router("Models")
_CONTROL: dict[str, Any] = {"dependencies": [ADMIN], "responses": {409: {}}}


class Topic(BaseModel):
    share: float
    project_ids: list[str]
    categories: list[str] = Field([], description="The main ones among its typical projects.")
    words: list[str] = Field([], description="From their titles; the most distinctive first.")


class TopicTuning(BaseModel):
    pledges: int = Field(description="How many there were when the settings were chosen.")
    choices: int = Field(description="The same for stored groups' choices.")
    cases: int = Field(description="The held-out groups that the settings were chosen on.")
    stored_cases: int = Field(description="How many were stored groups. The rest were co-backer groups.")
    ndcg_before: float = Field(description="With the default settings, on those cases, over whole lists.")
    ndcg_after: float = Field(
        description="The same with the chosen settings. It is optimistic, as those cases chose them."
    )


class WalkError(BaseModel):
    backers: int = Field(description="How many were drawn, and solved exactly.")
    top_20_found: float = Field(description="The share of their exact top 20 that is listed.")
    largest_score_error: float


class Figures(BaseModel):
    projects: int
    open_projects: int
    backers: int
    groups: int
    pledges: int
    damping: float
    warm_start: bool
    kept_weights: bool = Field(False, description="The weights and `validation` are an earlier fit's.")
    walk_error: WalkError | None = Field(None, description="Of `model=personalrank`. Null where it is exact.")
    seconds: float
    likelihood: list[float] = Field(
        description="The topic model's log-likelihood of a token, after each Gibbs sweep."
    )
    validation: dict[str, Any] = Field(
        description="For each kind of list, the NDCG@10 of each weighting that was tried."
    )
    topics: list[Topic] = Field(description="The largest, each by its top projects.")
    topic_settings: dict[str, float] = Field({}, description="The topic model's hyperparameters.")
    topic_tuning: TopicTuning | None = Field(None, description="Null when too little could be held out.")


class SnapshotInfo(BaseModel):
    id: str
    created_at: StoredTime
    refusal: str | None = Field(description="Why it was not activated.")
    rolled_back_at: StoredTime | None = Field(description="When an operator went back from it.")
    fault: Fault | None = Field(description="What is wrong with its files. A worker checks every 15 s.")
    figures: Figures


class Snapshots(BaseModel):
    active: str | None = Field(description="The one that should serve.")
    serving: str | None = Field(description="The one that this server serves: another, if that has a fault.")
    rollback_to: str | None = Field(description="The one that a rollback would pin.")
    pinned: bool = Field(description="While true, no refit replaces the active snapshot.")
    items: list[SnapshotInfo] = Field(description="Newest first.")


class RollbackQuery(BaseModel, extra="forbid"):
    to: Id | SkipJsonSchema[None] = Field(
        None, description="The `rollback_to` that you saw. With it, the call can be repeated safely."
    )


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


@router.post("/v1/refits", status_code=202, dependencies=[ADMIN])
def request_refit(updater: UpdaterDep, request: Request, response: Response) -> Job:
    """Ask a worker to train the models again. Poll the job at `Location`."""
    deployment = updater.deployment
    with deployment.database.writing() as connection:
        job = Job(**jobs.queue_job(connection, "request", deployment.now())._asdict())
    response.headers["Location"] = f"{request.scope.get('root_path', '')}/v1/refits/{job.id}"
    return job


@router.get("/v1/refits", dependencies=[READ])
def list_refits(updater: UpdaterDep) -> Jobs:
    with updater.deployment.database.reading() as connection:
        return Jobs(items=[Job(**row._asdict()) for row in jobs.list_jobs(connection)])


@router.get("/v1/refits/{job_id}", dependencies=[READ])
def get_refit(updater: UpdaterDep, job_id: JobId) -> Job:
    return found(next((job for job in list_refits(updater).items if job.id == job_id), None), "job")


@router.get("/v1/snapshots", dependencies=[READ])
def list_snapshots(updater: UpdaterDep) -> Snapshots:
    head, rows = snapshots.stored_snapshots(updater.deployment)
    if (fault := updater.snapshot_fault) and updater.head.snapshot_id == head.snapshot_id:
        rows = [row._replace(fault=fault) if row.id == head.snapshot_id else row for row in rows]
    return Snapshots(
        active=head.snapshot_id,
        serving=updater.view.snapshot_id,
        rollback_to=snapshots.rollback_target(head, rows),
        pinned=head.pinned,
        items=[SnapshotInfo.model_validate(row._asdict()) for row in rows],
    )


def _serve_active(updater: ViewUpdater) -> Snapshots:
    updater.everywhere(ViewUpdater.adopt)
    return list_snapshots(updater)


@router.post("/v1/snapshots/{snapshot_id}/activate", **_CONTROL)
def activate_snapshot(updater: UpdaterDep, snapshot_id: SnapshotId) -> Snapshots:
    """Serve it until the next refit. This ends any pin."""
    snapshots.activate(updater.deployment, snapshot_id, pin=False)
    return _serve_active(updater)


@router.post("/v1/snapshots/{snapshot_id}/pin", **_CONTROL)
def pin_snapshot(updater: UpdaterDep, snapshot_id: SnapshotId) -> Snapshots:
    """Serve it until it is unpinned. Refits go on, and are stored without being activated."""
    snapshots.activate(updater.deployment, snapshot_id, pin=True)
    return _serve_active(updater)


@router.post("/v1/snapshots/rollback", dependencies=[ADMIN], responses={404: {}, 409: {}})
def roll_back(updater: UpdaterDep, query: Annotated[RollbackQuery, Query()]) -> Snapshots:
    """Serve the snapshot before the active one, and pin it, so that no refit undoes the rollback.

    It passes over those that were refused, are damaged, or have been rolled back from.
    """
    snapshots.roll_back(updater.deployment, query.to)
    return _serve_active(updater)


@router.post("/v1/snapshots/unpin", dependencies=[ADMIN])
def unpin(updater: UpdaterDep) -> Snapshots:
    """Let the next refit be activated."""
    snapshots.unpin(updater.deployment)
    return list_snapshots(updater)


@router.post("/v1/snapshots/prune", dependencies=[ADMIN])
def prune_snapshots(updater: UpdaterDep, body: Prune) -> Snapshots:
    snapshots.prune_now(updater.deployment, body.keep)
    return list_snapshots(updater)
