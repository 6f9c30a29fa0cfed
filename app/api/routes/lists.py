"""Lists of projects. All are answered from memory: small ones on the event loop, large ones beside it."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import BaseModel

from app.api.routing import READ, Call, PathId, json_reply, new_router
from app.api.schemas.lists import ProjectList, list_body
from app.api.schemas.requests import (
    AdHocGroup,
    BackerQuery,
    Batch,
    GroupListQuery,
    Rerank,
    SimilarQuery,
    Visitor,
)
from app.domain.options import Filters, ListOptions
from app.serving.postprocess import FALLBACK, RankedList, rerank, top_n
from app.serving.scoring import for_backer, for_group, for_project, for_visitor
from app.serving.view import RequestContext

SMALL_GROUP = 50
SMALL_EXPLAINED = 25

Maker = Callable[[RequestContext], RankedList]

router = new_router("Lists")
_LIST: dict[str, Any] = {"response_model": ProjectList, "openapi_extra": READ}


async def _reply(
    call: Call, make: Maker, asked: Filters, *, large: bool = False, id_prefix: str = ""
) -> Response:
    state, updater = call.app_state, call.updater
    list_id = id_prefix + state.new_id()

    def answer() -> tuple[RankedList, Response]:
        ranked = make(updater.moment())
        return ranked, json_reply(list_body(ranked, list_id, asked.reasons))

    if large or (asked.reasons and getattr(asked, "limit", 0) > SMALL_EXPLAINED):
        ranked, response = await call.aside(answer)
    else:
        ranked, response = answer()
    state.traffic.count_list(ranked.scored.model, ranked.is_fallback(), ranked.scored.context.now)
    return response


@router.get("/v1/backers/{backer_id}/recommendations", **_LIST)
async def recommend_to_backer(
    call: Call, backer_id: PathId, query: Annotated[BackerQuery, Query()]
) -> Response:
    """Open campaigns for one backer. An unknown backer gets the trending list, labelled as such."""
    model, prefix = call.updater.model_for(backer_id, query.model)
    return await _reply(
        call, lambda at: top_n(for_backer(at, model, backer_id), query), query, id_prefix=prefix
    )


async def _group_reply(call: Call, group: str | list[str], size: int, asked: GroupListQuery) -> Response:
    how = asked.model or "default", group, asked.aggregation, asked.exclude_backed
    return await _reply(call, lambda at: top_n(for_group(at, *how), asked), asked, large=size > SMALL_GROUP)


@router.post("/v1/groups/recommendations", **_LIST)
async def recommend_to_members(call: Call, body: AdHocGroup) -> Response:
    """Open campaigns for any set of backers. Their order and repeats change nothing."""
    return await _group_reply(call, body.members, len(body.members), body)


@router.get("/v1/groups/{group_id}/recommendations", **_LIST)
async def recommend_to_group(
    call: Call, group_id: PathId, query: Annotated[GroupListQuery, Query()]
) -> Response:
    """Open campaigns for a stored group, from its own choices and its members'."""
    return await _group_reply(call, group_id, call.updater.view.backer_store.group_size(group_id), query)


@router.post("/v1/rerank", **_LIST)
async def rerank_projects(call: Call, body: Rerank) -> Response:
    """All of these projects that are eligible, in the order that the caller's list would have them."""
    updater, backer_id, group = call.updater, body.backer_id, body.group_id or body.members or []
    model, prefix = updater.model_for(backer_id, body.model) if backer_id else (body.model or "default", "")
    size = updater.view.backer_store.group_size(group) if isinstance(group, str) else len(group)

    def make(at: RequestContext) -> RankedList:
        if backer_id:
            scored = for_backer(at, model, backer_id)
        else:
            scored = for_group(at, model, group, body.aggregation, body.exclude_backed)
        return rerank(scored, body.project_ids, body)

    large = size > SMALL_GROUP or len(body.project_ids) > (SMALL_EXPLAINED if body.reasons else 1_000)
    return await _reply(call, make, body, large=large, id_prefix=prefix)


@router.get("/v1/trending", **_LIST)
async def list_trending(call: Call, query: Annotated[ListOptions, Query()]) -> Response:
    """Open campaigns by recent backers and status: the same list for everyone."""
    return await _reply(call, lambda at: top_n(for_visitor(at, FALLBACK, (), None), query), query)


@router.post("/v1/visitors/recommendations", **_LIST)
async def recommend_to_visitor(call: Call, body: Visitor) -> Response:
    """Open campaigns for someone who is not signed in. Nothing about them is stored."""
    model = body.model or "default"
    return await _reply(call, lambda at: top_n(for_visitor(at, model, body.viewed, body.home), body), body)


@router.get("/v1/projects/{project_id}/similar", **_LIST)
async def list_similar(call: Call, project_id: PathId, query: Annotated[SimilarQuery, Query()]) -> Response:
    """Open campaigns like this project, which may have ended or be brand new."""
    return await _reply(call, lambda at: top_n(for_project(at, project_id, query.viewer_id), query), query)


class BackerList(ProjectList):
    backer_id: str


class BackerLists(BaseModel):
    lists: list[BackerList]


@router.post("/v1/backers/recommendations", response_model=BackerLists, openapi_extra=READ)
async def recommend_to_backers(call: Call, body: Batch) -> Response:
    """A list for each backer, in their order, all from one snapshot and one moment."""
    updater, state = call.updater, call.app_state

    def answer() -> tuple[list[tuple[str, bool, float]], Response]:
        at, made, lists = updater.moment(), [], []
        for backer_id in body.backer_ids:
            model, prefix = updater.model_for(backer_id, body.model)
            ranked = top_n(for_backer(at, model, backer_id), body)
            made.append((model, ranked.is_fallback(), at.now))
            lists.append({"backer_id": backer_id} | list_body(ranked, prefix + state.new_id(), body.reasons))
        return made, json_reply({"lists": lists})

    made, response = await call.aside(answer)
    for facts in made:
        state.traffic.count_list(*facts)
    return response
