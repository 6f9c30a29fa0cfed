"""From the bytes of a request to checked values."""

import json
from decimal import Decimal
from typing import Any, NoReturn, TypeVar, get_origin
from urllib.parse import parse_qsl, unquote_to_bytes

from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.exceptions import HTTPException

from app.domain.errors import InvalidError
from app.domain.values import Id, causes

MAX_NUMBER_LENGTH = 100
MAX_EXPONENT = 400

Model = TypeVar("Model", bound=BaseModel)

_check_id = TypeAdapter[str](Id).validator.validate_python


def _exact(text: str) -> Decimal:
    """A float would round an amount of money."""
    if len(text) > MAX_NUMBER_LENGTH or abs(int(text.lower().partition("e")[2] or 0)) > MAX_EXPONENT:
        raise ValueError("a number is out of range")
    return Decimal(text)


def _not_a_number(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a number")


_DECODER = json.JSONDecoder(parse_float=_exact, parse_constant=_not_a_number)


def _checked(model: type[Model], values: Any) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as failure:
        raise InvalidError(causes(failure)) from None


def parse_body(model: type[Model], body: bytes) -> Model:
    """The body is JSON whatever its content type says."""
    try:
        values = _DECODER.decode(body.decode("utf-8-sig"))
    except RecursionError:
        raise HTTPException(400, "the body is nested too deeply") from None
    except ValueError as error:
        raise HTTPException(400, f"the body is not valid JSON: {str(error).partition(';')[0]}") from None
    return _checked(model, values)


def parse_query(model: type[Model], query: bytes) -> Model:
    """A parameter with no value is left out. One that is a list may repeat."""
    try:
        pairs = parse_qsl(query.decode(), errors="strict")
    except ValueError:
        raise HTTPException(400, "the query is not UTF-8") from None
    values: dict[str, Any] = {}
    for name, value in pairs:
        if (field := model.model_fields.get(name)) and get_origin(field.annotation) is list:
            values.setdefault(name, []).append(value)
        else:
            values[name] = value
    return _checked(model, values)


def parse_id(name: str, segment: str) -> str:
    try:
        checked: str = _check_id(unquote_to_bytes(segment).decode() if "%" in segment else segment)
    except ValidationError as failure:
        raise InvalidError(f"{name}: {causes(failure)}") from None
    except UnicodeError:
        raise InvalidError(f"{name}: it is not UTF-8") from None
    return checked
