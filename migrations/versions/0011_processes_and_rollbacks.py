"""Keep each API process's report, and which snapshots were rolled back from or found damaged."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "process_reports",
        sa.Column("replica_id", sa.Text(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("reported_at", sa.BigInteger(), nullable=False),
        sa.Column("has_fault", sa.Boolean(), nullable=False),
        sa.Column("report", sa.Text(), nullable=False),
    )
    op.add_column("snapshots", sa.Column("rolled_back_at", sa.BigInteger()))
    op.add_column("snapshots", sa.Column("fault", sa.Text()))
