"""Give projects tags, attributes and an embedding."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name in ("tags", "attributes", "embedding"):
        op.add_column("projects", sa.Column(name, sa.Text()))
