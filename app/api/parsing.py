"""From the bytes of a request to checked values."""

import json
from collections.abc import Callable, Container
from decimal import Decimal
from functools import lru_cache
from typing import Any, NoReturn, TypeVar
from urllib.parse import parse_qsl

from fastapi._compat.shared import field_annotation_is_sequence
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException

from app.domain.errors import InvalidError
from app.domain.values import causes

MAX_NUMBER_LENGTH = 100
MAX_EXPONENT = 400
SMALL_BYTES = 4_096  # a query or body that is quick enough to parse on the event loop

Model = TypeVar("Model", bound=BaseModel)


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


def parse_body(model: type[Model], body: bytearray) -> Model:
    """The body is JSON whatever its content type says."""
    try:
        values = _DECODER.decode(body.decode("utf-8-sig"))
    except RecursionError:
        raise HTTPException(400, "the body is nested too deeply") from None
    except ValueError as error:
        raise HTTPException(400, f"the body is not valid JSON: {str(error).partition(';')[0]}") from None
    return _checked(model, values)


def query_parser(model: type[Model], ignored: Container[str]) -> Callable[[bytes], Model]:
    """A parameter with no value is left out. One that is a list may repeat."""
    fields = model.model_fields.items()
    lists = {field.alias or name for name, field in fields if field_annotation_is_sequence(field.annotation)}

    def parse(query: bytes) -> Model:
        try:
            pairs = parse_qsl(query.decode(), errors="strict")
        except ValueError:
            raise HTTPException(400, "the query is not UTF-8") from None
        values: dict[str, Any] = {}
        for name, value in pairs:
            if name in lists:
                values.setdefault(name, []).append(value)
            elif name in model.model_fields or name not in ignored:
                values[name] = value
        return _checked(model, values)

    cached = lru_cache(512)(parse) if model.model_config.get("frozen") else parse
    return lambda query: cached(query) if len(query) <= SMALL_BYTES else parse(query)
