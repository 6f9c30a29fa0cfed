"""The queries and bodies that ask for a list."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from app.data.history import Aggregation
from app.data.selection import ExcludeBacked
from app.domain.options import MAX_LIMIT, ItemOptions, Label, ListOptions, ModelName
from app.domain.rows import MAX_GROUP_SIZE
from app.domain.values import Id

MAX_BATCH = 1_000
MAX_BATCH_ITEMS = 100_000
MAX_RERANKED = 10_000

Members = Annotated[list[Id], Field(min_length=1, max_length=MAX_GROUP_SIZE)]


def example(**fields: Any) -> ConfigDict:
    return ConfigDict(extra="forbid", json_schema_extra={"examples": [fields]})


class _WithModel(BaseModel):
    model: ModelName | None = Field(None, description="Left out: the default, or the backer's A/B arm.")


class _ForGroup(_WithModel):
    aggregation: Aggregation = Field("product", description="How the members' scores combine.")
    exclude_backed: ExcludeBacked = Field(
        "all",
        description="Leave out what every member backed, or what any one did. The group's choices always go.",
    )


class BackerQuery(_WithModel, ListOptions):
    pass


class GroupListQuery(_ForGroup, ListOptions):
    pass


class SimilarQuery(ListOptions):
    viewer_id: Id | None = Field(None, description="Leave out what this backer may not be shown.")


class AdHocGroup(GroupListQuery):
    model_config = example(members=["b1", "b2", "b3"], limit=10)

    members: Members


class Visitor(BackerQuery):
    model_config = example(viewed=["p1", "p2"], limit=10)

    viewed: list[Id] = Field([], max_length=MAX_LIMIT, description="Projects that they looked at.")
    home: Label | None = Field(None, description="Where they are.")


class Batch(BackerQuery):
    model_config = example(backer_ids=["b1", "b2"], limit=5)

    backer_ids: list[Id] = Field(max_length=MAX_BATCH)

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if len(self.backer_ids) * self.limit > MAX_BATCH_ITEMS:
            raise ValueError(f"backers times limit is at most {MAX_BATCH_ITEMS:,}")
        return self


class Rerank(_ForGroup, ItemOptions):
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
