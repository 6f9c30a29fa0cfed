"""Store interactions."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "interactions",
        sa.Column("day", sa.Integer(), primary_key=True),
        sa.Column("backer_id", Key, primary_key=True),
        sa.Column("created_at", sa.BigInteger(), primary_key=True),
        sa.Column("project_id", Key, primary_key=True),
        sa.Column("kind", sa.Integer(), primary_key=True),
        sa.Column("list_id", Key, primary_key=True),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("interactions_revision", "interactions", ["revision"])
    head = op.create_table(
        "interaction_head",
        sa.Column("id", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
    )
    op.bulk_insert(head, [{"id": 1, "revision": 0}])
    op.add_column(
        "head", sa.Column("interactions_rewritten_in", sa.BigInteger(), nullable=False, server_default="0")
    )
