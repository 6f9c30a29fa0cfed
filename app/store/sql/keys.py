"""API keys: digests in SQL, and the generated admin key in the data folder."""

import os
from pathlib import Path
from secrets import token_hex
from typing import Literal, NamedTuple

from sqlalchemy import Connection, insert, select, update

from app.domain.values import EARLIEST, Micros
from app.store.sql import tables
from app.store.sql.writes import Write

Scope = Literal["read", "audience", "write", "admin"]

REVOKED = EARLIEST
"""The expiry of a revoked key. Its row stays, so that importing an older dump cannot bring it back."""

_key = tables.api_keys.c


class KeyRow(NamedTuple):
    id: str
    name: str | None
    scope: Scope
    digest: str
    created_at: Micros
    expires_at: Micros | None


def list_keys(connection: Connection) -> list[KeyRow]:
    query = select(tables.api_keys).where(_key.expires_at.is_distinct_from(REVOKED))
    return [KeyRow(*row) for row in connection.execute(query.order_by(_key.created_at, _key.id))]


def add_key(write: Write, row: KeyRow) -> None:
    write.connection.execute(insert(tables.api_keys).values(row._asdict()))
    write.change_controls()


def expire_key(write: Write, key_id: str, at: Micros) -> None:
    """A key's life only ever gets shorter."""
    longer = _key.expires_at.is_(None) | (_key.expires_at > at)
    write.connection.execute(update(tables.api_keys).where(_key.id == key_id, longer).values(expires_at=at))
    write.change_controls()


def keep_secret(path: Path, secret: str) -> str:
    """Store `secret` for the owner's eyes only, unless the file exists. Returns what the file holds."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_name(f"{path.name}.{token_hex(4)}")
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(f"{secret}\n")
            file.flush()
            os.fsync(file.fileno())
        try:
            os.link(draft, path)  # unlike a rename, this never replaces another replica's key
        except FileExistsError:
            pass
        finally:
            draft.unlink()
    return path.read_text(encoding="utf-8-sig").strip()
