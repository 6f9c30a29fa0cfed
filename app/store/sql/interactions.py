"""Storing and reading interactions. They have a revision and a lock of their own, so no pledge waits for one.

The key starts with the day: new rows land near each other however many are stored, a day expires as one
range, and a backer's rows take one look for each day.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, func, select, tuple_, update

from app.data.interactions import CLICK, FOLLOW, IMPRESSION, UNFOLLOW
from app.domain.durations import DAY, MINUTE
from app.domain.records import INTERACTION_KINDS
from app.domain.rows import InteractionRow, Outcome
from app.domain.values import Micros
from app.store.sql import shelf_figures, tables
from app.store.sql.database import among, chunks, json_rows, upsert
from app.store.sql.merged_ids import merged_among
from app.store.sql.writes import Write, erased_ids, renamed

RETRY_MICROS = 30 * MINUTE  # within which the same interaction with no time is a repeat
EVERYONE = ""  # as the id of a rewrite

_table, _row, _rewrite = tables.interactions, tables.interactions.c, tables.rewrites.c
_CODES = {kind: code for code, kind in enumerate(INTERACTION_KINDS)}
_FOLLOWING = FOLLOW, UNFOLLOW
_OF_LISTS = IMPRESSION, CLICK
_NEXT_REVISION = (
    update(tables.interaction_head)
    .values(revision=tables.interaction_head.c.revision + 1)
    .returning(tables.interaction_head.c.revision)
)
_ANY_ERASURES_AND_MERGES = select(select(tables.erasures.c.digest).exists(), tables.head.c.any_merges)
_KEY = list(_table.primary_key)
IS_USABLE = ~exists().where(tables.opt_outs.c.backer_id == _row.backer_id)
_USABLE = select(_row.backer_id, _row.created_at, _row.project_id, _row.kind).where(IS_USABLE)
_DAYS = select(*(select(end(_row.day)).scalar_subquery() for end in (func.min, func.max)))

Usable = tuple[str, Micros, str, int]
"""Backer, time, project and kind, of someone who has not opted out."""


class Progress(NamedTuple):
    """How far the interactions have come."""

    database_id: str
    main_revision: int
    rewritten_in: int  # the last main revision that changed someone's interactions
    revision: int


_PROGRESS = select(
    tables.head.c.database_id,
    tables.head.c.revision,
    tables.head.c.interactions_rewritten_in,
    select(tables.interaction_head.c.revision).scalar_subquery(),
)


def next_revision(connection: Connection) -> int:
    """It holds their lock until the commit."""
    revision: int = connection.execute(_NEXT_REVISION).scalar_one()
    return revision


def read_progress(connection: Connection) -> Progress:
    return Progress._make(connection.execute(_PROGRESS).one())


def stored_days(connection: Connection) -> range:
    first, last = connection.execute(_DAYS).one()
    return range(0) if first is None else range(first, last + 1)


def of_backers(
    connection: Connection, backer_ids: Collection[str], days: Sequence[int] | None = None
) -> ColumnElement[bool]:
    listed = json_rows(connection, [[day] for day in days or stored_days(connection)], [_row.day])
    return _row.day.in_(select(listed)) & among(connection, _row.backer_id, backer_ids)


def put_interactions(connection: Connection, rows: Sequence[Any], now: Micros) -> list[Outcome]:
    """Takes `InteractionRow`s, within any write transaction. One with no time gets `now`."""
    revision = next_revision(connection)
    # Asked only now, since erasures and merges take this lock too.
    any_erasures, any_merges = connection.execute(_ANY_ERASURES_AND_MERGES).one()
    if any_merges:
        rows = renamed(rows, 0, merged_among(connection, {row[0] for row in rows}))
    erased = erased_ids(connection, (row[0] for row in rows)) if any_erasures else set()
    keys = [
        (time and time // DAY, backer_id, time, project_id, _CODES[kind], list_id or "")
        for backer_id, project_id, kind, time, list_id in rows
    ]
    _date(connection, keys, now)
    distinct = sorted({key for key in keys if key[1] not in erased})
    given = json_rows(connection, distinct, _KEY)
    adding = upsert(connection, _table).from_select(
        [*_KEY, _row.revision], select(given, bindparam("revision", revision)).where(given.c.day.is_not(None))
    )
    added = connection.execute(adding.on_conflict_do_nothing(), execution_options={"preserve_rowcount": True})
    if added.rowcount == len(keys):
        count_for_shelves(connection, keys)
        return [Outcome.CREATED] * len(keys)
    fresh = set(map(tuple, connection.execute(select(*_KEY).where(_row.revision == revision))))
    count_for_shelves(connection, fresh)
    outcomes = []
    for key in keys:
        is_erased = key[1] in erased
        outcomes.append(
            Outcome.CREATED if key in fresh else Outcome.ERASED if is_erased else Outcome.DUPLICATE
        )
        fresh.discard(key)
    return outcomes


def count_for_shelves(connection: Connection, keys: Collection[Any], step: int = 1) -> None:
    """Takes the keys of rows that were just stored, or with a `step` of -1, just taken back."""
    listed = [key for key in keys if "~" in key[5] and key[4] in _OF_LISTS]
    if rows := [(key[0], key[1], INTERACTION_KINDS[key[4]], key[5]) for key in listed]:
        shelf_figures.count_interactions(connection, rows, step)


def _date(connection: Connection, keys: list[Any], now: Micros) -> None:
    """A repeat takes the time of the one that it repeats. Any other comes after the last of its kind."""
    if not (undated := [at for at, key in enumerate(keys) if key[2] is None]):
        return

    def subject(key: Any) -> tuple[Any, ...]:
        return key[1], key[3], *(() if key[4] in _FOLLOWING else key[4:])

    days = range((now - RETRY_MICROS) // DAY, (now + RETRY_MICROS) // DAY + 1)
    theirs = of_backers(connection, {keys[at][1] for at in undated}, days)
    is_recent = _row.created_at.between(now - RETRY_MICROS, now + RETRY_MICROS)
    projects = among(connection, _row.project_id.concat(""), {keys[at][3] for at in undated})
    stored = connection.execute(select(*_KEY).where(theirs, is_recent, projects).order_by(_row.created_at))
    latest = {subject(key): tuple(key) for key in stored}
    for at in undated:
        key, last = keys[at], latest.get(subject(keys[at]))
        if last is None or last[4] != key[4]:
            time = now if last is None else max(now, last[2] + 1)
            last = latest[subject(key)] = time // DAY, key[1], time, *key[3:]
        keys[at] = last


def get_interactions(connection: Connection, backer_id: str) -> list[InteractionRow]:
    query = select(_table).where(of_backers(connection, [backer_id])).order_by(*_KEY)
    return [
        InteractionRow(
            backer_id, row.project_id, INTERACTION_KINDS[row.kind], row.created_at, row.list_id or None
        )
        for row in connection.execute(query)
    ]


def rewrite_interactions(write: Write, backer_ids: Collection[str]) -> int:
    """Have every process load these backers' interactions afresh. No other is stored until the commit.

    Gives the revision for any that this write stores.
    """
    revision = next_revision(write.connection)
    write.rewrite("interactions", backer_ids)
    write.set_head(interactions_rewritten_in=write.revision)
    return revision


def remove_interactions(write: Write, backer_ids: Collection[str]) -> None:
    rewrite_interactions(write, backer_ids)
    write.connection.execute(delete(_table).where(of_backers(write.connection, backer_ids)))


def forget_rewrites(connection: Connection, backer_ids: Collection[str]) -> None:
    """So that no row names them. A process that has not seen those rewrites yet loads everyone afresh."""
    theirs = _rewrite.kind == "interactions", among(connection, _rewrite.id, [*backer_ids, EVERYONE])
    if revisions := connection.scalars(
        delete(tables.rewrites).where(*theirs).returning(_rewrite.revision)
    ).all():
        connection.execute(tables.rewrites.insert().values(("interactions", EVERYONE, max(revisions))))


def rewritten_since(connection: Connection, main_revision: int) -> list[str]:
    query = select(_rewrite.id).where(
        _rewrite.kind.concat("") == "interactions", _rewrite.revision > main_revision
    )
    return list(connection.scalars(query))


def usable_since(connection: Connection, revision: int) -> Iterator[Sequence[Usable]]:
    return chunks(connection, _USABLE.where(_row.revision > revision))


def usable_of(connection: Connection, backer_ids: Collection[str]) -> Iterator[Sequence[Usable]]:
    return chunks(connection, _USABLE.where(of_backers(connection, backer_ids)))


def usable_latest_first(connection: Connection, since: Micros, until: Micros) -> Iterator[Sequence[Usable]]:
    """A day at a time."""
    days = _row.day.between(since // DAY, until // DAY)
    return chunks(connection, _USABLE.where(days).order_by(_row.day.desc()))


def first_after(connection: Connection, time: Micros) -> Micros | None:
    day = select(func.min(_row.day)).where(_row.day > time // DAY).scalar_subquery()
    query = select(func.min(_row.created_at)).where(
        _row.day.between(time // DAY, func.coalesce(day, time // DAY))
    )
    first: Micros | None = connection.scalar(query.where(_row.created_at > time))
    return first


def drop_expired(connection: Connection, before: Micros, most: int) -> None:
    """Up to `most`, of the days that had ended by then."""
    shelf_figures.close_days(connection, range(stored_days(connection).start, before // DAY))
    oldest = select(*_KEY).where(_row.day < before // DAY).limit(most)
    connection.execute(delete(_table).where(tuple_(*_KEY).in_(oldest)))
