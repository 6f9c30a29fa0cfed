"""The queries and bodies that ask for a list."""

from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator
from pydantic.json_schema import SkipJsonSchema

from app.domain.options import (
    MAX_LIMIT,
    BackerOptions,
    Filters,
    ForGroup,
    GroupOptions,
    ItemOptions,
    Label,
    ListOptions,
    ShelfName,
)
from app.domain.rows import MAX_GROUP_SIZE
from app.domain.values import Id
from app.serving.scoring import Caller

MAX_BATCH = 1_000
MAX_BATCH_ITEMS, MAX_DETAILED_ITEMS = 100_000, 10_000
MAX_PAGE_SHELVES = 20
MAX_RERANKED = 10_000

Members = Annotated[list[Id], Field(min_length=1, max_length=MAX_GROUP_SIZE)]


def example(**fields: Any) -> ConfigDict:
    return ConfigDict(extra="forbid", json_schema_extra={"examples": [fields]})


class SimilarQuery(ListOptions):
    viewer_id: Id | None = Field(
        None, description="Leave out what this backer has backed, created or dismissed."
    )


class AdHocGroup(GroupOptions):
    model_config = example(members=["b1", "b2", "b3"], limit=10)

    members: Members


class Visitor(BackerOptions):
    model_config = example(viewed=["p1", "p2"], limit=10)

    viewed: list[Id] = Field(
        [],
        max_length=MAX_LIMIT,
        description="Projects that they looked at. These shape the list, and are left out of it.",
    )
    home: Label | None = Field(None, description="The visitor's location, spelt as projects' are.")


class Batch(BackerOptions):
    model_config = example(backer_ids=["b1", "b2"], limit=5)

    backer_ids: list[Id] = Field(max_length=MAX_BATCH)


class Rerank(ForGroup, ItemOptions):
    model_config = example(project_ids=["p1", "p2", "p3"], backer_id="b1")

    project_ids: list[Id] = Field(max_length=MAX_RERANKED)
    backer_id: Id | None = None
    group_id: Id | None = None
    members: Members | None = None

    @model_validator(mode="after")
    def _names_one_caller(self) -> Self:
        if [self.backer_id, self.group_id, self.members].count(None) != 2:
            raise ValueError("send exactly one of backer_id, group_id and members")
        return self


class PageShelf(GroupOptions):
    similar_to: Id | None = Field(None, description="List the campaigns that are like this project.")
    cursor: SkipJsonSchema[None] = None


# Told apart first, so that an error is about the form that was sent.
_Entry = Annotated[
    Annotated[ShelfName, Tag("name")] | Annotated[PageShelf, Tag("options")],
    Discriminator(lambda entry: "name" if isinstance(entry, str) else "options"),
]


@lru_cache(1_024)
def _named(shelf: str) -> PageShelf:
    return PageShelf(shelf=shelf)


class ForAnyone(BaseModel):
    """A backer, a group or else a visitor."""

    backer_id: Id | None = None
    group_id: Id | None = None
    members: Members | None = None
    viewed: list[Id] = Field(default_factory=list, max_length=MAX_LIMIT, description="For a visitor.")
    home: Label | None = Field(None, description="For a visitor.")

    @model_validator(mode="after")
    def _names_one_caller(self) -> Self:
        if [self.backer_id, self.group_id, self.members, self.viewed or self.home].count(None) < 3:
            raise ValueError(
                "send at most one of backer_id, group_id, members, and a visitor's viewed and home"
            )
        return self

    def caller(self) -> Caller:
        return Caller(self.backer_id, self.group_id or self.members, self.viewed, self.home)


class Page(ForAnyone, Filters):
    """For a backer, a group or else a visitor. Its filters hold for all of its shelves."""

    model_config = example(
        backer_id="b1", shelves=[{"limit": 4}, {"model": "trending"}, {"similar_to": "p1"}], details=True
    )

    shelves: list[_Entry] = Field(
        min_length=1, max_length=MAX_PAGE_SHELVES, description="Each is a shelf's name, or a list's options."
    )
    reasons: bool | None = Field(None, description="The default for each entry of `shelves`.")
    details: bool | None = Field(None, description="The default for each entry of `shelves`.")
    seed: Label | None = Field(None, description="The default for each entry of `shelves`.")

    def entries(self) -> list[PageShelf]:
        entries = [_named(one) if isinstance(one, str) else one for one in self.shelves]
        for name in ("reasons", "details", "seed"):
            if (value := getattr(self, name)) is not None:
                entries = [
                    one if name in one.model_fields_set else one.model_copy(update={name: value})
                    for one in entries
                ]
        return entries
