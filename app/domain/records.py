"""The records. Rows, SQL columns, file columns and HTTP bodies all follow from these declarations.

See docs/extending.md for how to add a field.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from hashlib import blake2b
from operator import attrgetter
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from app.domain.column_names import BACKER, CURRENCY, DESCRIPTION, GROUP, PLACE, PROJECT, REWARD, UPDATED, ids
from app.domain.content import Attributes, Embedding, Tags
from app.domain.fields import Aliases, Form, Personal
from app.domain.values import (
    Count,
    Currency,
    Id,
    LongText,
    Micros,
    Money,
    PledgeState,
    ProjectState,
    Text,
    Time,
)

MAX_REWARDS = 1_000
MAX_GROUP_SIZE = 5_000
NO_PLEDGER = "a pledge with no backer_id and no group_id needs an id or a created_at, to tell it from others"

OwnId = Annotated[Id | None, Field(description="May be left out where the URL gives it.")]
UpdatedAt = Annotated[
    Time | None,
    UPDATED,
    Field(description="The greatest one wins, whatever the order of arrival. At most 5 minutes ahead."),
]


class Record(BaseModel):
    # A misspelt `deadline` must not quietly keep a campaign open for ever.
    model_config = ConfigDict(extra="forbid")

    # The lists that have a table of their own, and what makes each a sorted tuple for the record's row.
    nested: ClassVar[Mapping[str, Callable[[Any], tuple[Any, ...]]]] = {}

    def row(self, record_id: str) -> tuple[Any, ...]:
        """What the store takes: the id, the plain fields, the nested ones, and `updated_at`."""
        _, *values, updated_at = _values_getter(type(self))(self)
        for name, pack in self.nested.items():
            values.append(pack(getattr(self, name)))
        return record_id, *values, updated_at


def plain_fields(record: type[Record]) -> list[str]:
    """Those that are columns of its own table: `id` first and `updated_at` last, wherever declared."""
    names = (name for name in record.model_fields if name not in record.nested)
    return sorted(names, key=lambda name: (name != "id", name == "updated_at"))


@cache
def _values_getter(record: type[Record]) -> Callable[[Record], tuple[Any, ...]]:
    return attrgetter(*plain_fields(record))


class Reward(Record):
    id: Annotated[Id, REWARD]
    limit: Annotated[Count | None, Aliases("quantity stock max_backers maximum_contributions")] = Field(
        None, description="Null: unlimited."
    )
    claimed: Annotated[Count | None, Aliases("backers_count sold taken")] = Field(
        None, description="When sent, wins over counting pledges."
    )


def _with_distinct_ids(rewards: list[Reward]) -> list[Reward]:
    if len({reward.id for reward in rewards}) < len(rewards):
        raise ValueError("two rewards have the same id")
    return rewards


def _reward_values(rewards: Iterable[Reward]) -> tuple[Any, ...]:
    return tuple(sorted(map(_values_getter(Reward), rewards)))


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
    nested: ClassVar = {"rewards": _reward_values}

    id: Annotated[OwnId, PROJECT] = None
    title: Annotated[Text, Aliases("name project_title project_name campaign_title campaign_name")] = None
    description: Annotated[LongText, DESCRIPTION] = Field(
        None, description="Plain text or HTML, in any language."
    )
    tags: Annotated[Tags, Aliases("keywords labels topics tag_list tag_names tag")] = None
    attributes: Attributes = Field(None, description="For `where`: text, numbers, booleans, lists of text.")
    embedding: Embedding = Field(None, description="The platform's own vector for the project's content.")
    category: Annotated[Text, Aliases("category.name main_category sector category_id genre")] = None
    creator_id: Annotated[Id | None, ids("creator", "owner", "organizer", "organiser", "author", "user")] = (
        None
    )
    location: Annotated[Text, PLACE] = None
    goal: Annotated[Money | None, Aliases("goal_amount funding_goal target target_amount cost")] = None
    currency: Annotated[Currency, CURRENCY] = None
    pledged: Annotated[
        Money | None,
        Aliases("pledged_amount amount_pledged total_pledged"),
        Aliases("raised amount_raised raised_amount total_raised funded_amount funds_raised"),
    ] = Field(None, description="When sent, wins over the sum of earlier pledges.")
    state: Annotated[
        ProjectState, Aliases("status project_state project_status campaign_state campaign_status")
    ] = "live"
    launched_at: Annotated[
        Time | None,
        Aliases("launched launch_date launch launched_on launch_time start_date starts_at started_at"),
        Aliases("start_at start_time start date_start online_date published_at posted_at open_date"),
    ] = None
    deadline: Annotated[
        Time | None,
        Aliases("deadline_at deadline_date end_date ends_at end_at ended_at end_time ends end date_end"),
        Aliases(
            "expires_at expiry_date expiration_date closes_at close_date closing_date planned_expiration"
        ),
    ] = None
    updated_at: UpdatedAt = None
    rewards: Annotated[list[Reward], Field(max_length=MAX_REWARDS), AfterValidator(_with_distinct_ids)] = []


class Pledge(Record):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"project_id": "p1", "backer_id": "u7", "amount": "25", "created_at": "2027-01-02T09:30:00Z"}
            ]
        }
    )

    id: Annotated[OwnId, Aliases("pledge_id donation_id contribution_id backing_id transaction_id")] = None
    project_id: Annotated[Id, PROJECT, Aliases("item_id")]
    backer_id: Annotated[Id | None, BACKER] = Field(
        None, description="With neither this nor a group it is anonymous: it counts, and links nothing."
    )
    group_id: Annotated[Id | None, GROUP] = Field(
        None, description="Alone: the group's own choice. With a backer: credited to it."
    )
    amount: Annotated[
        Money | None,
        Aliases(
            "pledge_amount pledged_amount amount_pledged donation_amount contribution_amount pledged value"
        ),
        Aliases("gross gross_amount total total_amount"),
    ] = None
    currency: Annotated[Currency, CURRENCY] = Field(None, description="Default: the project's.")
    converted_amount: Money | None = Field(
        None, description="The amount in the project's currency. Without it, another currency adds no money."
    )
    reward_id: Annotated[Id | None, REWARD] = None
    list_id: Annotated[Id | None, Personal] = Field(None, description="The list that led to this pledge.")
    state: Annotated[
        PledgeState, Aliases("status pledge_state pledge_status pledged_status payment_status")
    ] = "active"
    created_at: Annotated[
        Time | None,
        Aliases("pledged_at created donated_at backed_at date_created created_on created_date"),
        Aliases("pledge_date donation_date received_at paid_at timestamp datetime date time"),
    ] = None
    updated_at: UpdatedAt = None

    def derived_id(self) -> str:
        if self.backer_id is None and self.group_id is None and self.created_at is None:
            raise ValueError(NO_PLEDGER)
        return derive_pledge_id(
            self.project_id, self.backer_id, self.group_id, self.amount, self.reward_id, self.created_at
        )


class Backer(Record):
    model_config = ConfigDict(json_schema_extra={"examples": [{"location": "Lisbon"}]})

    id: Annotated[OwnId, BACKER] = None
    location: Annotated[Text, PLACE] = None
    social: bool | None = Field(None, description="Has linked a social profile. Only evaluation uses it.")
    updated_at: UpdatedAt = None


class Group(Record):
    model_config = ConfigDict(json_schema_extra={"examples": [{"members": ["u7", "u8", "u9"]}]})
    nested: ClassVar = {"members": lambda members: tuple(sorted(set(members)))}

    id: Annotated[OwnId, GROUP] = None
    members: list[Id] = Field(max_length=MAX_GROUP_SIZE)
    updated_at: UpdatedAt = None


InteractionKind = Literal["view", "click", "follow", "unfollow", "checkout", "impression"]
INTERACTION_KINDS: tuple[InteractionKind, ...] = get_args(InteractionKind)
"""SQL holds a kind as its place here, so a new one goes last."""


class Interaction(Record):
    """It has no id and no versions: all of its fields together tell it from another."""

    backer_id: Annotated[Id, BACKER, Aliases("visitor_id session_id")] = Field(
        description="A backer's id, or any id that stands for a visitor."
    )
    project_id: Annotated[Id, PROJECT, Aliases("item_id")]
    kind: Annotated[InteractionKind, Form.STATE, Aliases("event event_type event_name type action")] = Field(
        description="`checkout`: begun, and not paid. `impression`: shown in a list."
    )
    created_at: Annotated[Time | None, Aliases("timestamp datetime time date occurred_at event_time")] = (
        Field(
            None,
            description="At most 5 minutes ahead. Without it, a repeat within 30 minutes is a duplicate.",
        )
    )
    list_id: Id | None = Field(None, description="The list that showed the project.")


def derive_pledge_id(
    project_id: str,
    backer_id: str | None,
    group_id: str | None,
    amount: str | None,
    reward_id: str | None,
    created_at: Micros | None,
) -> str:
    """The id of a pledge that came without one. State is left out, so its cancellation finds it."""
    content = (
        f"{project_id}\0{backer_id or ''}\0{group_id or ''}\0{amount or ''}\0{reward_id or ''}\0{created_at}"
    )
    return blake2b(content.encode(), digest_size=12).hexdigest()
