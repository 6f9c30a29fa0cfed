"""What a valid record is. Each checks itself and gives the row that the store takes."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from app.domain.rows import (
    MAX_GROUP_SIZE,
    BackerRow,
    GroupRow,
    PledgeRow,
    ProjectRow,
    RewardRow,
    derive_pledge_id,
)
from app.domain.values import Count, Currency, Id, Money, PledgeState, ProjectState, Text, Time

MAX_REWARDS = 1_000
NO_PLEDGER = "a pledge needs a backer_id, a group_id or both"

OwnId = Annotated[Id | None, Field(description="May be left out where the URL gives it.")]
UpdatedAt = Annotated[
    Time | None,
    Field(description="The greatest one wins, whatever the order of arrival. At most 5 minutes ahead."),
]


class Record(BaseModel):
    # A misspelt `deadline` must not quietly keep a campaign open for ever.
    model_config = ConfigDict(extra="forbid")


class Reward(Record):
    id: Id
    limit: Count | None = Field(None, description="Null: unlimited.")
    claimed: Count | None = Field(None, description="When sent, wins over counting pledges.")


class Project(Record):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "title": "A pocket synthesiser",
                    "category": "Music",
                    "creator_id": "u42",
                    "goal": "12000",
                    "currency": "EUR",
                    "deadline": "2031-03-01T00:00:00Z",
                    "rewards": [{"id": "early-bird", "limit": 100}],
                }
            ]
        }
    )

    id: OwnId = None
    title: Text = None
    category: Text = None
    creator_id: Id | None = None
    location: Text = None
    goal: Money | None = None
    currency: Currency = None
    pledged: Money | None = Field(None, description="When sent, wins over the sum of earlier pledges.")
    state: ProjectState = "live"
    launched_at: Time | None = None
    deadline: Time | None = None
    updated_at: UpdatedAt = None
    rewards: list[Reward] = Field([], max_length=MAX_REWARDS)

    @model_validator(mode="after")
    def _reward_ids_differ(self) -> Self:
        if len({reward.id for reward in self.rewards}) < len(self.rewards):
            raise ValueError("two rewards have the same id")
        return self

    def row(self, record_id: str) -> tuple[ProjectRow, list[RewardRow]]:
        project = ProjectRow(record_id, *(getattr(self, name) for name in ProjectRow._fields[1:]))
        return project, sorted(RewardRow(record_id, r.id, r.limit, r.claimed, None) for r in self.rewards)


class Pledge(Record):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"project_id": "p1", "backer_id": "u7", "amount": "25", "created_at": "2027-01-02T09:30:00Z"}
            ]
        }
    )

    id: OwnId = None
    project_id: Id
    backer_id: Id | None = None
    group_id: Id | None = Field(
        None, description="Alone: the group's own choice. With a backer: credited to it."
    )
    amount: Money | None = None
    currency: Currency = Field(None, description="Default: the project's.")
    converted_amount: Money | None = Field(
        None, description="The amount in the project's currency. Without it, another currency adds no money."
    )
    reward_id: Id | None = None
    list_id: Id | None = Field(None, description="The list that led to this pledge.")
    state: PledgeState = "active"
    created_at: Time | None = None
    updated_at: UpdatedAt = None

    @model_validator(mode="after")
    def _has_a_pledger(self) -> Self:
        if self.backer_id is None and self.group_id is None:
            raise ValueError(NO_PLEDGER)
        return self

    def derived_id(self) -> str:
        return derive_pledge_id(
            self.project_id, self.backer_id, self.group_id, self.amount, self.reward_id, self.created_at
        )

    def row(self, record_id: str) -> PledgeRow:
        return PledgeRow(
            record_id,
            self.project_id,
            self.backer_id,
            self.group_id,
            self.amount,
            self.currency,
            self.converted_amount,
            self.reward_id,
            self.list_id,
            self.state,
            self.created_at,
            self.updated_at,
        )


class Backer(Record):
    model_config = ConfigDict(json_schema_extra={"examples": [{"location": "Lisbon"}]})

    id: OwnId = None
    location: Text = None
    social: bool | None = Field(None, description="Has linked a social profile. Only evaluation uses it.")
    updated_at: UpdatedAt = None

    def row(self, record_id: str) -> BackerRow:
        return BackerRow(record_id, self.location, self.social, self.updated_at)


class Group(Record):
    model_config = ConfigDict(json_schema_extra={"examples": [{"members": ["u7", "u8", "u9"]}]})

    id: OwnId = None
    members: list[Id] = Field(max_length=MAX_GROUP_SIZE)
    updated_at: UpdatedAt = None

    def row(self, record_id: str) -> GroupRow:
        return GroupRow(record_id, tuple(sorted(set(self.members))), self.updated_at)
