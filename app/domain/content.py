"""A project's tags, attributes and embedding. Each is held as JSON text in one spelling, or None if empty."""

from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any

import orjson
from pydantic import (
    BeforeValidator,
    Field,
    GetPydanticSchema,
    PlainSerializer,
    StringConstraints,
)
from pydantic_core import core_schema

from app.domain.fields import Form

MAX_TAGS, MAX_TAG_LENGTH = 100, 200
MAX_ATTRIBUTES, MAX_NAME_LENGTH, MAX_VALUE_LENGTH, MAX_VALUES = 100, 64, 500, 300
MAX_ATTRIBUTES_BYTES = 16_000
MAX_DIMENSIONS = 4_096

BUILT_IN_NAMES = frozenset(
    {"category", "location", "creator_id", "tags"}
    | {"goal", "funded", "backers", "hours_left", "hours_open", "success_probability"}
)
"""What `where` may name besides attributes."""

_NO_NUL = r"^[^\x00]*$"
_Tag = Annotated[
    str,
    StringConstraints(max_length=MAX_TAG_LENGTH, strip_whitespace=True, pattern=_NO_NUL),
    Field(coerce_numbers_to_str=True),
]
_Name = Annotated[str, StringConstraints(max_length=MAX_NAME_LENGTH)]
_Value = bool | int | float | str | list[str] | None


def _held_as_json(source: Any, tidy: Callable[[Any], Any]) -> GetPydanticSchema:
    def as_text(value: Any) -> str | None:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode() if (value := tidy(value)) else None

    return GetPydanticSchema(
        lambda _, schema_of: core_schema.no_info_after_validator_function(as_text, schema_of(source | None))
    )


def _from_json(returned: Any, empty: str) -> PlainSerializer:
    return PlainSerializer(lambda text: orjson.loads(text or empty), return_type=returned)


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{name}: a list holds only text")
    if len(value) > MAX_VALUE_LENGTH or "\0" in value or value.encode(errors="replace").decode() != value:
        raise ValueError(f"{name}: expected Unicode text of up to {MAX_VALUE_LENGTH} characters, with no NUL")
    return value.strip()


def _attribute_value(name: str, value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float | Decimal):
        if not -(2**53) < value < 2**53:
            raise ValueError(f"{name}: a number is finite and under 2^53; send a long id as text")
        return int(value) if value == int(value) else float(value)
    if isinstance(value, str):
        return _text(name, value) or None
    if not isinstance(value, list):
        raise ValueError(f"{name}: expected text, a number, a boolean or a list of text")
    if len(value) > MAX_VALUES:
        raise ValueError(f"{name}: a list has at most {MAX_VALUES} entries")
    return [text for text in dict.fromkeys(_text(name, entry) for entry in value) if text]


def _checked_attributes(given: Any) -> Any:
    """By hand, since a union's error would list every type that a value is not."""
    if not isinstance(given, dict):
        return given
    if len(given) > MAX_ATTRIBUTES:
        raise ValueError(f"a project has at most {MAX_ATTRIBUTES} attributes")
    for name in given:
        if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable() or name != name.strip():
            raise ValueError(f"a name has 1 to {MAX_NAME_LENGTH} printable characters, no space at an end")
        if set(name) & set("=!<>"):
            raise ValueError(f"{name}: a name cannot hold =, !, < or >, which `where` reads as an operator")
        if name in BUILT_IN_NAMES:
            raise ValueError(f"{name}: `where` already has this name; give the attribute another")
    checked = {name: _attribute_value(name, value) for name, value in given.items()}
    if len(orjson.dumps(checked)) > MAX_ATTRIBUTES_BYTES:
        raise ValueError(f"a project's attributes take at most {MAX_ATTRIBUTES_BYTES:,} bytes as JSON")
    return checked


def _without_nulls(attributes: dict[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (attributes or {}).items() if value is not None}


_Attributes = Annotated[dict[_Name, _Value], BeforeValidator(_checked_attributes)]
_Coordinate = Annotated[float, Field(allow_inf_nan=False, ge=-1e30, le=1e30)]

Tags = Annotated[
    str | None,
    Form.JSON,
    _held_as_json(
        Annotated[list[_Tag], Field(max_length=MAX_TAGS)],
        lambda tags: [tag for tag in dict.fromkeys(tags or ()) if tag],
    ),
    _from_json(list[str], "[]"),
]
Attributes = Annotated[
    str | None,
    Form.JSON,
    _held_as_json(_Attributes, _without_nulls),
    _from_json(dict[str, _Value], "{}"),
]
Embedding = Annotated[
    str | None,
    Form.JSON,
    _held_as_json(Annotated[list[_Coordinate], Field(max_length=MAX_DIMENSIONS)], lambda vector: vector),
    _from_json(list[float] | None, "null"),
]
