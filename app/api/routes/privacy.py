"""A backer's wishes and rights."""

from pydantic import BaseModel, Field

from app.api.routes.records import found
from app.api.routing import ADMIN, WRITE, Call, PathId, new_router
from app.domain.errors import NotFoundError
from app.domain.records import Backer, Pledge
from app.domain.rows import BackerRow
from app.store.sql import privacy, records

router = new_router("Privacy")


class BackerData(BaseModel):
    backer: Backer
    pledges: list[Pledge]
    group_ids: list[str]
    dismissed_project_ids: list[str]
    created_project_ids: list[str]
    opted_out: bool
    experiment_arms: dict[str, str] = Field(description="By experiment id.")


@router.put("/v1/backers/{backer_id}/dismissals/{project_id}", status_code=204, openapi_extra=WRITE)
def dismiss_project(call: Call, backer_id: PathId, project_id: PathId) -> None:
    """Never show this backer this project."""
    with call.updater.write() as write:
        privacy.set_dismissed(write, backer_id, project_id, True)


@router.delete("/v1/backers/{backer_id}/dismissals/{project_id}", status_code=204, openapi_extra=WRITE)
def undo_dismissal(call: Call, backer_id: PathId, project_id: PathId) -> None:
    with call.updater.write() as write:
        privacy.set_dismissed(write, backer_id, project_id, False)


@router.put("/v1/backers/{backer_id}/opt-out", status_code=204, openapi_extra=WRITE)
def opt_out(call: Call, backer_id: PathId) -> None:
    """They get the trending list, are in no audience, digest or A/B arm, and no fit learns from them."""
    with call.updater.write() as write:
        privacy.set_opt_out(write, backer_id, True)


@router.delete("/v1/backers/{backer_id}/opt-out", status_code=204, openapi_extra=WRITE)
def opt_in(call: Call, backer_id: PathId) -> None:
    with call.updater.write() as write:
        privacy.set_opt_out(write, backer_id, False)


@router.get("/v1/backers/{backer_id}/data", openapi_extra=ADMIN)
def export_backer_data(call: Call, backer_id: PathId) -> BackerData:
    """Everything stored about the backer."""
    call.updater.experiment.flush()
    with call.updater.deployment.database.reading() as connection:
        row, data = records.get_backer(connection, backer_id), privacy.data_of(connection, backer_id)
    backer = found(row or (BackerRow(backer_id, None, None, None) if any(data.values()) else None), "backer")
    pledges = [Pledge.model_construct(**pledge) for pledge in data.pop("pledges")]
    return BackerData(backer=Backer.model_construct(**backer._asdict()), pledges=pledges, **data)


@router.delete("/v1/backers/{backer_id}", status_code=204, openapi_extra=ADMIN)
def erase_backer(call: Call, backer_id: PathId) -> None:
    """Later writes that name this id are not kept under it. Campaign totals stay as they were."""
    with call.updater.write() as write:
        privacy.erase(write, backer_id)
    call.updater.deployment.database.truncate_log()


@router.delete("/v1/backers/{backer_id}/erasure", status_code=204, openapi_extra=ADMIN)
def lift_erasure(call: Call, backer_id: PathId) -> None:
    """Keep writes that name this id again. Send their records again to give them their history back."""
    with call.updater.write() as write:
        if not privacy.lift_erasure(write, backer_id):
            raise NotFoundError("no backer with this id was erased")
