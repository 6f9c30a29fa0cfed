"""What each shelf led to: counts by day, which outlive interactions, and the pledges that name its lists."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Text, case, cast, delete, func, literal, or_, select, update

from app.domain.durations import DAY, HOUR
from app.domain.list_ids import A_BACKER, A_GROUP, ANYBODY, GROUP, RECIPIENT_DIGITS, shelf_list
from app.domain.values import CLOCK_SKEW
from app.store.sql import tables
from app.store.sql.database import among, chunks, digest_of, upsert
from app.store.sql.merged_ids import PAIRS
from app.store.sql.money import money_of_pledge

CREDITED_DAYS = 30  # after a list, in which a pledge can be its doing
REPORTED = "interactions"  # the source of the counts that come from interactions

_count, _credit, _pledge = tables.shelf_counts.c, tables.shelf_pledges.c, tables.pledges.c
_COUNTS = "lists", "impressions", "clicks"
_KEY = list(tables.shelf_counts.primary_key)


def _records(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(names, row, strict=False)) for row in sorted(map(tuple, rows))]


def raise_counts(connection: Connection, rows: Iterable[Sequence[Any]]) -> int:
    """Each row has a source's totals so far, so storing it again changes nothing. Gives how many rose."""
    adding = upsert(connection, tables.shelf_counts)
    rises = {name: adding.excluded[name] > _count[name] for name in _COUNTS}
    larger = {name: case((rises[name], adding.excluded[name]), else_=_count[name]) for name in _COUNTS}
    raising = adding.on_conflict_do_update(index_elements=_KEY, set_=larger, where=or_(*rises.values()))
    records = _records(_count.keys(), {tuple(row[:3]): row for row in sorted(map(tuple, rows))}.values())
    return len(connection.execute(raising.returning(_count.day), records).all()) if records else 0


def count_interactions(connection: Connection, rows: Sequence[tuple[int, str, str, str]], step: int) -> None:
    """The day, backer, kind and list id of new impressions and clicks, in their own transaction."""
    lists = {pair: found for pair in {row[1::2] for row in rows} if (found := shelf_list(pair[1]))}
    if doubtful := {pair for pair, found in lists.items() if not found.was_for(pair[0])}:
        old_ids: dict[str, list[str]] = {}
        theirs = among(connection, tables.merges.c.backer_id, {backer_id for backer_id, _ in doubtful})
        for old_id, backer_id in connection.execute(PAIRS.where(theirs)):
            old_ids.setdefault(backer_id, []).append(old_id)
        for pair in doubtful:
            if not any(map(lists[pair].was_for, old_ids.get(pair[0], ()))):
                del lists[pair]  # a forwarded link
    counts = Counter((row[0], lists[row[1::2]].shelf, row[2]) for row in rows if row[1::2] in lists)
    days = {key[:2] for key in counts}
    if added := [
        (*day, REPORTED, 0, step * counts[*day, "impression"], step * counts[*day, "click"]) for day in days
    ]:
        adding = upsert(connection, tables.shelf_counts)
        totals = {name: _count[name] + adding.excluded[name] for name in _COUNTS}
        sums = {name: case((total > 0, total), else_=0) for name, total in totals.items()}
        adding = adding.on_conflict_do_update(index_elements=_KEY, set_=sums, where=~_count.is_final)
        connection.execute(adding, _records(_count.keys(), added))
        if step < 0:  # of a row that was not counted when it came
            connection.execute(
                delete(tables.shelf_counts).where(or_(_count.impressions < 0, _count.clicks < 0))
            )


def close_days(connection: Connection, days: range) -> None:
    """Once a day's interactions expire, one that is sent again can no longer be told from a new one."""
    still_open = _count.day.between(days.start, days.stop - 1), _count.source == REPORTED, ~_count.is_final
    connection.execute(update(tables.shelf_counts).where(*still_open).values(is_final=True))


def credit_pledges(connection: Connection, versions: Iterable[tuple[str, str, str | None]]) -> None:
    """Takes the id, project and list id of each version of a stored pledge, stale ones included.

    What any version said is kept, so a later one with no list id takes nothing away.
    """
    rows = [
        (pledge_id, project_id, found.shelf, found.hour, found.recipient)
        for pledge_id, project_id, list_id in versions
        if list_id and (found := shelf_list(list_id)) and found.held(project_id)
    ]
    if rows:
        put_credits(connection, rows)


