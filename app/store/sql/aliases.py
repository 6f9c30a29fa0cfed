"""The pledges of erased backers. They count in totals, under ids that lead nobody back to the person.

Such a pledge's id is an HMAC of the platform's id for it, so a retry or a refund still finds it. The secret
is in the `head` row and in no dump. Between deployments such ids therefore differ, and there a pledge is
recognised by its content.
"""

import hmac
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256
from secrets import token_hex
from typing import Any

from sqlalchemy import bindparam, select, update

from app.domain.rows import ERASED_PREFIX, PledgeRow, is_alias
from app.store.sql import tables
from app.store.sql.database import among
from app.store.sql.merge import Row
from app.store.sql.writes import Write

_pledge = tables.pledges.c
_EMPTIED = dict.fromkeys(tables.PERSONAL_FIELDS)


def _prefix(secret: str) -> str:
    """Tells the ids made with this secret from those of other deployments."""
    return f"{ERASED_PREFIX}{sha256(secret.encode()).hexdigest()[:8]}."


def _prefix_of(hashed_id: str) -> str:
    return hashed_id[: hashed_id.find(".") + 1]


def hashed_ids(secret: str, pledge_ids: Collection[str]) -> dict[str, str]:
    prefix, key = _prefix(secret), secret.encode()
    return {
        name: name if is_alias(name) else prefix + hmac.digest(key, name.encode(), "sha256")[:12].hex()
        for name in pledge_ids
    }


def _new_alias() -> str:
    return ERASED_PREFIX + token_hex(12)


def rename(write: Write, renames: Sequence[tuple[Any, str, str | None]]) -> None:
    """Give stored pledges another id and backer."""
    if renames:
        write.before_change(tables.pledges, [old.id for old, _, _ in renames])
        write.retire_pledges([old for old, _, _ in renames])
        write.remove(tables.shelf_pledges.c.pledge_id, [old.id for old, _, _ in renames])
        values: dict[str, Any] = {"id": bindparam("new"), "backer_id": bindparam("backer"), **_EMPTIED}
        renaming = update(tables.pledges).where(_pledge.id == bindparam("old"))
        names = [{"old": old.id, "new": new, "backer": backer} for old, new, backer in renames]
        write.connection.execute(renaming.values(revision=write.revision, **values), names)
        write.after_rename({old.id: new for old, new, _ in renames})


def _stored(write: Write, column: Any, values: Collection[str], *where: Any) -> Sequence[Any]:
    query = select(tables.pledges).where(among(write.connection, column, values), *where)
    return write.connection.execute(query).all() if values else []


def anonymise(write: Write, pledges: Sequence[Any]) -> None:
    """One backer's stored pledges get a different alias in each campaign."""
    hashed, aliases = hashed_ids(write.secret, [old.id for old in pledges]), defaultdict[str, str](_new_alias)
    rename(write, [(old, hashed[old.id], aliases[old.project_id]) for old in pledges])


def may_apply(write: Write, pledge_ids: Collection[str], backer_ids: Collection[str | None]) -> bool:
    """Whether `resolve` could change anything for these pledges."""
    if ERASED_PREFIX in "".join(filter(None, backer_ids)) or write.erased_among(backer_ids, ever=True):
        return True
    hashed = hashed_ids(write.secret, pledge_ids if write.any_erasures else ())
    return bool(_stored(write, _pledge.id, hashed.values()))


def resolve(write: Write, rows: Sequence[Row]) -> Sequence[Row]:
    """The rows as they may be stored. The stored version of each is moved to the id that it has there.

    A pledge that was an erased backer's goes to whoever now has it, as after an erasure is lifted.
    """
    pledges = list(map(PledgeRow._make, rows))
    hashed = hashed_ids(write.secret, [pledge.id for pledge in pledges])
    backer_ids = {pledge.backer_id for pledge in pledges}
    aliases = set(filter(is_alias, backer_ids))
    erased, ever_erased = (aliases | write.erased_among(backer_ids, ever=ever) for ever in (False, True))
    stored = {old.id: old for old in _stored(write, _pledge.id, {*hashed, *hashed.values()})}
    found = {name: stored.get(name) or stored.get(hashed[name]) for name in hashed}
    missing = [pledge for pledge in pledges if found[pledge.id] is None and pledge.backer_id in ever_erased]
    matches = _matches(write, missing, hashed, stored)

    renames, names = [], dict[str, dict[str, Any]]()
    # A pledge is anonymous if any of its versions is, so those come first.
    for pledge in sorted(pledges, key=lambda pledge: pledge.backer_id not in erased):
        if pledge.id in names:
            continue
        old, names[pledge.id] = found[pledge.id] or matches.get(pledge.id), {}
        if old is not None and is_alias(pledge.id) and not is_alias(old.id):  # a dump from before a lift
            names[pledge.id] = {"id": old.id, "backer_id": old.backer_id}
        elif pledge.backer_id in erased:
            alias = next(filter(is_alias, (old and old.backer_id, pledge.backer_id)), None) or _new_alias()
            names[pledge.id] = {"id": hashed[pledge.id], "backer_id": alias, **_EMPTIED}
        if old is not None and old.id != (new := pledge._replace(**names[pledge.id])).id:
            renames.append((old, new.id, new.backer_id))
    rename(write, renames)
    return [pledge._replace(**names[pledge.id]) for pledge in pledges]


def _content(pledge: Any) -> tuple[Any, ...]:
    """What another version of the pledge most likely has too."""
    amount = pledge.amount if pledge.created_at is None else None
    return pledge.project_id, pledge.group_id, pledge.created_at, amount


def _matches(
    write: Write, pledges: Sequence[PledgeRow], hashed: Mapping[str, str], taken: Collection[str]
) -> dict[str, Any]:
    """For each pledge, the closest stored one that may be the same under an id that cannot be compared."""
    # A row of a dump can also match a pledge that has gone back to its backer.
    from_dump = any(is_alias(pledge.id) for pledge in pledges)
    anonymous = () if from_dump else (_pledge.id.startswith(ERASED_PREFIX),)
    candidates = _stored(write, _pledge.project_id, {pledge.project_id for pledge in pledges}, *anonymous)
    lifted = write.erased_among((old.backer_id for old in candidates), ever=True)
    by_content, matches = defaultdict(list), {}
    for old in candidates:
        if old.id not in taken and (is_alias(old.id) or old.backer_id in lifted):
            by_content[_content(old)].append(old)
    for pledge in {pledge.id: pledge for pledge in pledges}.values():
        alike, prefix = by_content[_content(pledge)], _prefix_of(hashed[pledge.id])
        is_dumped = is_alias(pledge.id)
        fitting = [old for old in alike if (not old.id.startswith(prefix) if is_alias(old.id) else is_dumped)]
        if fitting:
            match = max(fitting, key=lambda old: (old.amount == pledge.amount, old.state == pledge.state))
            matches[pledge.id] = match
            alike.remove(match)
    return matches
