"""The first schema."""

from uuid import uuid4

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "api_keys",
        sa.Column("id", KEY, nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "backers",
        sa.Column("id", KEY, nullable=False),
        sa.Column("location", sa.Text()),
        sa.Column("social", sa.Boolean()),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("received_at", sa.BigInteger()),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("backers_revision", "backers", ["revision"])
    op.create_table(
        "changes",
        sa.Column("replaced_in", sa.BigInteger(), nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("project_id", KEY, nullable=False),
        sa.Column("backer_id", KEY),
        sa.Column("group_id", KEY),
        sa.Column("amount", sa.Text()),
        sa.Column("currency", sa.Text()),
        sa.Column("reward_id", KEY),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger()),
        sa.Column("counted_at", sa.BigInteger()),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("replaced_in", "id"),
    )
    op.create_table(
        "dismissals",
        sa.Column("backer_id", KEY, nullable=False),
        sa.Column("project_id", KEY, nullable=False),
        sa.PrimaryKeyConstraint("backer_id", "project_id"),
    )
    op.create_table(
        "erasures",
        sa.Column("digest", KEY, nullable=False),
        sa.Column("erased_at", sa.BigInteger(), nullable=False),
        sa.Column("backer_id", KEY),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index(
        "erasures_pending",
        "erasures",
        ["backer_id"],
        sqlite_where=sa.text("backer_id IS NOT NULL"),
        postgresql_where=sa.text("backer_id IS NOT NULL"),
    )
    op.create_table(
        "experiments",
        sa.Column("id", KEY, nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("arms", sa.JSON(), nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=False),
        sa.Column("stopped_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "exposures",
        sa.Column("experiment_id", KEY, nullable=False),
        sa.Column("backer_digest", KEY, nullable=False),
        sa.Column("arm", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("experiment_id", "backer_digest"),
    )
    op.create_table(
        "groups",
        sa.Column("id", KEY, nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("received_at", sa.BigInteger()),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("groups_revision", "groups", ["revision"])
    head = op.create_table(
        "head",
        sa.Column("database_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("arrived_at", sa.BigInteger(), nullable=False),
        sa.Column("pledge_writes", sa.BigInteger(), nullable=False),
        sa.Column("controls_revision", sa.BigInteger(), nullable=False),
        sa.Column("scrub_revision", sa.BigInteger(), nullable=False),
        sa.Column("snapshot_id", sa.Text()),
        sa.Column("pinned", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("database_id"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", KEY, nullable=False),
        sa.Column("trigger", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("stage", sa.Text()),
        sa.Column("progress", sa.Double(), nullable=False),
        sa.Column("detail", sa.Text()),
        sa.Column("snapshot_id", sa.Text()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("finished_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "leases",
        sa.Column("name", KEY, nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "memberships",
        sa.Column("group_id", KEY, nullable=False),
        sa.Column("backer_id", KEY, nullable=False),
        sa.PrimaryKeyConstraint("group_id", "backer_id"),
    )
    op.create_index("memberships_backer", "memberships", ["backer_id"])
    op.create_table(
        "opt_outs", sa.Column("backer_id", KEY, nullable=False), sa.PrimaryKeyConstraint("backer_id")
    )
    op.create_table(
        "pledges",
        sa.Column("id", KEY, nullable=False),
        sa.Column("project_id", KEY, nullable=False),
        sa.Column("backer_id", KEY),
        sa.Column("group_id", KEY),
        sa.Column("amount", sa.Text()),
        sa.Column("currency", sa.Text()),
        sa.Column("reward_id", KEY),
        sa.Column("list_id", KEY),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger()),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("received_at", sa.BigInteger()),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("counted_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "pledges_backer",
        "pledges",
        ["backer_id"],
        sqlite_where=sa.text("backer_id IS NOT NULL"),
        postgresql_where=sa.text("backer_id IS NOT NULL"),
    )
    op.create_index(
        "pledges_group",
        "pledges",
        ["group_id"],
        sqlite_where=sa.text("group_id IS NOT NULL"),
        postgresql_where=sa.text("group_id IS NOT NULL"),
    )
    op.create_index(
        "pledges_list",
        "pledges",
        ["list_id"],
        sqlite_where=sa.text("list_id IS NOT NULL"),
        postgresql_where=sa.text("list_id IS NOT NULL"),
    )
    op.create_index("pledges_project", "pledges", ["project_id"])
    op.create_index("pledges_revision", "pledges", ["revision"])
    op.create_table(
        "projects",
        sa.Column("id", KEY, nullable=False),
        sa.Column("title", sa.Text()),
        sa.Column("category", sa.Text()),
        sa.Column("creator_id", KEY),
        sa.Column("location", sa.Text()),
        sa.Column("goal", sa.Text()),
        sa.Column("currency", sa.Text()),
        sa.Column("pledged", sa.Text()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("launched_at", sa.BigInteger()),
        sa.Column("deadline", sa.BigInteger()),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("received_at", sa.BigInteger()),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("projects_deadline", "projects", ["deadline"])
    op.create_index("projects_launched_at", "projects", ["launched_at"])
    op.create_index("projects_revision", "projects", ["revision"])
    op.create_table(
        "rewards",
        sa.Column("project_id", KEY, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("limit", sa.BigInteger()),
        sa.Column("claimed", sa.BigInteger()),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("received_at", sa.BigInteger()),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("project_id", "id"),
    )
    op.create_table(
        "rewrites",
        sa.Column("kind", KEY, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("kind", "id"),
    )
    op.create_index("rewrites_revision", "rewrites", ["revision"])
    op.create_table(
        "slices",
        sa.Column("version", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("as_of", sa.BigInteger(), nullable=False),
        sa.Column("formula", sa.Text(), nullable=False),
        sa.Column("changes", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("version"),
    )
    op.create_table(
        "snapshots",
        sa.Column("id", KEY, nullable=False),
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("pledge_writes", sa.BigInteger(), nullable=False),
        sa.Column("refusal", sa.Text()),
        sa.Column("figures", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "status_points",
        sa.Column("project_id", KEY, nullable=False),
        sa.Column("as_of", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("project_id", "as_of"),
    )
    op.create_table(
        "statuses",
        sa.Column("project_id", KEY, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("tally", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("project_id"),
    )
    counters = dict.fromkeys(
        ("revision", "arrived_at", "pledge_writes", "controls_revision", "scrub_revision"), 0
    )
    op.bulk_insert(head, [{"database_id": uuid4().hex, "pinned": False, **counters}])
