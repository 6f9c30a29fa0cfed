"""A/B tests between models."""

from typing import Annotated

from pydantic import BaseModel, Field

from app.api.dependencies import ADMIN, READ, UpdaterDep
from app.api.routing import new_router
from app.api.schemas.ids import ExperimentId
from app.api.schemas.requests import example
from app.domain.options import ModelName
from app.domain.values import Text
from app.services import experiments
from app.services.experiments import Experiment

router = new_router("Experiments")


class NewExperiment(BaseModel):
    model_config = example(name="Default against trending", arms={"default": 1, "trending": 1})

    name: Text = None
    arms: dict[ModelName, Annotated[float, Field(ge=1e-6, le=1e6)]] = Field(
        min_length=2, description="Each model's weight: its share of the backers."
    )


class Experiments(BaseModel):
    items: list[Experiment] = Field(description="Newest first.")


@router.post("/v1/experiments", status_code=201, dependencies=[ADMIN], responses={409: {}})
def start_experiment(updater: UpdaterDep, body: NewExperiment) -> Experiment:
    """From now on, a backer's list with no `model` comes from their arm. One experiment runs at a time."""
    with updater.write() as write:
        row = experiments.start_experiment(write, body.name, dict(body.arms.items()))
    return get_experiment(updater, row.id)


@router.get("/v1/experiments", dependencies=[READ])
def list_experiments(updater: UpdaterDep) -> Experiments:
    return Experiments(items=updater.experiment.results())


@router.get("/v1/experiments/{experiment_id}", dependencies=[READ])
def get_experiment(updater: UpdaterDep, experiment_id: ExperimentId) -> Experiment:
    return updater.experiment.results(experiment_id)[0]


@router.post("/v1/experiments/{experiment_id}/stop", dependencies=[ADMIN])
def stop_experiment(updater: UpdaterDep, experiment_id: ExperimentId) -> Experiment:
    """Pledges that carry its lists' ids still count afterwards."""
    with updater.write() as write:
        experiments.stop_experiment(write, experiment_id)
    return get_experiment(updater, experiment_id)
