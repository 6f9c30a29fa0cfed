"""The id of a shelf's list. It says when and for whom the list was made and what it held, so none is stored.

After the part that every list's id has come `~`, the shelf's name, `~`, the hour, a mark of the recipient,
and two bytes for each project. It tells accidents apart, such as a forwarded link; it is no signature.
"""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from app.domain.options import MAX_SHELF_NAME
from app.domain.rows import backer_digest

ID_HASH_BYTES, MARK_BYTES = 5, 2
MARKED_ITEMS = 40  # with the longest names, no more fit in an id
RECIPIENT_DIGITS = 6
GROUP = "\x1f"
"""Sets a group's id apart from a backer's, as no id holds it."""

ANYBODY, A_BACKER, A_GROUP = "a", "b", "g"

_FORM = re.compile(
    rf"[^~]+~(\w[\w.:-]{{0,{MAX_SHELF_NAME - 1}}})~([0-9a-f]{{6}})"
    rf"({ANYBODY}|[{A_BACKER}{A_GROUP}][0-9a-f]{{{RECIPIENT_DIGITS}}})([A-Za-z0-9_-]*)"
)


def id_hash(project_id: str) -> bytes:
    return blake2b(project_id.encode(), digest_size=ID_HASH_BYTES).digest()


@lru_cache(16)  # the shelves of a page share one
def recipient_mark(hour: int, recipient: str | None) -> str:
    """`recipient` is a backer's id, or GROUP and a group's. The hour keeps it from following them about."""
    if recipient is None:
        return ANYBODY
    kind = A_GROUP if recipient.startswith(GROUP) else A_BACKER
    return kind + backer_digest(f"{hour}:{recipient}")[:RECIPIENT_DIGITS]


def shelf_suffix(shelf: str, now: float, recipient: str | None, marks: bytes) -> str:
    """`marks` has the first MARK_BYTES of each item's `id_hash`."""
    hour, items = max(int(now // 3_600), 0), urlsafe_b64encode(marks[: MARKED_ITEMS * MARK_BYTES])
    return f"~{shelf}~{hour:06x}{recipient_mark(hour, recipient)}{items.decode().rstrip('=')}"


class ShelfList(NamedTuple):
    shelf: str
    hour: int  # since 1970
    recipient: str  # its mark
    items: str

    def held(self, project_id: str) -> bool:
        if len(self.items) % 4 == 1:  # cut short on its way back
            return False
        marks, wanted = urlsafe_b64decode(self.items + "=="), id_hash(project_id)[:MARK_BYTES]
        return any(marks[at : at + MARK_BYTES] == wanted for at in range(0, len(marks), MARK_BYTES))

    def was_for(self, backer_id: str) -> bool:
        """A group's list passes for anyone, since its members are not at hand."""
        return self.recipient[0] != A_BACKER or self.recipient == recipient_mark(self.hour, backer_id)


def shelf_list(list_id: str | None) -> ShelfList | None:
    if not list_id or "~" not in list_id or not (parts := _FORM.fullmatch(list_id)):
        return None
    return ShelfList(parts[1], int(parts[2], 16), parts[3], parts[4])
