"""A pledge's money in figures by currency. SQL groups equal amounts, and they are summed here, exactly."""

from decimal import Decimal

from sqlalchemy import ColumnElement, case, func, select

from app.data.tally import EXACT
from app.store.sql import tables

_pledge = tables.pledges.c


def money_of_pledge() -> tuple[ColumnElement[str], ColumnElement[str]]:
    """Currency, empty if unknown, and amount. A converted amount stands for the one that was paid."""
    project = tables.projects.c
    own = select(project.currency).where(project.id == _pledge.project_id).scalar_subquery()
    paid_in = case((_pledge.converted_amount.is_(None), _pledge.currency))
    return func.coalesce(paid_in, own, ""), func.coalesce(_pledge.converted_amount, _pledge.amount)


def add_money(total: Decimal, amount: str, times: int) -> Decimal:
    return EXACT.fma(Decimal(amount), times, total)
