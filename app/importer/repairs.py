"""What only a file's rows together can show: totals, words for "anonymous", refunds, and ids that clash."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal

from app.domain.column_names import ANONYMOUS
from app.domain.errors import InvalidError
from app.domain.fields import Form
from app.importer.conventions import Parser
from app.importer.kinds import Kind
from app.importer.values import CURRENCIES, CURRENCY_SIGN, NEGATIVE, SHARED_SIGNS, SIGNS
from app.store.files.engine import Engine, identifier, literal

TABLE = "unsorted"
_FEW_WORDS = 6  # with this many ids of one shape, it is a usual one
_CROWD = 3  # times the rows of the next backer
# An email address, one word, a person's name, and any other phrase.
_SHAPES = r"\S+@\S+", r"\S+", r"(?!The |An? )[^\Wa-z].* [^\Wa-z]\S*", r"(?s).*"
_ROUNDED_ID = "a spreadsheet has rounded this id; export the column as text"
_UNMATCHED = "a negative amount is a refund, and no pledge in this file matches it; give that one's state"


@dataclass
class Rows:
    """The table of a file's fields. A row's `problem` will reject it."""

    engine: Engine
    kind: Kind
    mapping: Mapping[str, str]
    notes: list[str] = field(default_factory=list)

    @property
    def fields(self) -> list[str]:
        return [name for name, *_ in self.engine.run(f"DESCRIBE {TABLE}")[2:]]

    def of_form(self, *forms: Form) -> list[str]:
        return [name for name in self.fields if self.kind.forms[name] in forms]

    def set(self, name: str, value: str, where: str) -> int:
        self.engine.run(f"ALTER TABLE {TABLE} ADD COLUMN IF NOT EXISTS {name} VARCHAR")
        return int(self.engine.run(f"UPDATE {TABLE} SET {name} = {value} WHERE {where}")[0][0])


def repair(rows: Rows, syntax: str, anonymous: tuple[str, ...]) -> tuple[str, ...]:
    """Takes the words for "anonymous" that were given, and adds those that were found."""
    if syntax == "table":
        _drop_totals(rows)
    if syntax != "parquet":
        _repair_ids(rows, syntax == "table")
    _take_currencies(rows)
    if rows.kind.name in ("pledges", "interactions") and anonymous != ("",):
        for name in [name for name in ("backer_id", "group_id") if name in rows.mapping]:
            anonymous += _clear_anonymous(rows, name, anonymous)
    return tuple(dict.fromkeys(anonymous))


def _drop_totals(rows: Rows) -> None:
    """A spreadsheet's last row, if it says Total and has nothing else but sums."""
    if rows.of_form(Form.MONEY, Form.COUNT):
        words = [name for name in rows.of_form(Form.ID, Form.TEXT, Form.TIME) if name in rows.mapping]
        words = [identifier(name) for name in words if name != "currency"] or ["''"]
        is_total = f"regexp_full_match(concat({', '.join(words)}), '(?i)(grand )?totals?:?|sum:?')"
        [(last,)] = rows.engine.run(f"SELECT coalesce(max(line), 0) FROM {TABLE}")
        if rows.engine.run(f"DELETE FROM {TABLE} WHERE line = {last} AND {is_total}")[0][0]:
            rows.notes.append(f"line {last} holds totals and was skipped")


def _repair_ids(rows: Rows, is_table: bool) -> None:
    """pandas writes whole numbers as 12.0 in a column with gaps, and those ids would match nothing."""
    for name in [name for name in rows.of_form(Form.ID) if name in rows.mapping]:
        other = rf"SELECT 1 FROM {TABLE} WHERE NOT regexp_full_match({name}, '\d+\.0') LIMIT 1"
        if not rows.engine.run(other) and rows.set(name, f"{name}[:-3]", f"{name} IS NOT NULL"):
            rows.notes.append(f"every id in {rows.mapping[name]!r} ends in .0, which was dropped")
        rounded = rf"contains({name}, 'E+') AND regexp_full_match({name}, '\d([.,]\d+)?E\+\d\d')"
        if is_table:
            rows.set("problem", literal(f"{rows.mapping[name]}: {_ROUNDED_ID}"), rounded)


def _unlike_the_rest(counts: Mapping[str, int], ids: int, most: int, are_numbers: bool) -> list[str]:
    """Of the ids with no digit, those that repeat and stand out by their shape or their number of rows.

    The other arguments describe the ids that have digits: how many there are, and the most rows of one.
    """
    shapes = {word: next(shape for shape in _SHAPES if re.fullmatch(shape, word)) for word in counts}
    alike, doubts = Counter(shapes.values()), []
    for word, count in list(counts.items())[:_FEW_WORDS]:
        is_odd = alike[shapes[word]] < min(_FEW_WORDS, max(ids + 1, *alike.values()))
        rival = max([most, *(rows for other, rows in counts.items() if other != word)])
        is_phrase = shapes[word] == _SHAPES[-1] and 3 * count >= rival
        stands_out = is_odd and (count > rival or are_numbers or is_phrase)
        is_crowd = count > _CROWD * max(rival, 1.5) and rival and shapes[word] != _SHAPES[1]
        if count > 1 and (stands_out or is_crowd):
            doubts.append(word)
    return doubts


