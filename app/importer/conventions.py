"""Inferring how a file writes its numbers and dates, from all of its values and never by a guess."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any

import orjson

from app.domain.errors import InvalidError
from app.domain.fields import Form
from app.domain.records import Reward
from app.importer import times, values
from app.importer.kinds import Kind
from app.importer.options import FileOptions, zone_named
from app.importer.sources import Source
from app.importer.values import Readings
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
    doubtful: str  # unless a value matches this, no convention is needed
    irrelevant: str  # a part of a value that says nothing about the convention
    hint: tuple[str, str]  # with no evidence, a value that matches this pattern shows this convention


def _parse(read: Callable[[str], Readings], given: str | None, convention: str | None, text: str) -> Any:
    readings = read(text)
    if given in _OPPOSITES and readings.keys() == {_OPPOSITES[given]}:
        raise ValueError(f"it does not fit the option's {given}")
    if convention not in readings and len(set(readings.values())) > 1:
        raise ValueError(_ADVICE[next(iter(readings)) or ""])
    return readings.get(convention, next(iter(readings.values())))


def _convention(engine: Engine, table: str, group: _FieldGroup, names: Mapping[str, str]) -> Any:
    """The one that some values need, unless more than a few need its opposite. Raises if none will do."""
    doubts = [f"regexp_matches({identifier(field)}, {literal(group.doubtful)})" for field in group.readers]
    if not doubts or not engine.run(f"SELECT 1 FROM {table} WHERE {' OR '.join(doubts)} LIMIT 1"):
        return group.given
    needed: Counter[str] = Counter()
    ambiguous: Counter[tuple[Any, ...]] = Counter()  # rows, by field and the conventions that they allow
    hinted, examples = None, dict[tuple[Any, ...], str]()
    for field, read in group.readers.items():
        telling = f"regexp_replace({identifier(field)}, {literal(group.irrelevant)}, '')"
        counted = f"SELECT {telling} AS v, min(line) AS first, count(*) FROM {table} WHERE v <> '' GROUP BY v"
        result = engine.connection.execute(f"{counted} ORDER BY first")
        for text, line, rows in chain.from_iterable(iter(partial(result.fetchmany, 10_000), [])):
            with suppress(ValueError):  # its row will be rejected
                if len(readings := read(text)) == 1:
                    needed.update(filter(None, readings))
                elif len(set(readings.values())) > 1:
                    ambiguous[field, *readings] += rows
                    examples.setdefault((field, *readings), f"line {line} has {text!r}")
            hinted = group.hint[1] if re.search(group.hint[0], text) else hinted
    clear = (one for one, count in needed.items() if count >= _CLEAR_MAJORITY * needed.total())
    convention = group.given or next(clear, None if needed else hinted)
    for (field, *allowed), rows in ambiguous.items():
        [(filled,)] = engine.run(f"SELECT count({identifier(field)}) FROM {table}")
        # A few odd cells cost only their rows.
        if convention not in allowed and (rows == filled or rows > max(1, filled // 100)):
            cause = f"{examples[field, *allowed]}, and {_ADVICE[allowed[0]]}"
            raise InvalidError(f"column {names.get(field, field)!r} is ambiguous: {cause}")
    return convention


def _rewards(text: str) -> Any:
    """Platforms describe a reward in many more keys than we use."""
    tiers = orjson.loads(text)
    if not isinstance(tiers, list):
        return tiers
    known = Reward.model_fields.keys()
    return [{key: t[key] for key in t.keys() & known} if isinstance(t, dict) else t for t in tiers]


def infer_parsers(
    engine: Engine, table: str, source: Source, kind: Kind, fields: Collection[str], plan: FileOptions
) -> tuple[dict[str, Parser], FileOptions]:
    """A parser for each field that needs it, and the plan with the conventions."""
    numbers: dict[str, Callable[[str], Readings]] = {}
    moments: dict[str, Callable[[str], Readings]] = {}
    spellings = values.state_spellings(kind.name, plan.states)
    read_state: Parser = partial(values.read_state, kind=kind.name, spellings=spellings)
    parsers = {field: read_state for field, form in kind.forms.items() if form is Form.STATE}
    for field in fields:
        form = kind.forms[field]
        if form in (Form.MONEY, Form.NUMBER):
            point_is_decimal = source.verbatim or source.syntax != "table"
            numbers[field] = partial(values.number_readings, point_is_decimal=point_is_decimal)
        elif form is Form.COUNT:
            numbers[field] = values.count_readings
        elif field == "currency" and source.syntax != "parquet" and not source.verbatim:
            parsers[field] = values.read_currency
        elif form is Form.JSON:
            parsers[field] = _rewards if field == "rewards" else orjson.loads
        elif form is Form.TIME:
            zone = zone_named(plan.units.get(field, plan.timezone))
            is_plain = f"regexp_full_match({identifier(field)}, {literal(times.plain_time(zone))})"
            if engine.run(f"SELECT 1 FROM {table} WHERE NOT {is_plain} LIMIT 1"):
                moments[field] = partial(times.time_readings, zone=zone)

    # Where commas separate cells, 1.234 is a program's decimal; 1.500 alone may still be a round goal.
    point = r"^[$£]\d" + (r"|^\d+\.\d\d[1-9]$" if source.separator == "," else ""), "point"
    dotted = r"^\d\d?\. ?\d\d?\.", "day-first"  # no country writes month.day.year with dots
    amounts = _FieldGroup(numbers, plan.decimal, values.DOUBTFUL_NUMBER, "^$", point)
    dates = _FieldGroup(moments, plan.dates, times.DOUBTFUL_TIME, times.CLOCK, dotted)
    decimal, style = (_convention(engine, table, group, plan.columns) for group in (amounts, dates))
    for group, convention in ((amounts, decimal), (dates, style)):
        for field, read in group.readers.items():
            parsers[field] = partial(_parse, read, group.given, convention)
    return parsers, replace(plan, decimal=decimal, dates=style)


def scaled(parsers: dict[str, Parser], kind: Kind, plan: FileOptions) -> dict[str, Parser]:
    def in_units(parse: Parser, factor: Decimal, text: str) -> Any:
        return parse(text) * factor

    for field, unit in plan.units.items():
        if kind.forms.get(field) is Form.MONEY and field in parsers:
            if not re.fullmatch(r"(\d*\.)?\d+", factor := values.UNITS.get(unit.lower(), unit)):
                raise InvalidError(
                    f"--unit {field} is cents, thousands, or a factor such as 0.001, not {unit!r}"
                )
            parsers[field] = partial(in_units, parsers[field], Decimal(factor))
    return parsers
