"""Keep tombstones of deleted records."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "deletions",
        sa.Column("record", Key, primary_key=True),
        sa.Column("id", Key, primary_key=True),
        sa.Column("deleted_at", sa.BigInteger(), nullable=False),
        sa.Column("backer_id", Key),
        sa.Column("written_at", sa.BigInteger()),
        sa.Column("content_digest", sa.Text()),
    )
    present = sa.text("backer_id IS NOT NULL")
    op.create_index(
        "deletions_backer", "deletions", ["backer_id"], sqlite_where=present, postgresql_where=present
    )
    op.add_column("head", sa.Column("any_deletions", sa.Boolean(), nullable=False, server_default=sa.false()))
