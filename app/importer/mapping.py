"""Telling a file's kind, and which of its columns fills each field."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from app.domain.errors import InvalidError
from app.importer.kinds import KINDS, Kind
from app.importer.options import ImportOptions

# Words in a file's name, the most telling first, and the kinds that files so named turn out to be.
_NAMES = {
    "opt_?outs?": ("opt_outs",),
    "dismissals?": ("dismissals",),
    "pledges?|donations?|contributions?|backings?|transactions?|payments?|orders?": ("pledges",),
    "rewards?|tiers?|perks?": ("rewards", "pledges"),
    "memberships?": ("memberships", "groups"),
    "groups?|teams?|members": ("groups", "memberships", "backers", "pledges"),
    "backers?|users?|donors?|supporters?|lenders?": ("backers", "pledges", "memberships"),
    "projects?|campaigns?": ("projects", "pledges"),
}


class UnknownKindError(InvalidError):
    """Neither the name nor the columns say what the file holds."""


def plain_name(name: str) -> str:
    """Without letter case, spacing or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def _without_unit(name: str) -> str:
    return plain_name(re.sub(r"[(\[\uff08].*", "", name))


def _names_for(kind: Kind, field: str) -> list[str]:
    return [plain_name(name) for name in (field, *kind.aliases[field])]


def count_known(rows: Sequence[Sequence[str]], options: ImportOptions) -> list[int]:
    """How many column names each row holds."""
    known = {name for kind in KINDS.values() for field in kind.fields for name in _names_for(kind, field)}
    known |= {plain_name(name) for pair in options.columns.items() for name in pair} - {""}
    return [sum(plain_name(cell) in known or _without_unit(cell) in known for cell in {*row}) for row in rows]


def explicit_mappings(
    kind: Kind, columns: Sequence[str], options: ImportOptions
) -> dict[str, tuple[str, str]]:
    """The entries of `--map` that fit this file, each as a field and its column. Either may come first."""
    by_name = {plain_name(column): column for column in columns} | {column: column for column in columns}
    by_name[""] = ""
    fitting = {}
    for left, right in options.columns.items():
        for field, name in ((right, left), (left, right)):
            column = by_name.get(name, by_name.get(plain_name(name) or name))
            if field in kind.fields and column is not None:
                fitting[left] = field, column
    return fitting


def map_columns(kind: Kind, columns: Sequence[str], options: ImportOptions) -> dict[str, str]:
    """The column of each field that has one."""
    chosen = dict(explicit_mappings(kind, columns, options).values())
    for spell in (str, plain_name, _without_unit):
        spelled = [(spell(column), column) for column in columns]
        for field in [field for field in kind.fields if field not in chosen]:
            names = [field] if spell is str else _names_for(kind, field)
            free = (column for name in names for spelling, column in spelled if spelling == name)
            if found := next((column for column in free if column not in chosen.values()), None):
                chosen[field] = found
    return {field: chosen[field] for field in kind.fields if chosen.get(field)}


def lookalikes(column: str, columns: Sequence[str]) -> list[str]:
    """The columns that could be meant just as well, itself among them."""
    spell = plain_name if _without_unit(column) == plain_name(column) else _without_unit
    return [other for other in columns if spell(other) == spell(column)]


def named_kinds(path: Path, options: ImportOptions) -> list[Kind]:
    if options.kind is not None:
        if options.kind not in KINDS:
            raise InvalidError(f"--kind is one of {', '.join(KINDS)}")
        return [KINDS[options.kind]]
    stem = path.name.partition(".")[0].lower()
    if stem in KINDS.keys() - {"backers", "groups", "memberships"}:
        return [KINDS[stem]]
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", "_", path.name).lower()
    found = (kinds for word, kinds in _NAMES.items() if re.search(f"(?<![a-z])({word})(?![a-z])", words))
    return [KINDS[name] for name in next(found, ())]


def kind_of(path: Path, columns: Sequence[str], options: ImportOptions, given: Kind | None = None) -> Kind:
    """Among the kinds that the name allows, the one that takes the most columns."""
    named = [given] if given else named_kinds(path, options)
    mapped = {kind.name: map_columns(kind, columns, options).keys() for kind in (*KINDS.values(), *named)}

    def lacking(kind: Kind) -> list[tuple[str, ...]]:
        return [fields for fields in kind.required() if mapped[kind.name].isdisjoint(fields)]

    resembled = [kind for kind in KINDS.values() if not mapped[kind.name].isdisjoint(kind.distinctive)]
    fitting = [kind for kind in named or resembled if not lacking(kind)]
    fitting.sort(key=lambda kind: -len(mapped[kind.name]))
    listed = ", ".join(repr(column[:40]) for column in columns[:40])
    if named and not fitting:
        fields = lacking(named[0])[0]
        raise InvalidError(
            f"{named[0].name} need a column for {' or '.join(fields)}, and the columns are {listed}; "
            f"name it with --map {fields[0]}=COLUMN{'' if given else ', or give another --kind'}"
        )
    # Pledges whose backer column has an unknown name still have an id and a date, as other kinds do.
    doubtful = not named and fitting and len(mapped["pledges"]) > len(mapped[fitting[0].name])
    tied = not named and len(fitting) > 1 and len(mapped[fitting[0].name]) == len(mapped[fitting[1].name])
    if not fitting or doubtful or tied:
        raise UnknownKindError(
            f"neither its name nor its columns ({listed}) tell what it holds; "
            "give --kind projects, pledges, rewards, backers or memberships"
        )
    return fitting[0]
