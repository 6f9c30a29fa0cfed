"""Everything stored, as files in the import layout."""

from collections.abc import Iterator
from typing import Any

import orjson
from sqlalchemy import Connection, Select, Text, case, cast, func, literal, select

from app.domain.fields import Form
from app.importer.kinds import KINDS
from app.store.files.writer import Batch, ColumnType, Layout, batch_of
from app.store.sql import tables
from app.store.sql.database import chunks

_TYPES: dict[Form, ColumnType] = {
    Form.TIME: "time",
    Form.COUNT: "integer",
    Form.NUMBER: "number",
    Form.FLAG: "boolean",
}


def layout_of(kind: str) -> Layout:
    """Money is text, so that it stays exact. Rewards have their own file."""
    return {name: _TYPES.get(form, "text") for name, form in KINDS[kind].forms.items() if name != "rewards"}


def _query(kind: str) -> Select[*tuple[Any, ...]]:
    table, group, member, pledge = (
        tables.metadata.tables[kind],
        tables.groups.c,
        tables.memberships.c,
        tables.pledges.c,
    )
    query: Select[*tuple[Any, ...]]
    if kind == "memberships":
        query = select(*member, group.updated_at).join_from(table, tables.groups, member.group_id == group.id)
    elif kind == "groups":  # only those that `memberships` cannot show
        has_members = select(member.group_id).where(member.group_id == group.id).exists()
        query = select(group.id, literal("[]", Text), group.updated_at).where(~has_members)
    else:
        special: dict[str, Any] = {
            "counted_at": func.nullif(pledge.counted_at, func.coalesce(pledge.created_at, -(2**62))),
            "arms": cast(tables.experiments.c.arms, Text),
        }
        if "last_dated_at" in layout_of(kind):
            # It says that a row came undated from a file. That matters little for an active pledge.
            told = table.c.received_at.is_(None) & (table.c.state != "active")
            special["last_dated_at"] = case((told, table.c.last_dated_at))
        query = select(*(special[name] if name in special else table.c[name] for name in layout_of(kind)))
    return query.order_by(*table.primary_key)


def stored_batches(connection: Connection, kind: str) -> Iterator[Batch]:
    """In the order of their keys, which is the same on every database."""
    for rows in chunks(connection, _query(kind)):
        batch = dict(batch_of(layout_of(kind), rows))
        if "arms" in batch:
            batch["arms"] = [orjson.dumps(orjson.loads(arms)).decode() for arms in batch["arms"]]
        yield batch
