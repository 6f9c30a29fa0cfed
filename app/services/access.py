"""Who may call: the admin key from the settings, and scoped keys that can be issued and rotated."""

from collections.abc import Mapping
from hashlib import sha256
from secrets import token_hex, token_urlsafe
from typing import get_args

from app.domain.errors import InvalidError, found
from app.domain.values import Clock, Micros, micros_at
from app.settings import Settings
from app.store.sql import keys
from app.store.sql.database import Connection
from app.store.sql.keys import KeyRow, Scope
from app.store.sql.writes import Write

KEY_FILE = "admin.key"
GRANTS: dict[Scope, frozenset[Scope]] = {
    "read": frozenset({"read"}),
    "audience": frozenset({"read", "audience"}),
    "write": frozenset({"read", "write"}),
    "admin": frozenset(get_args(Scope)),
}
"""The scopes whose routes a key of each scope may call."""
NO_ACCESS = frozenset[Scope]()


def _new_secret() -> str:
    return f"cr_{token_urlsafe(32)}"


def _digest(secret: bytes) -> str:
    return sha256(secret).hexdigest()


def admin_key(settings: Settings) -> tuple[str, bool]:
    """The key, and whether this call generated it."""
    if settings.api_key is not None:
        return settings.api_key.get_secret_value(), False
    candidate, path = _new_secret(), settings.data_dir / KEY_FILE
    if not (kept := keys.keep_secret(path, candidate)):
        raise InvalidError(f"{path} is empty: delete it to get a new key, or set CROWDREC_API_KEY")
    return kept, kept == candidate


class Keyring:
    """Checks keys from memory. Digests are compared, so timing tells nothing about a key."""

    def __init__(self, admin_secret: str, clock: Clock) -> None:
        self._clock, self._admin = clock, {_digest(admin_secret.encode()): (GRANTS["admin"], None)}
        self._keys: Mapping[str, tuple[frozenset[Scope], Micros | None]] = self._admin

    def load(self, connection: Connection) -> None:
        stored = {row.digest: (GRANTS[row.scope], row.expires_at) for row in keys.list_keys(connection)}
        self._keys = stored | self._admin

    def grants(self, secret: bytes) -> frozenset[Scope]:
        scopes, expires_at = self._keys.get(_digest(secret), (NO_ACCESS, None))
        return scopes if expires_at is None or micros_at(self._clock()) < expires_at else NO_ACCESS


def issue_key(write: Write, name: str | None, scope: Scope) -> tuple[KeyRow, str]:
    """The stored row, and the secret, which is never stored."""
    secret = _new_secret()
    row = KeyRow(token_hex(8), name, scope, _digest(secret.encode()), write.now, None)
    keys.add_key(write, row)
    return row, secret


def _find(write: Write, key_id: str) -> KeyRow:
    return found({row.id: row for row in keys.list_keys(write.connection)}.get(key_id), "key")


def rotate_key(write: Write, key_id: str, grace: Micros) -> tuple[KeyRow, str]:
    """Issue a successor. The old key works for `grace` more, and never longer than it would have."""
    old = _find(write, key_id)
    keys.expire_key(write, key_id, write.now + grace)
    return issue_key(write, old.name, old.scope)


def revoke_key(write: Write, key_id: str) -> None:
    keys.expire_key(write, _find(write, key_id).id, keys.REVOKED)
