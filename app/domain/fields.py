"""What a field of a record may declare in `Annotated`, beside its type, and how to read that back."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo


class Form(Enum):
    """What kind of value a field holds. It decides the SQL type, and how files may write the value."""

    ID = auto()
    TEXT = auto()
    MONEY = auto()
    COUNT = auto()
    NUMBER = auto()
    TIME = auto()
    STATE = auto()
    FLAG = auto()
    JSON = auto()


@dataclass(frozen=True)
class Aliases:
    """Other names for the field's column in a file, separated by spaces, the most trusted first."""

    names: str


class Personal:
    """For a field of a pledge that could identify its backer. An erasure empties it."""


_PLAIN_FORMS = {int: Form.COUNT, float: Form.NUMBER, bool: Form.FLAG}


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    if get_origin(annotation) in (list, dict):
        yield Form.JSON
    else:
        for argument in get_args(annotation):
            yield from _parts(argument)


def parts_of(field: FieldInfo) -> list[Any]:
    """The types and the metadata in its annotation, in the order in which they are written."""
    return list(_parts(field.rebuild_annotation()))


def form_of(field: FieldInfo) -> Form:
    """The last one that its annotation declares, or else that of its Python type."""
    parts = parts_of(field)
    plain = [form for python_type, form in _PLAIN_FORMS.items() if python_type in parts]
    return [Form.TEXT, *plain, *(part for part in parts if isinstance(part, Form))][-1]


def aliases_of(field: FieldInfo) -> list[str]:
    return [name for part in parts_of(field) if isinstance(part, Aliases) for name in part.names.split()]
