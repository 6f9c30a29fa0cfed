"""Store shelves."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "shelves",
        sa.Column("shelf", Key, primary_key=True),
        sa.Column("definition", sa.Text(), nullable=False),
    )
