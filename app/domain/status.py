"""A project's status, and the numbered slices that carry its changes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from app.domain.values import Micros


@dataclass(frozen=True)
class Status:
    sigma: float
    funded: float | None  # pledged/goal; None with no goal
    pledged: str
    sold_out: float  # the sold-out share of limited tiers
    backers: int
    momentum: list[float]  # weighted backers, decayed to `as_of`, for each half-life
    as_of: Micros
    # Statuses stored by 0.1.0 lack these.
    weighted_backers: float | None = None
    currency: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # money that `pledged` lacks, by currency


Changes = dict[str, Status | None]
"""By project id. None: no longer open."""


class Slice(NamedTuple):
    version: int
    as_of: Micros
    changes: Changes


def status_from(text: str) -> Status:
    return Status(**orjson.loads(text))


def changes_from(text: str) -> Changes:
    return {project_id: status and Status(**status) for project_id, status in orjson.loads(text).items()}


def to_json(value: object) -> str:
    return orjson.dumps(value).decode()
