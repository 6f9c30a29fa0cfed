"""Experiments, and each person's or group's first exposure to one.

A person has one row, under the digest of their current id, with the arm in which they were served first.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, case, delete, func, insert, select, update

from app.domain.experiments import Design
from app.domain.rows import backer_digest
from app.domain.values import Micros
from app.store.sql import interactions, tables
from app.store.sql.database import among, json_rows, upsert
from app.store.sql.merged_ids import merged_among
from app.store.sql.writes import Write, erased_digests

_experiment, _exposure = tables.experiments.c, tables.exposures.c


class ExperimentRow(NamedTuple):
    id: str
    name: str | None
    arms: dict[str, float]
    started_at: Micros
    stopped_at: Micros | None
    design: str | None = None
    revision: int | None = None

    def parsed_design(self) -> Design:
        return Design.model_validate_json(self.design or "{}")


class Exposure(NamedTuple):
    experiment_id: str
    unit: str  # a backer's or visitor's id, or GROUP and a group's
    arm: str
    at: Micros


def list_experiments(connection: Connection) -> list[ExperimentRow]:
    """Newest first."""
    query = select(tables.experiments).order_by(_experiment.started_at.desc())
    return [ExperimentRow(*row) for row in connection.execute(query)]


def add_experiment(write: Write, row: ExperimentRow) -> None:
    write.connection.execute(insert(tables.experiments).values(row._asdict()))
    write.change_controls()


def stop_experiment(write: Write, experiment_id: str) -> None:
    running = _experiment.id == experiment_id, _experiment.stopped_at.is_(None)
    write.connection.execute(update(tables.experiments).where(*running).values(stopped_at=write.arrival.at))
    write.change_controls()


def in_any_experiment() -> ColumnElement[bool]:
    """Naming the experiments lets the primary key find a backer's exposures."""
    return _exposure.experiment_id.in_(select(_experiment.id))


def _keep_first(connection: Connection, rows: Sequence[tuple[Any, ...]], revision: int) -> None:
    """Takes whole rows. One with no time is from 0.1.0, so it came first."""
    first: dict[tuple[str, str], tuple[Any, ...]] = {}
    for row in sorted(rows, key=lambda row: row[3] or 0):  # the arm must not break a tie
        first.setdefault(row[:2], row)
    given = json_rows(connection, sorted(first.values()), list(_exposure))
    adding = upsert(connection, tables.exposures).from_select(
        _exposure.keys(), select(given).where(given.c.arm.is_not(None))
    )
    new = adding.excluded
    changed_in = case((new.arm != _exposure.arm, revision), else_=_exposure.revision)
    earlier = adding.on_conflict_do_update(
        index_elements=list(tables.exposures.primary_key),
        set_={"arm": new.arm, "exposed_at": new.exposed_at, "revision": changed_in},
        where=func.coalesce(new.exposed_at, 0) < func.coalesce(_exposure.exposed_at, 0),
    )
    connection.execute(earlier)


def add_exposures(connection: Connection, exposures: Sequence[Exposure]) -> None:
    """Adding one again changes nothing. Erased backers leave no trace here either."""
    revision = interactions.next_revision(connection)  # erasures and merges take this lock too
    current = merged_among(connection, {one.unit for one in exposures})
    rows = [
        (
            experiment_id,
            backer_digest(current.get(unit, unit)),
            arm,
            at,
            revision if unit in current else None,
        )
        for experiment_id, unit, arm, at in exposures
    ]
    erased = erased_digests(connection, [row[1] for row in rows])
    _keep_first(connection, [row for row in rows if row[1] not in erased], revision)


def join_exposures(connection: Connection, moves: Mapping[str, str], revision: int) -> None:
    """The first exposure under either id decides, since nothing that an arm does can change which that is."""
    digests = {backer_digest(old): backer_digest(new) for old, new in moves.items()}
    old = in_any_experiment(), among(connection, _exposure.backer_digest, digests)
    removed = connection.execute(delete(tables.exposures).where(*old).returning(*_exposure))
    _keep_first(connection, [(row[0], digests[row[1]], *row[2:]) for row in removed], revision)
    theirs = in_any_experiment(), among(connection, _exposure.backer_digest, set(digests.values()))
    connection.execute(update(tables.exposures).where(*theirs).values(revision=revision))


def merged_arms(connection: Connection, experiment_id: str, after: int, most: int) -> Sequence[Any]:
    """Digest, arm and revision of the latest people whose arm a merge may have decided; oldest first."""
    query = select(_exposure.backer_digest, _exposure.arm, _exposure.revision).where(
        _exposure.revision > after, _exposure.experiment_id.concat("") == experiment_id
    )
    return connection.execute(query.order_by(_exposure.revision.desc()).limit(most)).all()[::-1]


def all_erased(connection: Connection) -> set[str]:
    erasure = tables.erasures.c
    return set(connection.scalars(select(erasure.digest).where(erasure.lifted_at.is_(None))))
