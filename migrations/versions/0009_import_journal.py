"""Journal the last import, date files' totals, and note when pledges last came with no ids."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "import_writes",
        sa.Column("revision", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("interactions_revision", sa.BigInteger()),
    )
    op.create_table(
        "import_journal",
        sa.Column("kind", Key, nullable=False),
        sa.Column("id", Key, nullable=False),
        sa.Column("person_id", Key),
        sa.Column("version", sa.Text()),
    )
    op.create_index("import_journal_record", "import_journal", ["kind", "id"])
    op.create_index("import_journal_person", "import_journal", ["person_id"])
    op.add_column("projects", sa.Column("total_at", sa.BigInteger()))
    op.add_column("head", sa.Column("backfilled_at", sa.BigInteger()))
    op.execute(
        "UPDATE head SET backfilled_at = arrived_at "
        "WHERE EXISTS (SELECT 1 FROM pledges WHERE length(id) = 24 AND received_at IS NULL)"
    )
