"""What the status job reads: which projects and pledges changed, and the pledges behind a tally."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, bindparam, case, false, func, select, union

from app.data.amounts import NO_CURRENCY, median_amounts
from app.data.tally import PledgeFacts
from app.domain.rows import BriefProject
from app.domain.schedule import is_project_open
from app.domain.values import CLOCK_SKEW, Micros
from app.store.sql import tables
from app.store.sql.database import among, json_rows
from app.store.sql.head import Head, read_head
from app.store.sql.records import SELECT_PROJECTS
from app.store.sql.slices import SliceHead, latest_slice

SAMPLED_PROJECTS, SAMPLED_PLEDGES = 60, 50  # of each currency, and of each project, for the usual amounts
MANY_PLEDGES, FEW_PLEDGES = 200, 4
REMEASURED_SHARE = 0.02  # of all pledge writes, after which they are measured again

_pledge, _project = tables.pledges.c, tables.projects.c


def facts_of(table: Table) -> dict[str, ColumnElement[Any]]:
    """The fields of `PledgeFacts`, for the status job and for fits alike."""
    pledge = table.c
    # The platform's own time compares best with its totals', unless it is far ahead of its arrival.
    is_plausible = pledge.created_at <= pledge.counted_at + CLOCK_SKEW
    derived: dict[str, ColumnElement[Any]] = {
        "money": func.coalesce(pledge.converted_amount, pledge.amount),
        "currency": func.coalesce(case((pledge.converted_amount.is_(None), pledge.currency)), NO_CURRENCY),
        "placed_at": case((is_plausible, pledge.created_at), else_=pledge.counted_at),
    }
    return {name: derived[name] if name in derived else pledge[name] for name in PledgeFacts._fields}


_FACTS = {table: facts_of(table) for table in (tables.pledges, tables.changes)}


def _select(table: Table, *where: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    return select(*_FACTS[table].values()).where(*where)


def usual_amounts(connection: Connection, head: Head, last: SliceHead | None) -> tuple[int, dict[str, float]]:
    """The number of pledge writes at which they were measured, and those in force."""
    measured_at = last and last.pledge_writes
    if last and measured_at is not None and head.pledge_writes <= measured_at * (1 + REMEASURED_SHARE):
        return measured_at, last.usual_amounts
    return head.pledge_writes, _measure_usual_amounts(connection)


def current_usual_amounts(connection: Connection) -> dict[str, float]:
    return usual_amounts(connection, read_head(connection), latest_slice(connection))[1]


def _measure_usual_amounts(connection: Connection) -> dict[str, float]:
    """From some pledges of the latest campaigns in each currency."""
    facts = _FACTS[tables.pledges]
    has_money = _pledge.state == "active", facts["money"].is_not(None)
    with_money = select(facts["currency"], facts["money"]).where(*has_money)
    latest_first = _project.launched_at.desc().nulls_last(), _project.id
    place = func.row_number().over(partition_by=_project.currency, order_by=latest_first).label("place")
    is_backed = select(_pledge.id).where(_pledge.project_id == _project.id).exists()
    ranked = select(_project.id, _project.currency, place).where(is_backed).subquery()
    projects = connection.execute(select(ranked).where(ranked.c.place <= SAMPLED_PROJECTS)).all()
    of_project = with_money.where(_pledge.project_id == bindparam("project")).limit(SAMPLED_PLEDGES)
    return median_amounts(
        (project_id, currency or own_currency or NO_CURRENCY, float(money))
        for project_id, own_currency, _ in projects
        for currency, money in connection.execute(of_project, {"project": project_id}).all()
    )


def _facts(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[PledgeFacts]:
    return list(map(PledgeFacts._make, connection.execute(query).all()))


def written_since(connection: Connection, revision: int, most: int) -> list[PledgeFacts]:
    query = _select(tables.pledges, _pledge.revision > revision).order_by(_pledge.revision).limit(most)
    return _facts(connection, query)


def replaced_since(connection: Connection, revision: int, most: int) -> list[PledgeFacts]:
    """The versions that were current at `revision` and have been replaced or removed."""
    change = tables.changes.c
    query = _select(tables.changes, change.replaced_in > revision, change.revision <= revision)
    return _facts(connection, query.limit(most))


def of_pledgers(
    connection: Connection, backer_ids: Collection[str], group_ids: Collection[str]
) -> list[PledgeFacts]:
    """All pledges of these backers, and these groups' own choices."""
    by_backers = _select(tables.pledges, among(connection, _pledge.backer_id, backer_ids))
    by_groups = _select(tables.pledges, among(connection, _pledge.group_id, group_ids))
    own = [facts for facts in _facts(connection, by_groups) if facts.backer_id is None] if group_ids else []
    return (_facts(connection, by_backers) if backer_ids else []) + own


