"""Numbers and states as people write them, normalised to what the records' rules expect.

A value that can be read in two ways gives both readings, each under the name of its convention. The file's
other values, or an option, must then settle which convention holds.
"""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from app.importer.mapping import plain_name

Readings = dict[str | None, Any]
"""By convention. The key None: every convention reads it this way."""

DOUBTFUL_NUMBER = r"[.,]\d{3}(\D|$)"
CURRENCY_SIGN = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿₱₦₴]|\b[A-Z]{3}\b|\b(?:kr|zł|Kč|Fr)\.?"

_CURRENCY = re.compile(rf"^(?:{CURRENCY_SIGN})\s*|\s*(?:{CURRENCY_SIGN})$")
_PLAIN = re.compile(r"\d+(\.\d+)?")
_STATES = {
    "projects": {
        "draft": "started submitted pending upcoming prelaunch in_review unpublished",
        "live": "online active open running ongoing fundraising funding in_progress published launched",
        "successful": "success succeeded funded completed",
        "failed": "unsuccessful unfunded not_funded expired",
        "canceled": "cancelled withdrawn deleted",
        "suspended": "paused purged banned",
    },
    "pledges": {
        "active": "collected paid confirmed completed succeeded successful success captured pledged "
        "authorized authorised pending",
        "canceled": "cancelled dropped withdrawn void voided failed errored declined",
        "refunded": "refund chargeback charged_back reversed",
    },
}


class AmbiguousError(ValueError):
    """Its message says which option settles it."""


def _number_pattern(mark: str, grouper: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?P<g>[{grouper} '\u2019])(?:\d{{3}}(?P=g))*\d{{3}}"
    lakhs = rf"[1-9]\d?(?:[{grouper}]\d\d)+[{grouper}]\d{{3}}"
    fraction, power = rf"(?:[{mark}](?P<part>\d*|-))?", r"(?P<power>[eE][+-]?\d{1,3})?"
    return re.compile(rf"(?P<whole>\d*|{thousands}|{lakhs}){fraction}{power}")


_NUMBERS = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}


def number_readings(text: str, point_is_decimal: bool = False) -> Readings:
    """`point_is_decimal` is for formats that have a syntax for numbers, in which 1.234 is beyond doubt."""
    if text.isdecimal() or (point_is_decimal and _PLAIN.fullmatch(text)):
        return {None: Decimal(text)}
    bare = _CURRENCY.sub("", unicodedata.normalize("NFKC", text)).removeprefix("+")
    if re.search(r"^[-\u2212(].*\d|\d-$", bare):
        raise ValueError("a number cannot be negative")
    readings: Readings = {}
    for convention, pattern in _NUMBERS.items():
        if (match := pattern.fullmatch(bare)) and (match["whole"] or (match["part"] or "").isdecimal()):
            whole, part = re.sub(r"\D", "", match["whole"]), (match["part"] or "").strip("-")
            readings[convention] = Decimal(f"0{whole}.{part}0{match['power'] or ''}")
    if not readings:
        raise ValueError("not a number")
    return readings


def count_readings(text: str) -> Readings:
    """A count has no fraction, so the mark in 1,500 or 1.500 can only group thousands."""
    if plain_name(text) in ("unlimited", "nolimit", "none"):
        return {None: None}
    readings = number_readings(text)
    return {key: value for key, value in readings.items() if value == int(value)} or readings


def read_currency(text: str) -> str:
    """A code that differs by a dot from its project's would keep the money out of the total."""
    code = unicodedata.normalize("NFKC", text).rstrip(".")
    return {"€": "EUR", "£": "GBP", "US$": "USD"}.get(code, code)


def choose(readings: Readings, convention: str | None, advice: str) -> Any:
    if convention in readings:
        return readings[convention]
    if len(values := set(readings.values())) > 1:
        raise AmbiguousError(advice)
    return values.pop()


def state_spellings(kind: str, extra: Mapping[str, str]) -> dict[str, str]:
    """Our state for each plain spelling, with those of the user's that name a state of this kind."""
    ours = _STATES[kind]
    usual = {plain_name(word): state for state, words in ours.items() for word in (state, *words.split())}
    theirs = {word: usual.get(plain_name(state)) for word, state in extra.items()}
    return usual | {plain_name(word): state for word, state in theirs.items() if state}


def read_state(text: str, kind: str, spellings: Mapping[str, str]) -> str:
    if (state := spellings.get(plain_name(text))) is None:
        raise ValueError(f"not a known state; say which with --state WORD={'|'.join(_STATES[kind])}")
    return state
