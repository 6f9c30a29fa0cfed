"""Record which ids were merged into which backers."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "merges",
        sa.Column("from_id", Key, primary_key=True),
        sa.Column("backer_id", Key, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
    )
    op.create_index("merges_backer", "merges", ["backer_id"])
    op.create_index("merges_revision", "merges", ["revision"])
    present = sa.text("creator_id IS NOT NULL")
    op.create_index(
        "projects_creator", "projects", ["creator_id"], sqlite_where=present, postgresql_where=present
    )
    op.add_column("head", sa.Column("any_merges", sa.Boolean(), nullable=False, server_default=sa.false()))
