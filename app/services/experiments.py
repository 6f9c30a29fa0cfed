"""A/B tests between models: stable arms, list ids that a pledge can carry, and conversion rates."""

import math
from bisect import bisect
from collections.abc import Iterator
from hashlib import blake2b
from itertools import accumulate, islice
from secrets import token_hex
from typing import NamedTuple

from pydantic import BaseModel, Field

from app.domain.errors import ConflictError, found
from app.domain.rows import backer_digest
from app.domain.values import StoredTime
from app.services.deployment import Deployment
from app.store.sql import experiments
from app.store.sql.database import Connection
from app.store.sql.experiments import ExperimentRow, list_experiments
from app.store.sql.writes import Write

MAX_UNSAVED = 500_000  # exposures held while SQL is down
SAVE_BATCH = 5_000
Z_95 = 1.959964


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


def _list_prefix(experiment_id: str, arm: str) -> str:
    return f"{experiment_id}.{arm}."


class _Running(NamedTuple):
    id: str
    arms: list[str]
    bounds: list[float]

    def arm(self, backer_id: str) -> str:
        """Every replica gives the same answer."""
        draw = blake2b(backer_id.encode(), digest_size=8, key=self.id.encode()).digest()
        return self.arms[bisect(self.bounds, int.from_bytes(draw) / 2**64)]


class ActiveExperiment:
    """The running experiment, as one process sees it. Assigning an arm touches only memory."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._running: _Running | None = None
        self._unsaved: dict[tuple[str, str], str] = {}

    def load(self, connection: Connection) -> None:
        if (row := _unstopped(connection)) is None:
            self._running = None
            return
        arms, total = sorted(row.arms), sum(row.arms.values())
        self._running = _Running(row.id, arms, list(accumulate(row.arms[arm] / total for arm in arms[:-1])))

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def assign(self, backer_id: str, *, served: bool = True) -> tuple[str, str]:
        """The backer's model and the start of their lists' ids. Being served counts as an exposure."""
        if (running := self._running) is None:
            return "default", ""
        experiment_id, arm = running.id, running.arm(backer_id)
        if served and len(self._unsaved) < MAX_UNSAVED:
            self._unsaved[experiment_id, backer_id] = arm
        return arm, _list_prefix(experiment_id, arm)

    def flush(self) -> None:
        waiting = iter(self._unsaved.copy().items())
        while batch := dict(islice(waiting, SAVE_BATCH)):
            arms = {(key[0], backer_digest(key[1])): arm for key, arm in batch.items()}
            with self._deployment.database.writing() as connection:
                experiments.add_exposures(connection, arms)
            for key in batch:
                self._unsaved.pop(key, None)

    def results(self, experiment_id: str | None = None) -> list[Experiment]:
        """Of one experiment or of all, with this process's exposures counted."""
        self.flush()
        with self._deployment.database.reading() as connection:
            rows = [_find(connection, experiment_id)] if experiment_id else list_experiments(connection)
            return [Experiment(**row._asdict() | {"arms": list(_arms(connection, row))}) for row in rows]


def _unstopped(connection: Connection) -> ExperimentRow | None:
    return next((row for row in list_experiments(connection) if row.stopped_at is None), None)


def start_experiment(write: Write, name: str | None, arms: dict[str, float]) -> ExperimentRow:
    if _unstopped(write.connection):
        raise ConflictError("an experiment is already running; stop it first")
    row = ExperimentRow(token_hex(4), name, arms, write.arrival.at, None)
    experiments.add_experiment(write, row)
    return row


def _find(connection: Connection, experiment_id: str) -> ExperimentRow:
    return found({row.id: row for row in list_experiments(connection)}.get(experiment_id), "experiment")


def stop_experiment(write: Write, experiment_id: str) -> None:
    experiments.stop_experiment(write, _find(write.connection, experiment_id).id)


def wilson_interval(successes: int, total: int) -> tuple[float, float]:
    rate, spread = successes / total, Z_95**2 / total
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def _arms(connection: Connection, row: ExperimentRow) -> Iterator[Arm]:
    """Arms are assigned by backer, so a rate counts backers: those who pledged, of those who were served."""
    exposed = experiments.served_backers(connection, row.id)
    for arm, weight in sorted(row.arms.items()):
        converted, pledges = experiments.conversions(connection, _list_prefix(row.id, arm))
        served = max(exposed.get(arm, 0), converted)  # a pledge can arrive before its exposure is saved
        rate, interval = (converted / served, wilson_interval(converted, served)) if served else (None, None)
        counts = {"backers": served, "converted": converted, "pledges": pledges}
        yield Arm(model=arm, weight=weight, rate=rate, interval=interval, **counts)
