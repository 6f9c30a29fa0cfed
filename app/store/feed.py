"""What changed after a revision, for the views that API processes keep in memory."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, bindparam, select

from app.domain.rows import ProjectRow
from app.domain.values import Micros
from app.store import tables
from app.store.database import among, chunks

Backing = tuple[str | None, str | None, str, Micros | None]
"""Backer, group, project and time of a pledge that shows taste."""

_pledge = tables.pledges.c
_BACKINGS = select(_pledge.backer_id, _pledge.group_id, _pledge.project_id, _pledge.counted_at).where(
    _pledge.state != "canceled"
)
_PLACES = select(tables.backers.c.id, tables.backers.c.location)


class _Since:
    """A query over the rows of one table that changed after a revision."""

    def __init__(self, query: Select[*tuple[Any, ...]], revision: ColumnElement[int]) -> None:
        self._query = query.where(revision > bindparam("seen"))

    def __call__(self, connection: Connection, seen: int) -> Iterator[Sequence[Any]]:
        return chunks(connection, self._query, seen=seen)


_project = tables.projects.c
projects_since = _Since(select(*(_project[name] for name in ProjectRow._fields)), _project.revision)
backings_since = _Since(_BACKINGS, _pledge.revision)
places_since = _Since(_PLACES, tables.backers.c.revision)
groups_since = _Since(select(tables.groups.c.id), tables.groups.c.revision)
rewrites_since = _Since(select(tables.rewrites.c.kind, tables.rewrites.c.id), tables.rewrites.c.revision)


def _of(
    connection: Connection, query: Select[*tuple[Any, ...]], column: ColumnElement[str], ids: Collection[str] | None
) -> list[Any]:
    chosen = query if ids is None else query.where(among(connection, column, ids))
    return [row for chunk in chunks(connection, chosen) for row in chunk]


def backings_of_backers(connection: Connection, ids: Collection[str]) -> list[Backing]:
    return _of(connection, _BACKINGS, _pledge.backer_id, ids)


def backings_of_groups(connection: Connection, ids: Collection[str]) -> list[Backing]:
    return _of(connection, _BACKINGS, _pledge.group_id, ids)


def places_of(connection: Connection, ids: Collection[str]) -> dict[str, str | None]:
    return dict(_of(connection, _PLACES, tables.backers.c.id, ids))


def opted_out(connection: Connection, ids: Collection[str] | None = None) -> set[str]:
    """Among these backers, or among all."""
    return {row[0] for row in _of(connection, select(tables.opt_outs), tables.opt_outs.c.backer_id, ids)}


def dismissals(connection: Connection, ids: Collection[str] | None = None) -> list[tuple[str, str]]:
    """Backer and project, for these backers or for all."""
    return _of(connection, select(tables.dismissals), tables.dismissals.c.backer_id, ids)
