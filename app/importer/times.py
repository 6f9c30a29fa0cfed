"""Dates and times as platforms and spreadsheets write them."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo

from app.domain.values import to_datetime
from app.importer.values import Readings

DOUBTFUL_TIME = r"^(\d{1,2}[-/.]\s?\d{1,2}[-/.]|\d{1,8}([.,]\d+)?$)"
CLOCK = r"[ T,]+\d{1,2}[:h]\d\d.*"
ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2}
ZONE_HOURS |= {"EEST": 3, "MSK": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
ZONE_HOURS |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}

_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30)
_SMALLEST_EPOCH = 10**8  # 1973. A smaller number may well be a spreadsheet's count of days
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: n for n, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, None)}

_NUMBER = re.compile(r"\d{1,19}([.,]\d+)?(e\+?\d{1,2})?")
_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>.+?)"
    # 14:05, 14h05, 14.05, 2pm; and 1405 after a date in digits, where it cannot be the year.
    r"(?:(?:t|,? (?:at |à |um )?)(?P<hour>\d\d?)(?:h|(?= ?[ap]\.?m)|"
    r"(?:[:.u時]| ?h ?|(?<=[-/.]\d\d \d\d)|(?<=[-/.]\d{4} \d\d))(?P<minute>\d\d)分?"
    r"(?:[:.m]?(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?)(?: uhr| hrs?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>[a-z]{1,5})? ?"
    # After an offset, Go, JavaScript and Java also name the zone. Unix and Twitter end with the year.
    r"(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: [a-z]{3,5}| ?[(\[].*[)\]])?)?"
    r"(?P<year> \d{4})?)?"
)
_WITH_REGION = re.compile(r"(.*:\d\d(?: ?[AaPp][Mm])?) ([A-Z][a-z]+/[\w/]+)")
_COMPACT = re.compile(r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.] ?(\d\d?)[-/.] ?(\d\d?)\.?")
# 24-01-31 could start with its year, so dashes need all four digits.
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|(?<!-)\d\d)")
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]+)\.?", r"(?P<year>\d{4}|\d\d)"
_NAMED = [re.compile(rf"{start},?[- /]{_YEAR}") for start in (f"{_DAY}[- /]{_MONTH}", f"{_MONTH}[- /]{_DAY}")]
_NOT_A_DATE = "not a date; write it like 2024-01-31 or 2024-01-31T18:30:00Z, or name its zone with --timezone"


def plain_time(zone: tzinfo) -> str:
    """A pattern for the times that need no parser of ours."""
    day, clock, offset = r"\d{4}-\d\d-\d\d", r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?", r"(Z|[+-]\d\d:\d\d)"
    iso = f"{day}({clock}{offset}?)?" if zone is UTC else f"{day}{clock}{offset}"
    return rf"{iso}|[1-9]\d{{8,9}}|1\d{{12}}"


def time_readings(text: str, zone: tzinfo) -> Readings:
    if named := _WITH_REGION.fullmatch(text):
        with suppress(KeyError, ValueError, OSError):
            text, zone = named[1], ZoneInfo(named[2])
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    text = _COMPACT.sub(r"\1-\2-\3t\4:\5:", text) if "t" in text[8:9] else text
    readings: Readings = {}
    with suppress(ValueError, OverflowError, KeyError):
        if _NUMBER.fullmatch(text):
            readings = _number_readings(text, zone)
        elif match := _MOMENT.fullmatch(text):
            clock, days = _clock(match, zone), _days(match["date"] + (match["year"] or ""))
            readings = {style: datetime.combine(day, clock) for style, day in days.items()}
    if not readings:
        raise ValueError(_NOT_A_DATE)
    return readings


def _number_readings(text: str, zone: tzinfo) -> Readings:
    number = Decimal(text.replace(",", "."))
    if "e" in text and len(number.as_tuple().digits) < 9:
        return {}  # a spreadsheet has rounded it by hours
    if re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{6})?", text):
        return {None: datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}").replace(tzinfo=zone)}
    if number == 0 or number >= _SMALLEST_EPOCH:
        micros = number * 10**6
        while micros > 2 * 10**16:  # it counts milliseconds, microseconds or nanoseconds
            micros /= 1000
        return {None: to_datetime(int(micros))}
    # Too large for a spreadsheet's day is no evidence for an epoch: it may be an amount in the wrong column.
    days = timedelta(seconds=round(min(number, Decimal(2_900_000)) * 86_400))
    spreadsheet = (_SPREADSHEET_DAY_ZERO + days).replace(tzinfo=zone)
    return {"epoch": to_datetime(int(number * 10**6)), "spreadsheet": spreadsheet}


def _clock(match: re.Match[str], zone: tzinfo) -> time:
    hour, minute, second = (int(match[name] or 0) for name in ("hour", "minute", "second"))
    if match["half"]:
        if hour > 12:
            raise ValueError
        hour = hour % 12 + (12 if match["half"] == "p" else 0)
    if match["sign"]:
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        zone = timezone(-offset if match["sign"] == "-" else offset)
    elif name := match["zone"]:
        zone = _abbreviated(name.upper(), zone)
    return time(hour, minute, second, int((match["part"] or "")[:6].ljust(6, "0")), zone)


def _abbreviated(name: str, zone: tzinfo) -> tzinfo:
    """CST and IST each stand for several zones, so only the file's own zone can tell."""
    own = (datetime(2025, month, 1, tzinfo=zone) for month in (1, 7))
    offsets = {moment.tzname(): moment.utcoffset() for moment in own}
    return timezone(offsets.get(name) or timedelta(hours=ZONE_HOURS[name]))


def _year(digits: str) -> int:
    return int(digits) + (0 if len(digits) == 4 else 2000 if int(digits) < 69 else 1900)


def _days(text: str) -> dict[str | None, date]:
    if match := _YEAR_FIRST.fullmatch(text):
        return {None: date(*map(int, match.groups()))}
    days: dict[str | None, date] = {}
    if match := _YEAR_LAST.fullmatch(text):
        first, second = int(match[1]), int(match[3])
        for style, day, month in (("day-first", first, second), ("month-first", second, first)):
            with suppress(ValueError):
                days[style] = date(_year(match[4]), month, day)
    for pattern in _NAMED:
        if (match := pattern.fullmatch(text)) and match["month"] in _MONTH_NUMBERS:
            days[None] = date(_year(match["year"]), _MONTH_NUMBERS[match["month"]], int(match["day"]))
    return days
