"""A list as it is sent. The models document it; `list_body` builds it without them, for speed."""

from typing import Any

from orjson import Fragment
from pydantic import BaseModel, Field

from app.domain.status import Status
from app.domain.values import StoredTime
from app.models.scorer import Reason, ReasonKind
from app.numerics.arrays import UNKNOWN
from app.serving.explanations import DropReason
from app.serving.postprocess import RankedList
from app.serving.view import View


class ItemReason(BaseModel):
    kind: ReasonKind
    weight: float = Field(description="What it adds to the score.")
    project_id: str | None = Field(description="The backed project, for the kind `backed`.")
    members_fit: int | None = Field(
        None, description="For `group_taste`, in larger groups: how many members the project's topic suits."
    )
    typical_project_ids: list[str] = Field(
        [], description="With `members_fit`: that topic's typical projects."
    )


class ItemProject(BaseModel):
    title: str | None
    category: str | None
    location: str | None
    creator_id: str | None
    goal: str | None
    currency: str | None
    launched_at: StoredTime | None
    deadline: StoredTime | None
    tags: list[str]
    attributes: dict[str, Any]


class ItemStatus(BaseModel):
    pledged: str
    currency: str | None
    funded: float | None = Field(description="pledged/goal; null with no goal.")
    backers: int
    sold_out: float = Field(description="The share of limited reward tiers that are gone.")


_STATUS_FIELDS = tuple(ItemStatus.model_fields)


class Item(BaseModel):
    project_id: str
    score: float = Field(description="Comparable only within one list.")
    source: str = Field(
        description="Its origin: a model, the fallback `trending`, or `pinned`, `boosted` or `new`."
    )
    reasons: list[ItemReason] = Field([], description="When asked for; largest first.")
    project: ItemProject | None = Field(None, description="With `details`.")
    status: ItemStatus | None = Field(
        None, description="With `details`. Null for a new project until the next status update."
    )


class MemberCount(BaseModel):
    total: int
    known: int = Field(description="How many members have a history that shaped the list.")


class ProjectList(BaseModel):
    items: list[Item] = Field(examples=[[{"project_id": "p1", "score": 0.42, "source": "default"}]])
    model: str = Field(examples=["default"])
    snapshot: str | None = Field(
        description="The trained models that were used. Null before any training.",
        examples=["20270102T093000-5f3a1c"],
    )
    status_as_of: str | None = Field(
        description="When campaigns' funding and momentum were last updated.",
        examples=["2027-01-02T09:41:07Z"],
    )
    list_id: str = Field(
        description="Send it with the impressions, clicks and pledges that follow.",
        examples=["9d41c07be2a31f"],
    )
    next_cursor: str | None = Field(description="Pass it as `cursor` for the next page.", examples=[None])
    members: MemberCount | None = Field(None, description="For a group.")
    experiment_id: str | None = Field(None, description="When the list is part of an experiment.")
    arm: str | None = Field(
        None, description="The caller's arm in the experiment. For `control`, show your own ranking instead."
    )


class DroppedItem(BaseModel):
    project_id: str
    reason: DropReason = Field(description="The first that applies, in this order.")
    filter: str | None = Field(description="For `filtered`: the clause or option that rejected it.")


class RerankedList(ProjectList):
    dropped: list[DroppedItem] = Field(description="The other ids, in the order in which they were sent.")


class BackerList(ProjectList):
    backer_id: str


class BackerLists(BaseModel):
    lists: list[BackerList]


class ShelfList(ProjectList):
    shelf: str | None


class PageLists(BaseModel):
    lists: list[ShelfList] = Field(description="In the order of `shelves`.")


def _status_body(status: Status | None) -> dict[str, Any] | None:
    return None if status is None else {name: getattr(status, name) for name in _STATUS_FIELDS}


def reason_bodies(view: View, reasons: list[Reason]) -> list[dict[str, Any]]:
    name = view.catalogue.ids.id
    return [
        {"kind": kind, "weight": weight, "project_id": None if row == UNKNOWN else name(row)}
        | ({"members_fit": fitting, "typical_project_ids": list(map(name, typical))} if fitting else {})
        for kind, weight, row, fitting, typical in reasons
    ]


def list_body(ranked: RankedList, list_id: str, with_reasons: bool, with_details: bool) -> dict[str, Any]:
    scored = ranked.scored
    items: list[dict[str, Any]] = [
        {"project_id": project_id, "score": score, "source": source}
        for project_id, score, source in zip(
            ranked.project_ids(), ranked.scores, ranked.sources(), strict=True
        )
    ]
    if with_reasons:
        for item, reasons in zip(items, ranked.reasons(), strict=True):
            item["reasons"] = reason_bodies(scored.context.view, reasons)
    if with_details:
        catalogue, rows = scored.context.view.catalogue, scored.context.state.index.project_rows
        for item, row in zip(items, rows[ranked.indices].tolist(), strict=True):
            item["project"] = Fragment(catalogue.attribute_store.details.get(row, b"null"))
            item["status"] = _status_body(catalogue.statuses.get(item["project_id"]))
    body: dict[str, Any] = {
        "items": items,
        "model": scored.model,
        "snapshot": scored.context.view.snapshot_id,
        "status_as_of": scored.context.state.status_as_of,
        "list_id": list_id,
        "next_cursor": ranked.next_cursor,
    }
    if scored.members:
        body["members"] = {"total": scored.members[0], "known": scored.members[1]}
    return body
