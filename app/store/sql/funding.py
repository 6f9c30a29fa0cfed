"""Reading when pledges began and ceased to count, for funding curves."""

from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Text, and_, case, cast, func, or_

from app.data.amounts import NO_CURRENCY, UsualAmounts, pledge_weights, usual_in
from app.data.curve import NEVER, TimedPledges
from app.data.funding import Withdrawn
from app.data.id_encoder import IdEncoder, decimals
from app.data.vocabulary import Vocabulary
from app.domain.values import EARLIEST
from app.store.sql import tables
from app.store.sql.column_reader import decode_batches, text_batch
from app.store.sql.status_queries import facts_of

_pledge, _project, _facts = tables.pledges.c, tables.projects.c, facts_of(tables.pledges)
_OF_PROJECT = _pledge.project_id == _project.id


def _withdrawn_at() -> ColumnElement[Any]:
    """Of a pledge that is no longer active: its last update.

    An undated file gives only the time of the import. If the campaign was over by then, the pledge counts to
    its end, since failed campaigns are refunded afterwards. If not, it never counts.
    """
    is_undated_file = and_(_pledge.received_at.is_(None), _pledge.last_dated_at.is_not(None))
    was_running = and_(_project.state == "live", func.coalesce(_project.deadline > _pledge.updated_at, True))
    return case((and_(is_undated_file, was_running), _pledge.counted_at), else_=_pledge.updated_at)


def timed_pledges(connection: Connection, project_id: str) -> TimedPledges:
    made_at, withdrawn_at = _pledge.counted_at, _withdrawn_at()
    # Who counts as one backer, as in `pledger`. No id starts with a space.
    who = func.coalesce(_pledge.backer_id, " " + _pledge.group_id, "  " + _pledge.id)
    ended_at = case((withdrawn_at > made_at, withdrawn_at), else_=made_at)
    times = (
        cast(time, Text)
        for time in (_facts["placed_at"], made_at, case((_pledge.state != "active", ended_at)))
    )
    columns = who, _pledge.state, _facts["money"], _facts["currency"], _pledge.reward_id, *times
    size, texts = text_batch(connection, columns, _OF_PROJECT, _pledge.project_id == project_id)
    pledgers, *words = (text.tobytes().decode().split("\0")[:size] for text in texts[:5])
    states, money, currencies, tiers = (np.array(column, object) for column in words)
    placed, made, ended = (
        np.nan_to_num(decimals(text)[:size], nan=EARLIEST).astype(np.int64) for text in texts[5:]
    )
    numbers = dict(zip(pledgers, count()))
    return TimedPledges(
        np.array([numbers[one] for one in pledgers], np.int64),
        np.where(money == "", np.array(None), money),
        currencies,
        tiers,
        placed,
        made,
        np.where(states == "active", NEVER, ended),
        states == "canceled",
    )


def read_withdrawn(
    connection: Connection, projects: Vocabulary, usual: UsualAmounts, segments: Iterable[ColumnElement[bool]]
) -> Withdrawn:
    """Those with a time, of campaigns with a goal and a deadline. `segments` cover all that there are."""
    currency, own = _facts["currency"], func.coalesce(_project.currency, NO_CURRENCY)
    is_counted = or_(currency == NO_CURRENCY, own == NO_CURRENCY, currency == own)
    paid_in = case((currency == NO_CURRENCY, own), else_=currency)
    times = (cast(time, Text) for time in (_pledge.counted_at, _withdrawn_at()))
    columns = _pledge.project_id, paid_in, *times, _facts["money"], case((is_counted, "1"), else_="0")
    known = [column.is_not(None) for column in (_pledge.counted_at, _project.goal, _project.deadline)]
    batches = (
        text_batch(connection, columns, _OF_PROJECT, _pledge.state != "active", *known, one)
        for one in segments
    )
    ids, currencies = IdEncoder(), IdEncoder()
    codes, paid, made, ends, amounts, counted = decode_batches(
        (texts for count, texts in batches if count),
        (ids.encode_text, currencies.encode_text, *[decimals] * 4),
    )
    (names, rows), (currency_names, currency_rows) = ids.finish(), currencies.finish()
    found: tuple[Any, ...] = (
        names.rows_in(projects)[rows[codes]],
        made / 1e6,
        ends / 1e6,
        np.clip(np.nan_to_num(amounts), 0, 1e38) * counted,
        pledge_weights(amounts, usual_in(usual, [*currency_names.ids(), NO_CURRENCY])[currency_rows[paid]]),
    )
    order = np.lexsort(found)  # so that sums do not depend on the order of storage
    return Withdrawn(*(column[order] for column in found))
