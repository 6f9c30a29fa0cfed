"""Writing and reading projects, pledges, backers and groups."""

from collections.abc import Callable
from functools import partial, reduce
from operator import attrgetter, or_
from typing import Annotated, Any, Literal, NamedTuple, get_args

from fastapi import Response
from pydantic import BaseModel, Field, ValidationError, WrapValidator, create_model

from app.api.dependencies import READ, WRITE, StateDep, UpdaterDep
from app.api.routing import json_response, new_router
from app.api.schemas.ids import BackerId, GroupId, PledgeId, ProjectId
from app.api.schemas.requests import example
from app.domain.errors import InvalidError, found
from app.domain.records import Backer, Group, Interaction, Pledge, Project, Record, Reward
from app.domain.rows import InteractionRow, Outcome
from app.domain.values import Id, Micros, causes, future_update
from app.services.ingest import AnyRecord, merge_backer, put_records, set_member
from app.serving.updater import ViewUpdater
from app.store.sql import groups, records

MAX_EVENTS = 5_000
_INTERACTION_ROW = attrgetter(*InteractionRow._fields)

router = new_router("Records")


class Written(BaseModel):
    id: str = Field(examples=["p1"])
    outcome: Outcome = Field(
        description="`duplicate`: already stored. `stale`: the stored record is newer. "
        "`erased`: not kept, because the backer was erased."
    )


def _put(updater: ViewUpdater, record_id: str, record: AnyRecord) -> Written:
    if record.id not in (None, record_id):
        raise InvalidError("id: it differs from the id in the URL")
    if cause := future_update(record.updated_at, updater.deployment.now()):
        raise InvalidError(f"updated_at: {cause}")
    with updater.write() as write:
        (outcome,) = put_records(write, [(record_id, record)])
    return Written(id=record_id, outcome=outcome)


@router.put("/v1/pledges/{pledge_id}", dependencies=[WRITE])
def put_pledge(updater: UpdaterDep, pledge_id: PledgeId, body: Pledge) -> Written:
    """The pledge's whole state. It may arrive before its project."""
    return _put(updater, pledge_id, body)


@router.put("/v1/projects/{project_id}", dependencies=[WRITE])
def put_project(updater: UpdaterDep, project_id: ProjectId, body: Project) -> Written:
    """The project's whole state, rewards included."""
    return _put(updater, project_id, body)


@router.put("/v1/backers/{backer_id}", dependencies=[WRITE])
def put_backer(updater: UpdaterDep, backer_id: BackerId, body: Backer) -> Written:
    """Optional: a backer also comes into being when a pledge or a group names them."""
    return _put(updater, backer_id, body)


@router.put("/v1/groups/{group_id}", dependencies=[WRITE])
def put_group(updater: UpdaterDep, group_id: GroupId, body: Group) -> Written:
    """The group's whole membership."""
    return _put(updater, group_id, body)


@router.get("/v1/pledges/{pledge_id}", dependencies=[READ])
def get_pledge(updater: UpdaterDep, pledge_id: PledgeId) -> Pledge:
    row = found(updater.deployment.read(records.get_pledge, pledge_id), "pledge")
    return Pledge.model_construct(**row._asdict())


@router.get("/v1/projects/{project_id}", dependencies=[READ])
def get_project(updater: UpdaterDep, project_id: ProjectId) -> Project:
    with updater.deployment.database.reading() as connection:
        row = found(records.get_project(connection, project_id), "project")
        tiers = records.get_rewards(connection, [project_id])[project_id]
    rewards = [Reward.model_construct(**tier._asdict()) for tier in tiers]
    return Project.model_construct(**row._asdict(), rewards=rewards)


@router.get("/v1/backers/{backer_id}", dependencies=[READ])
def get_backer(updater: UpdaterDep, backer_id: BackerId) -> Backer:
    row = found(updater.deployment.read(records.get_backer, backer_id), "backer")
    return Backer.model_construct(**row._asdict())


@router.get("/v1/groups/{group_id}", dependencies=[READ])
def get_group(updater: UpdaterDep, group_id: GroupId) -> Group:
    row = found(updater.deployment.read(groups.get_group, group_id), "group")
    return Group.model_construct(id=row.id, members=list(row.members), updated_at=row.updated_at)


@router.put("/v1/groups/{group_id}/members/{backer_id}", dependencies=[WRITE], responses={409: {}})
def add_member(updater: UpdaterDep, group_id: GroupId, backer_id: BackerId) -> Written:
    with updater.write() as write:
        return Written(id=group_id, outcome=set_member(write, group_id, backer_id, True))


