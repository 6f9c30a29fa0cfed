"""Storing shelves, and previewing one that is not stored."""

from typing import Annotated, Any

import orjson
from fastapi import Path, Response
from pydantic import BaseModel, Field

from app.api.dependencies import ADMIN, READ, StateDep, UpdaterDep
from app.api.routing import json_response, new_router
from app.api.schemas.lists import ProjectList, list_body
from app.api.schemas.requests import ForAnyone, example
from app.domain.errors import InvalidError, NotFoundError
from app.domain.options import ShelfName
from app.domain.shelves import Boost, Shelf
from app.services.experiments import refuse_if_tested
from app.serving.postprocess import top_n
from app.serving.trials import WhyUnplaced, plan_preview, unplaced_pins
from app.serving.view import RequestContext
from app.store.sql import shelves

router = new_router("Shelves")

Name = Annotated[ShelfName, Path(openapi_examples={"home": {"value": "home"}})]
DeletedName = Annotated[ShelfName, Path(openapi_examples={"old": {"value": "old"}})]


class NamedShelf(Shelf):
    model_config = example(
        where=["hours_left>=1"],
        limit=4,
        max_per_creator=1,
        rules=[{"type": "pin", "project_id": "p1"}, {"type": "boost", "factor": 2, "where": ["funded>=0.8"]}],
    )

    name: ShelfName | None = Field(None, description="May be left out, as the URL gives it.")


class Shelves(BaseModel):
    items: list[NamedShelf] = Field(description="By name.")


class ShelfPreview(ForAnyone):
    model_config = example(shelf={"limit": 4, "rules": [{"type": "pin", "project_id": "p2"}]}, backer_id="b1")

    shelf: NamedShelf
    reasons: bool | None = Field(None, description="Left out: as the shelf says.")


class UnplacedPin(BaseModel):
    project_id: str
    reason: WhyUnplaced = Field(description="As for a rerank; or its times or its position keep it out.")
    filter: str | None = Field(description="For `filtered`: the clause or option that rejected it.")


class PreviewedList(ProjectList):
    unplaced_pins: list[UnplacedPin]


def _check_names(context: RequestContext, shelf: Shelf) -> None:
    boosts = {f"rules.{at}.boost.": rule for at, rule in enumerate(shelf.rules) if isinstance(rule, Boost)}
    for prefix, part in ({"": shelf} | boosts).items():
        try:
            for clause in part.clauses:
                context.state.columns.mask((clause,), context.now)
        except InvalidError as error:
            raise InvalidError(f"{prefix}{error}") from None


def _body(name: str, definition: str) -> dict[str, Any]:
    return {"name": name, **orjson.loads(definition)}


@router.put("/v1/shelves/{name}", response_model=NamedShelf, dependencies=[ADMIN], responses={409: {}})
def put_shelf(updater: UpdaterDep, name: Name, body: NamedShelf) -> Response:
    """Store a shelf, or replace the whole of it. `shelf=NAME` then applies it to any list."""
    if body.name not in (None, name):
        raise InvalidError("name: it differs from the one in the URL")
    updater.refresh()  # another replica may just have stored the first project with some attribute
    _check_names(updater.context(), body)
    with updater.write() as write:
        shelves.put_shelf(write, name, definition := body.definition())
    return json_response(_body(name, definition))


@router.post("/v1/shelves/preview", response_model=PreviewedList, dependencies=[READ])
async def preview_shelf(state: StateDep, body: ShelfPreview) -> Response:
    """The list that this shelf would give. It is stored nowhere, and counts in no figure or experiment."""
    context = state.updater.context()

    def answer() -> Response:
        _check_names(context, body.shelf)
        caller = body.caller()
        plan = plan_preview(context, caller, body.shelf)
        ranked = top_n(plan.score(context), plan.options, plan.shelf, plan.caller)
        reasons = plan.options.reasons if body.reasons is None else body.reasons
        listed = list_body(ranked, state.new_id(), reasons, plan.options.details)
        unplaced = [pin._asdict() for pin in unplaced_pins(context, plan, ranked)]
        return json_response(listed | {"unplaced_pins": unplaced})

    return await state.run_cpu(answer)


@router.get("/v1/shelves/{name}", response_model=NamedShelf, dependencies=[READ])
def get_shelf(updater: UpdaterDep, name: Name) -> Response:
    if (definition := updater.deployment.read(shelves.get_shelf, name)) is None:
        raise NotFoundError("no shelf has this name")
    return json_response(_body(name, definition))


@router.get("/v1/shelves", response_model=Shelves, dependencies=[READ])
def list_shelves(updater: UpdaterDep) -> Response:
    stored = updater.deployment.read(shelves.list_shelves)
    return json_response({"items": [_body(*shelf) for shelf in stored.items()]})


@router.delete("/v1/shelves/{name}", status_code=204, dependencies=[ADMIN], responses={409: {}})
def delete_shelf(updater: UpdaterDep, name: DeletedName) -> None:
    """Requests that still name it are refused, rather than served without its filters."""
    with updater.write() as write:
        refuse_if_tested(write.connection, name)
        shelves.delete_shelf(write, name)
