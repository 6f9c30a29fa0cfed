"""The kinds of file: their fields, the rule for each field, and the names that platforms give the columns.

Every rule is a field of a record in `app.domain`, so a file accepts what HTTP accepts.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field
from pydantic.fields import FieldInfo

from app.domain.records import MAX_REWARDS, Backer, Group, Pledge, Project, Reward
from app.domain.rows import MAX_GROUP_SIZE, BackerRow, GroupRow, PledgeRow, ProjectRow
from app.domain.values import Id, Text, Time
from app.store.sql.keys import Scope

Form = Literal["id", "text", "money", "count", "time", "state", "flag", "json"]

_FORMS: dict[Form, str] = {
    "text": "title category location currency name scope arm digest backer_digest",
    "money": "goal pledged amount converted_amount",
    "count": "limit claimed",
    "state": "state",
    "flag": "social",
    "json": "rewards members arms",
}


def form_of(name: str) -> Form:
    """How a field's values may be spelled in a file."""
    if name.endswith("_at") or name == "deadline":
        return "time"
    return next((form for form, names in _FORMS.items() if name in names.split()), "id")


class _FileOnly(BaseModel):
    """Fields that HTTP takes from the URL, or that only a dump has."""

    id: Id
    project_id: Id
    group_id: Id
    backer_id: Id
    experiment_id: Id
    updated_at: Time | None = None
    counted_at: Time | None = None
    last_dated_at: Time | None = None
    digest: Annotated[str, Field(pattern=r"^[0-9a-f]{32,128}$")]
    backer_digest: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    erased_at: Time
    lifted_at: Time | None = None
    name: Text = None
    scope: Scope
    created_at: Time
    expires_at: Time | None = None
    arm: Id
    arms: Annotated[dict[Id, Annotated[float, Field(gt=0, allow_inf_nan=False)]], Field(min_length=1)]
    started_at: Time
    stopped_at: Time | None = None


@dataclass(frozen=True)
class Kind:
    name: str
    fields: Mapping[str, FieldInfo]  # in the order of the store's row
    aliases: Mapping[str, str]  # other column names for a field, the most trusted first
    owner: tuple[str, ...]  # the first of these that is filled keeps rivals for one record together
    signs: tuple[str, ...] = ()  # with no telling name, a file is of this kind only if it has one of these
    most: tuple[str, int] | None = None  # a field, and how many values of it one owner may have

    def required(self) -> list[tuple[str, ...]]:
        """Sets of fields, of each of which a file must have one."""
        needed: list[tuple[str, ...]] = [(name,) for name, info in self.fields.items() if info.is_required()]
        return [*needed, ("backer_id", "group_id")] if self.name == "pledges" else needed


def _fields(names: str | tuple[str, ...], record: type[BaseModel] = _FileOnly) -> dict[str, FieldInfo]:
    # HTTP may leave a record's id to the URL, but in a file only a pledge may lack one.
    own_id = {} if record is Pledge else {"id": _FileOnly.model_fields["id"]}
    known = _FileOnly.model_fields | record.model_fields | own_id
    return {name: known[name] for name in (names.split() if isinstance(names, str) else names)}


def _ids(*nouns: str) -> str:
    return " ".join(f"{noun}{ending}" for ending in ("_id", "_uid", "_uuid", "") for noun in nouns)


_PROJECT = _ids("project", "campaign", "fundraiser", "loan", "grant")
_BACKER = _ids(
    "backer", "user", "donor", "supporter", "contributor", "lender", "funder", "investor", "customer"
)
_MEMBER = f"{_BACKER} {_ids('member')}"
_GROUP = _ids("group", "team", "club")
_REWARD = _ids("reward", "tier", "perk")
_PLACE = "location.displayable_name location.name city place region country country_code"
_UPDATED = "updated modified_at modified last_modified last_updated date_updated date_modified updated_on"
_CURRENCY = "currency_code"

