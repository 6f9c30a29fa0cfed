"""Reading when pledges began and ceased to count, for funding curves."""

from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, and_, case, func, or_, select

from app.data.amounts import NO_CURRENCY, pledge_weights, usual_in
from app.data.curve import TimedPledge
from app.data.funding import Withdrawn
from app.data.tally import PledgeFacts
from app.data.vocabulary import Vocabulary
from app.store.sql import tables
from app.store.sql.status_queries import current_usual_amounts, facts_of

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


def timed_pledges(connection: Connection, project_id: str) -> list[TimedPledge]:
    until = case((_pledge.state != "active", _withdrawn_at()))
    query = select(*_facts.values(), until).where(_OF_PROJECT, _pledge.project_id == project_id)
    return [TimedPledge(PledgeFacts._make(row[:-1]), row[-1]) for row in connection.execute(query)]


def read_withdrawn(connection: Connection, projects: Vocabulary) -> Withdrawn:
    """Those with a time, of campaigns with a goal and a deadline."""
    currency, own = _facts["currency"], func.coalesce(_project.currency, NO_CURRENCY)
    is_counted = or_(currency == NO_CURRENCY, own == NO_CURRENCY, currency == own)
    paid_in = case((currency == NO_CURRENCY, own), else_=currency)
    numbers = _pledge.counted_at, _withdrawn_at(), _facts["money"], case((is_counted, 1), else_=0)
    known = (column.is_not(None) for column in (_pledge.counted_at, _project.goal, _project.deadline))
    query = select(_pledge.project_id, paid_in, *numbers).where(
        _OF_PROJECT, _pledge.state != "active", *known
    )
    if not (rows := connection.execute(query.order_by(_pledge.id)).all()):
        return Withdrawn()
    project_ids, currencies, *columns = zip(*rows, strict=True)
    times, ends, amounts, counted = (np.array(column, float) for column in columns)
    row_of = {project_id: projects.row(project_id) for project_id in set(project_ids)}
    return Withdrawn(
        np.array([row_of[project_id] for project_id in project_ids], np.int32),
        times / 1e6,
        ends / 1e6,
        np.clip(np.nan_to_num(amounts), 0, 1e38) * counted,
        pledge_weights(amounts, usual_in(current_usual_amounts(connection), currencies)),
    )
