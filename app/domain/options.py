"""What a caller may ask of a list."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from app.domain.clauses import MAX_CLAUSE_LENGTH, MAX_CLAUSES, Clause, Operator, parse_clause, parse_clauses
from app.domain.values import Id

MAX_LIMIT = 1_000
MAX_FILTER_VALUES = 100
MAX_CURSOR_LENGTH = 6_700  # the id hashes of MAX_LIMIT projects
MAX_SHELF_NAME = 64
NEW_HOURS = 72

ModelName = Literal["default", "personalrank", "crowdrec", "trending"]
Aggregation = Literal["product", "average", "least_misery"]
ExcludeBacked = Literal["all", "any"]
Share = Annotated[float, Field(ge=0, le=1)]
ShelfName = Annotated[str, Field(max_length=MAX_SHELF_NAME, pattern=r"^\w[\w.:-]*$")]
Hours = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False)]
Cap = Annotated[int, Field(ge=1, le=MAX_LIMIT)]
SoftCap = Annotated[
    Cap | None,
    Field(description="The most such items on one page, unless the list would otherwise be short."),
]
Label = Annotated[str, Field(min_length=1, max_length=2_000)]
Labels = Annotated[list[Label], Field(max_length=MAX_FILTER_VALUES)]


def _well_formed(text: str) -> str:
    parse_clause(text)
    return text


Clauses = Annotated[
    list[Annotated[str, Field(max_length=MAX_CLAUSE_LENGTH), AfterValidator(_well_formed)]],
    Field(max_length=MAX_CLAUSES),
]

_SHORTHANDS: dict[str, tuple[str, Operator]] = {
    "category": ("category", "="),
    "location": ("location", "="),
    "ending_within_hours": ("hours_left", "<="),
    "min_hours_left": ("hours_left", ">="),
}
"""The options that stand for a clause."""


class Filters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    where: Clauses = Field(
        default_factory=list,
        description="Clauses that must all hold, such as `language=fr`, `adult!=true` or `funded>=0.8`.",
    )
    category: Labels = Field(default_factory=list, description="Only these categories.")
    location: Labels = Field(default_factory=list, description="Only projects in these places.")
    ending_within_hours: Hours | None = Field(
        None, description="Only projects that end within this many hours."
    )
    min_hours_left: Hours | None = Field(
        None, description="Only projects with at least this many hours left."
    )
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


def _unless_shelf(default: object, description: str) -> Any:
    """OpenAPI is told the default only in words. A generated client would send it, and overrule the shelf."""
    told = f"{description} Default: the shelf's, or `{str(default).lower()}`."
    return Field(default_factory=lambda: default, description=told)


class ShelfFilters(Filters):
    shelf: ShelfName | None = Field(
        None, description="A stored shelf's name. Its options and rules apply too."
    )


class ItemOptions(ShelfFilters):
    """What a list and a rerank have in common."""

    reasons: bool = _unless_shelf(False, "Say what contributed most to each score.")
    details: bool = _unless_shelf(False, "Give each item its title, status and other details.")


class ListOptions(ItemOptions):
    limit: Cap = _unless_shelf(10, "How many items to list.")
    max_per_creator: SoftCap = None
    max_per_category: SoftCap = None
    new_share: Share = _unless_shelf(
        0.0, f"The share of slots kept for campaigns launched in the last {NEW_HOURS} hours."
    )
    seed: Label | None = Field(
        None,
        description="An anonymous caller's id, such as a session's. It seeds the `new_share` slots.",
    )
    cursor: str | None = Field(
        None, max_length=MAX_CURSOR_LENGTH, description="The previous page's `next_cursor`."
    )


class WithModel(BaseModel):
    model: ModelName | None = Field(
        None, description="Default: the shelf's model, the A/B arm's, or `default`."
    )


class ForGroup(WithModel):
    aggregation: Aggregation = _unless_shelf("product", "How a group's members' scores combine.")
    exclude_backed: ExcludeBacked = _unless_shelf(
        "all",
        "Leave out what `all` members backed, or what `any` did, besides what the group itself backed.",
    )


class BackerOptions(WithModel, ListOptions):
    pass


class GroupOptions(ForGroup, ListOptions):
    pass
