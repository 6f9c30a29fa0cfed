"""The SQL schema. Times are microseconds since 1970; money is decimal text, so that it stays exact.

`revision` on a row is the write that last changed it. Writes commit in revision order (see `writes.py`),
so `revision > seen` finds every change.
"""

from collections.abc import Collection, Iterator, Sequence
from types import NoneType
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    false,
    text,
)

from app.domain.fields import Form, Personal, form_of, parts_of
from app.domain.records import Backer, Group, Pledge, Project, Record, Reward, plain_fields

SCHEMA_VERSION = "0011"

metadata = MetaData()

# Byte order, as in SQLite: the same results on both, and faster indexes.
Key = Text().with_variant(Text(collation="C"), "postgresql")


_TYPES: dict[Form, Any] = {
    Form.ID: Key,
    Form.COUNT: BigInteger,
    Form.NUMBER: Double,
    Form.TIME: BigInteger,
    Form.FLAG: Boolean,
}  # the others are text

TABLE_OF: dict[type[Record], Table] = {}

PERSONAL_FIELDS = [name for name, field in Pledge.model_fields.items() if Personal in parts_of(field)]


def _columns(record: type[Record], without: Collection[str] = ()) -> Iterator[Column[Any]]:
    for name in plain_fields(record):
        if name not in ("updated_at", *without):
            field = record.model_fields[name]
            nullable = name != "id" and NoneType in parts_of(field)
            yield Column(name, _TYPES.get(form_of(field), Text), primary_key=name == "id", nullable=nullable)


def _record_table(name: str, record: type[Record], *more: Any, parent: Sequence[Column[str]] = ()) -> Table:
    """A column for each plain field of the record, and those that say which version it is."""
    TABLE_OF[record] = Table(
        name,
        metadata,
        *parent,
        *_columns(record),
        Column("updated_at", BigInteger, nullable=False),  # the platform's, or else the time of arrival
        Column("received_at", BigInteger),  # when it came over HTTP; null when it came from a file
        Column("last_dated_at", BigInteger),  # null when `updated_at` is the platform's; see merge.py
        Column("revision", BigInteger, nullable=False),
        *more,
    )
    return TABLE_OF[record]


def _sparse_index(name: str, column: str) -> Index:
    present = text(f"{column} IS NOT NULL")
    return Index(name, column, sqlite_where=present, postgresql_where=present)


head = Table(
    "head",  # one row
    metadata,
    Column("database_id", Text, primary_key=True),  # tells this database's slices from another's in Redis
    Column("revision", BigInteger, nullable=False),
    Column("arrived_at", BigInteger, nullable=False),  # the last arrival time given to a write
    Column("pledge_writes", BigInteger, nullable=False),
    # The last change to keys, shelves or experiments.
    Column("controls_revision", BigInteger, nullable=False),
    Column("scrub_revision", BigInteger, nullable=False),  # the last time erased backers left the snapshots
    Column("snapshot_id", Text),
    Column("pinned", Boolean, nullable=False),
    Column("secret", Text),  # keys the ids of erased backers' pledges; see aliases.py
    Column("clock_start", BigInteger),  # the CROWDREC_CLOCK under which the manual clock was last moved
    Column("clock_now", BigInteger),  # and the time that it was moved to
    Column("interactions_rewritten_in", BigInteger, nullable=False, server_default="0"),
    Column("any_deletions", Boolean, nullable=False, server_default=false()),
    Column("any_merges", Boolean, nullable=False, server_default=false()),
    Column("backfilled_at", BigInteger),  # when a file last gave pledges with no ids; see backfill.py
)

interaction_head = Table(
    "interaction_head",  # one row; whoever needs both locks `head` first
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("revision", BigInteger, nullable=False),
)

projects = _record_table(
    "projects",
    Project,
    # When `pledged` was counted, if a file gave it and that is not `updated_at`.
    Column("total_at", BigInteger),
    Index("projects_revision", "revision"),
    Index("projects_launched_at", "launched_at"),
    Index("projects_deadline", "deadline"),
    _sparse_index("projects_creator", "creator_id"),
)

