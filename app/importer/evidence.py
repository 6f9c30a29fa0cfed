"""What a column's name and its values each say about the field that it could fill."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC
from functools import lru_cache

from app.domain.column_names import CUES, NOT_A_DEADLINE, NOT_A_GIFT, NOT_A_QUANTITY, NOUNS
from app.domain.fields import Form
from app.importer.kinds import Kind, is_known_column, without_unit
from app.importer.options import FileOptions
from app.importer.sources import Source
from app.importer.times import time_readings
from app.importer.values import (
    CURRENCIES,
    CURRENCY_SIGN,
    UNITS,
    number_readings,
    plain_name,
    state_of,
    words_of,
)

CLOCK = r"\d\d?:\d\d[\d:.]* ?([AaPp]\.?[Mm]\.?)? ?[A-Z]*"
NO = ("0", "false", "f", "no", "n", "none", "null", "na", "n/a", "-", r"\n", "0000-00-00 00:00:00")
MOST = 0.8  # of a column's values

_IN_ANY_NAME = {"current", "in", "utc", *UNITS, *map(str.lower, CURRENCIES)}
_FILLERS = {Form.TIME: ("date", "time", "at", "on"), Form.MONEY: ("amount", "total")}
_FLAGS = {"refund": "refunded", "cancel": "canceled", "delete": "canceled", "suspend": "suspended"}
_FLAG_NAME = re.compile(rf"(?:is|was|date)?({'|'.join(_FLAGS)})l?e?d?(?:at|on|date)?")
_SHORT_NUMBER = re.compile(r"[\d.,]{1,9}")
# In any language: 2 mars 2025, 2025年3月2日, 20250302, or a spreadsheet's count of days.
_LIKE_A_DATE = r"\d\d?\.? \D{3,16} 20\d\d.*|20\d\d\D{1,2}\d\d?\D{1,2}\d\d?\D?|20\d\d[01]\d[0-3]\d|4[2-9]\d{3}"
_STEM = 6  # letters that a word shares with its cognates, as `cancelado` does
_UNSTOPPED = (None, "live", "active")


def share(texts: list[str], test: Callable[[str], object] | str) -> float:
    """Of the values that pass a test or match a pattern."""
    check, passed = re.compile(test).fullmatch if isinstance(test, str) else test, 0
    for text in texts:
        with suppress(ValueError):
            passed += bool(check(text))
    return passed / max(len(texts), 1)


def holds(form: Form, texts: list[str]) -> bool:
    """Whether most of the values are amounts, or times. Of plain numbers, only an epoch is a time."""
    if form is Form.MONEY:
        return share(texts, lambda text: number_readings(text.strip("-()"))) > 0.5
    return share(texts, lambda text: not _SHORT_NUMBER.fullmatch(text) and time_readings(text, UTC)) > 0.5


@lru_cache(10_000)
def _core(name: str, kind: str, form: Form) -> str:
    """`Project Expiration Date` is `expiration`, and `amount_usd` is `amount`."""
    words = [word for word in words_of(name) if word not in (*NOUNS.get(kind, ()), *_IN_ANY_NAME)]
    return "".join([word for word in words if word not in _FILLERS.get(form, ())] or words)


def rank(kind: Kind, field: str, column: str, source: Source) -> tuple[int, int] | None:
    """How well its name fits: the field's own, another, or a bare noun for an id; then the alias's place."""
    form, names, bare = kind.forms[field], [field, *kind.aliases[field]], without_unit(column)
    plain, spellings = re.sub("ids$", "id", plain_name(bare)), list(map(plain_name, names))
    if plain in spellings:
        # `state` is no likelier than `status`, and `id` beside `project_id` is the mark of another table.
        is_own = plain == spellings[0] and field != "state" and (field != "id" or kind.name == "pledges")
        return 2 if form is Form.ID and not plain.endswith("id") else int(not is_own), spellings.index(plain)
    core, cores = _core(bare, kind.name, form), [_core(name, kind.name, form) for name in names]
    if not core or core not in cores or form is Form.ID:
        return None
    is_borne_out = form not in (Form.MONEY, Form.TIME) or holds(form, source.samples[column])
    return (1, len(names) + cores.index(core)) if is_borne_out else None


def flagged_state(column: str, source: Source, spellings: Mapping[str, str]) -> str | None:
    """The state that a column such as `is_refunded` or `canceled_at` gives wherever it says yes."""
    texts, yes = [text for text in source.samples[column] if text.lower() not in NO], "(?i)1|t|true|y|yes|x"
    if not (named := _FLAG_NAME.fullmatch(plain_name(column))):
        state = "active" in spellings and state_of(re.sub("(?i)^(is|was)", "", column), spellings)
        return state if state and state != "active" and share(texts, yes) == 1 else None
    is_flag = not texts or holds(Form.TIME, texts) or share(texts, f"{yes}|{named[1]}.*") == 1
    return spellings.get(_FLAGS[named[1]]) if is_flag else None


def is_address(column: str, source: Source) -> bool:
    """Given that none of its values is a record's state."""
    places = (
        other for other in source.columns if re.search("city|zip|post(al)?code|street", plain_name(other))
    )
    # There are no more states than the towns in them.
    beside = any(len({*source.samples[other]}) >= len({*source.samples[column]}) for other in places)
    words, are_codes = words_of(column), share(source.samples[column], "[A-Z]{2,3}") > MOST
    are_names = share(source.samples[column], str.islower) < 0.5
    return (
        bool({"state", "estado"} & {*words})
        and are_names
        and (are_codes or beside or words[0] in NOUNS["backers"])
    )


