"""Reading through merges: whose an old id is, and a backer's record with what their old ids add to it.

`merges` leads from an old id straight to the current one, however long the chain was. A record that was
written under an old id stays there, so which place a backer has does not depend on the order of writes.
"""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from app.store.sql import tables
from app.store.sql.database import among

_merge, _backer = tables.merges.c, tables.backers.c
PAIRS = select(_merge.from_id, _merge.backer_id)


def merged_among(connection: Connection, ids: Collection[str]) -> dict[str, str]:
    """The current id of each that is an old one."""
    return dict(connection.execute(PAIRS.where(among(connection, _merge.from_id, ids))).all())


def current_id(connection: Connection, backer_id: str) -> str:
    return merged_among(connection, [backer_id]).get(backer_id, backer_id)


def old_ids(connection: Connection, backer_ids: Collection[str]) -> list[str]:
    return sorted(
        connection.scalars(select(_merge.from_id).where(among(connection, _merge.backer_id, backer_ids)))
    )


def latest_merges(connection: Connection, most: int) -> dict[str, str]:
    """Oldest first."""
    return dict(reversed(connection.execute(PAIRS.order_by(_merge.revision.desc()).limit(most)).all()))


def current_id_of(column: Any) -> ColumnElement[str]:
    """SQL, for a column of backers' ids."""
    merge = tables.merges.alias().c
    merged_into = select(merge.backer_id).where(merge.from_id == column).correlate(column.table)
    return func.coalesce(merged_into.scalar_subquery(), column)


def field_of(backer_id: Any, name: str) -> ColumnElement[Any]:
    """SQL for the backer's own value, or else the latest that one of their old ids has."""
    own, old = tables.backers.alias().c, tables.backers.alias().c
    theirs = _merge.backer_id == backer_id, old.id == _merge.from_id, old[name].is_not(None)
    inherited = select(old[name]).where(*theirs).order_by(old.updated_at.desc(), old.id).limit(1)
    queries = select(own[name]).where(own.id == backer_id), inherited
    return func.coalesce(*(query.correlate(tables.backers).scalar_subquery() for query in queries))


def merged_columns(*names: str) -> list[ColumnElement[Any]]:
    """For each row of `backers`: whose it is, and these fields of theirs."""
    person = current_id_of(_backer.id)
    return [person, *(field_of(person, name) for name in names)]
