"""Checking a batch against the records' rules a column at a time, which is far quicker than row by row."""

from collections import defaultdict
from contextlib import suppress
from functools import cache
from itertools import compress
from operator import itemgetter
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError

from app.domain.fields import Form
from app.domain.records import NO_PLEDGER, derive_pledge_id
from app.domain.values import describe, future_update
from app.importer.conventions import Parser
from app.importer.kinds import Kind
from app.importer.rejects import Rejects
from app.importer.staging import Staged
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
        if field not in staged.mapping:
            columns[field] = [info.get_default()] * count
            continue
        columns[field], bad = _check_column(kind, field, batch[field], staged.parsers.get(field))
        for index, cause in bad.items():
            causes[index].append(f"{staged.mapping[field]}: {cause}")
    if "updated_at" in staged.mapping:
        _check_updates(staged.mapping["updated_at"], columns["updated_at"], arrival, causes)
    if kind.name == "pledges":
        _finish_pledges(columns, causes)
    if not causes:
        return columns

    for index, found in causes.items():
        record = orjson.dumps({field: batch[field][index] for field in staged.mapping}).decode()
        opening = "its columns look shifted: " if len(found) >= _SHIFTED else ""
        rejects.add(staged.path, batch["line"][index], opening + "; ".join(found), record)
    valid = [index not in causes for index in range(count)]
    return {field: list(compress(values, valid)) for field, values in columns.items()}


def _check_updates(column: str, times: list[Any], arrival: Arrival, causes: Causes) -> None:
    """A dump must load whole, so there a time in the future is dropped instead of its row."""
    if future_update(max(filter(None, times), default=None), arrival.at):
        for index, time in enumerate(times):
            if (cause := future_update(time, arrival.at)) and arrival.is_dump:
                times[index] = None
            elif cause:
                causes[index].append(f"{column}: {cause}")


def _finish_pledges(columns: Columns, causes: Causes) -> None:
    if None in columns["backer_id"]:
        telling = itemgetter("id", "backer_id", "group_id", "created_at")(columns)
        for index, cells in enumerate(zip(*telling, strict=True)):
            if cells == (None,) * 4 and index not in causes:
                causes[index].append(NO_PLEDGER)
    if None in columns["id"]:
        content = itemgetter("project_id", "backer_id", "group_id", "amount", "reward_id", "created_at")
        derived_ids = map(derive_pledge_id, *content(columns))
        columns["id"] = [own or derived for own, derived in zip(columns["id"], derived_ids, strict=True)]
