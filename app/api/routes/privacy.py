"""A backer's dismissals, opt-out, data export and erasure."""

from pydantic import BaseModel, Field

from app.api.dependencies import ADMIN, WRITE, UpdaterDep
from app.api.routing import new_router
from app.api.schemas.ids import BackerId, ErasedId, ProjectId
from app.domain.errors import NotFoundError, found
from app.domain.records import Backer, Interaction, Pledge
from app.domain.rows import BackerRow
from app.serving.updater import ViewUpdater
from app.store.sql import privacy, records

router = new_router("Privacy")


class BackerData(BaseModel):
    backer: Backer
    merged_from: list[Backer] = Field(description="Their old ids, each with any record written under it.")
    pledges: list[Pledge]
    interactions: list[Interaction]
    group_ids: list[str]
    dismissed_project_ids: list[str]
    created_project_ids: list[str]
    deleted_ids: dict[str, list[str]] = Field(
        description="The ids of their deleted records, by `project` or `pledge`."
    )
    opted_out: bool
    experiment_arms: dict[str, str] = Field(description="By experiment id.")


@router.put("/v1/backers/{backer_id}/dismissals/{project_id}", status_code=204, dependencies=[WRITE])
def dismiss_project(updater: UpdaterDep, backer_id: BackerId, project_id: ProjectId) -> None:
    """Never show this backer this project."""
    with updater.write() as write:
        privacy.set_dismissed(write, backer_id, project_id, True)


@router.delete("/v1/backers/{backer_id}/dismissals/{project_id}", status_code=204, dependencies=[WRITE])
def undo_dismissal(updater: UpdaterDep, backer_id: BackerId, project_id: ProjectId) -> None:
    with updater.write() as write:
        privacy.set_dismissed(write, backer_id, project_id, False)


@router.put("/v1/backers/{backer_id}/opt-out", status_code=204, dependencies=[WRITE])
def opt_out(updater: UpdaterDep, backer_id: BackerId) -> None:
    """They get no personal list, are in no audience, digest or A/B arm, and no fit learns from them."""
    with updater.write() as write:
        privacy.set_opt_out(write, backer_id, True)


@router.delete("/v1/backers/{backer_id}/opt-out", status_code=204, dependencies=[WRITE])
def opt_in(updater: UpdaterDep, backer_id: BackerId) -> None:
    with updater.write() as write:
        privacy.set_opt_out(write, backer_id, False)


@router.get("/v1/backers/{backer_id}/data", dependencies=[ADMIN])
def export_backer_data(updater: UpdaterDep, backer_id: BackerId) -> BackerData:
    """Everything stored about the backer."""
    updater.everywhere(ViewUpdater.flush)
    with updater.deployment.database.reading() as connection:
        row, data = records.get_backer(connection, backer_id), privacy.data_of(connection, backer_id)
    backer = found(row or (BackerRow(id=backer_id) if any(data.values()) else None), "backer")
    pledges = [Pledge.model_construct(**pledge) for pledge in data.pop("pledges")]
    data["interactions"] = [Interaction.model_construct(**row) for row in data["interactions"]]
    data["merged_from"] = [Backer.model_construct(**row) for row in data["merged_from"]]
    return BackerData(backer=Backer.model_construct(**backer._asdict()), pledges=pledges, **data)


@router.delete("/v1/backers/{backer_id}", status_code=204, dependencies=[ADMIN])
def erase_backer(updater: UpdaterDep, backer_id: ErasedId) -> None:
    """Later writes that name this id, or one merged with it, are not kept under it. Campaign totals stay."""
    with updater.write() as write:
        privacy.erase(write, backer_id)
    updater.deployment.database.truncate_log()


@router.delete("/v1/backers/{backer_id}/erasure", status_code=204, dependencies=[ADMIN])
def lift_erasure(updater: UpdaterDep, backer_id: ErasedId) -> None:
    """Accept writes for this erased backer again. To restore their history, send their records again."""
    with updater.write() as write:
        if not privacy.lift_erasure(write, backer_id):
            raise NotFoundError("no backer with this id was erased")
