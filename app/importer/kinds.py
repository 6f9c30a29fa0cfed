"""The kinds of file and their fields. A record's come from its model, so a file accepts what HTTP does."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field
from pydantic.fields import FieldInfo

from app.domain import records
from app.domain.column_names import BACKER, GROUP, PROJECT
from app.domain.experiments import Design
from app.domain.fields import Aliases, Form, aliases_of, form_of
from app.domain.options import ShelfName
from app.domain.records import Backer, Group, Pledge, Project, Record, Reward, UpdatedAt, plain_fields
from app.domain.shelves import Shelf
from app.domain.values import Count, Id, Text, Time
from app.importer.options import FileOptions
from app.importer.values import plain_name
from app.store.sql.keys import Scope
from app.store.sql.tombstones import Deletable

DUMP_TIMES = ("last_dated_at", "counted_at", "total_at")
"""What a dump says of a record besides its fields."""


class _FileOnly(BaseModel):
    """Fields that HTTP takes from the URL, or that only a dump or a log has."""

    id: Id
    project_id: Annotated[Id, PROJECT]
    group_id: Annotated[Id, GROUP]
    backer_id: Annotated[Id, BACKER]
    from_id: Annotated[Id, Aliases("from old_id visitor_id guest_id anonymous_id")]
    experiment_id: Id
    updated_at: UpdatedAt = None
    counted_at: Time | None = None
    total_at: Time | None = None
    last_dated_at: Time | None = None
    digest: Annotated[str, Field(pattern=r"^[0-9a-f]{32,128}$")]
    backer_digest: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    record: Deletable
    deleted_at: Time
    person_id: Id | None = None
    written_at: Time | None = None
    content_digest: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")] | None = None
    erased_at: Time
    lifted_at: Time | None = None
    name: Text = None
    scope: Scope
    created_at: Time
    expires_at: Time | None = None
    shelf: ShelfName
    definition: Annotated[Shelf, Form.JSON, AfterValidator(Shelf.definition)]
    arm: Id
    arms: Annotated[dict[Id, Annotated[float, Field(gt=0, allow_inf_nan=False)]], Field(min_length=1)]
    started_at: Time
    stopped_at: Time | None = None
    design: Annotated[Design, Form.JSON, AfterValidator(Design.definition)] | None = None
    exposed_at: Time | None = None
    day: Annotated[int, Field(ge=-(10**7), le=10**7)]
    source: Id
    lists: Count
    impressions: Count
    clicks: Count
    pledge_id: Id
    hour: Annotated[int, Field(ge=0, lt=16**6)]
    recipient: Id
    time: Annotated[Time, Aliases("shown_at served_at timestamp created_at logged_at datetime date")]
    rank: Annotated[int, Field(ge=0, le=10**6), Aliases("position slot")]


@dataclass(frozen=True)
class Kind:
    name: str  # of its table too
    columns: str  # in the order of the store's row, with * for the record's own fields
    owner: tuple[str, ...] = ("id",)  # rows are sorted by the first of these that is filled
    record: type[Record] | None = None
    telling: tuple[str, ...] = ()  # unless its name tells, a file of this kind has one of these fields
    most: tuple[str, int] | None = None  # a field, and how many values of it one owner may have

    @cached_property
    def _declared(self) -> dict[str, FieldInfo]:
        record = self.record
        own = sorted([*plain_fields(record), *record.nested], key="updated_at".__eq__) if record else []
        known = _FileOnly.model_fields | (record.model_fields if record else {})
        return {name: known[name] for name in self.columns.replace("*", " ".join(own)).split()}

    @cached_property
    def fields(self) -> Mapping[str, FieldInfo]:
        # HTTP may leave a record's id to the URL, but in a file only a pledge may lack one.
        needs_id = "id" in self._declared and self.record is not Pledge
        return self._declared | ({"id": _FileOnly.model_fields["id"]} if needs_id else {})

    @cached_property
    def forms(self) -> Mapping[str, Form]:
        return {name: form_of(field) for name, field in self.fields.items()}

    @cached_property
    def aliases(self) -> Mapping[str, list[str]]:
        return {name: aliases_of(field) for name, field in self._declared.items()}

    def owner_in(self, fields: Collection[str]) -> str:
        """SQL for the value by which a table of these fields is sorted."""
        return f"coalesce({', '.join(field for field in self.owner if field in fields)})"

    def required(self) -> list[tuple[str, ...]]:
        """Sets of fields, of each of which a file must have one."""
        needed: list[tuple[str, ...]] = [(name,) for name, info in self.fields.items() if info.is_required()]
        return [*needed, ("backer_id", "group_id")] if self.record is Pledge else needed


_MOST_REWARDS, _MOST_MEMBERS = ("id", records.MAX_REWARDS), ("backer_id", records.MAX_GROUP_SIZE)
_PLEDGE_OWNER = "id", "backer_id", "group_id", "created_at", "project_id"
_REWARD_COLUMNS = "project_id * updated_at total_at"
_KINDS = (
    Kind("erasures", "digest erased_at lifted_at", ("digest",)),
    Kind("deletions", "record id deleted_at person_id written_at content_digest"),
    Kind("projects", "* last_dated_at total_at", record=Project, telling=("goal",)),
    Kind("rewards", _REWARD_COLUMNS, ("project_id",), Reward, ("limit", "claimed"), _MOST_REWARDS),
    Kind("backers", "*", record=Backer, telling=("social",)),
    Kind("groups", "*", record=Group, telling=("members",)),
    Kind("memberships", "group_id backer_id updated_at", ("group_id",), None, ("group_id",), _MOST_MEMBERS),
    Kind("pledges", "* last_dated_at counted_at", _PLEDGE_OWNER, Pledge, ("amount",)),
    Kind("opt_outs", "backer_id", ("backer_id",)),
    Kind("dismissals", "backer_id project_id", ("backer_id",)),
    Kind("api_keys", "id name scope digest created_at expires_at"),
    Kind("shelves", "shelf definition", ("shelf",)),
    Kind("experiments", "id name arms started_at stopped_at design"),
    Kind("exposures", "experiment_id backer_digest arm exposed_at", ("backer_digest",)),
    Kind("shelf_pledges", "pledge_id project_id shelf hour recipient", ("pledge_id",)),
    Kind("merges", "from_id backer_id", ("backer_id",)),
    Kind("interactions", "*", ("backer_id",), records.Interaction, ("kind",)),
    # Last, since they are totals that include what the interactions have just added.
    Kind("shelf_counts", "day shelf source lists impressions clicks", ("shelf",)),
)
KINDS = {kind.name: kind for kind in _KINDS}
"""In the order of loading. Erasures come first, so that no other file brings those backers back.

Merges follow the exposures, which they join, and precede the interactions, which are slow to search.
"""

LOGGED_LISTS = Kind("logged lists", "backer_id time project_id rank", ("backer_id",))
"""What a platform showed. An evaluation reads it, and no import does."""


def without_unit(column: str) -> str:
    return re.sub(r"[(\[\uff08].*", "", column)


@cache
def _known_columns() -> set[str]:
    return {
        plain_name(name) for kind in _KINDS for field in kind.fields for name in (field, *kind.aliases[field])
    }


def is_known_column(options: FileOptions, column: str) -> bool:
    given = {plain_name(name) for pair in options.columns.items() for name in pair} - {""}
    return plain_name(without_unit(column)) in _known_columns() or plain_name(column) in given
