"""Records as the store takes and returns them: plain tuples of checked values, key first, time last."""

from collections.abc import Sequence
from decimal import Decimal
from enum import StrEnum
from hashlib import blake2b, sha256
from typing import Any, NamedTuple

from app.domain.values import Micros

MAX_GROUP_SIZE = 5_000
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


class RewardRow(NamedTuple):
    project_id: str
    id: str
    limit: int | None
    claimed: int | None
    updated_at: Micros | None


class ProjectRow(NamedTuple):
    id: str
    title: str | None
    category: str | None
    creator_id: str | None
    location: str | None
    goal: str | None
    currency: str | None
    pledged: str | None
    state: str
    launched_at: Micros | None
    deadline: Micros | None
    updated_at: Micros | None


class PledgeRow(NamedTuple):
    id: str
    project_id: str
    backer_id: str | None
    group_id: str | None
    amount: str | None
    currency: str | None
    converted_amount: str | None
    reward_id: str | None
    list_id: str | None
    state: str
    created_at: Micros | None
    updated_at: Micros | None


class BackerRow(NamedTuple):
    id: str
    location: str | None
    social: bool | None
    updated_at: Micros | None


class GroupRow(NamedTuple):
    id: str
    members: tuple[str, ...]  # distinct and sorted
    updated_at: Micros | None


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


def backer_digest(backer_id: str) -> str:
    """Recognises a backer without naming them."""
    return sha256(backer_id.encode()).hexdigest()[:32]
