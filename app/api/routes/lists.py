"""Lists of projects. All are answered from memory: small ones on the event loop, large ones in threads."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

from fastapi import Query, Response

from app.api.dependencies import READ, StateDep
from app.api.routing import json_response, new_router
from app.api.schemas import requests
from app.api.schemas.ids import BackerId, GroupId, ProjectId
from app.api.schemas.lists import BackerLists, PageLists, ProjectList, RerankedList, list_body
from app.api.state import AppState
from app.domain.errors import InvalidError
from app.domain.options import BackerOptions, GroupOptions, ListOptions
from app.serving.explanations import why_dropped
from app.serving.pages import fill_page
from app.serving.plans import Plan
from app.serving.postprocess import FALLBACK, RankedList, top_n
from app.serving.scoring import ANYONE, Caller
from app.serving.view import RequestContext

SMALL_GROUP = 50
SMALL_EXPLAINED, SMALL_DETAILED, SMALL_LIST = 25, 200, 1_000  # items


class Made(NamedTuple):
    """What is counted of a list. A batch cannot keep the lists themselves, which hold every score."""

    plan: Plan[Any]
    is_fallback: bool


Answer = tuple[Sequence[Made], object]  # with the body

router = new_router("Lists")
_LIST: dict[str, Any] = {"response_model": ProjectList, "dependencies": [READ]}


def _is_large(context: RequestContext, plan: Plan[Any], items: int) -> bool:
    options, group = plan.options, plan.caller.group or ()
    members = context.view.backer_store.group_size(group) if isinstance(group, str) else len(group)
    most = SMALL_EXPLAINED if options.reasons else SMALL_DETAILED if options.details else SMALL_LIST
    is_slow = context.state.selector.retrieves and bool(members or options.reasons or plan.caller.similar_to)
    return is_slow or members > SMALL_GROUP or items > most


def _body(state: AppState, plan: Plan[Any], ranked: RankedList) -> dict[str, Any]:
    list_id = plan.list_id(ranked.scored.context, state.new_id(), ranked.indices)
    body = list_body(ranked, list_id, plan.options.reasons, plan.options.details)
    if plan.arm is not None:
        body["experiment_id"], body["arm"] = plan.arm.experiment_id, plan.arm.name
    return body


async def _respond(state: AppState, make: Callable[[], Answer], large: bool) -> Response:
    def answer() -> tuple[Sequence[Made], Response]:
        made, body = make()
        return made, json_response(body)

    made, response = await state.run_cpu(answer) if large else answer()
    for plan, is_fallback in made:
        state.traffic.count_list(plan.model, is_fallback)
        if plan.recipient or plan.shelf_name:
            state.updater.count_served(plan)
    return response


async def _list(state: AppState, caller: Caller, options: ListOptions, model: str | None = None) -> Response:
    context = state.updater.context()
    plan = state.updater.planner.plan(context, caller, options, model=model)

    def make() -> Answer:
        ranked = top_n(plan.score(context), plan.options, plan.shelf, plan.caller)
        return [Made(plan, ranked.is_fallback())], _body(state, plan, ranked)

    return await _respond(state, make, _is_large(context, plan, plan.options.limit))


@router.get("/v1/backers/{backer_id}/recommendations", **_LIST)
async def recommend_to_backer(
    state: StateDep, backer_id: BackerId, query: Annotated[BackerOptions, Query()]
) -> Response:
    """Open campaigns for one backer. One with no history gets a general list, whose `source` is trending."""
    return await _list(state, Caller(backer_id), query)


@router.post("/v1/groups/recommendations", **_LIST)
async def recommend_to_members(state: StateDep, body: requests.AdHocGroup) -> Response:
    """Open campaigns for any set of backers. Their order and repeats change nothing."""
    return await _list(state, Caller(group=body.members), body)


@router.get("/v1/groups/{group_id}/recommendations", **_LIST)
async def recommend_to_group(
    state: StateDep, group_id: GroupId, query: Annotated[GroupOptions, Query()]
) -> Response:
    """Open campaigns for a stored group, from its own choices and its members'."""
    return await _list(state, Caller(group=group_id), query)