def with_many_pledges(connection: Connection, backer_ids: Collection[str]) -> set[str]:
    """Those with over MANY_PLEDGES, such as an id that guests share."""
    given = json_rows(connection, [[backer_id] for backer_id in backer_ids], [_pledge.backer_id]).c.backer_id
    beyond = select(_pledge.backer_id).where(_pledge.backer_id == given).offset(MANY_PLEDGES).limit(1)
    return set(connection.scalars(select(given).where(beyond.scalar_subquery().is_not(None))))


def _of_pair(project_id: str, backer_id: str, revision: int) -> Select[*tuple[Any, ...]]:
    # By the project's index, since the backer's would walk through all their pledges.
    theirs = _pledge.project_id == project_id, _pledge.backer_id.concat("") == backer_id
    return _select(tables.pledges, *theirs, _pledge.revision + 0 <= revision)


def unchanged_of_pair(
    connection: Connection, project_id: str, backer_id: str, revision: int
) -> list[PledgeFacts]:
    return _facts(connection, _of_pair(project_id, backer_id, revision))


def few_earlier_of_pair(
    connection: Connection, project_id: str, backer_id: str, revision: int, time: Micros | None
) -> list[PledgeFacts]:
    """Some of those that are active, and no later than `time`. Having no time is earliest."""
    is_earlier = _pledge.counted_at.is_(None) | (false() if time is None else _pledge.counted_at <= time)
    query = _of_pair(project_id, backer_id, revision).where(_pledge.state == "active", is_earlier)
    return _facts(connection, query.limit(FEW_PLEDGES))


def of_projects(
    connection: Connection, project_ids: Collection[str], after: Micros | None = None
) -> list[PledgeFacts]:
    later = () if after is None else (_FACTS[tables.pledges]["placed_at"] > after,)
    theirs = among(connection, _pledge.project_id, project_ids)
    return _facts(connection, _select(tables.pledges, theirs, *later))


def projects_pledged_since(connection: Connection, revision: int) -> set[str]:
    change = tables.changes.c
    written = select(_pledge.project_id).where(_pledge.revision > revision)
    replaced = select(change.project_id).where(change.replaced_in > revision)
    return set(connection.scalars(union(written, replaced)))


def projects_changed_since(connection: Connection, revision: int, then: Micros, now: Micros) -> set[str]:
    """Those that were written or removed, and those that the clock has launched or ended."""
    passed = (time.between(then, now) for time in (_project.launched_at, _project.deadline))
    reasons = _project.revision > revision, *passed
    rewrite = tables.rewrites.c
    removed = select(rewrite.id).where(
        rewrite.kind.concat("") == "removed project", rewrite.revision > revision
    )
    return set(connection.scalars(union(removed, *(select(_project.id).where(reason) for reason in reasons))))


def projects_ending_after(connection: Connection, time: Micros | None) -> list[BriefProject]:
    """Those whose deadline is later or missing. With None, all."""
    later = () if time is None else (func.coalesce(_project.deadline, time + 1) > time,)
    return list(map(BriefProject._make, connection.execute(SELECT_PROJECTS.where(*later))))


def open_projects(connection: Connection, now: Micros) -> set[str]:
    # The deadline only spares reading most of the ended ones.
    return {row.id for row in projects_ending_after(connection, now) if is_project_open(row, now / 1e6)}


def projects_to_count(connection: Connection, now: Micros) -> set[str]:
    """For a count from nothing: all that are open, and all that have a status."""
    return open_projects(connection, now).union(connection.scalars(select(tables.statuses.c.project_id)))
