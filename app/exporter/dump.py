"""Writing all stored data to a folder that `import_paths` reads back, into either database."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson
from sqlalchemy import Connection, Select, Text, case, cast, func, literal, select

from app.domain.errors import ConflictError
from app.domain.fields import Form
from app.domain.records import INTERACTION_KINDS
from app.importer.kinds import KINDS
from app.numerics.parallel import Progress, silent
from app.services.deployment import Deployment
from app.store.files.writer import DUMP_COLUMN, Batch, ColumnType, FileFormat, Schema, batch_of, write_file
from app.store.scratch import scratch_folder
from app.store.sql import tables
from app.store.sql.database import chunks
from app.store.sql.tombstones import in_force

_TYPES: dict[Form, ColumnType] = {
    Form.TIME: "time",
    Form.COUNT: "integer",
    Form.NUMBER: "number",
    Form.FLAG: "boolean",
}


def schema_of(kind: str) -> Schema:
    """Money is text, so that it stays exact. Rewards have their own file."""
    return {name: _TYPES.get(form, "text") for name, form in KINDS[kind].forms.items() if name != "rewards"}


def _query(kind: str) -> Select[*tuple[Any, ...]]:
    table = tables.metadata.tables[kind]
    group, member, pledge = tables.groups.c, tables.memberships.c, tables.pledges.c
    query: Select[*tuple[Any, ...]]
    if kind == "memberships":
        query = select(*member, group.updated_at).join_from(table, tables.groups, member.group_id == group.id)
    elif kind == "groups":  # only those that `memberships` cannot show
        has_members = select(member.group_id).where(member.group_id == group.id).exists()
        query = select(group.id, literal("[]", Text), group.updated_at).where(~has_members)
    elif kind == "deletions":
        query = select(table).where(in_force("project", "pledge", "group"))
    else:
        special: dict[str, Any] = {
            "counted_at": func.nullif(pledge.counted_at, func.coalesce(pledge.created_at, -(2**62))),
            "kind": case(dict(enumerate(INTERACTION_KINDS)), value=tables.interactions.c.kind),
            "arms": cast(tables.experiments.c.arms, Text),
        }
        if kind == "interactions":
            special["list_id"] = func.nullif(table.c.list_id, "")
        if "last_dated_at" in schema_of(kind):
            # It says that a row came undated from a file. That matters little for an active pledge.
            told = table.c.received_at.is_(None) & (table.c.state != "active")
            special["last_dated_at"] = case((told, table.c.last_dated_at))
        query = select(*(special[name] if name in special else table.c[name] for name in schema_of(kind)))
    return query.order_by(*table.primary_key)


def _stored_batches(connection: Connection, kind: str) -> Iterator[Batch]:
    """In the order of their keys, which is the same on every database."""
    for rows in chunks(connection, _query(kind)):
        batch = dict(batch_of(schema_of(kind), rows))
        if "arms" in batch:
            batch["arms"] = [orjson.dumps(orjson.loads(arms)).decode() for arms in batch["arms"]]
        yield batch


def dump(
    deployment: Deployment, folder: Path, file_format: FileFormat = "parquet", progress: Progress = silent
) -> dict[Path, int]:
    """The data as of one moment, while writes go on. Gives each file's number of rows."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(not path.name.startswith(".") for path in folder.iterdir()):
        raise ConflictError(f"{folder} is not empty, and a dump must not mix with other files")
    written = {}
    # The files show only once all are written: half a dump would pass for a whole one.
    with scratch_folder(folder) as drafts:
        with deployment.database.reading() as connection:
            for done, kind in enumerate(KINDS):
                progress(f"writing {kind}", done / len(KINDS))
                name = f"{kind}.{file_format}"
                schema: Schema = {**schema_of(kind), DUMP_COLUMN: "integer"}
                batches = (
                    {**batch, DUMP_COLUMN: [1] * len(next(iter(batch.values())))}
                    for batch in _stored_batches(connection, kind)
                )
                written[name] = write_file(drafts / name, schema, batches, formula_safe=True, private=True)
        for name in written:
            (drafts / name).replace(folder / name)
    return {folder / name: rows for name, rows in written.items()}
