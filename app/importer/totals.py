"""The figures of an import's rows by which a person sees a misread at once."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from operator import countOf

from app.domain.values import Micros
from app.importer.staging import Staged
from app.importer.validation import Columns
from app.store.files.engine import Engine

_NOBODY = None, None
_SPANS = {"launched_at": "launches", "deadline": "deadlines", "created_at": None}


class Totals:
    def __init__(self, now: Micros, currencies: dict[str, str | None]) -> None:
        self._now, self.currencies = now, currencies  # by project
        self.states: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by kind of file
        self.money: defaultdict[str | None, Decimal] = defaultdict(Decimal)  # of active pledges, by currency
        self.spans: dict[str, tuple[Micros, Micros]] = {}
        self.open = self.endless = self.anonymous = 0
        self.largest_backer: tuple[str, int] | None = None

    def add(self, kind: str, columns: Columns) -> None:
        if kind == "projects":
            self.currencies.update(zip(columns["id"], columns["currency"], strict=True))
            schedules = zip(columns["state"], columns["launched_at"], columns["deadline"], strict=True)
            ends = [end for state, start, end in schedules if state == "live" and (start or 0) <= self._now]
            self.open += sum(end is None or self._now < end for end in ends)
            self.endless += ends.count(None)
        if kind == "pledges":
            codes = map(self.currencies.get, columns["project_id"])
            alike = Counter(zip(columns["state"], columns["amount"], columns["currency"], codes, strict=True))
            for (state, amount, own, of_project), count in alike.items():
                self.states[kind][state] += count
                if amount and state == "active":
                    self.money[own or of_project] += count * Decimal(amount)
            if None in columns["backer_id"]:
                self.anonymous += countOf(
                    zip(columns["backer_id"], columns["group_id"], strict=True), _NOBODY
                )
        elif kind in ("projects", "interactions"):
            self.states[kind].update(columns.get("state") or columns["kind"])
        for field, name in _SPANS.items():
            if times := [*filter(None, columns.get(field, ())), *self.spans.get(name or kind, ())]:
                self.spans[name or kind] = min(times), max(times)

    def find_largest_backer(self, engine: Engine, files: Sequence[Staged]) -> None:
        tables = [file.table for file in files if file.kind.name == "pledges" and "backer_id" in file.fields]
        if named := " UNION ALL ".join(f"SELECT backer_id FROM {table}" for table in tables):
            counted = f"SELECT backer_id, count(*) AS n FROM ({named}) WHERE backer_id <> '' GROUP BY ALL"
            self.largest_backer = next(iter(engine.run(f"{counted} ORDER BY n DESC, 1 LIMIT 1")), None)