@router.post("/v1/rerank", response_model=RerankedList, dependencies=[READ])
async def rerank_projects(state: StateDep, body: requests.Rerank) -> Response:
    """All of these projects that are eligible, in the order that the caller's list would have them.

    `dropped` has the others, each with its reason.
    """
    context, caller = state.updater.context(), Caller(body.backer_id, body.group_id or body.members)
    plan = state.updater.planner.plan(context, caller, body)

    def make() -> Answer:
        ranked = plan.rerank(context, body.project_ids)
        kept = set(ranked.project_ids())
        others = [project_id for project_id in dict.fromkeys(body.project_ids) if project_id not in kept]
        dropped = [one._asdict() for one in why_dropped(context, others, plan)]
        return [Made(plan, ranked.is_fallback())], _body(state, plan, ranked) | {"dropped": dropped}

    return await _respond(state, make, _is_large(context, plan, len(body.project_ids)))


@router.get("/v1/trending", **_LIST)
async def list_trending(state: StateDep, query: Annotated[ListOptions, Query()]) -> Response:
    """Open campaigns by recent backers and status: the same list for everyone."""
    return await _list(state, ANYONE, query, FALLBACK)


@router.post("/v1/visitors/recommendations", **_LIST)
async def recommend_to_visitor(state: StateDep, body: requests.Visitor) -> Response:
    """Open campaigns for someone who is not signed in. An experiment stores a digest of their `seed`."""
    return await _list(state, Caller(viewed=body.viewed, home=body.home), body)


@router.get("/v1/projects/{project_id}/similar", **_LIST)
async def list_similar(
    state: StateDep, project_id: ProjectId, query: Annotated[requests.SimilarQuery, Query()]
) -> Response:
    """Open campaigns like this project, which may have ended or be brand new."""
    return await _list(state, Caller(query.viewer_id, similar_to=project_id), query)


@router.post("/v1/backers/recommendations", response_model=BackerLists, dependencies=[READ])
async def recommend_to_backers(state: StateDep, body: requests.Batch) -> Response:
    """A list for each backer, in their order, all from one snapshot and one moment."""
    context, planner = state.updater.context(), state.updater.planner
    options = planner.plan(context, ANYONE, body).options
    most = requests.MAX_DETAILED_ITEMS if options.details else requests.MAX_BATCH_ITEMS
    if len(body.backer_ids) * options.limit > most:
        raise InvalidError(f"backers times limit is at most {most:,}{' with details' * options.details}")

    def make() -> Answer:
        made, bodies = [], []
        for backer_id in body.backer_ids:
            plan = planner.plan(context, Caller(backer_id), body)
            ranked = top_n(plan.score(context), plan.options, plan.shelf, plan.caller)
            bodies.append({"backer_id": backer_id} | _body(state, plan, ranked))
            made.append(Made(plan, ranked.is_fallback()))
        return made, {"lists": bodies}

    return await _respond(state, make, large=True)


@router.post("/v1/pages", response_model=PageLists, dependencies=[READ])
async def fill_shelves(state: StateDep, body: requests.Page) -> Response:
    """A list for each shelf of one page, with no project in two of them. Earlier shelves choose first."""
    context, planner = state.updater.context(), state.updater.planner
    caller = body.caller()
    plans: list[Plan[Any]] = [
        planner.plan(context, caller._replace(similar_to=one.similar_to) if one.similar_to else caller, one)
        for one in body.entries()
    ]

    def make() -> Answer:
        made, bodies = [], []
        for plan, ranked in zip(plans, fill_page(context, plans, body), strict=True):
            bodies.append({"shelf": plan.options.shelf} | _body(state, plan, ranked))
            made.append(Made(plan, ranked.is_fallback()))
        return made, {"lists": bodies}

    items = sum(plan.options.limit for plan in plans)
    return await _respond(state, make, any(_is_large(context, plan, items) for plan in plans))