@router.delete("/v1/groups/{group_id}/members/{backer_id}", dependencies=[WRITE])
def remove_member(updater: UpdaterDep, group_id: GroupId, backer_id: BackerId) -> Written:
    with updater.write() as write:
        return Written(id=group_id, outcome=set_member(write, group_id, backer_id, False))


class Merge(BaseModel):
    model_config = example(**{"from": "visitor-81f3"})

    from_id: Id = Field(alias="from", description="The id of a visitor or a guest, which becomes an old id.")


@router.post("/v1/backers/{backer_id}/merge", dependencies=[WRITE], responses={409: {}})
def merge_into_backer(updater: UpdaterDep, backer_id: BackerId, body: Merge) -> Written:
    """The other id's history joins this backer's, as do later writes under it. This cannot be undone.

    An id that was merged into someone else, as on a shared computer, gets 409 and stays theirs.
    """
    updater.everywhere(ViewUpdater.flush)
    with updater.write() as write:
        return Written(id=backer_id, outcome=merge_backer(write, backer_id, body.from_id))


def _event_model(record: type[BaseModel]) -> type[BaseModel]:
    fields: dict[str, Any] = {"type": Literal[record.__name__.lower()], "data": record}
    return create_model(f"{record.__name__}Event", __config__=Record.model_config, **fields)


class _Rejected(NamedTuple):
    cause: str


def _one_by_one(value: Any, check: Callable[[Any], Any]) -> Any:
    """Its id and record. A bad event must not take the rest of its batch with it."""
    try:
        event = check(value)
    except ValidationError as failure:
        return _Rejected(causes(failure))
    if event.type == "interaction":
        return None, event.data
    if event.data.id is None and event.type != "pledge":
        return _Rejected("data.id: Field required")
    try:
        return event.data.id or event.data.derived_id(), event.data
    except ValueError as error:
        return _Rejected(f"data: {error}")


_ANY_EVENT: Any = reduce(or_, map(_event_model, (*get_args(AnyRecord), Interaction)))
Event = Annotated[_ANY_EVENT, Field(discriminator="type"), WrapValidator(_one_by_one)]


class Events(BaseModel):
    model_config = example(
        events=[
            {"type": "project", "data": {"id": "p1", "title": "A pocket synthesiser", "goal": "12000"}},
            {"type": "pledge", "data": {"id": "x1", "project_id": "p1", "backer_id": "b1", "amount": "25"}},
            {"type": "interaction", "data": {"backer_id": "b2", "project_id": "p1", "kind": "view"}},
        ]
    )

    events: list[Event] = Field(max_length=MAX_EVENTS)


class EventResult(BaseModel):
    id: str | None = Field(
        description="For a pledge sent without one, derived from its content. An interaction has none."
    )
    outcome: Outcome | Literal["rejected"]
    error: str | None = Field(None, description="Why it was rejected.")


class EventResults(BaseModel):
    results: list[EventResult] = Field(description="One for each event, in their order.")
    rejected: int


@router.post("/v1/events", response_model=EventResults, dependencies=[WRITE])
async def post_events(state: StateDep, updater: UpdaterDep, body: Events) -> Response:
    """Many writes. A rejected one does not affect the others, so check `rejected`.

    All but the interactions are one transaction.
    """
    results: list[dict[str, Any]] = []
    now, versions, interactions = updater.deployment.now(), [], []
    of_versions, of_interactions = list[dict[str, Any]](), list[dict[str, Any]]()
    for event in body.events:
        result: dict[str, Any] = {"id": None}
        if cause := event.cause if type(event) is _Rejected else _too_far_ahead(event[1], now):
            result |= {"outcome": "rejected", "error": cause}
        elif event[0] is None:
            interactions.append(_INTERACTION_ROW(event[1]))
            of_interactions.append(result)
        else:
            result["id"] = event[0]
            versions.append(event)
            of_versions.append(result)
        results.append(result)

    def put_versions() -> list[Outcome]:
        with updater.write() as write:
            return put_records(write, versions)

    outcomes = await state.run_write(put_versions) if versions else []
    if interactions:
        outcomes += await state.run_interactions(partial(updater.interaction_writer.put, interactions))
    for result, outcome in zip(of_versions + of_interactions, outcomes, strict=True):
        result["outcome"] = outcome
    return json_response({"results": results, "rejected": len(results) - len(outcomes)})


def _too_far_ahead(record: Any, now: Micros) -> str | None:
    field = "created_at" if type(record) is Interaction else "updated_at"
    return (cause := future_update(getattr(record, field), now)) and f"data.{field}: {cause}"
