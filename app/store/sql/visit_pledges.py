"""The pledges behind the latest visits. A view's first load reads hundreds of thousands."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Integer, literal_column, select

from app.data.amounts import NO_CURRENCY
from app.domain.values import Micros
from app.store.sql import feed, tables
from app.store.sql.database import among
from app.store.sql.status_queries import facts_of

_pledge, _project, _facts = tables.pledges.c, tables.projects.c, facts_of(tables.pledges)
_PLEDGES = select(
    *(_facts[name] for name in ("backer_id", "project_id", "counted_at", "money", "currency")),
    _pledge.state == "active",
).where(_pledge.state != "canceled")
_CURRENCIES = select(_project.id, _project.currency).where(_project.currency.is_not(None))
_ROWID = literal_column("rowid", Integer)


class VisitPledges(NamedTuple):
    """Equally long columns."""

    backer_ids: Sequence[str] = ()
    project_ids: Sequence[str] = ()
    times: Sequence[Micros | None] = ()
    amounts: Sequence[object] = ()
    currencies: Sequence[str] = ()  # the project's, where the pledge has none
    is_active: Sequence[bool] = ()


def visit_pledges(connection: Connection, backer_ids: Collection[str]) -> VisitPledges:
    """None after an opt-out. Two joins would cost more than all the rest, so each is a query of its own."""
    if not backer_ids:
        return VisitPledges()
    theirs = among(connection, _pledge.backer_id, set(backer_ids) - feed.opted_out(connection, backer_ids))
    if connection.dialect.name == "sqlite":  # reads each page once, as PostgreSQL does by itself
        theirs = _ROWID.in_(select(_ROWID).select_from(tables.pledges).where(theirs).correlate(None))
    found = VisitPledges(*zip(*connection.execute(_PLEDGES.where(theirs)).all(), strict=True))
    pairs = found.project_ids, found.currencies
    if NO_CURRENCY not in found.currencies:
        return found
    lacking = {project_id for project_id, currency in zip(*pairs, strict=True) if currency == NO_CURRENCY}
    own = {
        row[0]: row[1]
        for row in connection.execute(_CURRENCIES.where(among(connection, _project.id, lacking)))
    }
    return found._replace(
        currencies=[
            currency or own.get(project_id, NO_CURRENCY) for project_id, currency in zip(*pairs, strict=True)
        ]
    )