def put_credits(connection: Connection, rows: Sequence[Sequence[Any]]) -> int:
    """Of a pledge's lists the latest holds, in whatever order they come. Gives how many rows changed."""
    stored = set(
        connection.scalars(select(_pledge.id).where(among(connection, _pledge.id, [row[0] for row in rows])))
    )
    latest = {row[0]: row for row in sorted(rows, key=lambda row: (row[3], row[2])) if row[0] in stored}
    if not latest:
        return 0
    adding = upsert(connection, tables.shelf_pledges)
    new = adding.excluded
    is_later = (new.hour > _credit.hour) | ((new.hour == _credit.hour) & (new.shelf > _credit.shelf))
    values = {name: new[name] for name in _credit.keys()[1:]}
    adding = adding.on_conflict_do_update(index_elements=["pledge_id"], set_=values, where=is_later)
    return len(
        connection.execute(adding.returning(_credit.hour), _records(_credit.keys(), latest.values())).all()
    )


def drop_credits(connection: Connection, pledge_ids: Collection[str]) -> None:
    """Of those of these pledges that are no longer stored."""
    is_stored = select(_pledge.id).where(_pledge.id == _credit.pledge_id).exists()
    connection.execute(
        delete(tables.shelf_pledges).where(among(connection, _credit.pledge_id, pledge_ids), ~is_stored)
    )


def has_figures(connection: Connection, shelf: str) -> bool:
    return bool(connection.scalar(select(select(_count.day).where(_count.shelf == shelf).exists())))


def counts_by_day(connection: Connection, shelf: str, days: range) -> Sequence[Any]:
    query = select(_count.day, *(func.sum(_count[name]) for name in _COUNTS))
    chosen = _count.shelf == shelf, _count.day.between(days[0], days[-1])
    return connection.execute(query.where(*chosen).group_by(_count.day)).all()


def _was_theirs(connection: Connection) -> ColumnElement[bool]:
    """Asked only now, since a visitor's merge may come after their pledge."""

    def is_for(kind: str, recipient: Any) -> ColumnElement[bool]:
        salted = cast(_credit.hour, Text).concat(f":{GROUP}" if kind == A_GROUP else ":").concat(recipient)
        mark = func.substr(digest_of(connection, salted), 1, RECIPIENT_DIGITS)
        return literal(kind).concat(mark) == _credit.recipient

    def through(table: Any, kind: str, recipient: Any) -> ColumnElement[bool]:
        theirs = select(table).where(table.c.backer_id == _pledge.backer_id, is_for(kind, recipient))
        return theirs.correlate_except(table).exists()

    return or_(
        _credit.recipient == ANYBODY,
        is_for(A_BACKER, _pledge.backer_id),
        is_for(A_GROUP, _pledge.group_id),
        through(tables.merges, A_BACKER, tables.merges.c.from_id),
        through(tables.memberships, A_GROUP, tables.memberships.c.group_id),
    )


def pledges_by_day(connection: Connection, shelf: str, days: range) -> Iterator[Any]:
    """Day, currency, amount and how many pledges there are of it."""
    listed_at, made_at = _credit.hour * HOUR, _pledge.counted_at
    currency, amount = money_of_pledge()
    credited = (
        select((made_at // DAY).label("day"), currency.label("currency"), amount.label("amount"))
        .where(
            _credit.shelf == shelf,
            _credit.hour.between((days.start - CREDITED_DAYS - 1) * 24, days.stop * 24),
            _pledge.id == _credit.pledge_id,
            _pledge.project_id.concat("") == _credit.project_id,
            _pledge.state == "active",
            made_at.between(days.start * DAY, days.stop * DAY - 1),
            made_at.between(listed_at - CLOCK_SKEW, listed_at + CREDITED_DAYS * DAY + HOUR),
            _was_theirs(connection),
        )
        .subquery()
    )
    for chunk in chunks(connection, select(credited, func.count()).group_by(*credited.c)):
        yield from chunk
