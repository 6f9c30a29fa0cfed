"""Records as the store returns them: named tuples of checked values, key first and `updated_at` last."""

from collections import namedtuple
from collections.abc import Iterable, Sequence
from decimal import Decimal
from enum import StrEnum
from hashlib import sha256
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from app.domain.records import MAX_GROUP_SIZE as MAX_GROUP_SIZE
from app.domain.records import Backer, Group, InteractionKind, Pledge, Project, Reward, plain_fields
from app.domain.values import Micros

ERASED_PREFIX = "~erased~"
"""Starts the aliases that stand in for an erased backer and for the ids of their pledges."""

LIVE = 0
"""The stage of an open campaign or an active pledge. Every later stage is a stop."""
_PROJECT_STAGES = {"draft": -1, "live": LIVE, "suspended": 1, "failed": 2, "successful": 3, "canceled": 4}
_PLEDGE_STAGES = {"active": LIVE, "canceled": 1, "refunded": 2}


class Outcome(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    DUPLICATE = "duplicate"  # the stored record already says the same
    STALE = "stale"  # the stored record is newer
    ERASED = "erased"  # it is about a backer who was erased, so it was not kept


def _row_type(name: str, fields: Sequence[str]) -> type:
    return namedtuple(name, fields, defaults=[None] * len(fields))


# A type checker cannot follow `_row_type`, so it is told that a row has its record's fields.
if TYPE_CHECKING:

    class NamedRow(tuple[Any, ...]):
        _fields: ClassVar[tuple[str, ...]]

        @classmethod
        def _make(cls, values: Iterable[Any]) -> Self: ...
        def _asdict(self) -> dict[str, Any]: ...
        def _replace(self, **values: Any) -> Self: ...

    class ProjectRow(NamedRow, Project):  # type: ignore[misc]
        id: str

    class BriefProject(ProjectRow):
        """With no description or embedding. Pledges after `total_at` add to its `pledged`."""

        total_at: Micros

    class PledgeRow(NamedRow, Pledge):  # type: ignore[misc]
        id: str

    class BackerRow(NamedRow, Backer):  # type: ignore[misc]
        id: str

    class GroupRow(NamedRow, Group):  # type: ignore[misc]
        id: str

    class RewardRow(NamedRow, Reward):  # type: ignore[misc]
        project_id: str
        updated_at: Micros | None

else:
    NamedRow = tuple
    ProjectRow = _row_type("ProjectRow", plain_fields(Project))
    BriefProject = _row_type("BriefProject", [*plain_fields(Project), "total_at"])
    PledgeRow = _row_type("PledgeRow", plain_fields(Pledge))
    BackerRow = _row_type("BackerRow", plain_fields(Backer))
    GroupRow = _row_type("GroupRow", [*plain_fields(Group)[:-1], *Group.nested, "updated_at"])
    RewardRow = _row_type("RewardRow", ["project_id", *plain_fields(Reward), "updated_at"])


class InteractionRow(NamedTuple):
    backer_id: str
    project_id: str
    kind: InteractionKind
    created_at: Micros | None
    list_id: str | None


def project_progress(row: Sequence[Any]) -> tuple[int, Decimal]:
    """How far a version has come, which decides between two of the same time."""
    project = ProjectRow._make(row)
    return _PROJECT_STAGES[project.state], Decimal(project.pledged or -1)


def reward_progress(row: Sequence[Any]) -> tuple[int, int]:
    return LIVE, RewardRow._make(row).claimed or 0


def pledge_progress(row: Sequence[Any]) -> tuple[int, Decimal]:
    pledge = PledgeRow._make(row)
    return _PLEDGE_STAGES[pledge.state], Decimal(pledge.amount or -1)


def is_alias(name: str | None) -> bool:
    return name is not None and name.startswith(ERASED_PREFIX)


def backer_digest(backer_id: str) -> str:
    """Recognises a backer without naming them."""
    return sha256(backer_id.encode()).hexdigest()[:32]
