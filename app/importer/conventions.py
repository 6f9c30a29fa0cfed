"""Inferring how a file writes its numbers and dates, from all of its values and never by a guess."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson

from app.domain.errors import InvalidError
from app.domain.fields import Form
from app.domain.records import Reward
from app.importer import times, values
from app.importer.kinds import Kind
from app.importer.options import ImportOptions
from app.importer.sources import Source
from app.importer.values import AmbiguousError, Readings
from app.store.files.engine import Engine, identifier, literal

Parser = Callable[[str], Any]
"""Gives what the field's rule should see, or raises ValueError with the cause."""

_CLEAR_MAJORITY = 0.95
_ADVICE = {
    "point": "its mark may be decimal or group thousands; give --decimal point or --decimal comma",
    "day-first": "it may start with the day or the month; give --dates day-first or --dates month-first",
    "epoch": "it may count epoch seconds or spreadsheet days; give --dates epoch or --dates spreadsheet",
}
_OPPOSITES = {"point": "comma", "comma": "point", "day-first": "month-first", "month-first": "day-first"}


@dataclass(frozen=True)
class _FieldGroup:
    """The fields of a file that share one convention."""

    readers: Mapping[str, Callable[[str], Readings]]  # by field
    given: str | None  # by an option
    doubtful: str  # only values that match this can be ambiguous
    irrelevant: str  # a part of a value that says nothing about the convention
    hint: tuple[str, str]  # with no evidence, a value that matches this pattern shows this convention


def _parse(read: Callable[[str], Readings], given: str | None, convention: str | None, text: str) -> Any:
    readings = read(text)
    if given in _OPPOSITES and readings.keys() == {_OPPOSITES[given]}:
        raise ValueError(f"it does not fit the option's {given}")
    return values.choose(readings, convention, _ADVICE.get(next(iter(readings)) or "", ""))


def _distinct(engine: Engine, query: str) -> Iterator[Any]:
    result = engine.connection.execute(query)
    while rows := result.fetchmany(10_000):
        yield from rows


def _inferred(engine: Engine, table: str, group: _FieldGroup) -> str | None:
    """The convention that some values need, unless more than a stray few need its opposite."""
    needed: Counter[str] = Counter()
    hinted = None
    for field, read in group.readers.items():
        telling = f"regexp_replace({identifier(field)}, {literal(group.irrelevant)}, '')"
        for (text,) in _distinct(engine, f"SELECT DISTINCT {telling} AS v FROM {table} WHERE v IS NOT NULL"):
            with suppress(ValueError):
                if len(readings := read(text)) == 1:
                    needed.update(filter(None, readings))
            if re.search(group.hint[0], text):
                hinted = group.hint[1]
    if not needed:
        return hinted
    [(convention, count)] = needed.most_common(1)
    return convention if count >= _CLEAR_MAJORITY * needed.total() else None


def _parsers_for(
    engine: Engine, table: str, group: _FieldGroup, mapping: Mapping[str, str]
) -> dict[str, Parser]:
    def doubts(field: str) -> str:
        return f"FROM {table} WHERE regexp_matches({identifier(field)}, {literal(group.doubtful)})"

    in_doubt = [field for field in group.readers if engine.run(f"SELECT 1 {doubts(field)} LIMIT 1")]
    convention = group.given or (_inferred(engine, table, group) if in_doubt else None)
    parsers: dict[str, Parser] = {
        field: partial(_parse, read, group.given, convention) for field, read in group.readers.items()
    }
    for field in in_doubt:
        [(filled,)] = engine.run(f"SELECT count({identifier(field)}) FROM {table}")
        telling = f"regexp_replace({identifier(field)}, {literal(group.irrelevant)}, '')"
        counted = f"SELECT {telling} AS v, min(line) AS first, count(*) {doubts(field)} GROUP BY v"
        ambiguous, message = 0, None
        for text, line, rows in _distinct(engine, f"{counted} ORDER BY first"):
            try:
                parsers[field](text)
            except AmbiguousError as error:
                cause = f"column {mapping[field]!r} is ambiguous: line {line} has {text!r}, and {error}"
                message = message or cause
                ambiguous += rows
                # A few odd cells cost only their rows.
                if ambiguous == filled or ambiguous > max(1, filled // 100):
                    raise InvalidError(message) from None
            except ValueError:
                pass  # its row will be rejected
    return parsers


def _rewards(text: str) -> Any:
    """Platforms describe a reward in many more keys than we use."""
    tiers = orjson.loads(text)
    if not isinstance(tiers, list):
        return tiers
    known = Reward.model_fields.keys()
    return [{key: t[key] for key in t.keys() & known} if isinstance(t, dict) else t for t in tiers]


def infer_parsers(
    engine: Engine, table: str, source: Source, kind: Kind, mapping: Mapping[str, str], options: ImportOptions
) -> dict[str, Parser]:
    """A parser for each field that needs it. Raises if a column is ambiguous."""
    zone = options.zone()
    numbers: dict[str, Callable[[str], Readings]] = {}
    moments: dict[str, Callable[[str], Readings]] = {}
    parsers: dict[str, Parser] = {}
    for field in mapping:
        form = kind.forms[field]
        if form in (Form.MONEY, Form.NUMBER):
            point_is_decimal = source.verbatim or source.syntax != "table"
            numbers[field] = partial(values.number_readings, point_is_decimal=point_is_decimal)
        elif form is Form.COUNT:
            numbers[field] = values.count_readings
        elif form is Form.STATE:
            spellings = values.state_spellings(kind.name, options.states)
            parsers[field] = partial(values.read_state, kind=kind.name, spellings=spellings)
        elif field == "currency" and source.syntax != "parquet" and not source.verbatim:
            parsers[field] = values.read_currency
        elif form is Form.JSON:
            parsers[field] = _rewards if field == "rewards" else orjson.loads
        elif form is Form.TIME:
            is_plain = f"regexp_full_match({identifier(field)}, {literal(times.plain_time(zone))})"
            if engine.run(f"SELECT 1 FROM {table} WHERE NOT {is_plain} LIMIT 1"):
                moments[field] = partial(times.time_readings, zone=zone)

    # Where commas separate cells, 1.234 is a program's decimal; 1.500 alone may still be a round goal.
    point = r"^[$£]\d" + (r"|^\d+\.\d\d[1-9]$" if source.separator == "," else ""), "point"
    dotted = r"^\d\d?\. ?\d\d?\.", "day-first"  # no country writes month.day.year with dots
    amounts = _FieldGroup(numbers, options.decimal, values.DOUBTFUL_NUMBER, "^$", point)
    dates = _FieldGroup(moments, options.dates, times.DOUBTFUL_TIME, times.CLOCK, dotted)
    for group in (amounts, dates):
        parsers |= _parsers_for(engine, table, group, mapping)
    return parsers
