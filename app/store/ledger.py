"""What the status job reads: which projects and pledges changed, and the pledges behind a tally."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, func, select, union

from app.domain.values import Micros
from app.models.tally import PledgeFacts
from app.store import tables
from app.store.database import among

_pledge, _project = tables.pledges.c, tables.projects.c


def _select(table: Table, *where: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    return select(*(table.c[name] for name in PledgeFacts._fields)).where(*where)


def _facts(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[PledgeFacts]:
    return list(map(PledgeFacts._make, connection.execute(query).all()))


def written_since(connection: Connection, revision: int, most: int) -> list[PledgeFacts]:
    query = _select(tables.pledges, _pledge.revision > revision).order_by(_pledge.revision).limit(most)
    return _facts(connection, query)


def replaced_since(connection: Connection, revision: int) -> list[PledgeFacts]:
    """The versions that stood at `revision` and no longer do."""
    change = tables.changes.c
    return _facts(
        connection, _select(tables.changes, change.replaced_in > revision, change.revision <= revision)
    )


def of_pledgers(
    connection: Connection, backer_ids: Collection[str], group_ids: Collection[str]
) -> list[PledgeFacts]:
    """All pledges of these backers, and these groups' own choices."""
    by_backers = _select(tables.pledges, among(connection, _pledge.backer_id, backer_ids))
    by_groups = _select(tables.pledges, among(connection, _pledge.group_id, group_ids))
    own = [facts for facts in _facts(connection, by_groups) if facts.backer_id is None] if group_ids else []
    return (_facts(connection, by_backers) if backer_ids else []) + own


def of_projects(
    connection: Connection, project_ids: Collection[str], after: Micros | None = None
) -> list[PledgeFacts]:
    later = () if after is None else (func.coalesce(_pledge.created_at, _pledge.counted_at) > after,)
    return _facts(
        connection, _select(tables.pledges, among(connection, _pledge.project_id, project_ids), *later)
    )


def projects_pledged_since(connection: Connection, revision: int) -> set[str]:
    change = tables.changes.c
    written = select(_pledge.project_id).where(_pledge.revision > revision)
    return set(
        connection.scalars(union(written, select(change.project_id).where(change.replaced_in > revision)))
    )


def projects_changed_since(connection: Connection, revision: int, then: Micros, now: Micros) -> set[str]:
    """Those that were written, and those that the clock has launched or ended."""
    reasons = (
        _project.revision > revision,
        _project.launched_at.between(then, now),
        _project.deadline.between(then, now),
    )
    return set(connection.scalars(union(*(select(_project.id).where(reason) for reason in reasons))))


def projects_to_count(connection: Connection, now: Micros) -> set[str]:
    """For a count from nothing: all that may be open, and all that have a status."""
    may_be_open = select(_project.id).where(
        _project.state == "live", func.coalesce(_project.deadline, now) >= now
    )
    return set(connection.scalars(union(may_be_open, select(tables.statuses.c.project_id))))


def count_open(connection: Connection, now: Micros) -> int:
    launched, running = (
        func.coalesce(_project.launched_at, now) <= now,
        func.coalesce(_project.deadline, now + 1) > now,
    )
    return connection.scalar(select(func.count()).where(_project.state == "live", launched, running)) or 0
