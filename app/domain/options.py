"""What a caller may ask of a list."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from app.domain.clauses import MAX_CLAUSE_LENGTH, MAX_CLAUSES, Clause, Operator, parse_clause, parse_clauses
from app.domain.values import Id

MAX_LIMIT = 1_000
MAX_FILTER_VALUES = 100
MAX_CURSOR_LENGTH = 6_700  # the id hashes of MAX_LIMIT projects
NEW_HOURS = 72

ModelName = Literal["default", "personalrank", "crowdrec", "trending"]
Hours = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False)]
Cap = Annotated[int, Field(ge=1, le=MAX_LIMIT)]
SoftCap = Annotated[Cap | None, Field(description="Exceeded only when the list would otherwise be short.")]
Label = Annotated[str, Field(min_length=1, max_length=2_000)]
Labels = Annotated[list[Label], Field(max_length=MAX_FILTER_VALUES)]


def _well_formed(text: str) -> str:
    parse_clause(text)
    return text


ClauseText = Annotated[str, Field(max_length=MAX_CLAUSE_LENGTH), AfterValidator(_well_formed)]

_SHORTHANDS: dict[str, tuple[str, Operator]] = {
    "category": ("category", "="),
    "location": ("location", "="),
    "ending_within_hours": ("hours_left", "<="),
    "min_hours_left": ("hours_left", ">="),
}
"""The options that stand for a clause."""


class Filters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    where: list[ClauseText] = Field(
        default_factory=list,
        max_length=MAX_CLAUSES,
        description="Clauses that must all hold, such as `language=fr`, `adult!=true` or `funded>=0.8`.",
    )
    category: Labels = Field(default_factory=list, description="Only these categories.")
    location: Labels = Field(default_factory=list, description="Only projects in these places.")
    ending_within_hours: Hours | None = Field(None, description="Only projects whose deadline is this close.")
    min_hours_left: Hours | None = Field(None, description="Only projects that stay open this long.")
    exclude: list[Id] = Field(
        default_factory=list, max_length=MAX_LIMIT, description="Project ids to leave out."
    )

    @cached_property
    def clauses(self) -> tuple[Clause, ...]:
        """All that a project must meet, apart from `exclude`."""
        clauses = parse_clauses(self.where) if self.where else []
        for option, (name, operator) in _SHORTHANDS.items():
            if (value := getattr(self, option)) not in (None, []):
                values = tuple(value) if isinstance(value, list) else (repr(value),)
                clauses.append(Clause(name, operator, values, option))
        return tuple(clauses)


FILTERS = dict(Filters.model_fields)


class ItemOptions(Filters):
    """What a list and a rerank have in common."""

    reasons: bool = Field(False, description="Say what contributed most to each score.")


class ListOptions(ItemOptions):
    limit: int = Field(10, ge=1, le=MAX_LIMIT)
    max_per_creator: SoftCap = None
    max_per_category: SoftCap = None
    new_share: float = Field(
        0.0,
        ge=0,
        le=1,
        description=f"The share of slots kept for campaigns launched in the last {NEW_HOURS} hours.",
    )
    cursor: str | None = Field(
        None, max_length=MAX_CURSOR_LENGTH, description="`next_cursor` of the page before."
    )

    @property
    def needs_full_ranking(self) -> bool:
        return bool(self.max_per_creator or self.max_per_category or self.new_share)
