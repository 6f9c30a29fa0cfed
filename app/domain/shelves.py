"""A shelf: a named place on a platform's page, with the options and rules of its lists."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import BaseModel, ConfigDict, Field, model_validator

from app.domain.clauses import IDS, Clause, parse_clauses
from app.domain.options import (
    MAX_LIMIT,
    Aggregation,
    Cap,
    Clauses,
    ExcludeBacked,
    Filters,
    ModelName,
    Share,
    SoftCap,
)
from app.domain.values import Id, Time, micros_at

MAX_SHELVES = 1_000
MAX_RULES = 50
MAX_SHELF_BYTES = 64_000
MAX_FACTOR = 100.0


class _Rule(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    starts_at: Time | None = None
    ends_at: Time | None = Field(None, description="From this moment on, the rule does nothing.")

    @model_validator(mode="after")
    def _starts_before_it_ends(self) -> Self:
        if self.starts_at is not None and self.ends_at is not None and self.ends_at <= self.starts_at:
            raise ValueError("ends_at must be later than starts_at")
        return self

    def applies_at(self, now: float) -> bool:
        start, end, time = self.starts_at, self.ends_at, micros_at(now)
        return (start is None or start <= time) and (end is None or time < end)


class Pin(_Rule):
    """Puts a project at a position of the first page, for callers who are eligible for it."""

    type: Literal["pin"]
    project_id: Id
    position: Cap = Field(1, description="From 1. If an earlier pin has it, the next free one.")


class Boost(_Rule):
    """Multiplies the odds of some projects."""

    type: Literal["boost"]
    factor: float = Field(ge=1 / MAX_FACTOR, le=MAX_FACTOR, description="Below 1, it lowers them.")
    where: Clauses = Field(default_factory=list)
    project_ids: list[Id] = Field(default_factory=list, max_length=MAX_LIMIT)

    @model_validator(mode="after")
    def _names_some_projects(self) -> Self:
        if not self.clauses:
            raise ValueError("a boost needs where, project_ids or both")
        return self

    @cached_property
    def clauses(self) -> tuple[Clause, ...]:
        listed = [Clause(IDS, "=", tuple(self.project_ids), "project_ids")] if self.project_ids else []
        return (*parse_clauses(self.where), *listed)


class Shelf(Filters):
    """Its filters and caps always hold. A request may replace any other option."""

    model: ModelName | None = None
    limit: Cap | None = None
    max_per_creator: SoftCap = None
    max_per_category: SoftCap = None
    new_share: Share | None = None
    reasons: bool | None = None
    details: bool | None = None
    aggregation: Aggregation | None = None
    exclude_backed: ExcludeBacked | None = None
    funding_impact: Share | None = Field(
        None, description="How much to favour campaigns whose outcome one more pledge is likeliest to change."
    )
    rules: list[Annotated[Pin | Boost, Field(discriminator="type")]] = Field(
        default_factory=list, max_length=MAX_RULES
    )

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if len(self.definition().encode()) > MAX_SHELF_BYTES:
            raise ValueError(f"a shelf takes at most {MAX_SHELF_BYTES:,} bytes as JSON")
        return self

    def definition(self) -> str:
        """As it is stored: JSON in one spelling."""
        given = self.model_dump(mode="json", include=set(Shelf.model_fields), exclude_defaults=True)
        return orjson.dumps(given).decode()

    @cached_property
    def options(self) -> dict[str, Any]:
        """Those that it sets, apart from its filters."""
        names = Shelf.model_fields.keys() - Filters.model_fields.keys() - {"rules", "funding_impact"}
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    @cached_property
    def all_clauses(self) -> tuple[Clause, ...]:
        """With `exclude` as one more. Unlike a request's, its mask is worth keeping."""
        excluded = [Clause(IDS, "!=", tuple(self.exclude), "exclude")] if self.exclude else []
        return (*self.clauses, *excluded)

    @cached_property
    def pins(self) -> list[Pin]:
        return [rule for rule in self.rules if isinstance(rule, Pin)]

    @cached_property
    def boosts(self) -> list[Boost]:
        return [rule for rule in self.rules if isinstance(rule, Boost)]
