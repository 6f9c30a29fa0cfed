"""Each shelf's figures by day, across replicas."""

from collections import Counter, defaultdict
from datetime import date
from decimal import Decimal
from secrets import token_hex

from pydantic import BaseModel, Field

from app.domain.durations import DAY
from app.domain.errors import NotFoundError
from app.domain.values import money_text, to_datetime
from app.services.deployment import Deployment
from app.store.sql import shelf_figures
from app.store.sql.money import add_money
from app.store.sql.shelves import get_shelf


class ShelfMoney(BaseModel):
    currency: str | None
    total: str = Field(description="Exact.")


class ShelfTotals(BaseModel):
    lists: int
    impressions: int
    clicks: int
    pledges: int = Field(description="Active ones, by the list's recipient, for one of its projects.")
    money: list[ShelfMoney] = Field(description="By currency.")


class ShelfDay(ShelfTotals):
    day: date = Field(description="In UTC.")


class ShelfFigures(BaseModel):
    shelf: str
    total: ShelfTotals = Field(description="Over these days.")
    days: list[ShelfDay] = Field(description="Oldest first, quiet ones included.")


class ListCounter:
    """A process stores its own totals under a name of its own, so a flush can be repeated."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment, self._source = deployment, token_hex(6)
        self._counts: dict[tuple[int, str], int] = {}
        self._saved: dict[tuple[int, str], int] = {}

    def count(self, shelf: str) -> None:
        """Only the event loop calls it."""
        key = self._deployment.now() // DAY, shelf
        self._counts[key] = self._counts.get(key, 0) + 1

    def flush(self) -> None:
        counts = self._counts.copy()
        if rows := [(*key, self._source, lists, 0, 0) for key, lists in counts.items() - self._saved.items()]:
            with self._deployment.database.writing_last() as connection:
                shelf_figures.raise_counts(connection, rows)
            self._saved, yesterday = counts, self._deployment.now() // DAY - 1
            for key in counts:
                if key[0] < yesterday:
                    self._counts.pop(key, None)


def figures_of(deployment: Deployment, shelf: str, length: int, until: date | None) -> ShelfFigures:
    """A deleted shelf keeps its figures."""
    last = deployment.now() // DAY if until is None else (until - date(1970, 1, 1)).days
    days = range(last - length + 1, last + 1)
    # By day, and under None for all of them
    counts: defaultdict[int | None, Counter[str]] = defaultdict(Counter)
    money: defaultdict[int | None, defaultdict[str, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
    with deployment.database.reading() as connection:
        if get_shelf(connection, shelf) is None and not shelf_figures.has_figures(connection, shelf):
            raise NotFoundError("no shelf has this name")
        for day, lists, impressions, clicks in shelf_figures.counts_by_day(connection, shelf, days):
            for key in (day, None):
                counts[key].update(lists=int(lists), impressions=int(impressions), clicks=int(clicks))
        for day, currency, amount, pledges in shelf_figures.pledges_by_day(connection, shelf, days):
            for key in (day, None):
                counts[key]["pledges"] += pledges
                if amount is not None:
                    money[key][currency] = add_money(money[key][currency], amount, pledges)

    def totals(key: int | None) -> dict[str, object]:
        sums = [
            ShelfMoney(currency=name or None, total=money_text(total))
            for name, total in sorted(money[key].items())
        ]
        return {name: counts[key][name] for name in ShelfTotals.model_fields} | {"money": sums}

    by_day = [totals(day) | {"day": to_datetime(day * DAY).date()} for day in days]
    return ShelfFigures.model_validate({"shelf": shelf, "total": totals(None), "days": by_day})
