"""Whom to try a list for, and what is known of them. Asking never counts as being served in an experiment."""

from fastapi import Request
from pydantic import BaseModel, Field

from app.api.dependencies import ADMIN, KEY_GRANTS, READ, UpdaterDep
from app.api.routing import new_router
from app.api.schemas.ids import GroupId
from app.api.schemas.requests import example
from app.domain.list_ids import GROUP
from app.domain.values import Id
from app.serving import trials
from app.serving.view import RequestContext
from app.store.sql.groups import get_group
from app.store.sql.records import get_backer

router = new_router("Profiles")

MAX_PROFILES = 50


class SampleBacker(BaseModel):
    id: str
    backed: int = Field(description="The number of projects.")


class SampleGroup(BaseModel):
    id: str
    members: int


class Samples(BaseModel):
    backers: list[SampleBacker]
    groups: list[SampleGroup]


class BackerIds(BaseModel):
    model_config = example(backer_ids=["b1", "b2"])

    backer_ids: list[Id] = Field(max_length=MAX_PROFILES)


class Activity(BaseModel):
    backed: int = Field(description="The number of projects. For a group, of its own choices.")
    project_ids: list[str] = Field(description=f"The latest {trials.MOST_PROJECTS} of them, latest first.")
    arm: str | None = Field(description="In the running experiment. Null if they take no part in one.")


class BackerActivity(Activity):
    current_id: str = Field(description="Another id, after a merge.")
    opted_out: bool


class BackerProfile(BaseModel):
    id: str
    known: bool = Field(description="Whether anything is stored under this id.")
    activity: BackerActivity | None = Field(description="Null unless the key is an admin's.")


class BackerProfiles(BaseModel):
    items: list[BackerProfile]


class GroupProfile(BaseModel):
    id: str
    known: bool
    members: list[str]
    activity: Activity | None = Field(description="Null unless the key is an admin's.")


def _is_admin(request: Request) -> bool:
    return "admin" in request.scope[KEY_GRANTS]


def _activity(
    updater: UpdaterDep, context: RequestContext, recipient: str, backed: trials.Backed
) -> Activity:
    arm = updater.planner.arm_of(context, recipient)
    return Activity(backed=backed.total, project_ids=backed.latest_ids, arm=arm and arm.name)


@router.get("/v1/samples", dependencies=[ADMIN])
async def list_samples(updater: UpdaterDep) -> Samples:
    """A few backers and groups, from small to large. Nobody who opted out is among the backers."""
    context = updater.context()
    return Samples(
        backers=[SampleBacker(id=one, backed=size) for one, size in trials.sample_backers(context).items()],
        groups=[SampleGroup(id=one, members=size) for one, size in trials.sample_groups(context).items()],
    )


@router.post("/v1/backers/profiles", dependencies=[READ])
def get_backer_profiles(request: Request, updater: UpdaterDep, body: BackerIds) -> BackerProfiles:
    """Whether each id is known. An admin key also gets their history, opt-out and arm."""
    context = updater.context()
    store = context.view.backer_store

    def activity(backer_id: str) -> BackerActivity:
        shared = _activity(updater, context, backer_id, trials.backed_by(context, backer_id))
        return BackerActivity(**dict(shared), current_id=backer_id, opted_out=backer_id in store.opted_out)

    def has_browsed(backer_id: str) -> bool:
        projects = len(context.state.selector.index_of)
        return context.view.interactions.of(store.current_id(backer_id), projects, context.now) is not None

    with updater.deployment.database.reading() as connection:
        known = {one: has_browsed(one) or get_backer(connection, one) is not None for one in body.backer_ids}
    items = [
        BackerProfile(
            id=one, known=is_known, activity=activity(store.current_id(one)) if _is_admin(request) else None
        )
        for one, is_known in known.items()
    ]
    return BackerProfiles(items=items)


@router.get("/v1/groups/{group_id}/profile", dependencies=[READ])
def get_group_profile(request: Request, updater: UpdaterDep, group_id: GroupId) -> GroupProfile:
    """Whether the id is known, and the members. An admin key also gets its own choices and its arm."""
    context, group, activity = updater.context(), updater.deployment.read(get_group, group_id), None
    if _is_admin(request):
        activity = _activity(updater, context, GROUP + group_id, trials.chosen_by(context, group_id))
    members = list(group.members) if group else []
    return GroupProfile(id=group_id, known=group is not None, members=members, activity=activity)
