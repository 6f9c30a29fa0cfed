"""The SQL that gives each field's text from a file's columns."""

import re

from app.domain.errors import InvalidError
from app.domain.fields import Form
from app.importer.evidence import DEBITS, NO, OTHER_TYPES, REFUND_TYPES, TESTS, flag_in, has_debits
from app.importer.json_reader import pointer
from app.importer.kinds import Kind
from app.importer.mapping import columns_in
from app.importer.options import FileOptions
from app.importer.sources import NULLS, Source
from app.importer.values import state_of, state_spellings
from app.store.files.engine import identifier, literal

_TEXTUAL = (Form.ID, Form.TEXT)
_JSON_NUMBER = literal(r"-?(0|[1-9]\d{0,14})(\.\d+)?")


def _tidied(source: Source, kind: Kind, field: str, column: str) -> str:
    if source.verbatim:
        return f"nullif({source.cells[column]}, '')"
    raw, form = source.cells[column], kind.forms.get(field, Form.TEXT)
    cell = f"nullif(trim({raw}), '')"
    if (
        source.syntax == "table" and form is not Form.TEXT
    ):  # trimming is slow, and plain ASCII seldom needs it
        cell = f"if(strlen({raw}) = length({raw}) AND NOT contains({raw}, ' '), nullif({raw}, ''), {cell})"
    if form is Form.TEXT and source.syntax != "parquet":
        cell = f"nfc_normalize(replace({cell}, chr(160), ' '))"
    if form is Form.ID and source.syntax == "table":  # ="007" is how exports keep Excel from dropping zeros
        is_formula = f"""contains({raw}, '="') AND {cell} LIKE '="_%"'"""
        cell = f"CASE WHEN {is_formula} THEN {cell}[3:-2] ELSE {cell} END"
    if source.syntax == "table" and (field,) not in kind.required() and field != "title":
        nulls = NULLS[:2] if form in _TEXTUAL else NULLS  # NA is also a place, and could be an id
        cell = f"CASE WHEN {raw} NOT IN ({', '.join(map(literal, nulls))}) THEN {cell} END"
    return cell


def _any_matches(cells: list[str], pattern: str) -> str:
    return " OR ".join(f"regexp_full_match({cell}, {literal(pattern)})" for cell in cells) or "false"


def _state(source: Source, kind: Kind, cells: dict[str, str], plan: FileOptions) -> str:
    """A later column overrides the earlier ones. A flag does so only where it is set."""
    spellings, state = state_spellings(kind.name, plan.states), "NULL"
    amount = [source.cells[column] for column in columns_in(plan.columns.get("amount", ""), source)]
    for column, cell in cells.items():
        match flag := flag_in(column, source, spellings):
            case None:
                state = cell if state == "NULL" else f"coalesce({cell}, {state})"
                continue
            case (_, "whole amount"):
                whole, back = (
                    rf"regexp_replace({one}, '[^\d.,]', '', 'g')" for one in ([*amount, cell][0], cell)
                )
                is_same = (
                    f"coalesce(TRY_CAST({back} AS DOUBLE) >= TRY_CAST({whole} AS DOUBLE), {back} = {whole})"
                )
                is_set = f"regexp_matches({back}, '[1-9]') AND {is_same}"
            case (_, when):
                listed = ", ".join(map(literal, TESTS if when == "test" else NO))
                is_set = f"lower({cell}) {'NOT ' * (when == 'yes')}IN ({listed})"
        if flag.state == "suspended":  # an archived campaign keeps its outcome
            words = {*source.samples[next(iter(cells))]}
            ended = [literal(word) for word in words if state_of(word, spellings) not in (None, "live")]
            is_set += f" AND NOT coalesce(list_contains([{', '.join(ended)}], {state}), false)" * bool(ended)
        state = f"if({is_set}, '{flag.state}', {state})"
    return state


def _joined(source: Source, kind: Kind, field: str, columns: list[str], plan: FileOptions) -> str:
    cells = [_tidied(source, kind, field, column) for column in columns]
    if field == "state":
        return _state(source, kind, dict(zip(columns, cells, strict=True)), plan)
    if len(cells) == 1:
        return cells[0]
    if field == "amount":
        given = [f"(?i:{re.escape(word)})" for word, state in plan.states.items() if state == "refunded"]
        given += [DEBITS] * any(has_debits(column, source) for column in columns[1:])
        is_refund = _any_matches(cells[1:], "|".join([REFUND_TYPES, *given]))
        return f"if({is_refund}, '-' || ltrim({cells[0]}, '-'), {cells[0]})"
    between = ":" if kind.forms.get(field) is Form.ID else " "
    return f"CASE WHEN {cells[0]} IS NOT NULL THEN concat_ws('{between}', {', '.join(cells)}) END"


