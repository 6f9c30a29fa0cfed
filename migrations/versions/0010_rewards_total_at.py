"""Date the claims that a file gives for a reward."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("rewards", sa.Column("total_at", sa.BigInteger()))