rewards = _record_table(
    "rewards",
    Reward,
    Column("total_at", BigInteger),  # likewise for `claimed`
    parent=[Column("project_id", Key, primary_key=True)],
)

pledges = _record_table(
    "pledges",
    Pledge,
    Column("counted_at", BigInteger),  # when it was made, as far as we know; never after its arrival
    Index("pledges_revision", "revision"),
    Index("pledges_project", "project_id"),
    _sparse_index("pledges_backer", "backer_id"),
    _sparse_index("pledges_group", "group_id"),
)

backers = _record_table("backers", Backer, Index("backers_revision", "revision"))

groups = _record_table("groups", Group, Index("groups_revision", "revision"))

memberships = Table(
    "memberships",
    metadata,
    Column("group_id", Key, primary_key=True),
    Column("backer_id", Key, primary_key=True),
    Index("memberships_backer", "backer_id"),
)

interactions = Table(
    "interactions",  # see interactions.py
    metadata,
    Column("day", Integer, primary_key=True),  # since 1970
    Column("backer_id", Key, primary_key=True),
    Column("created_at", BigInteger, primary_key=True),
    Column("project_id", Key, primary_key=True),
    Column("kind", Integer, primary_key=True),  # its place in INTERACTION_KINDS
    Column("list_id", Key, primary_key=True),  # empty: none
    Column("revision", BigInteger, nullable=False),  # of `interaction_head`
    Index("interactions_revision", "revision"),
    sqlite_with_rowid=False,
)

opt_outs = Table("opt_outs", metadata, Column("backer_id", Key, primary_key=True))

dismissals = Table(
    "dismissals",
    metadata,
    Column("backer_id", Key, primary_key=True),
    Column("project_id", Key, primary_key=True),
)

erasures = Table(
    "erasures",
    metadata,
    Column("digest", Key, primary_key=True),
    Column("erased_at", BigInteger, nullable=False),
    Column("lifted_at", BigInteger),  # the row stays, so that an older dump cannot erase them again
    Column("backer_id", Key),  # kept only until the snapshots are scrubbed
    _sparse_index("erasures_pending", "backer_id"),
)

deletions = Table(
    "deletions",  # see tombstones.py
    metadata,
    Column("record", Key, primary_key=True),
    Column("id", Key, primary_key=True),
    Column("deleted_at", BigInteger, nullable=False),
    Column("backer_id", Key),
    Column("written_at", BigInteger),
    Column("content_digest", Text),
    _sparse_index("deletions_backer", "backer_id"),
)

