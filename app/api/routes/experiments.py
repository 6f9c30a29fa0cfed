"""Experiments between models, shelves and the platform's own ranking, and what each shelf led to."""

from datetime import date
from typing import Annotated, Self

from fastapi import Query, Response
from pydantic import BaseModel, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from app.api.dependencies import ADMIN, READ, StateDep, UpdaterDep
from app.api.routes.shelves import Name
from app.api.routing import json_response, new_router
from app.api.schemas.ids import BackerId, ExperimentId, GroupId
from app.api.schemas.requests import example
from app.api.state import AppState
from app.domain.experiments import (
    CONTROL,
    MAX_ARMS,
    MAX_TESTED_SHELVES,
    MODELS,
    ArmName,
    Design,
    Unit,
    Variant,
)
from app.domain.options import ShelfName
from app.domain.values import Text
from app.services import experiments
from app.services.experiment_results import Experiment
from app.services.shelf_figures import ShelfFigures, figures_of
from app.serving.plans import recipient_of
from app.serving.scoring import Caller
from app.serving.updater import ViewUpdater

router = new_router("Experiments")

MAX_DAYS = 366

Weight = Annotated[float, Field(ge=1e-6, le=1e6)]


class NewArm(Variant):
    weight: Weight = 1.0


class NewExperiment(BaseModel):
    model_config = example(name="Default against trending", arms={"default": 1, "trending": 1})

    name: Text = None
    arms: dict[ArmName, Weight | NewArm] = Field(
        min_length=2,
        max_length=MAX_ARMS,
        description="Maps a model's name or `control` to its weight, or any name to that arm's settings.",
    )
    shelves: list[ShelfName] = Field(
        [], max_length=MAX_TESTED_SHELVES, description="Only lists that name one of these take part."
    )
    unit: Unit = Field("backer", description="What is split between the arms. `backer` includes visitors.")

    @model_validator(mode="after")
    def _can_be_served(self) -> Self:
        for name, arm in self.arms.items():
            if not isinstance(arm, NewArm):
                if name not in (CONTROL, *MODELS):
                    raise ValueError(
                        f"arms: {name} is neither {CONTROL} nor a model ({', '.join(MODELS)}); "
                        "an arm of another name is an object with a model or a shelf"
                    )
            elif name == CONTROL and (arm.model or arm.shelf):
                raise ValueError(
                    f"arms: {CONTROL} is the platform's own ranking, so it has no model and no shelf"
                )
            elif arm.shelf and len(set(self.shelves)) != 1:
                raise ValueError(f"arms: {name} has a shelf, so shelves must name the one that it replaces")
        return self

    def weights(self) -> dict[str, float]:
        return {name: arm.weight if isinstance(arm, NewArm) else arm for name, arm in self.arms.items()}

    def design(self) -> Design:
        variants = {
            name: Variant(model=arm.model, shelf=arm.shelf)
            for name, arm in self.arms.items()
            if isinstance(arm, NewArm)
        }
        return Design(unit=self.unit, shelves=sorted(set(self.shelves)), variants=variants)


class Experiments(BaseModel):
    items: list[Experiment] = Field(description="Newest first.")


class Assignment(BaseModel):
    experiment_id: str | None = Field(description="Null when they are in no experiment.")
    arm: str | None = Field(description="For `control`, show your own ranking.")


class FiguresQuery(BaseModel, extra="forbid"):
    days: int = Field(30, ge=1, le=MAX_DAYS)
    until: date | SkipJsonSchema[None] = Field(
        None, ge=date(1971, 1, 1), description="The last day. Default: today."
    )


@router.post("/v1/experiments", status_code=201, dependencies=[ADMIN], responses={409: {}})
def start_experiment(updater: UpdaterDep, body: NewExperiment) -> Experiment:
    """From now on, a list that names no `model` comes from its recipient's arm. One runs at a time."""
    with updater.write() as write:
        row = experiments.start_experiment(write, body.name, body.weights(), body.design())
    return get_experiment(updater, row.id)


@router.get("/v1/experiments", dependencies=[READ])
def list_experiments(updater: UpdaterDep) -> Experiments:
    updater.everywhere(ViewUpdater.flush)
    return Experiments(items=updater.results.of_all())


@router.get("/v1/experiments/{experiment_id}", dependencies=[READ])
def get_experiment(updater: UpdaterDep, experiment_id: ExperimentId) -> Experiment:
    updater.everywhere(ViewUpdater.flush)
    return updater.results.of(experiment_id)


@router.post("/v1/experiments/{experiment_id}/stop", dependencies=[ADMIN])
def stop_experiment(updater: UpdaterDep, experiment_id: ExperimentId) -> Experiment:
    """Pledges made from now on do not count. Refunds, and earlier pledges that arrive late, still do."""
    with updater.write() as write:
        experiments.stop_experiment(write, experiment_id)
    return get_experiment(updater, experiment_id)


def _assignment(state: AppState, caller: Caller) -> Response:
    updater = state.updater
    recipient = recipient_of(context := updater.context(), caller, None)
    if recipient is None or (arm := updater.planner.arm_of(context, recipient)) is None:
        return json_response({"experiment_id": None, "arm": None})
    updater.experiment.expose(recipient, arm)
    return json_response({"experiment_id": arm.experiment_id, "arm": arm.name})


@router.get("/v1/backers/{backer_id}/arm", response_model=Assignment, dependencies=[READ])
async def get_backer_arm(state: StateDep, backer_id: BackerId) -> Response:
    """The arm of a backer, or of a visitor by their `seed`. Asking counts them in the experiment."""
    return _assignment(state, Caller(backer_id))


@router.get("/v1/groups/{group_id}/arm", response_model=Assignment, dependencies=[READ])
async def get_group_arm(state: StateDep, group_id: GroupId) -> Response:
    """A group's arm, when the experiment's `unit` is `group`. Asking counts it in the experiment."""
    return _assignment(state, Caller(group=group_id))


@router.get("/v1/shelves/{name}/figures", dependencies=[READ])
def get_shelf_figures(
    updater: UpdaterDep, name: Name, query: Annotated[FiguresQuery, Query()]
) -> ShelfFigures:
    """Lists, impressions, clicks, pledges and money by day, from all replicas."""
    updater.everywhere(ViewUpdater.flush)
    return figures_of(updater.deployment, name, query.days, query.until)
