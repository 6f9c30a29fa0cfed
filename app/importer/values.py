"""Numbers and states as people write them, normalised to what the records' rules expect.

A value that can be read in two ways gives both readings, each under the name of its convention. The file's
other values, or an option, must then settle which convention holds.
"""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from app.domain.column_names import NOUNS

Readings = dict[str | None, Any]
"""By convention. The key None: every convention reads it this way."""

DOUBTFUL_NUMBER = r",|\.\d{3}(\D|$)"  # 12,5 is not, but a saved mapping needs the convention that it shows
CURRENCY_SIGN = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿₱₦₴]|\b[A-Z]{3}\b|\b(?:kr|zł|Kč|Fr)\.?"
NEGATIVE = "^\\D*[-\u2212(].*\\d|\\d-$"
UNITS = {"cents": "0.01", "cent": "0.01", "pence": "0.01", "minor": "0.01", "thousands": "1000", "k": "1000"}
SHARED_SIGNS = {"$": "USD CAD AUD NZD MXN SGD HKD ARS CLP COP", "¥": "JPY CNY", "KR": "SEK NOK DKK ISK"}
SIGNS = {"€": "EUR", "£": "GBP", "US$": "USD", "CA$": "CAD", "C$": "CAD", "AU$": "AUD", "A$": "AUD"}
SIGNS |= {"NZ$": "NZD", "MX$": "MXN", "HK$": "HKD", "R$": "BRL", "₹": "INR", "zł": "PLN", "Fr": "CHF"}
SIGNS |= {"₩": "KRW", "₽": "RUB", "₺": "TRY", "₪": "ILS", "₫": "VND", "฿": "THB", "₦": "NGN", "Kč": "CZK"}
SIGNS |= {"₱": "PHP", "₴": "UAH"}
CURRENCIES = {*SIGNS.values(), *" ".join(SHARED_SIGNS.values()).split(), "HUF", "ZAR"}

_CURRENCY = re.compile(rf"^(?:{CURRENCY_SIGN})\s*|\s*(?:{CURRENCY_SIGN})$")
_PLAIN = re.compile(r"\d+(\.\d+)?")
STATES = {
    "projects": {
        "draft": "started submitted pending upcoming prelaunch in_review under_review "
        "coming_soon unpublished",
        "live": "online active open running ongoing fundraising funding in_progress published launched",
        "successful": "success succeeded funded completed complete paid paid_out "
        "goal_reached goal_met target_reached target_met overfunded",
        "failed": "unsuccessful unfunded not_funded expired failure fail refunded goal_not_met",
        "canceled": "cancelled withdrawn deleted removed rejected terminated",
        "suspended": "paused purged banned on_hold frozen closed ended finished archived inactive",
    },
    "pledges": {
        "active": "collected paid confirmed completed succeeded successful success captured pledged "
        "authorized authorised pending complete settled approved processing partially_refunded "
        "received charged on_hold",
        "canceled": "cancelled dropped withdrawn void voided failed errored declined abandoned expired "
        "failure rejected deleted revoked unpaid not_paid uncollected incomplete denied error timed_out",
        "refunded": "refund chargeback charged_back reversed disputed returned",
    },
    "interactions": {
        "view": "viewed views pageview visit visited detail_view view_item",
        "click": "clicked clicks tap select_item",
        "follow": "followed like liked favorite favourite save saved bookmark watch remind_me subscribe",
        "unfollow": "unfollowed unlike unfavorite unfavourite unsave unwatch unsubscribe",
        "checkout": "begin_checkout checkout_started start_checkout initiate_checkout add_to_cart cart",
        "impression": "impressions shown displayed",
    },
}
_STATE_FILLERS = {"fully", "full", "page", "wc", *NOUNS["projects"], *NOUNS["pledges"]}


@lru_cache(10_000)
def words_of(name: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return tuple(re.findall(r"[^\W_]+", spaced.casefold()))


@lru_cache(10_000)
def plain_name(name: str) -> str:
    """Without letter case, spacing or punctuation."""
    return "".join(words_of(name))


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
    if re.search(NEGATIVE, bare):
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
    return SIGNS.get(code, code)


def state_spellings(kind: str, extra: Mapping[str, str]) -> dict[str, str]:
    """Our state for each plain spelling, with those of the user's that name a state of this kind."""
    ours = STATES.get(kind, {})
    usual = {plain_name(word): state for state, words in ours.items() for word in (state, *words.split())}
    theirs = {word: usual.get(plain_name(state)) for word, state in extra.items()}
    return usual | {plain_name(word): state for word, state in theirs.items() if state}


def state_of(text: str, spellings: Mapping[str, str]) -> str | None:
    """`Fully funded` and `canceled by creator` say no more than one of their words."""
    words = " ".join(words_of(text)).partition(" by ")[0].split()
    return spellings.get(plain_name(text)) or spellings.get(
        "".join(w for w in words if w not in _STATE_FILLERS)
    )


def read_state(text: str, kind: str, spellings: Mapping[str, str]) -> str:
    if (state := state_of(text, spellings)) is None:
        raise ValueError(f"not a known word; say which with --state WORD={'|'.join(STATES[kind])}")
    return state