merges = Table(
    "merges",  # see merged_ids.py
    metadata,
    Column("from_id", Key, primary_key=True),
    Column("backer_id", Key, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Index("merges_backer", "backer_id"),
    Index("merges_revision", "revision"),
)

import_writes = Table(
    "import_writes",  # of the last import; see journal.py
    metadata,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("interactions_revision", BigInteger),
)

import_journal = Table(
    "import_journal",
    metadata,
    Column("kind", Key, nullable=False),  # a table's name
    Column("id", Key, nullable=False),  # of the record that the row is, or is a part of
    Column("person_id", Key),
    Column("version", Text),  # the replaced row as JSON; null: a later write has confirmed the import's
    Index("import_journal_record", "kind", "id"),
    Index("import_journal_person", "person_id"),
)

rewrites = Table(
    "rewrites",  # what changed in a way that no row's revision shows: views reload it
    metadata,
    Column("kind", Key, primary_key=True),
    Column("id", Key, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Index("rewrites_revision", "revision"),
)

changes = Table(
    "changes",  # replaced versions of pledges, until the status job has taken them out of its tallies
    metadata,
    Column("replaced_in", BigInteger, primary_key=True),
    *_columns(Pledge, without=PERSONAL_FIELDS),
    Column("counted_at", BigInteger),
    Column("revision", BigInteger, nullable=False),
)

statuses = Table(
    "statuses",  # open projects only
    metadata,
    Column("project_id", Key, primary_key=True),
    Column("status", Text, nullable=False),  # JSON
    Column("tally", Text, nullable=False),  # JSON
)

status_points = Table(
    "status_points",
    metadata,
    Column("project_id", Key, primary_key=True),
    Column("as_of", BigInteger, primary_key=True),
    Column("status", Text, nullable=False),  # JSON
)

slices = Table(
    "slices",
    metadata,
    Column("version", BigInteger, primary_key=True, autoincrement=False),
    Column("revision", BigInteger, nullable=False),
    Column("as_of", BigInteger, nullable=False),
    Column("formula", Text, nullable=False),  # the constants of status: when they change, every status does
    Column("pledge_writes", BigInteger),  # when the usual amounts were last measured
    Column("usual_amounts", Text),  # JSON
    Column("changes", Text, nullable=False),  # JSON
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("id", Key, primary_key=True),
    Column("folder", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("pledge_writes", BigInteger, nullable=False),
    Column("refusal", Text),  # why it failed its checks
    Column("figures", JSON, nullable=False),
    Column("rolled_back_at", BigInteger),  # when an operator went back from it
    Column("fault", Text),  # what was wrong with its files when they were last checked
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Key, primary_key=True),
    Column("trigger", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("stage", Text),
    Column("progress", Double, nullable=False),
    Column("detail", Text),
    Column("snapshot_id", Text),
    Column("created_at", BigInteger, nullable=False),
    Column("finished_at", BigInteger),
)

leases = Table(
    "leases",
    metadata,
    Column("name", Key, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
)

process_reports = Table(
    "process_reports",  # see process_reports.py
    metadata,
    Column("replica_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),  # of the process, under --workers
    Column("reported_at", BigInteger, nullable=False),
    Column("has_fault", Boolean, nullable=False),  # it could not load the active snapshot
    Column("report", Text, nullable=False),  # JSON
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Key, primary_key=True),
    Column("name", Text),
    Column("scope", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger),  # the earliest valid time once it is revoked
)

shelves = Table(
    "shelves",
    metadata,
    Column("shelf", Key, primary_key=True),
    Column("definition", Text, nullable=False),  # JSON
)

experiments = Table(
    "experiments",
    metadata,
    Column("id", Key, primary_key=True),
    Column("name", Text),
    Column("arms", JSON, nullable=False),  # name to weight
    Column("started_at", BigInteger, nullable=False),
    Column("stopped_at", BigInteger),
    Column("design", Text),  # JSON
    Column("revision", BigInteger),  # that started it, if that happened here: no earlier pledge counts
)

exposures = Table(
    "exposures",  # see experiments.py
    metadata,
    Column("experiment_id", Key, primary_key=True),
    Column("backer_digest", Key, primary_key=True),
    Column("arm", Text, nullable=False),
    Column("exposed_at", BigInteger),  # null if 0.1.0 stored it
    Column("revision", BigInteger),  # of `interaction_head`, once a merge may have decided the arm
    Index("exposures_arm", "experiment_id", "arm", "exposed_at"),
    _sparse_index("exposures_revision", "revision"),
)

shelf_counts = Table(
    "shelf_counts",  # see shelf_figures.py
    metadata,
    Column("day", Integer, primary_key=True),  # since 1970
    Column("shelf", Key, primary_key=True),
    Column("source", Key, primary_key=True),  # a process, or the interactions
    Column("lists", BigInteger, nullable=False),
    Column("impressions", BigInteger, nullable=False),
    Column("clicks", BigInteger, nullable=False),
    Column("is_final", Boolean, nullable=False, server_default=false()),
    Index("shelf_counts_shelf", "shelf", "day"),
)

shelf_pledges = Table(
    "shelf_pledges",  # what a pledge's list id said; see domain/list_ids.py
    metadata,
    Column("pledge_id", Key, primary_key=True),
    Column("project_id", Key, nullable=False),
    Column("shelf", Key, nullable=False),
    Column("hour", BigInteger, nullable=False),
    Column("recipient", Text, nullable=False),
    Index("shelf_pledges_shelf", "shelf", "hour"),
)

NAMING_A_BACKER = [
    table
    for table in metadata.tables.values()
    if "backer_id" in table.c and table not in (erasures, changes, interactions)
]
"""An erasure deletes the backer's rows from these, once their pledges have been given aliases."""
