"""The tags, attributes and details of a view's projects. No snapshot holds them: they come from SQL.

Each version of a project's values is an *entry*, and each name has a log of its values by entry. Logs only
grow, so a write costs what it holds, and a scoring state stays whole by keeping its candidates' entries.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from struct import Struct
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from app.domain.clauses import folded, number_in, spelling
from app.domain.rows import ProjectRow
from app.domain.schedule import open_interval
from app.domain.values import to_iso
from app.numerics.arrays import Mask, Rows
from app.serving.search_index import SearchIndex

TAGS = "=tags"  # no attribute's name holds an operator
NO_VALUES, NOT_HELD = 0, 1  # the entries of a project that has none, and of one that has ended
LEAST_GARBAGE = 1_000  # replaced entries, before they are worth removing

_PLAIN_DETAILS = "title", "category", "location", "creator_id", "goal", "currency"
_VALUE = np.dtype([("entry", "<i4"), ("key", "<i8"), ("number", "<f8")])
_pack = Struct("<iqd").pack


def key_of(text: str) -> int:
    """Stands for a value in this process. With 64 bits, two do not collide."""
    return hash(spelling(text))


@lru_cache(4_096, typed=True)
def _key_and_number(value: str | float) -> tuple[int, float]:
    if isinstance(value, str | bool):
        text = str(value)
        return key_of(text), number_in(text)
    return key_of(np.format_float_positional(value, trim="-")), value


def _values_of(project: ProjectRow) -> Iterator[tuple[str, Any]]:
    if project.tags:
        yield TAGS, orjson.loads(project.tags)
    if project.attributes:
        yield from ((folded(name), value) for name, value in orjson.loads(project.attributes).items())


def _details_of(project: ProjectRow) -> bytes:
    details = {name: getattr(project, name) for name in _PLAIN_DETAILS}
    for name, time in (("launched_at", project.launched_at), ("deadline", project.deadline)):
        details[name] = None if time is None else to_iso(time)
    details["tags"] = orjson.Fragment(project.tags or "[]")
    details["attributes"] = orjson.Fragment(project.attributes or "{}")
    return bytes(memoryview(orjson.dumps(details)))  # orjson's own bytes keep a buffer of kilobytes


class Attributes(NamedTuple):
    """The values of some projects at one moment."""

    entries: Rows
    entry_count: int
    logs: dict[str, bytearray]
    names: Collection[str]  # of all stored projects, folded

    def values(self, name: str) -> NDArray[np.void]:
        """With the fields entry, key and number. A copy, because the log may grow meanwhile."""
        values = np.frombuffer(bytes(self.logs.get(name, b"")), _VALUE)
        return values[: np.searchsorted(values["entry"], self.entry_count)]

    def having(self, entries: Rows, *, negated: bool = False) -> Mask:
        """Which projects are among these entries, or are not. One that is not held is neither."""
        found = np.full(self.entry_count, negated)
        found[entries], found[NOT_HELD] = not negated, False
        return found[self.entries]


class AttributeStore:
    """One thread at a time changes it."""

    def __init__(self) -> None:
        self.held_since = -math.inf  # of a project that closed before this, only the names are kept
        self.details: dict[int, bytes] = {}  # by project row: what an item shows of it, as JSON
        self.search_index = SearchIndex()
        self._entries = np.zeros(0, np.int32)  # by project row
        self._digests = np.zeros(0, np.int64)  # by project row: most writes change no attribute
        self._logs: dict[str, bytearray] = defaultdict(bytearray)
        self._entry_count, self._garbage = NOT_HELD + 1, 0
        self._names: dict[int, tuple[str, ...]] = {}  # by project row
        self._shared_names: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._name_counts = Counter[str]()

    def put(self, rows: Sequence[int], projects: Iterable[ProjectRow]) -> None:
        self._grow(max(rows, default=-1) + 1)
        for row, project in zip(rows, projects, strict=True):
            is_held = open_interval(project)[1] > self.held_since
            if is_held:
                self.details[row] = _details_of(project)
            else:
                self.details.pop(row, None)
            self.search_index.put(
                row, (project.id, project.title, project.category, project.location) * is_held
            )
            digest = hash((project.tags, project.attributes, is_held))
            if digest != self._digests[row]:
                values = list(_values_of(project))
                self._count_names(row, tuple(name for name, _ in values if name != TAGS))
                self._garbage += int(self._entries[row] > NOT_HELD)
                self._entries[row] = NO_VALUES if not values else self._log(values) if is_held else NOT_HELD
                self._digests[row] = digest
        if self._garbage > max(self._entry_count // 2, LEAST_GARBAGE):
            self._compact()

    def of(self, project_rows: Rows) -> Attributes:
        self._grow(project_rows.max(initial=-1) + 1)
        return Attributes(self._entries[project_rows], self._entry_count, self._logs, self._name_counts)

    def _grow(self, size: int) -> None:
        if size > len(self._entries):
            more = (0, 2 * size - len(self._entries))
            self._entries, self._digests = np.pad(self._entries, more), np.pad(self._digests, more)

    def _log(self, values: list[tuple[str, Any]]) -> int:
        entry, self._entry_count = self._entry_count, self._entry_count + 1
        for name, value in values:
            for one in value if isinstance(value, list) else (value,):
                self._logs[name] += _pack(entry, *_key_and_number(one))
        return entry

    def _count_names(self, row: int, names: tuple[str, ...]) -> None:
        """Counted, so that the names are those in SQL whenever and wherever the view was made."""
        counts, earlier = self._name_counts, self._names.pop(row, ())
        if names:
            self._names[row] = self._shared_names.setdefault(names, names)
            counts.update(names)
        for name in earlier:
            counts[name] -= 1
            if not counts[name]:
                del counts[name]

    def _compact(self) -> None:
        """Into new logs, because requests in flight still read the old ones."""
        is_used = np.zeros(self._entry_count, bool)
        is_used[self._entries] = is_used[: NOT_HELD + 1] = True
        renumbered = np.cumsum(is_used, dtype=np.int32) - np.int32(1)
        logs: dict[str, bytearray] = defaultdict(bytearray)
        for name, log in self._logs.items():
            values = np.frombuffer(log, _VALUE)
            if len(values := values[is_used[values["entry"]]]):
                values["entry"] = renumbered[values["entry"]]
                logs[name] += values.tobytes()
        self._entries, self._logs = renumbered[self._entries], logs
        self._entry_count, self._garbage = int(is_used.sum()), 0
        self._shared_names.clear()
