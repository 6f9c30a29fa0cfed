"""What an experiment compares, for whom, and on which lists."""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from app.domain.options import ModelName, ShelfName

CONTROL = "control"
"""The arm that gets the platform's own ranking."""

MODELS: tuple[str, ...] = get_args(ModelName)
MAX_ARMS, MAX_TESTED_SHELVES = 10, 100

ArmName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$")]
Unit = Literal["backer", "group"]


class Variant(BaseModel):
    """What an arm changes. With neither field, it gets the lists as they are."""

    model_config = ConfigDict(extra="forbid")

    model: ModelName | None = Field(None, description="Default: the arm's name, if that is a model's.")
    shelf: ShelfName | None = Field(
        None, description="A stored shelf that is served in place of the tested one."
    )


class Design(BaseModel):
    """The defaults are an experiment between models, which is all that 0.1.0 had."""

    model_config = ConfigDict(extra="forbid")

    unit: Unit = Field("backer", description="What is split between the arms. `backer` includes visitors.")
    shelves: list[ShelfName] = Field(
        default_factory=list,
        max_length=MAX_TESTED_SHELVES,
        description="Only lists that name one of these take part.",
    )
    variants: dict[ArmName, Variant] = Field(default_factory=dict)

    def definition(self) -> str:
        """As it is stored."""
        return self.model_dump_json(exclude_defaults=True)

    def model_of(self, arm: str) -> str | None:
        named = arm if arm == CONTROL or arm in MODELS else None
        return self.variants.get(arm, Variant()).model or named

    def shelf_of(self, arm: str) -> str | None:
        return self.variants.get(arm, Variant()).shelf
