"""Which columns fill each field. Without strong evidence it stops, and names the option."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from app.domain.errors import InvalidError
from app.domain.fields import Form
from app.importer import evidence
from app.importer.evidence import MOST, share
from app.importer.kinds import Kind
from app.importer.options import FileOptions, given_in
from app.importer.sources import Source
from app.importer.times import ZONE_HOURS
from app.importer.values import (
    CURRENCIES,
    CURRENCY_SIGN,
    SIGNS,
    UNITS,
    plain_name,
    state_of,
    state_spellings,
    words_of,
)

_WATCHED = {
    "projects": ("state", "deadline", "goal", "pledged", "currency"),
    "pledges": ("state", "created_at", "amount", "currency", "backer_id"),
    "interactions": ("created_at",),
}
_NUMBERED = r"[^\s,;|\d]*\d[^\s,;|]*"
_SEVERAL_IDS = rf"{_NUMBERED}([,;|] ?{_NUMBERED})+|[^\s;]+(; ?[^\s;]+)+"
_MAYBE_A_CLOCK = r"([01]\d|2[0-3])([^\d,]{0,3}[0-5]\d){1,2}\D{0,4}"  # 14.05, 1405 or 14u05
_WITHOUT_CENTS = {"JPY", "KRW", "VND", "CLP", "ISK"}


def columns_in(joined: str, source: Source) -> list[str]:
    """The columns that `Date + Time` names, in any spelling, or none if one is missing."""
    by_name = {plain_name(c) or c: c for c in source.columns} | {c: c for c in source.columns}
    for names in ([joined] if joined in source.columns else joined.split("+"), [joined]):
        found = [by_name.get(name.strip()) or by_name.get(plain_name(name) or name) for name in names]
        if all(found):
            return list(filter(None, found))
    return []


def field_of(name: str, kind: Kind) -> str | None:
    field = name.removeprefix(f"{kind.name}.")
    return field if re.sub(r"^attributes\..+", "attributes", field) in kind.fields else None


def _scoped(entries: Mapping[str, Any], kind: Kind) -> dict[str, Any]:
    return {field: value for name, value in entries.items() if (field := field_of(name, kind))}


def explicit_mappings(kind: Kind, source: Source, options: FileOptions) -> dict[str, tuple[str, str]]:
    """The entries of `--map` that fit this file, each as a field and its columns. Either may come first."""
    fitting = {}
    for left, right in options.columns.items():
        for name, joined in ((right, left), (left, right)):
            if (field := field_of(name, kind)) and ((found := columns_in(joined, source)) or not joined):
                fitting[left] = field, " + ".join(found)
    return fitting


def candidates(kind: Kind, source: Source, options: FileOptions) -> dict[str, list[str]]:
    """For each field, the columns that fit it best, the most trusted first. "" leaves it empty."""
    found = {field: [joined] for field, joined in explicit_mappings(kind, source, options).values()}
    if options.is_complete:
        return found
    spellings, constants = state_spellings(kind.name, options.states), _scoped(options.constants, kind)
    free = [column for column in source.columns if [column] not in found.values()]
    for field in [field for field in kind.fields if field not in found and field not in constants]:
        ranks = {column: evidence.rank(kind, field, column, source) for column in free}
        ranked = sorted((rank, column) for column, rank in ranks.items() if rank)
        ranked = [pair for pair in ranked if _could_hold(kind, field, pair[1], source, spellings)]
        # A blank column does not outrank one that has values.
        tier = next(
            (rank[0] for rank, column in ranked if source.samples[column]), min(ranked)[0][0] if ranked else 0
        )
        best = sorted((c for rank, c in ranked if rank[0] <= tier), key=lambda c: not source.samples[c])
        if field == "state":
            best += [
                column for column in free if evidence.gives_states(kind, column, best, source, spellings)
            ]
        if best:
            found[field] = best
            free = [column for column in free if column != best[0]]
    named = {re.sub(r"(?i)^attributes?\.", "attributes.", c): [c] for c in free if c not in source.parents}
    return {field: named[field] for field in named if "." in field and field_of(field, kind) == field} | found


def _could_hold(kind: Kind, field: str, column: str, source: Source, spellings: Mapping[str, str]) -> bool:
    if not (texts := source.samples[column]):
        return True
    if kind.forms[field] is Form.STATE:
        return share(texts, lambda text: state_of(text, spellings)) > 0
    if kind.forms[field] is Form.TIME:
        return share(texts, evidence.CLOCK) < MOST
    if field in ("rewards", "attributes"):  # often a count, or a text
        return share(texts, r"(?s)[\[{].*") >= 0.5
    return column not in source.parents.values() or field in ("title", "id")  # its keys stand in for it


def decide(kind: Kind, source: Source, options: FileOptions) -> FileOptions:
    """Everything about the file's columns, as a mapping file would say it."""
    found = candidates(kind, source, options)
    columns = {
        field: _sole(kind, field, found[field], source) for field in (*kind.fields, *found) if field in found
    }
    constants, units, lists = (
        _scoped(one, kind) for one in (options.constants, options.units, options.lists)
    )
    plan, spellings = FileOptions(**given_in(options)), state_spellings(kind.name, options.states)
    plan = replace(plan, kind=kind.name, columns=columns, constants=constants, units=units, lists=lists)
    if source.dumped:
        return plan
    given = {*constants, *(field for field, _ in explicit_mappings(kind, source, options).values())}
    for field in [field for field in kind.fields if field not in constants and not options.is_complete]:
        own = columns_in(columns.get(field, ""), source)
        if len(own) == (field in columns) and (more := _companions(kind, field, plan, source, spellings)):
            columns[field] = " + ".join(dict.fromkeys([*own, *more]))
    for field in filter(columns.get, columns):
        column, is_money = columns_in(columns[field], source)[0], field in ("amount", "goal", "pledged")
        if field not in units and (unit := _unit(kind.forms.get(field), field, column, source, plan)):
            units[field] = unit
        if field not in lists and (separator := _separator(kind, field, column, source)):
            lists[field] = separator
        if is_money and "currency" not in given and (code := _currency(column, source, plan)):
            constants["currency"] = code
    _refuse_guesses(kind, source, plan, given, options.is_complete)
    return plan


