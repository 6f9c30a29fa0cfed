"""The clauses of `where`, and the spelling in which their values are compared."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple
from unicodedata import normalize

from app.domain.values import MAX_TEXT_LENGTH

MAX_CLAUSES = 100
MAX_CLAUSE_LENGTH = MAX_TEXT_LENGTH + 100  # a name, an operator and any category or place
QUOTED_LENGTH = 80  # of a clause in an error

IDS = "=id"  # the name of a clause on projects' ids, which no caller can write

Operator = Literal["=", "!=", ">=", "<=", ">", "<"]

_CLAUSE = re.compile(r"([^=!<>]*)(!=|>=|<=|=|>|<)(.*)", re.DOTALL)
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)\.[0-9]+")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


class Clause(NamedTuple):
    name: str
    operator: Operator
    values: tuple[str, ...]  # any of them; only `=` has several
    label: str  # how the caller is told of it


def folded(text: str) -> str:
    """The same for texts that differ only in letter case, Unicode form or space at the ends."""
    if text.isascii():
        return text.strip().lower()
    # Case folding leaves a combining dot after the Turkish capital İ.
    return normalize("NFKC", normalize("NFKC", text).casefold().replace("i\u0307", "i")).strip()


def spelling(text: str) -> str:
    """Folded, and 2020.0 as 2020. A code such as 007 is no number, and stays as it is."""
    text = folded(text)
    return text.rstrip("0").rstrip(".") if "." in text and _DECIMAL.fullmatch(text) else text


def number_in(text: str) -> float:
    """NaN unless the text is a finite number."""
    return number if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)) else math.nan


def quoted(label: str) -> str:
    return repr(label if len(label) <= QUOTED_LENGTH else f"{label[:QUOTED_LENGTH]}...")


@lru_cache(1_024)
def parse_clause(text: str) -> Clause:
    def malformed(cause: str) -> ValueError:
        return ValueError(f"{quoted(text)} {cause}")

    if not (match := _CLAUSE.fullmatch(text)):
        raise malformed("is not a name, an operator (=, !=, >=, <=, > or <) and a value, as in language=fr")
    name, operator, value = match[1].strip(), match[2], match[3].strip()
    if not name:
        raise malformed("has no name before its operator")
    if value.startswith("="):  # `adult!==true` would pass everything
        raise malformed(f"has an unknown operator; use {operator}, and quote a value that starts with =")
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1].strip()
    if not value:
        raise malformed("has no value after its operator")
    if operator not in ("=", "!=") and math.isnan(number_in(value)):
        raise malformed(f"needs a number after {operator}")
    return Clause(name, operator, (value,), f"{name}{operator}{value}")  # type: ignore[arg-type]


def parse_clauses(texts: Iterable[str]) -> list[Clause]:
    """Several `=` on one name become one clause, which any of their values meets."""
    clauses: dict[object, Clause] = {}
    for clause in map(parse_clause, texts):
        key = folded(clause.name) if clause.operator == "=" else clause
        if clause.operator == "=" and (earlier := clauses.get(key)):
            values, label = earlier.values + clause.values, f"{earlier.label} or {clause.label}"
            clause = earlier._replace(values=values, label=label)
        clauses[key] = clause
    return list(clauses.values())
