"""A/B tests between models."""

from typing import Annotated

from pydantic import BaseModel, Field

from app.api.dependencies import ADMIN, READ, UpdaterDep
from app.api.routing import new_router
from app.api.schemas.ids import ExperimentId
from app.api.schemas.requests import example
from app.domain.options import ModelName
from app.domain.values import StoredTime, Text
from app.services import experiments
from app.serving.updater import ViewUpdater

router = new_router("Experiments")


class NewExperiment(BaseModel):
    model_config = example(name="Default against trending", arms={"default": 1, "trending": 1})

    name: Text = None
    arms: dict[ModelName, Annotated[float, Field(ge=1e-6, le=1e6)]] = Field(
        min_length=2, description="Each model's weight: its share of the backers."
    )


class Arm(BaseModel):
    model: str
    weight: float
    backers: int = Field(description="How many were served a list.")
    converted: int = Field(description="How many of them have an active pledge that carries a list's id.")
    pledges: int
    rate: float | None
    interval: tuple[float, float] | None = Field(description="The rate's 95% Wilson interval.")


class Experiment(BaseModel):
    id: str
    name: str | None
    started_at: StoredTime
    stopped_at: StoredTime | None
    arms: list[Arm]


class Experiments(BaseModel):
    items: list[Experiment] = Field(description="Newest first.")


def _results(updater: ViewUpdater, experiment_id: str | None = None) -> list[Experiment]:
    updater.experiment.flush()
    return [
        Experiment.model_validate(row._asdict() | {"arms": [arm._asdict() for arm in arms]})
        for row, arms in experiments.results(updater.deployment, experiment_id)
    ]


@router.post("/v1/experiments", status_code=201, dependencies=[ADMIN], responses={409: {}})
def start_experiment(updater: UpdaterDep, body: NewExperiment) -> Experiment:
    """From now on, a backer's list with no `model` comes from their arm. One experiment runs at a time."""
    with updater.write() as write:
        row = experiments.start_experiment(write, body.name, dict(body.arms.items()))
    return get_experiment(updater, row.id)


@router.get("/v1/experiments", dependencies=[READ])
def list_experiments(updater: UpdaterDep) -> Experiments:
    return Experiments(items=_results(updater))


@router.get("/v1/experiments/{experiment_id}", dependencies=[READ])
def get_experiment(updater: UpdaterDep, experiment_id: ExperimentId) -> Experiment:
    return _results(updater, experiment_id)[0]


@router.post("/v1/experiments/{experiment_id}/stop", dependencies=[ADMIN])
def stop_experiment(updater: UpdaterDep, experiment_id: ExperimentId) -> Experiment:
    """Pledges that carry its lists' ids still count afterwards."""
    with updater.write() as write:
        experiments.stop_experiment(write, experiment_id)
    return get_experiment(updater, experiment_id)
