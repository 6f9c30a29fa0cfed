"""Checking a batch against the records' rules a column at a time, which is far quicker than row by row."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from itertools import compress
from operator import itemgetter
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError

from app.domain.fields import Form
from app.domain.records import derive_pledge_id
from app.domain.rows import Outcome
from app.domain.values import describe, future_update
from app.importer.conventions import Parser
from app.importer.kinds import Kind
from app.importer.rejects import Rejects
from app.importer.staging import Staged
from app.importer.values import SHARED_SIGNS
from app.store.sql.merge import Arrival

Columns = dict[str, list[Any]]
Causes = defaultdict[int, list[str]]  # of each row's rejection, by its index

_SHIFTED = 3  # with this many bad cells, the row's cells are more likely in the wrong columns


@cache
def _rule(kind: Kind, field: str, listed: bool = False) -> TypeAdapter[Any]:
    info = kind.fields[field]
    annotation: Any = info.rebuild_annotation()
    return TypeAdapter(list[annotation] if listed else annotation)


def _checked(kind: Kind, field: str, text: str | None, parse: Parser | None) -> Any:
    info = kind.fields[field]
    if text is None:
        if info.is_required():
            raise ValueError("it is empty")
        return info.get_default()
    try:
        return _rule(kind, field).validate_python(parse(text) if parse else text)
    except ValidationError as failure:
        raise ValueError(describe(failure.errors()[0])) from None


def _check_column(
    kind: Kind, field: str, texts: list[Any], parse: Parser | None
) -> tuple[list[Any], dict[int, str]]:
    """The values, and the cause of each bad one by index."""
    if parse is None and kind.forms[field] in (Form.ID, Form.TIME):
        with suppress(ValidationError):
            # These repeat, and valid ones stay as they are.
            if field in ("project_id", "group_id", "reward_id"):
                _rule(kind, field, listed=True).validate_python(list(set(texts)))
                return texts, {}
            return _rule(kind, field, listed=True).validate_python(texts), {}
    values, causes = {}, {}
    for text in set(texts):
        try:
            values[text] = _checked(kind, field, text, parse)
        except ValueError as error:
            causes[text] = f"{error}" if text is None else f"{error} (found {text[:60]!r})"
    bad = {index: causes[text] for index, text in enumerate(texts) if text in causes} if causes else {}
    return list(map(values.get, texts)), bad


def check_batch(staged: Staged, batch: Columns, rejects: Rejects, arrival: Arrival) -> Columns:
    """Every field of the kind, for the rows that are valid. The others go to `rejects`."""
    kind, count = staged.kind, len(batch["line"])
    columns: Columns = {}
    causes: Causes = defaultdict(list)
    for field, info in kind.fields.items():
        if field not in batch:
            columns[field] = [info.get_default()] * count
            continue
        columns[field], bad = _check_column(kind, field, batch[field], staged.parsers.get(field))
        for index, cause in bad.items():
            causes[index].append(f"{staged.plan.columns.get(field) or field}: {cause}")
    # Dated ahead, a version or an interaction would outrank those to come.
    if (dated := "created_at" if kind.name == "interactions" else "updated_at") in batch:
        _check_updates(staged.plan.columns.get(dated, dated), columns[dated], arrival, causes)
    if not causes:
        return columns

    for index, found in causes.items():
        record = orjson.dumps({field: batch[field][index] for field in staged.fields}).decode()
        opening = "its columns look shifted: " if len(found) >= _SHIFTED else ""
        rejects.add(staged.origin.path, batch["line"][index], opening + "; ".join(found), record)
    return _kept(columns, [index not in causes for index in range(count)])


def _kept(columns: Columns, flags: list[bool]) -> Columns:
    return {field: list(compress(values, flags)) for field, values in columns.items()}


def _check_updates(column: str, times: list[Any], arrival: Arrival, causes: Causes) -> None:
    """A dump must load whole, so there a time in the future is dropped instead of its row."""
    if future_update(max(filter(None, times), default=None), arrival.at):
        for index, time in enumerate(times):
            if (cause := future_update(time, arrival.at)) and arrival.is_dump:
                times[index] = None
            elif cause:
                causes[index].append(f"{column}: {cause}")


def settle_signs(columns: Columns, currencies: Mapping[str, str | None]) -> None:
    """`$` is the project's currency if that is a dollar or unknown, and otherwise the usual one."""
    for index, sign in enumerate(columns["currency"]):
        if codes := SHARED_SIGNS.get(sign):
            own = currencies.get(columns["project_id"][index]) if "project_id" in columns else None
            columns["currency"][index] = None if own is None or own in codes else codes[:3]


def derive_ids(columns: Columns) -> None:
    """For pledges that have none. Equal rows are separate gifts, unless dated ones show a change of state."""
    content = itemgetter("project_id", "backer_id", "group_id", "amount", "reward_id", "created_at")
    ids, seen = list(map(derive_pledge_id, *content(columns))), Counter[Any]()
    for index, derived in enumerate(ids if len(set(ids)) < len(ids) else ()):
        key = columns["id"][index], derived, columns["updated_at"][index] and columns["state"][index]
        seen[key] += 1
        ids[index] = derived if seen[key] == 1 else f"{derived}-{seen[key]}"
    columns["id"] = [own or derived for own, derived in zip(columns["id"], ids, strict=True)]


def latest_only(kind: Kind, columns: Columns) -> tuple[Columns, Counter[Outcome]]:
    """Each record's row with the greatest `updated_at`, or else the last; and the others' outcomes."""
    keys = columns.get("id", [])
    if kind.name == "rewards":
        keys = list(zip(columns["project_id"], keys, strict=True))
    if not kind.record or len(set(keys)) == len(keys):
        return columns, Counter()
    rows, times = list(zip(*columns.values(), strict=True)), columns["updated_at"]
    winners = {keys[at]: at for at in sorted(range(len(keys)), key=lambda at: times[at] or 0)}
    wins = [winners[key] == at for at, key in enumerate(keys)]
    same = (rows[at] == rows[winners[key]] for at, key in enumerate(keys) if not wins[at])
    return _kept(columns, wins), Counter(Outcome.DUPLICATE if one else Outcome.STALE for one in same)
