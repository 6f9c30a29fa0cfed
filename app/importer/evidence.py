"""What a column's name and its values each say about the field that it could fill."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC
from functools import cache, lru_cache
from statistics import mode
from typing import Literal, NamedTuple

from spellchecker import SpellChecker

from app.domain.column_names import CUES, NOT_A_DEADLINE, NOT_A_QUANTITY, NOUNS
from app.domain.fields import Form
from app.importer import values
from app.importer.kinds import Kind, is_known_column, without_unit
from app.importer.options import FileOptions
from app.importer.sources import Source
from app.importer.times import time_readings
from app.importer.values import plain_name, state_of, state_spellings, words_of

CLOCK = r"(?i)\d\d?(:\d\d| ?[h時] ?\d\d|h$| ?[ap]\.?m|\.\d\d(?= ?(uhr|[ap]m))).{0,24}"
NO = ("0", "false", "f", "no", "n", "none", "null", "na", "n/a", "-", r"\n", "0000-00-00 00:00:00")
MOST = 0.8  # of a column's values
TESTS, TYPES = ("test", "sandbox"), ("type", "kind")
DEBITS = "(?i:d|dr|debit|out|outgoing|-)"
REFUND_TYPES = "(?i:.*(refund|chargeback|revers|void|dispute).*)"
OTHER_TYPES = "(?i:.*(payout|expense|withdraw|disburse|conversion|(^|[ _])fees?$).*|transfer)"

_IN_ANY_NAME = {"current", "in", "utc", *values.UNITS, *map(str.lower, values.CURRENCIES)}
_FILLERS = {Form.TIME: ("date", "time", "at", "on"), Form.MONEY: ("amount", "total")}
_FLAGS = {"refund": "refunded", "cancel": "canceled", "delete": "canceled", "test": "canceled"}
_FLAGS |= {"suspend": "suspended", "archive": "suspended", "hidden": "suspended"}
_FLAG_NAME = re.compile(rf"(?:is|was|date|amount)?({'|'.join(_FLAGS)})l?e?d?(?:at|on|date|mode|amount)?")
_SHORT_NUMBER = re.compile(r"[\d.,]{1,9}")
# In any language: 2 mars 2025, 2025年3月2日, 20250302, or a spreadsheet's count of days.
_LIKE_A_DATE = r"\d\d?\.? \D{3,16} 20\d\d.*|20\d\d\D{1,2}\d\d?\D{1,2}\d\d?\D?|20\d\d[01]\d[0-3]\d|4[2-9]\d{3}"
_STEM = 6  # letters that a word shares with its cognates, as `cancelado` does
_UNSTOPPED = (None, "live", "active")
_OPEN_FLAG = re.compile("(is)?(published|visible|active|live|open|enabled)")
_PAID_BY = re.compile("card|funding|method|payment|tender")  # where `debit` and `transfer` are ways to pay
_MEANS_OF_PAYMENT = re.compile(
    r"(?i)card|karte|cart[ae]|tarjeta|paypal|stripe|visa|sepa|bank|cash|^pix$|^ideal$"
)


def share(texts: list[str], test: Callable[[str], object] | str) -> float:
    """Of the values that pass a test or match a pattern."""
    check, passed = re.compile(test).fullmatch if isinstance(test, str) else test, 0
    for text in texts:
        with suppress(ValueError):
            passed += bool(check(text))
    return passed / max(len(texts), 1)


@cache
def _dictionary() -> SpellChecker:
    return SpellChecker("en")


def is_english(text: str) -> bool:
    """Mostly. An abbreviation is in no language."""
    words = [word for word in words_of(text) if len(word) > 2]
    return 2 * len(_dictionary().known(words)) >= len(words) > 0


def holds(form: Form, texts: list[str]) -> bool:
    """Whether most of the values are amounts, or times. Of plain numbers, only an epoch is a time."""
    if form is Form.MONEY:
        return share(texts, lambda text: values.number_readings(text.strip("-()"))) > 0.5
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


class Flag(NamedTuple):
    state: str
    when: Literal["yes", "no", "test", "whole amount"]  # what its cell holds in a row of that state


def flag_in(column: str, source: Source, spellings: Mapping[str, str]) -> Flag | None:
    """For a column such as `is_refunded`, `canceled_at`, `amount_refunded` or `livemode`."""
    name, words = plain_name(column), {text.lower() for text in source.samples[column]}
    texts, yes = list(words.difference(NO)), "1|t|true|y|yes|x"
    are_pledges = "refunded" in spellings.values()
    if are_pledges and name == "livemode" and texts:
        return Flag("canceled", "no")
    if not are_pledges and _OPEN_FLAG.fullmatch(name) and share(texts, yes) == 1:
        return Flag("suspended", "no")
    if are_pledges and len(words) == 2 and words & {"live", "production"} and words & {*TESTS}:
        return Flag("canceled", "test")
    if not (named := _FLAG_NAME.fullmatch(name)):
        state = are_pledges and state_of(re.sub("(?i)^(is|was)", "", column), spellings)
        return Flag(state, "yes") if state and state != "active" and share(texts, yes) == 1 else None
    if "amount" in name:
        return Flag("refunded", "whole amount") if are_pledges and named[1] == "refund" else None
    is_flag = not texts or holds(Form.TIME, texts) or share(texts, f"{yes}|{named[1]}.*") == 1
    return Flag(state, "yes") if is_flag and (state := spellings.get(_FLAGS[named[1]])) else None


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
    if column in named or flag_in(column, source, spellings):
        return False
    if named and re.search("refund(?!able)|chargeback", plain_name(column)):
        shown = {state_of(text, spellings) for text in source.samples[named[0]]}
        return (
            "refunded" not in shown
            and share(texts, lambda text: text.lower() not in NO and text.strip("0.,$")) > 0
        )
    return len(words) <= 1 and "".join(words) not in TYPES and holds_stops(texts, spellings)


def _follows(texts: list[str], keys: list[str]) -> bool:
    """Whether the rarer words go with their keys, as a reward does with an amount. A refund can hit any."""
    pairs, usual = Counter(zip(keys, texts, strict=False)), mode(texts)
    repeats = sum(count - 1 for (_, text), count in pairs.items() if text != usual)
    return repeats >= 2 and len(pairs) == len({key for key, _ in pairs})


def may_hold_states(column: str, source: Source, plan: FileOptions) -> bool:
    """Whether it holds a few words, most rows have the same one, and nothing shows them to be harmless.

    A name that we can read, such as `reward`, tells what its column is about. One that we cannot read, or
    that says no more than `payment` or `type`, leaves only the values to tell.
    """
    texts, rows, kind = source.samples[column], max(map(len, source.samples.values())), plan.kind or ""
    words, name = {text.lower() for text in texts}, " ".join(words_of(column))
    if not 0 < len(words) <= 8 or share(texts, r"[^\d@]{1,32}") < 1 or "state" in name:
        return False
    if name not in TYPES and is_known_column(FileOptions(), column):
        return False
    stops = (word for word, state in state_spellings(kind, {}).items() if state not in _UNSTOPPED)
    if {word[:_STEM] for word in stops} & {plain_name(word)[:_STEM] for word in words}:
        return True
    # With no deadline either, nothing else would ever end a project, so less is needed for a doubt.
    is_endless = kind == "projects" and "deadline" not in {*plan.columns, *plan.constants}
    if len(texts) <= MOST * rows:  # blank may be the usual state
        is_choice = 2 * len(words) <= len(texts)
    else:
        is_skewed = 2 * texts.count(mode(texts)) >= rows or share(texts, str.islower) == 1
        is_choice = len(words) > 1 and (is_skewed or (is_endless and 2 * len(words) <= rows))
    keys = (source.samples.get(plan.columns.get(field, ""), []) for field in ("amount", "backer_id"))
    if not is_choice or any(map(_MEANS_OF_PAYMENT.search, words)) or any(_follows(texts, k) for k in keys):
        return False
    if words <= {"true", "false", "yes", "no"}:
        return is_endless or not is_english(name)
    if all(word.endswith("ed") for word in words):  # states are participles: cleared, bounced
        return True
    are_foreign = not any(map(is_english, words))
    if subject := " ".join(word for word in name.split() if word not in (*NOUNS[kind], *TYPES)):
        are_places = share(texts, "(?!OK)[A-Z]{2}") == 1
        return (are_foreign and share(texts, "[a-zß-ÿ]{5,}") == 1) if is_english(subject) else not are_places
    return are_foreign


def has_debits(column: str, source: Source) -> bool:
    """Whether it tells money that went out from money that came in. A card is credit or debit too."""
    texts, name = source.samples[column], plain_name(column)
    if _PAID_BY.search(name) or any(map(_MEANS_OF_PAYMENT.search, texts)) or share(texts, DEBITS) in (0, 1):
        return False
    is_named = name.endswith(TYPES) and share(texts, "(?i)debit") > 0
    return is_named or share(texts, rf"{DEBITS}|(?i:cr?|credit|in|incoming|\+)") == 1


def tells_entries(column: str, source: Source, is_spare: bool) -> bool:
    """Whether it marks some rows of a ledger as refunds, or as payouts and fees."""
    texts, name = source.samples[column], plain_name(column)
    if name.endswith(TYPES) and share(texts, f"{REFUND_TYPES}|{OTHER_TYPES}") > 0:
        return bool(share(texts, REFUND_TYPES) or not _PAID_BY.search(name))
    return is_spare and (has_debits(column, source) or 0 < share(texts, "(?i)refund") < 1)


def tells_more_backers(column: str, chosen: str, source: Source) -> bool:
    """As a donor's id or email does beside an account's id that guests lack, or share."""
    name, texts, theirs = " ".join(words_of(column)), source.samples[column], source.samples[chosen]
    is_person = re.search(CUES["backer_id"], name) or (name.endswith(" id") and share(theirs, "0") > 0.5)
    is_id = share(texts, r"[\w-]*\d[\w-]*|\S+@\S+") > MOST and not holds(Form.TIME, texts)
    return bool(is_person and is_id) and len({*texts}) > 2 * max(len({*theirs} - {"0"}), 1)


def resembles(field: str, column: str, source: Source, plan: FileOptions) -> bool:
    """Whether leaving the field empty, with this column unused, would be a guess."""
    name, texts = " ".join(words_of(column)), source.samples[column]
    bare = re.sub(f"^({'|'.join(NOUNS.get(plan.kind or '', ()))}) ", "", name)
    is_cued = bool(texts and field in CUES and re.search(CUES[field], bare))
    is_quantity = not re.search(NOT_A_QUANTITY, name)
    match field:
        case "state":
            is_amount = "stat" not in name and "refund" not in name and share(texts, r"[01]|\D*") < MOST
            is_named = is_cued and not is_amount and not is_address(column, source)
            has_stops = holds_stops(texts, state_spellings(plan.kind or "", plan.states))
            is_ledger = plan.kind == "pledges" and tells_entries(column, source, is_spare=True)
            return is_named or has_stops or is_ledger
        case "amount" | "goal" | "pledged":
            is_sum = field == "goal" and share(texts, r".*[.,]\d\d|.*[$€£].*|[1-9][\d., ]*[05]0") > MOST
            return is_quantity and (is_cued or is_sum or field == "amount") and holds(Form.MONEY, texts)
        case "deadline" | "created_at":
            is_other = re.search(NOT_A_DEADLINE if field == "deadline" else "updat|modif|birth", name)
            are_dates = holds(Form.TIME, texts) or share(texts, _LIKE_A_DATE) > MOST
            return is_cued or (is_quantity and not is_other and are_dates)
        case "currency":
            are_codes = share(texts, values.CURRENCY_SIGN) == 1 and not re.search(
                "countr|state|zone|tz", name
            )
            return are_codes or share(texts, lambda text: text.upper() in values.CURRENCIES) > MOST
    return is_cued