def _refuse_guesses(
    kind: Kind, source: Source, plan: FileOptions, given: set[str], is_complete: bool
) -> None:
    """Stop at an unused column that may change what the rows mean."""
    spare, columns = unused(source, plan), plan.columns
    if kind.name == "pledges" and "backer_id" not in given and (chosen := columns.get("backer_id")):
        rivals = [column for column in spare if evidence.tells_more_backers(column, chosen, source)]
        _sole(kind, "backer_id", [chosen, *rivals], source)
    empty = [field for field in _WATCHED.get(kind.name, ()) if field not in {*columns, *plan.constants}]
    doubts = [(field, c, c) for field in empty for c in spare if evidence.resembles(field, c, source, plan)]
    states, spellings = columns_in(columns.get("state", ""), source), state_spellings(kind.name, {})
    lacks_state = "state" not in given and all(evidence.flag_in(one, source, spellings) for one in states)
    # This evidence changes with the rows, and so must not stop a job that has a mapping.
    for column in spare if kind.name in ("projects", "pledges") and not is_complete else ():
        # A ledger's refund has a status like any other row, and only its type tells it apart.
        is_type = columns.get("amount") and plain_name(column).endswith(evidence.TYPES)
        if (is_type or lacks_state) and evidence.may_hold_states(column, source, plan):
            doubts += [
                ("amount", column, f"{columns['amount']} + {column}")
                if is_type
                else ("state", column, column)
            ]
    for field, column, joined in doubts:
        words = ", with --state WORD=STATE for its words" if field == "state" or joined != column else ""
        leave = f", or --map {kind.name}.{field}= to leave the field empty" if field in empty else ""
        raise InvalidError(
            f"{column!r} (such as {source.samples[column][0][:40]!r}) is not read, but may tell the {field}; "
            f"give --map '{field}={joined}'{words}, or --ignore {column!r} if it does not{leave}"
        )


def unused(source: Source, plan: FileOptions) -> list[str]:
    used = {column for joined in plan.columns.values() for column in columns_in(joined, source)}
    parents = {source.parents.get(column) for column in used}
    return [c for c in source.columns if c not in used | parents and source.parents.get(c) not in used]


def _sole(kind: Kind, field: str, found: list[str], source: Source) -> str:
    # A second title or description is a matter of taste, and any id of a pledge tells it from the others.
    harmless = kind.forms.get(field) in (Form.TEXT, Form.JSON) or (kind.name, field) == ("pledges", "id")
    first, *others = found
    rivals = [other for other in others if not harmless and source.samples[other] != source.samples[first]]
    if rivals or source.columns.count(first) > 1:
        raise InvalidError(
            f"the columns {first!r} and {[*rivals, first][0]!r} could each be {field}; "
            f"rename one, or choose with --map {field}=COLUMN"
        )
    return first