def _clear_anonymous(rows: Rows, name: str, given: tuple[str, ...]) -> tuple[str, ...]:
    """Empty the cells that stand for nobody, and give their words. An unknown one stops the import."""
    listed = "".join(f" OR lower({name}) = {literal(word.lower())}" for word in given)
    is_word = f"(NOT regexp_matches({name}, '[1-9]') OR {name} = '-1'{listed})"
    is_named = f"regexp_full_match({name}, {literal('|'.join([ANONYMOUS, *map(re.escape, given)]))}, 'i')"
    counted = f"SELECT {name}, count(*) AS n FROM {TABLE} WHERE {is_word} GROUP BY ALL"
    if not rows.engine.run(f"SELECT 1 FROM {TABLE} WHERE {is_word} LIMIT 1"):
        return ()
    found = rows.engine.run(
        f"SELECT *, {is_named} AS named FROM ({counted}) ORDER BY 3 DESC, 2 DESC, 1 LIMIT 1000"
    )
    words, counts = (
        [word for word, _, named in found if named],
        {row[0]: row[1] for row in found if not row[2]},
    )
    if counts and not given:
        others = f"SELECT {name}, count(*) AS n FROM {TABLE} WHERE NOT {is_word} GROUP BY ALL"
        shape = f"max(n), count(*), bool_or({name} = '1'), bool_and(regexp_full_match({name}, '\\d+'))"
        [(most, ids, counts_up, are_numbers)] = rows.engine.run(f"SELECT {shape} FROM ({others})")
        zeros = {word: counts.pop(word) for word in list(counts) if re.fullmatch("[0-]+", word)}
        words += [word for word, count in zeros.items() if count >= 2 * (most if counts_up else 1)]
        if name == "backer_id" and (doubts := _unlike_the_rest(counts, ids, most or 0, are_numbers)):
            nobody, somebody = (
                " ".join(f"--anonymous {word!r}" for word in some) for some in (doubts + words, words or [""])
            )
            raise InvalidError(
                f"{doubts[0]!r} in {rows.mapping[name]!r} repeats and is unlike the other ids; give "
                f"{nobody} if it stands for nobody, or {somebody} if it is one backer"
            )
    if words and (count := rows.set(name, "NULL", f"{name} IN ({', '.join(map(literal, words))})")):
        rows.notes.append(f"rows whose {name} is {' or '.join(map(repr, words))} name nobody: {count:,}")
    return tuple(words)


def _take_currencies(rows: Rows) -> None:
    """From amounts such as `5000 JPY`. A shared sign beside other currencies is taken for its usual one."""
    for name in sorted({"amount", "goal", "pledged"}.intersection(rows.fields)):
        sign = f"regexp_extract({name}, {literal(CURRENCY_SIGN)})"
        signed = f"TRY_CAST({name} AS DOUBLE) IS NULL AND regexp_matches({name}, '\\d') AND {sign} <> ''"
        signs = [found for (found,) in rows.engine.run(f"SELECT DISTINCT {sign} FROM {TABLE} WHERE {signed}")]
        for found in signs:
            code = literal(SHARED_SIGNS.get(found, found)[:3] if len(signs) > 1 else found)
            theirs, cause = f"{signed} AND {sign} = {literal(found)}", f"{name} is in {found}, unlike its row"
            rows.set("currency", f"coalesce(currency, {code})", theirs)
            if (meant := SIGNS.get(found, found)) in CURRENCIES:
                rows.set(
                    "problem",
                    literal(cause),
                    f"{theirs} AND upper(currency) NOT IN (upper({code}), '{meant}')",
                )


def apply_refunds(rows: Rows, parsers: Mapping[str, Parser]) -> None:
    """A negative row refunds the same backer's pledge of that amount, or else a part of their only one."""
    is_negative = f"coalesce(TRY_CAST(amount AS DOUBLE) < 0, regexp_matches(amount, {literal(NEGATIVE)}))"
    if not rows.set("problem", literal(_UNMATCHED), f"problem IS NULL AND {is_negative}"):
        return
    rows.set("state", "state", "false")
    pair = f"concat(project_id, chr(0), {'backer_id' if 'backer_id' in rows.fields else 'NULL'})"
    concerned = f"{pair} IN (SELECT {pair} FROM {TABLE} WHERE {is_negative}) AND amount IS NOT NULL"
    concerned += f" AND coalesce(problem = {literal(_UNMATCHED)}, true)"
    query = f"SELECT {is_negative}, line, {pair}, amount, state FROM {TABLE} WHERE {concerned} ORDER BY 1, 2"
    pledges: defaultdict[str, dict[int, tuple[bool, Decimal]]] = defaultdict(dict)
    left: dict[int, str | None] = {}  # by line: a pledge's rest, "" for none; None for a refund
    for is_refund, line, key, text, word in rows.engine.run(query):
        with suppress(ValueError):
            amount, theirs = parsers["amount"](re.sub("[-\u2212()]", "", text)), pledges[key]
            if (state := parsers["state"](word) if word else "active") == "canceled":
                continue
            if not is_refund:
                theirs[line] = state == "active", amount
            elif equal := [(held, at) for at, held in theirs.items() if held[1] == amount]:
                left[min(equal)[1]], left[line] = "", None
                del theirs[min(equal)[1]]
            # Without an id, a pledge is known by its amount, which therefore cannot change.
            elif len(larger := [at for at in theirs if theirs[at][1] > amount]) == 1 and "id" in rows.fields:
                theirs[larger[0]] = True, (rest := theirs[larger[0]][1] - amount)
                left[larger[0]], left[line] = f"{rest.scaleb(12):.0f}e-12", None
    rows.engine.run("CREATE OR REPLACE TABLE refunds (at_line BIGINT, rest VARCHAR)")
    rows.engine.append("refunds", {"at_line": list(left), "rest": list(left.values())})
    rows.set("state", "'refunded'", "line IN (SELECT at_line FROM refunds WHERE rest = '')")
    rows.set("amount", "rest FROM refunds", "line = at_line AND rest <> ''")
    applied = f"DELETE FROM {TABLE} WHERE line IN (SELECT at_line FROM refunds WHERE rest IS NULL)"
    rows.notes.append(f"refunds taken off their pledges: {rows.engine.run(applied)[0][0]:,}")
