"""What changed after a revision, for the views that API processes keep in memory."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, select

from app.domain.values import Micros
from app.store.sql import merged_ids, tables
from app.store.sql.database import among, chunks
from app.store.sql.records import SELECT_PROJECTS
from app.store.sql.writes import Rewritten

FEW_WRITES = 4  # each is bounded in size, so this many fit in memory at once

Backing = tuple[str | None, str | None, str, Micros | None]
"""Backer, group, project and time of a pledge that is not canceled."""

_pledge = tables.pledges.c
_BACKINGS = select(_pledge.backer_id, _pledge.group_id, _pledge.project_id, _pledge.counted_at).where(
    _pledge.state != "canceled"
)
_PLACES = select(*merged_ids.merged_columns("location"))
# Each merge rewrites someone's interactions, and those are followed apart from the view.
_REWRITES = select(tables.rewrites.c.kind, tables.rewrites.c.id).where(
    tables.rewrites.c.kind != "interactions"
)

Kind = Literal["projects", "backings", "places", "groups", "merges", "rewrites"]

_SOURCES: dict[Kind, tuple[Select[*tuple[Any, ...]], ColumnElement[int]]] = {
    "projects": (SELECT_PROJECTS, tables.projects.c.revision),
    "backings": (_BACKINGS, _pledge.revision),
    "places": (_PLACES, tables.backers.c.revision),
    "groups": (select(tables.groups.c.id), tables.groups.c.revision),
    "merges": (merged_ids.PAIRS.order_by(tables.merges.c.revision), tables.merges.c.revision),
    "rewrites": (_REWRITES, tables.rewrites.c.revision),
}
_SINCE = {kind: query.where(revision > bindparam("seen")) for kind, (query, revision) in _SOURCES.items()}
_LATEST = select(*(select(func.max(revision)).scalar_subquery() for _, revision in _SOURCES.values()))


class Feed:
    """The rows that changed after a revision. One query first finds the tables that need no more."""

    def __init__(self, connection: Connection, seen: int) -> None:
        self.connection, self.seen = connection, seen
        self._latest = dict(zip(_SOURCES, connection.execute(_LATEST).one(), strict=True))
        self._read: dict[Kind, Sequence[Any]] = {}

    def batches(self, kind: Kind) -> Iterable[Sequence[Any]]:
        writes = (self._latest[kind] or 0) - self.seen
        if writes > FEW_WRITES:
            return chunks(self.connection, _SINCE[kind], seen=self.seen)
        if writes > 0 and kind not in self._read:
            self._read[kind] = self.connection.execute(_SINCE[kind], {"seen": self.seen}).all()
        return [self._read[kind]] if writes > 0 else []

    def rewritten(self, kind: Rewritten) -> Iterator[list[str]]:
        for rows in self.batches("rewrites"):
            if ids := [row[1] for row in rows if row[0] == kind]:
                yield ids


def _of(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    column: ColumnElement[str],
    ids: Collection[str] | None,
) -> list[Any]:
    chosen = query if ids is None else query.where(among(connection, column, ids))
    return list(connection.execute(chosen))


def backings_of_backers(connection: Connection, ids: Collection[str]) -> list[Backing]:
    return _of(connection, _BACKINGS, _pledge.backer_id, ids)


def backings_of_groups(connection: Connection, ids: Collection[str]) -> list[Backing]:
    return _of(connection, _BACKINGS, _pledge.group_id, ids)


def unrecorded_projects(connection: Connection, ids: Collection[str]) -> set[str]:
    key = tables.projects.c.id
    return set(ids).difference(row[0] for row in _of(connection, select(key), key, ids))


def places_of(connection: Connection, ids: Collection[str]) -> dict[str, str | None]:
    return dict(_of(connection, _PLACES, tables.backers.c.id, [*ids, *merged_ids.old_ids(connection, ids)]))


def opted_out(connection: Connection, ids: Collection[str] | None = None) -> set[str]:
    """Among these backers, or among all."""
    return {row[0] for row in _of(connection, select(tables.opt_outs), tables.opt_outs.c.backer_id, ids)}


def dismissals(connection: Connection, ids: Collection[str] | None = None) -> list[tuple[str, str]]:
    """Backer and project, for these backers or for all."""
    return _of(connection, select(tables.dismissals), tables.dismissals.c.backer_id, ids)