def _companions(
    kind: Kind, field: str, plan: FileOptions, source: Source, spellings: Mapping[str, str]
) -> list[str]:
    """Further columns that a field needs: flags for a state, a time of day, or a type that says "refund"."""
    samples, column = source.samples, plan.columns.get(field)
    if field == "state":
        return [other for other in source.columns if evidence.flag_in(other, source, spellings)]
    if column and field == "amount":
        spare = unused(source, plan)
        return [other for other in source.columns if evidence.tells_entries(other, source, other in spare)]
    if column and kind.forms[field] is Form.TIME and not share(samples[column], r".*\d[:h]\d.*|\d{9,}"):
        spare, after = unused(source, plan), source.columns[source.columns.index(column) + 1 :][:1]
        twins = [other for other in spare if plain_name(other) == plain_name(column).replace("date", "time")]
        near = twins + after + (spare if field == "created_at" else [])
        if clocks := [other for other in near if share(samples[other], evidence.CLOCK) > MOST]:
            return clocks[:1]
        for other in [other for other in near if other in spare and samples[other]]:
            is_named = other in twins or re.fullmatch("(local)?time(ofday)?|hour", plain_name(other))
            is_like = other in after and share(samples[other], _MAYBE_A_CLOCK) == 1
            if is_named or (is_like and not evidence.is_english(other)):
                raise InvalidError(
                    f"{other!r} may be the time of day of {column!r}; give --map '{field}={column}+{other}', "
                    f"or --ignore {other!r} if it is not"
                )
    return []


def _unit(form: Form | None, field: str, column: str, source: Source, plan: FileOptions) -> str | None:
    """What the column's name says of its amounts' unit, or of its times' zone."""
    words, note = words_of(column), "".join(re.findall(r"[(\[\uff08](.*?)[)\]\uff09]", column)[:1]).strip()
    teller = "timezone|tz" if form is Form.TIME else "(amount)?units?"
    told = [c for c in unused(source, plan) if re.fullmatch(teller, plain_name(c)) and source.samples[c]]
    if form is Form.TIME:
        hours = ZONE_HOURS.get(note.upper())
        if hours == 0 or words[-1:] in (("utc",), ("gmt",)):
            return "UTC"
        if re.fullmatch(r"(UTC|GMT) ?[+-][\d:]+|[A-Z][a-z]+/[A-Z]\w+|CET|EET|WET", note):
            return note
        is_zone = note and not re.search("(?i)yy|iso", note)  # unless it is the format
        last = columns_in(plan.columns[field], source)[-1]
        is_local = share(source.samples[last], r"(?i).*[:h]\d\d( ?[ap]m)?")
        if plan.timezone == "UTC" and ((is_local and (is_zone or told)) or re.fullmatch("[A-Z]{1,3}T", note)):
            joined = "".join(f", or --map '{field}={plan.columns[field]} + {zone}'" for zone in told[:1])
            raise InvalidError(f"the zone of {column!r} is not clear; give --unit {field}=ZONE{joined}")
    elif form is Form.MONEY:
        unit = next((word for word in words if word in UNITS), None)
        is_known = {*map(str.upper, words_of(re.sub(CURRENCY_SIGN, "", note)))} <= {"IN", *CURRENCIES}
        is_stripe = {"object", "livemode"} <= {*source.columns}  # its API counts cents, and does not say so
        if (not unit and (told or is_stripe or not is_known)) or (
            unit and _WITHOUT_CENTS & {*_currencies_in(source, plan), *map(str.upper, words)}
        ):
            raise InvalidError(
                f"the unit of {column!r} is not clear; give --unit {field}=1, cents or a factor"
            )
        return unit
    return None


def _currency(column: str, source: Source, plan: FileOptions) -> str | None:
    """From a name such as `Amount (EUR)`."""
    words = *re.findall(r"[A-Z]*[$€£₹]", column), *map(str.upper, words_of(column))
    code = next((SIGNS.get(word, word) for word in words if word in CURRENCIES or word in SIGNS), None)
    code = code or "".join(re.findall(r"\(([A-Z]{3})\)", column)[:1]) or None
    if code and (others := _currencies_in(source, plan) - {code}):
        raise InvalidError(f"{column!r} is in {code}, not {min(others)}; say which with --set currency=CODE")
    return code


def _currencies_in(source: Source, plan: FileOptions) -> set[str]:
    named = source.samples.get(plan.columns.get("currency", ""), [])
    return {str(code).upper() for code in (*named, plan.constants.get("currency")) if code}


def _separator(kind: Kind, field: str, column: str, source: Source) -> str | None:
    """Within the cells, if they hold lists."""
    texts, words = source.samples[column], words_of(column)
    is_link = field in ("backer_id", "project_id") and kind.name in ("pledges", "memberships")
    marks = "|;," + " " * (is_link and share(texts, f"{_NUMBERED}( {_NUMBERED})*") == 1)
    found = next((mark for mark in marks if any(mark in text for text in texts)), None)
    if share(texts, r"(?s)\[.*\]|\{[^:]*\}") > 0.5 and (is_link or field.startswith("attributes.")):
        return ","
    if field in ("tags", "members") or (is_link and words and words[-1].endswith("s")):
        return found or (" " if field == "members" else None)
    if is_link and found and share(texts, _SEVERAL_IDS) > 0.1:
        raise InvalidError(
            f"{column!r} may hold lists; give --split '{field}={found}', or --split {field}= if not"
        )
    return None
