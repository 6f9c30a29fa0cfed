"""The value types of records: ids, text, money and times. HTTP and files are checked by these alone."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    GetPydanticSchema,
    PlainSerializer,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)
from pydantic_core import ErrorDetails, core_schema

from app.domain.errors import InvalidError
from app.domain.fields import Form

MOST_ERRORS = 5
MAX_ID_LENGTH = 256
MAX_TEXT_LENGTH, MAX_LONG_TEXT_LENGTH = 2_000, 1_000_000
MAX_MONEY_DIGITS = 60

Micros = int
"""Microseconds since 1970 in UTC: how times are stored and compared."""

Clock = Callable[[], float]
"""Gives epoch seconds. Services take one, so that tests can hold time still."""

system_clock: Clock = time.time

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
EARLIEST = (datetime(1900, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND
_LATEST = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND

CLOCK_SKEW: Micros = 5 * 60 * 10**6
"""How far the platform's clock, or another replica's, may be ahead of ours."""


def to_micros(moment: datetime) -> Micros:
    """A time with no offset is UTC."""
    micros = ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND
    if not EARLIEST <= micros <= _LATEST:
        raise ValueError("a time must fall in the years 1900 to 9999")
    return micros


def to_datetime(micros: Micros) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def to_iso(micros: Micros) -> str:
    return to_datetime(micros).isoformat().replace("+00:00", "Z")


def micros_at(seconds: float) -> Micros:
    return round(seconds * 1e6)


def future_update(updated_at: Micros | None, now: Micros) -> str | None:
    """Why a write must be refused, if it is dated so far ahead that it would outrank those to come."""
    if updated_at is None or updated_at <= now + CLOCK_SKEW:
        return None
    return (
        f"{to_iso(updated_at)} is more than {CLOCK_SKEW // 60_000_000} minutes ahead of the server's clock; "
        "check the clocks and the time zone"
    )


def money_text(amount: Decimal) -> str:
    """One spelling for each amount, so that 5, 5.0 and 5.00 are the same record."""
    text = format(amount.copy_abs(), "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def _checked_money(amount: Decimal) -> str:
    # The exponent is bounded first: writing out 1e999999999 would take a gigabyte.
    if abs(amount.adjusted()) > MAX_MONEY_DIGITS or len(text := money_text(amount)) > MAX_MONEY_DIGITS:
        raise ValueError(f"an amount has at most {MAX_MONEY_DIGITS} digits")
    return text


def _id_schema(*_: Any) -> core_schema.CoreSchema:
    # "." and ".." are refused because clients fold them away in a URL, so they could never be read back.
    edge, inner = r"[^\s\x00-\x1f\x7f]", r"[^\x00-\x1f\x7f]"
    plain = r"[^.\s\x00-\x1f\x7f]"
    text = core_schema.str_schema(
        strict=True,
        max_length=MAX_ID_LENGTH,
        pattern=rf"^(?:{plain}{edge}?|\.{plain}|{edge}{inner}+{edge})$",
    )
    digits = core_schema.no_info_after_validator_function(
        str, core_schema.int_schema(strict=True, gt=-(10**80), lt=10**80)
    )
    return core_schema.union_schema(
        [text, digits],
        mode="left_to_right",
        custom_error_type="id",
        custom_error_message=f"an id is an integer or 1 to {MAX_ID_LENGTH} characters of text, with no "
        'control characters and no space at either end, and is not "." or ".."',
        serialization=core_schema.simple_ser_schema("str"),
    )


def _text_of(most: int) -> GetPydanticSchema:
    text = core_schema.str_schema(
        max_length=most, pattern=r"^[^\x00]*$", strip_whitespace=True, coerce_numbers_to_str=True
    )
    message = f"expected Unicode text of up to {most} characters, with no NUL"
    checked = core_schema.custom_error_schema(text, custom_error_type="text", custom_error_message=message)
    schema = core_schema.no_info_after_validator_function(
        lambda text: text or None, core_schema.nullable_schema(checked)
    )
    document = {"anyOf": [{"type": "string", "maxLength": most}, {"type": "null"}]}
    return GetPydanticSchema(lambda *_: dict(schema), lambda *_: dict(document))


def _converted(source: core_schema.CoreSchema, convert: Callable[[Any], Any]) -> GetPydanticSchema:
    return GetPydanticSchema(lambda *_: core_schema.no_info_after_validator_function(convert, source))


_ID_TEXT = {"type": "string", "minLength": 1, "maxLength": MAX_ID_LENGTH}
_DECIMAL_TEXT = {"type": "string", "pattern": r"^\d+(\.\d+)?$"}
_DATE_TIME = {"type": "string", "format": "date-time"}

Id = Annotated[
    str,
    Form.ID,
    GetPydanticSchema(_id_schema),
    WithJsonSchema({"anyOf": [_ID_TEXT, {"type": "integer"}]}, mode="validation"),
    WithJsonSchema(_ID_TEXT, mode="serialization"),
]
Text = Annotated[str | None, _text_of(MAX_TEXT_LENGTH)]
LongText = Annotated[str | None, _text_of(MAX_LONG_TEXT_LENGTH)]
Currency = Annotated[Text, AfterValidator(lambda code: code and code.upper())]
Money = Annotated[
    str,
    Form.MONEY,
    _converted(core_schema.decimal_schema(ge=Decimal(0), allow_inf_nan=False), _checked_money),
    PlainSerializer(str),
    WithJsonSchema({"anyOf": [_DECIMAL_TEXT, {"type": "number", "minimum": 0}]}, mode="validation"),
    WithJsonSchema(_DECIMAL_TEXT, mode="serialization"),
]
Time = Annotated[
    Micros,
    Form.TIME,
    _converted(core_schema.datetime_schema(), to_micros),
    PlainSerializer(to_iso),
    WithJsonSchema(_DATE_TIME),
]
StoredTime = Annotated[Micros, PlainSerializer(to_iso), WithJsonSchema(_DATE_TIME)]
Count = Annotated[int, Field(ge=0, le=10**15)]

ProjectState = Annotated[
    Literal["draft", "live", "successful", "failed", "canceled", "suspended"], Form.STATE
]
PledgeState = Annotated[Literal["active", "canceled", "refunded"], Form.STATE]


def describe(error: ErrorDetails) -> str:
    """One validation failure as `field: cause`. It never repeats the value, which may be a secret."""
    field = ".".join(str(part) for part in error["loc"]).encode(errors="replace").decode()[:200]
    cause = error["msg"].removeprefix("Value error, ").encode(errors="replace").decode()[:400]
    return f"{field}: {cause}" if field else cause


def causes(failure: ValidationError) -> str:
    errors = failure.errors(include_url=False, include_context=False, include_input=False)
    more = f"; and {len(errors) - MOST_ERRORS} more" if len(errors) > MOST_ERRORS else ""
    return "; ".join(map(describe, errors[:MOST_ERRORS])) + more


def checked(kind: Any, value: Any, name: str) -> Any:
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as failure:
        raise InvalidError(f"{name}: {causes(failure)}") from None
