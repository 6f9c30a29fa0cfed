"""Give experiments a design and exposures a time, and keep each shelf's figures."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("experiments", sa.Column("design", sa.Text()))
    op.add_column("experiments", sa.Column("revision", sa.BigInteger()))
    op.add_column("exposures", sa.Column("exposed_at", sa.BigInteger()))
    op.add_column("exposures", sa.Column("revision", sa.BigInteger()))
    op.create_index("exposures_arm", "exposures", ["experiment_id", "arm", "exposed_at"])
    present = sa.text("revision IS NOT NULL")
    op.create_index(
        "exposures_revision", "exposures", ["revision"], sqlite_where=present, postgresql_where=present
    )
    op.drop_index("pledges_list", "pledges")
    op.create_table(
        "shelf_counts",
        sa.Column("day", sa.Integer(), primary_key=True),
        sa.Column("shelf", Key, primary_key=True),
        sa.Column("source", Key, primary_key=True),
        sa.Column("lists", sa.BigInteger(), nullable=False),
        sa.Column("impressions", sa.BigInteger(), nullable=False),
        sa.Column("clicks", sa.BigInteger(), nullable=False),
        sa.Column("is_final", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.create_index("shelf_counts_shelf", "shelf_counts", ["shelf", "day"])
    op.create_table(
        "shelf_pledges",
        sa.Column("pledge_id", Key, primary_key=True),
        sa.Column("project_id", Key, nullable=False),
        sa.Column("shelf", Key, nullable=False),
        sa.Column("hour", sa.BigInteger(), nullable=False),
        sa.Column("recipient", sa.Text(), nullable=False),
    )
    op.create_index("shelf_pledges_shelf", "shelf_pledges", ["shelf", "hour"])