def holds_stops(texts: list[str], spellings: Mapping[str, str]) -> bool:
    states = [state_of(text, spellings) for text in texts]
    return states.count(None) <= len(states) / 2 and any(state not in _UNSTOPPED for state in states)


def gives_states(
    kind: Kind, column: str, named: list[str], source: Source, spellings: Mapping[str, str]
) -> bool:
    """By its values if its name speaks of nothing else, or by refunds that the `named` columns lack."""
    texts, words = source.samples[column], [w for w in words_of(column) if w not in NOUNS.get(kind.name, ())]
    if column in named or flagged_state(column, source, spellings):
        return False
    if named and re.search("refund(?!able)|chargeback", plain_name(column)):
        shown = {state_of(text, spellings) for text in source.samples[named[0]]}
        return (
            "refunded" not in shown
            and share(texts, lambda text: text.lower() not in NO and text.strip("0.,$")) > 0
        )
    return len(words) <= 1 and words not in (["type"], ["kind"]) and holds_stops(texts, spellings)


def _may_hold_stops(column: str, texts: list[str], spellings: Mapping[str, str], is_endless: bool) -> bool:
    """A few words, one of them like a stop of ours. If nothing else would end a project, any that repeat."""
    words = {*texts}
    if len(words) > 8 or share(texts, r"\D{2,24}") < 1 or is_known_column(FileOptions(), column):
        return False
    stems = {word[:_STEM] for word, state in spellings.items() if state not in _UNSTOPPED}
    is_choice = 1 < len(words) <= len(texts) / 2 and max(map(len, words)) > 3
    is_choice |= {word.lower() for word in words} in ({"true", "false"}, {"yes", "no"})
    return (is_endless and is_choice) or any(plain_name(word)[:_STEM] in stems for word in words)


def tells_more_backers(column: str, chosen: str, source: Source) -> bool:
    """As a donor's id or email does beside an account's id that guests lack, or share."""
    name, texts, theirs = " ".join(words_of(column)), source.samples[column], source.samples[chosen]
    is_person = re.search(CUES["backer_id"], name) or (name.endswith(" id") and share(theirs, "0") > 0.5)
    is_id = share(texts, r"[\w-]*\d[\w-]*|\S+@\S+") > MOST and not holds(Form.TIME, texts)
    return bool(is_person and is_id) and len({*texts}) > 2 * max(len({*theirs} - {"0"}), 1)


def resembles(
    field: str, column: str, source: Source, spellings: Mapping[str, str], is_endless: bool
) -> bool:
    """Whether leaving the field empty, with this column unused, would be a guess."""
    name, texts = " ".join(words_of(column)), source.samples[column]
    is_cued = bool(texts and field in CUES and re.search(CUES[field], name))
    is_quantity = not re.search(NOT_A_QUANTITY, name)
    match field:
        case "state":
            is_amount = "stat" not in name and "refund" not in name and share(texts, r"[01]|\D*") < MOST
            is_named = is_cued and not is_amount and not is_address(column, source)
            is_ledger = name.endswith(("type", "kind")) and re.search(
                NOT_A_GIFT, " ".join(words_of(" ".join({*texts})))
            )
            is_like = "state" not in name and _may_hold_stops(column, texts, spellings, is_endless)
            return is_named or bool(is_ledger) or is_like or holds_stops(texts, spellings)
        case "amount" | "goal" | "pledged":
            is_sum = field == "goal" and share(texts, r".*[.,]\d\d|.*[$€£].*|[1-9][\d., ]*[05]0") > MOST
            return is_quantity and (is_cued or is_sum or field == "amount") and holds(Form.MONEY, texts)
        case "deadline" | "created_at":
            is_other = re.search(NOT_A_DEADLINE if field == "deadline" else "updat|modif|birth", name)
            are_dates = holds(Form.TIME, texts) or share(texts, _LIKE_A_DATE) > MOST
            return is_cued or (is_quantity and not is_other and are_dates)
        case "currency":
            are_codes = share(texts, CURRENCY_SIGN) == 1 and not re.search("countr|state|zone|tz", name)
            return are_codes or share(texts, lambda text: text.upper() in CURRENCIES) > MOST
    return is_cued
