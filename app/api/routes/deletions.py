"""Deleting projects, pledges and groups."""

from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, Field

from app.api.dependencies import WRITE, UpdaterDep
from app.api.routing import new_router
from app.api.schemas.ids import DeletedId
from app.domain.errors import InvalidError
from app.domain.rows import Outcome
from app.domain.values import Time, future_update
from app.services.ingest import delete_record
from app.serving.updater import ViewUpdater
from app.store.sql.tombstones import Deletable

router = new_router("Records")


class DeleteQuery(BaseModel, extra="forbid"):
    deleted_at: Time | None = Field(
        None, description="Compared with `updated_at`, so that a late delete leaves a newer write alone."
    )


class Deleted(BaseModel):
    id: str = Field(examples=["old1"])
    outcome: Literal["deleted", "duplicate", "stale"] = Field(
        description="`deleted`: also for an id that has not arrived yet. `duplicate`: already deleted. "
        "`stale`: the stored record is newer, and stays."
    )


When = Annotated[DeleteQuery, Query()]


def _delete(updater: ViewUpdater, record: Deletable, record_id: str, query: DeleteQuery) -> Deleted:
    if cause := future_update(query.deleted_at, updater.deployment.now()):
        raise InvalidError(f"deleted_at: {cause}")
    with updater.write() as write:
        outcome = delete_record(write, record, record_id, query.deleted_at)
    named = "deleted" if outcome is Outcome.CREATED else outcome.value
    return Deleted.model_validate({"id": record_id, "outcome": named})


@router.delete("/v1/projects/{project_id}", dependencies=[WRITE])
def delete_project(updater: UpdaterDep, project_id: DeletedId, query: When) -> Deleted:
    """It leaves every list and reason. Its pledges stay, and still show what their backers like."""
    return _delete(updater, "project", project_id, query)


@router.delete("/v1/pledges/{pledge_id}", dependencies=[WRITE])
def delete_pledge(updater: UpdaterDep, pledge_id: DeletedId, query: When) -> Deleted:
    """It leaves the campaign's status, and the history of its backer and group."""
    return _delete(updater, "pledge", pledge_id, query)


@router.delete("/v1/groups/{group_id}", dependencies=[WRITE])
def delete_group(updater: UpdaterDep, group_id: DeletedId, query: When) -> Deleted:
    """It is then served as an unknown group. Its pledges still count for their campaigns."""
    return _delete(updater, "group", group_id, query)
