"""Clauses as masks over the candidates. Each scoring state keeps those that it has made."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from app.data.candidates import Candidates
from app.data.vocabulary import GrowingVocabulary
from app.domain.clauses import IDS, Clause, folded, number_in, quoted
from app.domain.errors import InvalidError
from app.numerics.arrays import UNKNOWN, Doubles, Mask
from app.serving.attribute_store import TAGS, Attributes, key_of
from app.serving.forecasts import Forecasts

HOUR = 3600.0
MOST_MASKS, MOST_MASK_BYTES = 512, 16 << 20
MOST_SUGGESTED_FROM = 200  # names

_COMPARE = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}

NUMBERS: dict[str, Callable[["Columns"], Doubles]] = {
    "goal": lambda columns: columns.of_projects("goal"),
    "funded": lambda columns: columns.funded,
    "backers": lambda columns: columns.candidates.backers,
    "success_probability": lambda columns: columns.forecasts.probability,
}
"""The built-in names whose values are numbers, by candidate. NaN is no value."""

HOURS: dict[str, Callable[["Columns", float], Doubles]] = {
    "hours_left": lambda columns, now: (columns.of_projects("closes") - now) / HOUR,
    "hours_open": lambda columns, now: (now - columns.of_projects("opens")) / HOUR,
}
"""Those that move with the clock."""

_CODED = {"category": "category", "location": "location", "creator_id": "creator"}


class FoldedVocabulary:
    """Finds a vocabulary's codes in any letter case and Unicode form. One thread updates it."""

    def __init__(self, vocabulary: GrowingVocabulary) -> None:
        self._vocabulary, self._size = vocabulary, 0
        self._codes: dict[str, list[int]] = defaultdict(list)

    def update(self) -> None:
        for code in range(self._size, size := len(self._vocabulary)):
            self._codes[folded(self._vocabulary.id(code))].append(code)
        self._size = size

    def codes(self, name: str) -> list[int]:
        return self._codes.get(folded(name), [])


class _Kept(NamedTuple):
    mask: Mask
    since: float = -math.inf  # the times between which it holds
    until: float = math.inf


class Columns:
    """What clauses may ask of one state's candidates. Any thread may use it."""

    candidates: Candidates
    funded: Doubles
    forecasts: Forecasts

    def __init__(
        self,
        candidates: Candidates,
        funded: Doubles,
        attributes: Attributes,
        codes: Mapping[str, Callable[[str], Iterable[int]]],
        forecasts: Forecasts,
    ) -> None:
        """`codes` gives, for each array of codes in `Projects` and for IDS, those that a text stands for."""
        self.candidates, self.funded, self.attributes, self._codes = candidates, funded, attributes, codes
        self.forecasts = forecasts
        self._kept: dict[tuple[Clause, ...], _Kept] = {}
        self._most_kept = min(MOST_MASKS, MOST_MASK_BYTES // max(len(candidates), 1))

    def of_projects(self, name: str) -> Doubles:
        return getattr(self.candidates.projects, name)[self.candidates.project_rows]  # type: ignore[no-any-return]

    def mask(self, clauses: tuple[Clause, ...], now: float) -> Mask:
        """The candidates that meet all of one or more clauses. It is shared, so do not change it."""
        kept = self._kept.get(clauses)
        return kept.mask if kept and kept.since <= now <= kept.until else self._keep(clauses, now).mask

    def _keep(self, clauses: tuple[Clause, ...], now: float) -> _Kept:
        if (kept := self._kept.get(clauses)) and kept.since <= now <= kept.until:
            return kept
        if len(clauses) == 1:
            kept = self._evaluate(clauses[0], now)
        else:
            masks, since, until = zip(*(self._keep((clause,), now) for clause in clauses), strict=True)
            kept = _Kept(np.logical_and.reduce(masks), max(since), min(until))
        if len(self._kept) >= self._most_kept:
            self._kept.clear()
        self._kept[clauses] = kept
        return kept

    def _evaluate(self, clause: Clause, now: float) -> _Kept:
        name, negated = clause.name, clause.operator == "!="
        if name in NUMBERS:
            return _Kept(_compared(NUMBERS[name](self), clause))
        if name in HOURS:
            mask = _compared(hours := HOURS[name](self, now), clause)
            # It holds until the clock takes the nearest candidate across a bound.
            nearest = min(np.abs(hours - float(bound)).min(initial=np.inf) for bound in clause.values)
            seconds = max(float(nearest) * HOUR - 1e-3, 0.0)
            return _Kept(mask, now - seconds, now + seconds)
        if (name in _CODED or name == "tags") and clause.operator in _COMPARE:
            raise InvalidError(f"where: {quoted(clause.label)}: {name} is text, so it takes only = and !=")
        if name == IDS:
            rows = [row for value in clause.values for row in self._codes[IDS](value)]
            return _Kept(np.isin(self.candidates.project_rows, rows, invert=negated))
        if name in _CODED:
            codes = {code for value in clause.values for code in self._codes[_CODED[name]](value)}
            return _Kept(np.isin(self.of_projects(_CODED[name]), list(codes - {UNKNOWN}), invert=negated))
        values = self.attributes.values(TAGS if name == "tags" else self._stored_name(name))
        if clause.operator in _COMPARE:
            meets = _compared(values["number"], clause)
        else:
            meets = np.isin(values["key"], list(map(key_of, clause.values)))
        return _Kept(self.attributes.having(values["entry"][meets], negated=negated))

    def _stored_name(self, name: str) -> str:
        if (stored := folded(name)) in self.attributes.names:
            return stored
        known = [*NUMBERS, *HOURS, *_CODED, "tags", *[*self.attributes.names][:MOST_SUGGESTED_FROM]]
        hint = "".join(f"; did you mean {close!r}?" for close in get_close_matches(stored[:100], known, 1))
        raise InvalidError(f"where: {quoted(name)} is not built in, and no stored project has it{hint}")


def _compared(numbers: Doubles, clause: Clause) -> Mask:
    bounds = list(map(number_in, clause.values))
    if any(map(math.isnan, bounds)):
        raise InvalidError(f"where: {quoted(clause.label)}: {clause.name} is a number, and the value is not")
    if clause.operator in _COMPARE:
        return np.asarray(_COMPARE[clause.operator](numbers, bounds[0]))
    return np.isin(numbers, bounds, invert=clause.operator == "!=")
