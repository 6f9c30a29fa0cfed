"""What came of an experiment: its units by arm, and the pledges that they made once exposed.

The queries start from the pledges, of which there are far fewer than exposures, and look each one up by key.
They use subqueries in place of joins, since a planner knows nothing of an experiment that has just filled up.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Double,
    Text,
    case,
    cast,
    distinct,
    func,
    literal,
    null,
    select,
)

from app.domain.durations import SECOND
from app.domain.list_ids import GROUP
from app.store.sql import tables
from app.store.sql.database import chunks, digest_of
from app.store.sql.experiments import ExperimentRow
from app.store.sql.money import add_money, money_of_pledge

CAPPED_ONE_IN = 100  # pledgers, in each currency

_exposure, _pledge = tables.exposures.c, tables.pledges.c
_UNION: dict[str, Any] = {"currency": Text, "amount": Text, "units": BigInteger}
_UNION |= dict.fromkeys(("cap", "total", "squares"), Double)


@dataclass
class Money:
    total: Decimal = Decimal(0)
    capped: float = 0.0  # the sum over units
    capped_squares: float = 0.0


@dataclass
class ArmOutcome:
    units: int = 0
    untimed: int = 0
    converted: int = 0
    pledges: int = 0
    money: defaultdict[str, Money] = field(default_factory=lambda: defaultdict(Money))


@dataclass
class Outcomes:
    arms: defaultdict[str, ArmOutcome] = field(default_factory=lambda: defaultdict(ArmOutcome))
    caps: dict[str, float] = field(default_factory=dict)  # by currency
    pledgers: Counter[str] = field(default_factory=Counter)  # likewise


def _materialised(query: Any) -> Any:
    """Its columns. It runs once, however often they are used."""
    return query.cte().prefix_with("MATERIALIZED").c


def _in_time(row: ExperimentRow) -> ColumnElement[bool]:
    """A replica can serve an arm for a moment after the stop."""
    return (
        literal(True) if row.stopped_at is None else func.coalesce(_exposure.exposed_at, 0) <= row.stopped_at
    )


def _count_units(connection: Connection, row: ExperimentRow, outcomes: Outcomes) -> None:
    ours = _exposure.experiment_id == row.id, _in_time(row)
    served = select(_exposure.arm, func.count(), func.count(_exposure.exposed_at)).where(*ours)
    for arm, units, timed in connection.execute(served.group_by(_exposure.arm)):
        outcomes.arms[arm].units, outcomes.arms[arm].untimed = units, units - timed
    theirs = _exposure.backer_digest == digest_of(connection, tables.opt_outs.c.backer_id)
    looked_up = (
        select(column).where(*ours, theirs).scalar_subquery().label(column.name)
        for column in (_exposure.arm, _exposure.exposed_at)
    )
    out = _materialised(select(*looked_up).select_from(tables.opt_outs))
    opted_out = select(out.arm, func.count(), func.count(out.exposed_at)).where(out.arm.is_not(None))
    for arm, units, timed in connection.execute(opted_out.group_by(out.arm)):
        outcomes.arms[arm].units -= units
        outcomes.arms[arm].untimed -= units - timed


def _counted_pledges(connection: Connection, row: ExperimentRow, any_untimed: bool) -> Any:
    by_group = row.parsed_design().unit == "group"
    unit, made_at, exposed_at = (
        _pledge.group_id if by_group else _pledge.backer_id,
        _pledge.counted_at,
        _exposure.exposed_at,
    )
    # A platform that gives whole seconds may date a pledge just before the exposure that it followed.
    follows = (made_at >= exposed_at) | (made_at == exposed_at - exposed_at % SECOND)
    is_possible = made_at >= row.started_at - SECOND
    if row.stopped_at is not None:
        follows, is_possible = follows & (made_at < row.stopped_at), is_possible & (made_at < row.stopped_at)
    if any_untimed:  # then only a list's id shows that the pledge came afterwards
        prefix = literal(f"{row.id}.").concat(_exposure.arm).concat(".")
        follows |= exposed_at.is_(None) & (func.substr(_pledge.list_id, 1, func.length(prefix)) == prefix)
        is_possible |= _pledge.list_id.startswith(f"{row.id}.")
    digest = digest_of(connection, literal(GROUP).concat(unit) if by_group else unit)
    theirs = _exposure.experiment_id == row.id, _exposure.backer_digest == digest, _in_time(row), follows
    arm, (currency, amount) = select(_exposure.arm).where(*theirs).scalar_subquery(), money_of_pledge()
    query = select(arm.label("arm"), unit.label("unit"), currency.label("currency"), amount.label("amount"))
    query = query.where(is_possible, _pledge.state == "active", unit.concat("").is_not(None))
    if row.revision is not None:
        query = query.where(_pledge.revision > row.revision)
    if not by_group:
        query = query.where(~select(tables.opt_outs).where(tables.opt_outs.c.backer_id == unit).exists())
    return _materialised(query)


def _caps(each: Any) -> Any:
    """Blind to the arms: the most that anyone gave, once the top one in a hundred are set aside."""
    place = func.row_number().over(partition_by=each.currency, order_by=each.given.desc())
    ranked = select(each.currency, each.given, place.label("place")).subquery().c
    sizes = select(each.currency, func.count().label("size")).group_by(each.currency).subquery().c
    at_cap = ranked.currency == sizes.currency, ranked.place == sizes.size // CAPPED_ONE_IN + 1
    return _materialised(select(ranked.currency, ranked.given).where(*at_cap))


def _by_arm(arm: Any, **values: Any) -> Any:
    """One part of a union, with null in the columns that it has no use for."""
    columns = (values.get(name, cast(null(), kind)).label(name) for name, kind in _UNION.items())
    return select(arm, func.count().label("count"), *columns).where(arm.is_not(None)).group_by(arm)


def read_outcomes(connection: Connection, row: ExperimentRow) -> Outcomes:
    _count_units(connection, row, outcomes := Outcomes())
    counted = _counted_pledges(connection, row, any(arm.untimed for arm in outcomes.arms.values()))
    given, has_money = func.sum(cast(counted.amount, Double)).label("given"), counted.amount.is_not(None)
    by_unit = select(counted.arm, counted.currency, given).where(counted.arm.is_not(None), has_money)
    caps = _caps(each := _materialised(by_unit.group_by(counted.unit, counted.arm, counted.currency)))
    capped = case((each.given > caps.given, caps.given), else_=each.given)
    sums = {"cap": func.max(caps.given), "total": func.sum(capped), "squares": func.sum(capped * capped)}

    people = _by_arm(counted.arm, units=func.count(distinct(counted.unit)))
    amounts = _by_arm(counted.arm, currency=counted.currency, amount=counted.amount).where(has_money)
    moments = _by_arm(each.arm, currency=each.currency, **sums).where(each.currency == caps.currency)
    # One statement, so that the pledges are looked up once.
    every = people.union_all(
        amounts.group_by(counted.currency, counted.amount), moments.group_by(each.currency)
    )
    for chunk in chunks(connection, select(every.subquery())):
        for name, count, currency, amount, units, cap, total, squares in chunk:
            arm = outcomes.arms[name]
            if currency is None:
                arm.pledges, arm.converted = count, units
            elif amount is not None:
                arm.money[currency].total = add_money(arm.money[currency].total, amount, count)
            else:
                arm.money[currency].capped, arm.money[currency].capped_squares = total, squares
                outcomes.caps[currency] = cap
                outcomes.pledgers[currency] += count
    return outcomes
