"""Counting a pledge once when it comes both in a file with no ids and, with its id, from elsewhere.

The two are twins if they have one project, backer, group and amount, and their times agree as closely as the
file's can. Each has at most one twin, so that equal gifts stay separate. The platform's id is kept.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import select

from app.domain.durations import DAY, MINUTE
from app.domain.records import derive_pledge_id
from app.domain.rows import PledgeRow, pledge_progress
from app.store.sql import aliases, tables
from app.store.sql.database import among, any_row
from app.store.sql.merge import Row
from app.store.sql.writes import Write

SLACK = 5 * MINUTE
ZONE_STEP = 15 * MINUTE  # every zone's midnight is a multiple of this
_DIGITS = len(derive_pledge_id("", None, None, None, None, None))

_CREATED_AT = PledgeRow._fields.index("created_at")
_pledge = tables.pledges.c


class Twins(NamedTuple):
    stored: dict[str, Any]  # by the id of the new row
    doubtful: int  # new rows that would have a twin but for a day or less, as with a wrong time zone


def is_derived(pledge: Any) -> bool:
    """Whether its id was made from its content, perhaps with a number for a repeat."""
    if len(digest := pledge.id.partition("-")[0]) != _DIGITS:
        return False
    content = pledge.backer_id, pledge.group_id, pledge.amount, pledge.reward_id, pledge.created_at
    return bool(digest == derive_pledge_id(pledge.project_id, *content))


def may_have_twins(write: Write, backer_ids: Collection[str | None], are_derived: bool) -> bool:
    """A quick test for a file's batch. One with no ids is in the order of its backers."""
    if not are_derived:
        return write.backfilled_at is not None
    named = list(filter(None, backer_ids))
    if len(named) < len(backer_ids):
        oldest = write.connection.scalar(select(_pledge.updated_at).order_by(_pledge.revision).limit(1))
        return oldest not in (None, write.arrival.at)
    return any_row(write.connection, (_pledge.backer_id >= min(named)) & (_pledge.backer_id <= max(named)))


def _candidates(write: Write, pledges: Sequence[PledgeRow]) -> dict[tuple[Any, ...], list[Any]]:
    connection, by_content = write.connection, defaultdict(list)
    named = [pledge for pledge in pledges if pledge.backer_id]
    unnamed = {pledge.project_id for pledge in pledges if not pledge.backer_id}
    # The empty text keeps the database from the index that would find more rows.
    of_backers = among(connection, _pledge.backer_id, {pledge.backer_id or "" for pledge in named})
    of_backers &= among(connection, _pledge.project_id.concat(""), {pledge.project_id for pledge in named})
    of_nobody = among(connection, _pledge.project_id, unnamed) & _pledge.backer_id.concat("").is_(None)
    for wanted in [of_backers] * bool(named) + [of_nobody] * bool(unnamed):
        others = select(tables.pledges).where(wanted, _pledge.updated_at != write.arrival.at)
        for old in connection.execute(others.order_by(_pledge.id)):
            by_content[_content(old)].append(old)
    return by_content


def _content(pledge: Any) -> tuple[Any, ...]:
    return pledge.project_id, pledge.backer_id, pledge.group_id, pledge.amount


def _gap(write: Write, new: PledgeRow, old: Any, new_is_derived: bool) -> int | None:
    """How far the time of the one with an id lies outside the file's. None: they cannot be twins."""
    filed, time = old.created_at, new.created_at or write.arrival.received_at
    if new_is_derived:
        filed, time = new.created_at, old.created_at or old.counted_at
    if time is not None and time > (write.arrival.at if new_is_derived else write.backfilled_at or 0):
        return None
    if filed is None or time is None:
        return 0 if filed is None else None
    before, after = (0, DAY - 1) if filed % ZONE_STEP == 0 else (SLACK, SLACK)
    return int(max(filed - before - time, time - filed - after, 0))


def twins_of(write: Write, rows: Sequence[Row]) -> Twins:
    connection, is_file, backfilled_at = (
        write.connection,
        write.arrival.saved_at is not None,
        write.backfilled_at,
    )
    if write.arrival.is_dump or not (is_file or backfilled_at):
        return Twins({}, 0)
    if not is_file:  # a pledge made since the last such file is not in it
        rows = [row for row in rows if row[_CREATED_AT] and row[_CREATED_AT] <= backfilled_at]
    given = {row[0]: row for row in rows if backfilled_at or len(row[0]) >= _DIGITS}
    known = (
        connection.scalars(select(_pledge.id).where(among(connection, _pledge.id, given))) if given else ()
    )
    for key in known:
        del given[key]
    fresh = map(PledgeRow._make, given.values())
    asked = [new for new in fresh if (is_file if is_derived(new) else backfilled_at)]
    by_content, stored, doubtful = _candidates(write, asked), {}, 0
    for new in asked:
        if not (alike := by_content.get(_content(new))):
            continue
        derived = is_derived(new)
        gaps = [(_gap(write, new, old, derived), old) for old in alike if is_derived(old) != derived]
        if fitting := [old for gap, old in gaps if gap == 0]:
            stored[new.id] = min(fitting, key=partial(_difference, new))
            alike.remove(stored[new.id])
        else:
            doubtful += any(gap is not None and gap < DAY for gap, _ in gaps)
    return Twins(stored, doubtful)


def _difference(new: PledgeRow, old: Any) -> tuple[bool, int]:
    return old.state != new.state, abs((old.created_at or 0) - (new.created_at or 0))


def as_one(write: Write, rows: Sequence[Row]) -> Sequence[Row]:
    """The rows to merge. A stored twin takes the platform's id, and a new one can only add a stop."""
    if not (twins := twins_of(write, rows).stored):
        return rows
    renames, merged = {}, []
    for new in map(PledgeRow._make, rows):
        if (old := twins.get(new.id)) and is_derived(old):
            renames[new.id] = old, new.id, old.backer_id
        elif old:
            held = PledgeRow._make(old[: len(new)])._replace(updated_at=None)
            stops = pledge_progress(new)[0] > pledge_progress(held)[0]
            new = held._replace(state=new.state, updated_at=new.updated_at) if stops else held
        merged.append(new)
    aliases.rename(write, list(renames.values()))
    return merged