def _listed(cell: str, separator: str) -> str:
    """From JSON, from Python's or PostgreSQL's spelling of a list, or from text with separators."""
    named = "if(starts_with(x, '{') AND json_valid(x), coalesce(x ->> 'name', x ->> 'id'), x)"
    bare = rf"regexp_replace({cell}, '^[\[{{](.*)[\]}}]$', '\1')"
    unquoted = r"""regexp_replace(trim(x), '^["''](.*)["'']$', '\1')"""
    split = f"[{unquoted} FOR x IN string_split({bare}, {literal(separator)}) IF trim(x) <> '']"
    is_json = f"starts_with({cell}, '[') AND json_valid({cell})"
    return f"CASE WHEN {is_json} THEN [{named} FOR x IN {cell} ->> '$[*]'] ELSE {split} END"


def _typed(cell: str) -> str:
    """An attribute's cell as JSON. 007 stays text."""
    is_plain = f"lower({cell}) IN ('true', 'false') OR regexp_full_match({cell}, {_JSON_NUMBER})"
    return f"CASE WHEN {is_plain} THEN json(lower({cell})) ELSE to_json({cell}) END"


def select_fields(source: Source, kind: Kind, plan: FileOptions) -> str:
    """A query for `line`, `problem` and the fields. A row that lists several ids gives a row for each."""
    chosen = {field: columns_in(joined, source) for field, joined in plan.columns.items() if joined}
    cells = {field: _joined(source, kind, field, columns, plan) for field, columns in chosen.items()}
    cells |= {field: f"nullif({literal(value)}, '')" for field, value in plan.constants.items()}
    lists = {field: "," for field in ("tags", "members") if not source.dumped} | dict(plan.lists)
    lists = {field: _listed(cells[field], mark) for field, mark in lists.items() if mark and field in cells}
    several = [field for field in lists if kind.forms.get(field) is Form.ID]
    if len(several) > 1 or (several and (shared := {"id", "amount"} & cells.keys())):
        other = several[1] if len(several) > 1 else min(shared)
        raise InvalidError(
            f"a row lists several of {several[0]}, which cannot share {other}; give --map {other}="
        )
    for field, listed in lists.items():
        cells[field] = f"unnest({listed})" if field in several else f"CAST(to_json({listed}) AS VARCHAR)"
    added = []
    for field in [field for field in cells if field.startswith("attributes.")]:
        value = f"json({cells.pop(field)})" if field in lists else _typed(cells.pop(field))
        added += [literal(field.partition(".")[2]), value]
    if added:
        whole = f"coalesce({cells.get('attributes', 'NULL')}, '{{}}')"
        merged = f"CAST(json_merge_patch({whole}, json_object({', '.join(added)})) AS VARCHAR)"
        cells["attributes"] = f"if(json_valid({whole}), {merged}, {whole})"
    textual = [
        names[0]
        for field, names in chosen.items()
        if kind.forms.get(field) in _TEXTUAL and field not in lists
    ]
    fields = ", ".join(f"{cell} AS {identifier(field)}" for field, cell in cells.items())
    is_other = _any_matches([source.cells[column] for column in chosen.get("amount", [])[1:]], OTHER_TYPES)
    problem = f"if({is_other}, 'its type says that it is no pledge', {_wrong_type(source, textual)})"
    return f"SELECT line, {problem} AS problem, {fields} FROM {source.relation}"


def _wrong_type(source: Source, columns: list[str]) -> str:
    """SQL for what is wrong with a JSON record whose text alone would pass, such as an id of `true`."""
    textual = [column for column in columns if column not in source.parents]
    if source.syntax != "json" or not textual:
        return "CAST(NULL AS VARCHAR)"
    types = f"json_type(doc, [{', '.join(map(pointer, textual))}])"
    first = f"list_position(list_transform({types}, lambda t: t IN ('OBJECT', 'ARRAY', 'BOOLEAN')), true)"
    cause = literal(": expected text or a number; --map FIELD=COLUMN.KEY takes a key from an object")
    return f"[{', '.join(map(literal, textual))}][{first}] || {cause}"
