"""A/B experiments, the backers served in each arm, and the pledges that came of it."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, distinct, func, insert, select, update

from app.domain.values import Micros
from app.store.sql import tables
from app.store.sql.database import upsert
from app.store.sql.writes import Write, erased_digests

_experiment, _exposure = tables.experiments.c, tables.exposures.c


class ExperimentRow(NamedTuple):
    id: str
    name: str | None
    arms: dict[str, float]
    started_at: Micros
    stopped_at: Micros | None


def list_experiments(connection: Connection) -> list[ExperimentRow]:
    """Newest first."""
    query = select(tables.experiments).order_by(_experiment.started_at.desc())
    return [ExperimentRow(*row) for row in connection.execute(query)]


def add_experiment(write: Write, row: ExperimentRow) -> None:
    write.connection.execute(insert(tables.experiments).values(row._asdict()))
    write.set_head(controls_revision=write.revision)


def stop_experiment(write: Write, experiment_id: str) -> None:
    running = _experiment.id == experiment_id, _experiment.stopped_at.is_(None)
    write.connection.execute(update(tables.experiments).where(*running).values(stopped_at=write.now))
    write.set_head(controls_revision=write.revision)


def add_exposures(connection: Connection, arms: Mapping[tuple[str, str], str]) -> None:
    """`arms` is keyed by experiment id and backer digest. Erased backers leave no trace here either."""
    erased = erased_digests(connection, [key[1] for key in arms])
    rows = [
        {"experiment_id": experiment_id, "backer_digest": backer, "arm": arm}
        for (experiment_id, backer), arm in sorted(arms.items())
        if backer not in erased
    ]
    if rows:
        connection.execute(upsert(connection, tables.exposures).on_conflict_do_nothing(), rows)


def served_backers(connection: Connection, experiment_id: str) -> dict[str, int]:
    person = func.coalesce(_exposure.merged_into, _exposure.backer_digest)
    query = select(_exposure.arm, func.count(distinct(person))).where(
        _exposure.experiment_id == experiment_id
    )
    return dict(connection.execute(query.group_by(_exposure.arm)).all())


def conversions(connection: Connection, list_prefix: str) -> tuple[int, int]:
    """How many backers, and how many pledges, stand from lists whose ids start like this."""
    pledge = tables.pledges.c
    ours = pledge.list_id >= list_prefix, pledge.list_id < f"{list_prefix}~", pledge.state == "active"
    counts = select(func.count(distinct(pledge.backer_id)), func.count())
    return connection.execute(counts.where(*ours)).one()
