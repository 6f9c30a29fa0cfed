"""What a caller may ask of a list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field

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


class CandidateColumns(Protocol):
    """What a filter may ask: arrays with an entry for each candidate. `name` is a field of `Projects`."""

    def values(self, name: str) -> Any: ...
    def hours_until(self, name: str) -> Any: ...
    def is_any_of(self, name: str, labels: Sequence[str]) -> Any: ...
    def has_id(self, project_ids: Sequence[str]) -> Any: ...


@dataclass(frozen=True)
class Keep:
    """Makes an option a filter. Given the option's value, `mask` tells which candidates stay."""

    mask: Callable[[CandidateColumns, Any], Any]


class Filters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    category: Annotated[Labels, Keep(lambda c, names: c.is_any_of("category", names))] = Field(
        default_factory=list, description="Only these categories."
    )
    location: Annotated[Labels, Keep(lambda c, names: c.is_any_of("location", names))] = Field(
        default_factory=list, description="Only projects in these places."
    )
    ending_within_hours: Annotated[Hours | None, Keep(lambda c, hours: c.hours_until("closes") <= hours)] = (
        Field(None, description="Only projects whose deadline is this close.")
    )
    min_hours_left: Annotated[Hours | None, Keep(lambda c, hours: c.hours_until("closes") >= hours)] = Field(
        None, description="Only projects that stay open this long."
    )
    exclude: Annotated[list[Id], Keep(lambda c, ids: ~c.has_id(ids))] = Field(
        default_factory=list, max_length=MAX_LIMIT, description="Project ids to leave out."
    )
    reasons: bool = Field(False, description="Say what contributed most to each score.")


FILTERS = {
    name: part
    for name, field in Filters.model_fields.items()
    for part in field.metadata
    if isinstance(part, Keep)
}


class ListOptions(Filters):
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
