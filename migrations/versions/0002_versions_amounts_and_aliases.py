"""Tell dated versions from undated ones, keep converted amounts, and unlink erased backers' pledges."""

import hmac
from hashlib import sha256
from secrets import token_hex

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

RECORDS = ("projects", "rewards", "pledges", "backers", "groups")
EARLIEST = -2_208_988_800_000_000  # 1900
SKEW = 300_000_000


def run(statement: str, *values: object) -> sa.CursorResult:
    return op.get_bind().execute(sa.text(statement), *values)


def upgrade() -> None:
    for table in RECORDS:
        op.add_column(table, sa.Column("last_dated_at", sa.BigInteger()))
    for table in ("pledges", "changes"):
        op.add_column(table, sa.Column("converted_amount", sa.Text()))
    op.add_column("projects", sa.Column("description", sa.Text()))
    op.add_column("head", sa.Column("secret", sa.Text()))
    op.add_column("head", sa.Column("clock_start", sa.BigInteger()))
    op.add_column("head", sa.Column("clock_now", sa.BigInteger()))
    op.add_column("erasures", sa.Column("lifted_at", sa.BigInteger()))
    op.add_column("slices", sa.Column("pledge_writes", sa.BigInteger()))
    op.add_column("slices", sa.Column("usual_amounts", sa.Text()))
    secret = token_hex(32)
    run("UPDATE head SET secret = :secret", {"secret": secret})
    mark_undated()
    hide_pledge_ids(secret)
    erase_creators()


def mark_undated() -> None:
    # A time that lay ahead of its own arrival outranked every later write.
    arrival = "coalesce(received_at, (SELECT arrived_at FROM head))"
    for table in RECORDS:
        undated = f"updated_at = {arrival}, last_dated_at = {EARLIEST}"
        run(f'UPDATE "{table}" SET {undated} WHERE updated_at > {arrival} + {SKEW}')
    # An undated row of a file got the import's time, to the microsecond. If its stop passed for a dated one,
    # the next undated file could not resume the campaign.
    from_import = (
        "last_dated_at IS NULL AND received_at IS NULL AND updated_at > 0 AND updated_at % 1000 <> 0"
    )
    run(f"UPDATE projects SET last_dated_at = updated_at - 1 WHERE {from_import}")
    run(f"UPDATE pledges SET last_dated_at = updated_at - 1 WHERE {from_import} AND state <> 'active'")


def hide_pledge_ids(secret: str) -> None:
    prefix = f"~erased~{sha256(secret.encode()).hexdigest()[:8]}."
    ids = run("SELECT id FROM pledges WHERE backer_id > '~erased~' AND backer_id < '~erased~~'").scalars()
    hidden = [
        {"old": old, "new": prefix + hmac.digest(secret.encode(), old.encode(), "sha256")[:12].hex()}
        for old in ids.all()
    ]
    if hidden:
        run("UPDATE pledges SET id = :new, list_id = NULL WHERE id = :old", hidden)


def erase_creators() -> None:
    """Naming them in `erasures` again has the worker take them out of the snapshots."""
    digests = set(run("SELECT digest FROM erasures").scalars())
    creators = run("SELECT DISTINCT creator_id FROM projects WHERE creator_id IS NOT NULL").scalars()
    named = [{"id": name, "digest": sha256(name.encode()).hexdigest()[:32]} for name in creators.all()]
    if erased := [creator for creator in named if creator["digest"] in digests]:
        run("UPDATE head SET revision = revision + 1")
        change = "creator_id = NULL, revision = (SELECT revision FROM head)"
        run(f"UPDATE projects SET {change} WHERE creator_id = :id", erased)
        run("UPDATE erasures SET backer_id = :id WHERE digest = :digest", erased)
