"""What a caller may ask of a list."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from app.domain.values import Id

MAX_LIMIT = 1_000
MAX_FILTER_VALUES = 100
MAX_CURSOR_LENGTH = 6_700  # the marks of MAX_LIMIT projects
NEW_HOURS = 72

ModelName = Literal["default", "personalrank", "crowdrec", "trending"]
Hours = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False)]
Cap = Annotated[int, Field(ge=1, le=MAX_LIMIT)]
Label = Annotated[str, Field(min_length=1, max_length=2_000)]


class Filters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    category: list[Label] = Field(
        default_factory=list, max_length=MAX_FILTER_VALUES, description="Only these categories."
    )
    location: list[Label] = Field(
        default_factory=list, max_length=MAX_FILTER_VALUES, description="Only projects in these places."
    )
    ending_within_hours: Hours | None = Field(None, description="Only projects whose deadline is this close.")
    min_hours_left: Hours | None = Field(None, description="Only projects that stay open this long.")
    exclude: list[Id] = Field(
        default_factory=list, max_length=MAX_LIMIT, description="Project ids to leave out."
    )
    reasons: bool = Field(False, description="Say what contributed most to each score.")

    @property
    def narrows(self) -> bool:
        timed = self.ending_within_hours is not None or self.min_hours_left is not None
        return bool(timed or self.category or self.location or self.exclude)


class ListOptions(Filters):
    limit: int = Field(10, ge=1, le=MAX_LIMIT)
    max_per_creator: Cap | None = Field(
        None, description="Exceeded only when the list would otherwise be short."
    )
    max_per_category: Cap | None = Field(
        None, description="Exceeded only when the list would otherwise be short."
    )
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
    def reshapes(self) -> bool:
        return bool(self.max_per_creator or self.max_per_category or self.new_share)
