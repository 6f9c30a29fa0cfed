"""Starting and stopping experiments, and assigning arms from memory."""

from bisect import bisect
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import accumulate, islice
from secrets import token_hex
from sys import intern
from typing import NamedTuple

from app.domain.errors import ConflictError, InvalidError, found
from app.domain.experiments import CONTROL, Design
from app.domain.rows import backer_digest
from app.domain.values import CLOCK_SKEW, Micros
from app.services.deployment import Deployment
from app.store.sql import experiments
from app.store.sql.database import Connection
from app.store.sql.experiments import ExperimentRow, Exposure, list_experiments
from app.store.sql.shelves import list_shelves
from app.store.sql.writes import Write

MAX_UNSAVED = 500_000  # exposures held while SQL is down
SAVE_BATCH = 2_000
MOST_MERGED = 200_000  # the latest, which take about 25 MB; the others are served in their own id's arm


class Arm(NamedTuple):
    experiment_id: str
    name: str
    model: str | None  # None: the shelf's, or the default
    shelf: str | None  # in place of the tested one


@dataclass
class Running:
    id: str
    design: Design
    arms: dict[str, Arm]  # in the order of their names
    bounds: list[float]
    erased: set[str]  # digests
    merged: dict[str, str] = field(default_factory=dict)  # digests to arms, oldest first

    def __post_init__(self) -> None:
        self._in_order = list(self.arms.values())
        self._only_models = CONTROL not in self.arms and not any(arm.shelf for arm in self._in_order)

    def covers(self, shelf: str | None, shelf_has_model: bool, route_has_model: bool) -> bool:
        """Whether the arms can differ on such a list. It is the same for all, so they count alike."""
        if shelves := self.design.shelves:
            return shelf in shelves and not (self._only_models and route_has_model)
        return not (self._only_models and (route_has_model or shelf_has_model))

    def arm_of(self, unit: str) -> Arm | None:
        """Every replica gives the same answer."""
        if self.erased or self.merged:
            if (digest := backer_digest(unit)) in self.erased:
                return None
            if arm := self.arms.get(self.merged.get(digest, "")):
                return arm
        draw = blake2b(unit.encode(), digest_size=8, key=self.id.encode()[:64]).digest()
        return self._in_order[bisect(self.bounds, int.from_bytes(draw) / 2**64)]


class ActiveExperiment:
    """The running experiment, as one process sees it. Assigning and exposing touch only memory."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self.running: Running | None = None
        self._unsaved: dict[tuple[str, str], Exposure] = {}
        self._merged_seen = -1
        self._last_write: Micros = 0

    def load(self, connection: Connection, *, afresh: bool = True) -> None:
        if (row := _unstopped(connection)) is None:
            self.running = None
            return
        design, names, total = row.parsed_design(), sorted(row.arms), sum(row.arms.values())
        arms = {name: Arm(row.id, name, design.model_of(name), design.shelf_of(name)) for name in names}
        bounds = list(accumulate(row.arms[name] / total for name in names[:-1]))
        running = Running(row.id, design, arms, bounds, experiments.all_erased(connection))
        if not afresh and self.running and self.running.id == row.id:
            running.merged = self.running.merged
        else:
            self._merged_seen = -1
        self._follow_merges(connection, running)
        self.running = running

    def catch_up(self, connection: Connection, last_write: Micros) -> None:
        self._last_write = last_write
        if self.running:
            self._follow_merges(connection, self.running)

    def _follow_merges(self, connection: Connection, running: Running) -> None:
        """Someone who signs in keeps the arm that they had as a visitor."""
        if rows := experiments.merged_arms(connection, running.id, self._merged_seen, MOST_MERGED):
            running.merged.update((digest, intern(arm)) for digest, arm, _ in rows)
            self._merged_seen = rows[-1].revision
            if (excess := len(running.merged) - MOST_MERGED) > MOST_MERGED // 8:
                running.merged = dict(islice(running.merged.items(), excess, None))

    @property
    def is_running(self) -> bool:
        return self.running is not None

    def expose(self, unit: str, arm: Arm) -> None:
        if (key := (arm.experiment_id, unit)) not in self._unsaved and len(self._unsaved) < MAX_UNSAVED:
            # After every write that this process has seen, even while the clock stands still.
            now, after = self._deployment.now(), self._last_write + 1
            self._unsaved[key] = Exposure(*key, arm.name, after if now < after < now + CLOCK_SKEW else now)

    def flush(self) -> None:
        waiting = iter(self._unsaved.copy().values())
        while batch := list(islice(waiting, SAVE_BATCH)):
            with self._deployment.database.writing_last() as connection:
                experiments.add_exposures(connection, batch)
            for exposure in batch:
                self._unsaved.pop(exposure[:2], None)


def _unstopped(connection: Connection) -> ExperimentRow | None:
    return next((row for row in list_experiments(connection) if row.stopped_at is None), None)


def _shelves_of(design: Design) -> list[str]:
    return [*design.shelves, *(variant.shelf for variant in design.variants.values() if variant.shelf)]


def start_experiment(
    write: Write, name: str | None, weights: Mapping[str, float], design: Design
) -> ExperimentRow:
    if _unstopped(write.connection):
        raise ConflictError("an experiment is already running; stop it first")
    if missing := set(_shelves_of(design)) - list_shelves(write.connection).keys():
        raise InvalidError(f"shelf: none is named {min(missing)!r}")
    row = ExperimentRow(
        token_hex(4), name, dict(weights), write.arrival.at, None, design.definition(), write.revision
    )
    experiments.add_experiment(write, row)
    return row


def refuse_if_tested(connection: Connection, shelf: str) -> None:
    if (row := _unstopped(connection)) and shelf in _shelves_of(row.parsed_design()):
        raise ConflictError(f"the experiment {row.id} uses this shelf; stop it first")


def find_experiment(connection: Connection, experiment_id: str) -> ExperimentRow:
    return found({row.id: row for row in list_experiments(connection)}.get(experiment_id), "experiment")


def stop_experiment(write: Write, experiment_id: str) -> None:
    experiments.stop_experiment(write, find_experiment(write.connection, experiment_id).id)
