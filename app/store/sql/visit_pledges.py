"""The pledges behind the latest visits. A view's first load reads hundreds of thousands."""

from collections.abc import Collection, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, Integer, Text, case, cast, func, literal_column, select

from app.data.amounts import NO_CURRENCY
from app.numerics.arrays import Doubles, Mask
from app.store.sql import feed, tables
from app.store.sql.column_reader import text_batch
from app.store.sql.database import among
from app.store.sql.status_queries import facts_of

_pledge, _project, _facts = tables.pledges.c, tables.projects.c, facts_of(tables.pledges)
_COLUMNS = (
    *(_facts[name] for name in ("backer_id", "project_id", "currency")),
    *(func.coalesce(cast(_facts[name], Text), "nan") for name in ("counted_at", "money")),
    case((_pledge.state == "active", "1"), else_="0"),
)
_CURRENCIES = select(_project.id, _project.currency).where(_project.currency.is_not(None))
_ROWID = literal_column("rowid", Integer)


class VisitPledges(NamedTuple):
    """Equally long columns."""

    backer_ids: Sequence[str]
    project_ids: Sequence[str]
    currencies: Sequence[str]  # the project's, where the pledge has none
    times: Doubles  # in seconds; NaN: unknown
    amounts: Doubles  # NaN: unknown
    is_active: Mask


def _with_own_currencies(connection: Connection, project_ids: list[str], currencies: list[str]) -> list[str]:
    lacking = set(compress(project_ids, map(NO_CURRENCY.__eq__, currencies)))
    if not lacking:
        return currencies
    found = connection.execute(_CURRENCIES.where(among(connection, _project.id, lacking)))
    own = {row[0]: row[1] for row in found}
    return [
        currency or own.get(project_id, NO_CURRENCY)
        for project_id, currency in zip(project_ids, currencies, strict=True)
    ]


def visit_pledges(connection: Connection, backer_ids: Collection[str]) -> VisitPledges:
    """None after an opt-out. Two joins would cost more than all the rest, so each is a query of its own."""
    wanted = sorted(set(backer_ids) - feed.opted_out(connection, backer_ids))
    theirs = among(connection, _pledge.backer_id, wanted)
    if connection.dialect.name == "sqlite":  # reads each page once, as PostgreSQL does by itself
        theirs = _ROWID.in_(select(_ROWID).select_from(tables.pledges).where(theirs).correlate(None))
    size, texts = text_batch(connection, _COLUMNS, _pledge.state != "canceled", theirs)
    owners, project_ids, currencies, micros, amounts = (
        text.tobytes().decode().split("\0")[:size] for text in texts[:-1]
    )
    return VisitPledges(
        owners,
        project_ids,
        _with_own_currencies(connection, project_ids, currencies),
        np.array(micros, float) / 1e6,
        np.array(amounts, float),
        texts[-1][: 2 * size : 2] == ord("1"),
    )
