"""Lists of projects. All are answered from memory: small ones on the event loop, large ones in threads."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Query, Response

from app.api.dependencies import READ, StateDep
from app.api.routing import json_response, new_router
from app.api.schemas import requests
from app.api.schemas.ids import BackerId, GroupId, ProjectId
from app.api.schemas.lists import BackerLists, ProjectList, RerankedList, list_body
from app.api.state import AppState
from app.domain.options import ItemOptions, ListOptions
from app.serving.explanations import why_dropped
from app.serving.postprocess import FALLBACK, RankedList, rerank, top_n
from app.serving.scoring import Scored, for_backer, for_group, for_project, for_visitor
from app.serving.view import RequestContext

SMALL_GROUP = 50
SMALL_EXPLAINED = 25

Maker = Callable[[RequestContext], RankedList]

router = new_router("Lists")
_LIST: dict[str, Any] = {"response_model": ProjectList, "dependencies": [READ]}


def _top(options: ListOptions, score: Callable[..., Scored], *arguments: Any) -> Maker:
    return lambda context: top_n(score(context, *arguments), options)


async def _response(
    state: AppState,
    make: Maker,
    options: ItemOptions,
    *,
    large: bool = False,
    id_prefix: str = "",
    more: Callable[[RankedList], dict[str, Any]] | None = None,
) -> Response:
    list_id = id_prefix + state.new_id()

    def answer() -> tuple[RankedList, Response]:
        ranked = make(state.updater.context())
        body = list_body(ranked, list_id, options.reasons)
        return ranked, json_response(body | more(ranked) if more else body)

    if large or (options.reasons and getattr(options, "limit", 0) > SMALL_EXPLAINED):
        ranked, response = await state.run_cpu(answer)
    else:
        ranked, response = answer()
    state.traffic.count_list(ranked.scored.model, ranked.is_fallback())
    return response


@router.get("/v1/backers/{backer_id}/recommendations", **_LIST)
async def recommend_to_backer(
    state: StateDep, backer_id: BackerId, query: Annotated[requests.BackerQuery, Query()]
) -> Response:
    """Open campaigns for one backer. An unknown backer gets the list for first visits, labelled trending."""
    model, prefix = state.updater.model_for(backer_id, query.model)
    return await _response(state, _top(query, for_backer, model, backer_id), query, id_prefix=prefix)


async def _group_response(
    state: AppState, group: str | list[str], size: int, options: requests.GroupListQuery
) -> Response:
    how = options.model or "default", group, options.aggregation, options.exclude_backed
    return await _response(state, _top(options, for_group, *how), options, large=size > SMALL_GROUP)


@router.post("/v1/groups/recommendations", **_LIST)
async def recommend_to_members(state: StateDep, body: requests.AdHocGroup) -> Response:
    """Open campaigns for any set of backers. Their order and repeats change nothing."""
    return await _group_response(state, body.members, len(body.members), body)


@router.get("/v1/groups/{group_id}/recommendations", **_LIST)
async def recommend_to_group(
    state: StateDep, group_id: GroupId, query: Annotated[requests.GroupListQuery, Query()]
) -> Response:
    """Open campaigns for a stored group, from its own choices and its members'."""
    return await _group_response(state, group_id, state.updater.view.backer_store.group_size(group_id), query)


@router.post("/v1/rerank", response_model=RerankedList, dependencies=[READ])
async def rerank_projects(state: StateDep, body: requests.Rerank) -> Response:
    """All of these projects that are eligible, in the order that the caller's list would have them.

    `dropped` has the others, each with its reason.
    """
    backer_id, group = body.backer_id, body.group_id or body.members or []
    updater = state.updater
    model, prefix = updater.model_for(backer_id, body.model) if backer_id else (body.model or "default", "")
    size = updater.view.backer_store.group_size(group) if isinstance(group, str) else len(group)

    def make(context: RequestContext) -> RankedList:
        if backer_id:
            scored = for_backer(context, model, backer_id)
        else:
            scored = for_group(context, model, group, body.aggregation, body.exclude_backed)
        return rerank(scored, body.project_ids, body)

    def dropped(ranked: RankedList) -> dict[str, Any]:
        kept = set(ranked.project_ids())
        others = [project_id for project_id in dict.fromkeys(body.project_ids) if project_id not in kept]
        found = why_dropped(ranked.scored.context, others, body, backer_id)
        return {"dropped": [one._asdict() for one in found]}

    large = size > SMALL_GROUP or len(body.project_ids) > (SMALL_EXPLAINED if body.reasons else 1_000)
    return await _response(state, make, body, large=large, id_prefix=prefix, more=dropped)


@router.get("/v1/trending", **_LIST)
async def list_trending(state: StateDep, query: Annotated[ListOptions, Query()]) -> Response:
    """Open campaigns by recent backers and status: the same list for everyone."""
    return await _response(state, _top(query, for_visitor, FALLBACK, (), None), query)


@router.post("/v1/visitors/recommendations", **_LIST)
async def recommend_to_visitor(state: StateDep, body: requests.Visitor) -> Response:
    """Open campaigns for someone who is not signed in. Nothing about them is stored."""
    make = _top(body, for_visitor, body.model or "default", body.viewed, body.home)
    return await _response(state, make, body)


@router.get("/v1/projects/{project_id}/similar", **_LIST)
async def list_similar(
    state: StateDep, project_id: ProjectId, query: Annotated[requests.SimilarQuery, Query()]
) -> Response:
    """Open campaigns like this project, which may have ended or be brand new."""
    return await _response(state, _top(query, for_project, project_id, query.viewer_id), query)


@router.post("/v1/backers/recommendations", response_model=BackerLists, dependencies=[READ])
async def recommend_to_backers(state: StateDep, body: requests.Batch) -> Response:
    """A list for each backer, in their order, all from one snapshot and one moment."""

    def answer() -> tuple[list[tuple[str, bool]], Response]:
        context, made, lists = state.updater.context(), [], []
        for backer_id in body.backer_ids:
            model, prefix = state.updater.model_for(backer_id, body.model)
            ranked = top_n(for_backer(context, model, backer_id), body)
            made.append((model, ranked.is_fallback()))
            lists.append({"backer_id": backer_id} | list_body(ranked, prefix + state.new_id(), body.reasons))
        return made, json_response({"lists": lists})

    made, response = await state.run_cpu(answer)
    for facts in made:
        state.traffic.count_list(*facts)
    return response