_KINDS = (
    Kind("erasures", _fields("digest erased_at lifted_at"), {}, ("digest",)),
    Kind(
        "projects",
        _fields((*ProjectRow._fields, "last_dated_at", "rewards"), Project),
        {
            "id": _PROJECT,
            "title": "name project_title project_name campaign_title campaign_name",
            "category": "category.name main_category sector category_id genre",
            "creator_id": _ids("creator", "owner", "organizer", "organiser", "author", "user"),
            "location": _PLACE,
            "goal": "goal_amount funding_goal target target_amount",
            "currency": _CURRENCY,
            "pledged": "pledged_amount amount_pledged total_pledged raised amount_raised raised_amount "
            "total_raised funded_amount",
            "state": "status project_state project_status campaign_state campaign_status",
            "launched_at": "launched launch_date launch launched_on launch_time start_date starts_at "
            "started_at start_at start_time start date_start online_date published_at",
            "deadline": "deadline_at deadline_date end_date ends_at end_at ended_at end_time ends end "
            "date_end expires_at expiry_date closes_at close_date closing_date",
            "updated_at": _UPDATED,
        },
        ("id",),
        ("title", "goal", "pledged", "category", "launched_at", "deadline"),
    ),
    Kind(
        "rewards",
        _fields("project_id id limit claimed updated_at", Reward),
        {
            "project_id": _PROJECT,
            "id": _REWARD,
            "limit": "quantity stock max_backers maximum_contributions",
            "claimed": "backers_count sold taken",
            "updated_at": _UPDATED,
        },
        ("project_id",),
        ("limit", "claimed"),
        ("id", MAX_REWARDS),
    ),
    Kind(
        "backers",
        _fields(BackerRow._fields, Backer),
        {"id": _MEMBER, "location": _PLACE, "updated_at": _UPDATED},
        ("id",),
        ("location", "social"),
    ),
    Kind("groups", _fields(GroupRow._fields, Group), {"id": _GROUP}, ("id",), ("members",)),
    Kind(
        "memberships",
        _fields("group_id backer_id updated_at"),
        {"group_id": _GROUP, "backer_id": _MEMBER, "updated_at": _UPDATED},
        ("group_id",),
        ("group_id",),
        ("backer_id", MAX_GROUP_SIZE),
    ),
    Kind(
        "pledges",
        _fields((*PledgeRow._fields, "last_dated_at", "counted_at"), Pledge),
        {
            "id": "pledge_id donation_id contribution_id backing_id transaction_id",
            "project_id": f"{_PROJECT} item_id",
            "backer_id": _MEMBER,
            "group_id": _GROUP,
            "amount": "pledge_amount pledged_amount amount_pledged donation_amount contribution_amount "
            "pledged value",
            "currency": _CURRENCY,
            "reward_id": _REWARD,
            "state": "status pledge_state pledge_status pledged_status payment_status",
            "created_at": "pledged_at created donated_at backed_at date_created created_on created_date "
            "pledge_date donation_date timestamp datetime date time",
            "updated_at": _UPDATED,
        },
        ("id", "backer_id", "group_id"),
        ("project_id",),
    ),
    Kind("opt_outs", _fields("backer_id"), {"backer_id": _MEMBER}, ("backer_id",)),
    Kind(
        "dismissals",
        _fields("backer_id project_id"),
        {"backer_id": _MEMBER, "project_id": _PROJECT},
        ("backer_id",),
    ),
    Kind("api_keys", _fields("id name scope digest created_at expires_at"), {}, ("id",)),
    Kind("experiments", _fields("id name arms started_at stopped_at"), {}, ("id",)),
    Kind("exposures", _fields("experiment_id backer_digest arm"), {}, ("backer_digest",)),
)
KINDS = {kind.name: kind for kind in _KINDS}
"""In the order of loading. Erasures come first, so that no other file brings those backers back."""
