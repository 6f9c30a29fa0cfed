"""Telling what a file holds. Its name and its columns must agree, or the columns alone leave no doubt."""

import re
from collections.abc import Collection

from app.domain.column_names import NEUTRAL_WORDS, NOT_A_GIFT, NOUNS
from app.domain.errors import InvalidError
from app.domain.fields import Form
from app.importer.evidence import holds, share
from app.importer.kinds import KINDS, Kind
from app.importer.mapping import candidates, field_of
from app.importer.options import FileOptions
from app.importer.sources import Input, Source
from app.importer.values import CURRENCY_SIGN, plain_name, words_of

# Words in a file's name, the most telling first, and the kinds that files so named turn out to be.
_NAMES = {
    "optout": ("opt_outs",),
    "dismissal": ("dismissals",),
    "|".join(NOUNS["pledges"]): ("pledges",),
    "|".join(NOUNS["rewards"]): ("rewards", "pledges"),
    "|".join(NOUNS["interactions"]): ("interactions",),
    "membership": ("memberships", "groups"),
    "group|team|member": ("groups", "memberships", "backers", "pledges"),
    "|".join(NOUNS["backers"]): ("backers", "pledges", "memberships"),
    "|".join(NOUNS["projects"]): ("projects", "pledges"),
}
_OURS = f"|by|per|for|({'|'.join(_NAMES)})s?"
_TELLING_IF_UNNAMED = {"projects": ("title", "deadline", "pledged"), "backers": ("location",)}
_GIVER = re.compile("backer|donor|supporter|lender|contributor|funder|investor", re.IGNORECASE)
_GIVE_KIND = "give --kind projects, pledges, rewards, backers, memberships or interactions"
_ELSE = {"id": "", "backer_id": ", or give --map backer_id= if all are anonymous"}


class UnknownKindError(InvalidError):
    """Nothing shows that the file holds one of our kinds. In a folder, it is skipped."""


def _words(name: str) -> list[str]:
    words = re.findall(r"[^\W\d]{2,}", " ".join(words_of(name)).replace("opt out", "optout"))
    return [word for word in words if not re.fullmatch(NEUTRAL_WORDS, word)]


def is_plain(origin: Input) -> bool:
    """Unlike `saved_projects` or `failed_payments`, its name has no word that narrows its kind."""
    name = origin.sheet or origin.file.name.partition(".")[0]
    return name in KINDS or all(re.fullmatch(_OURS, word) for word in _words(name))


def named_kinds(origin: Input) -> tuple[str, ...] | None:
    """None if the name speaks of something else, as `project_updates` does; empty if it says nothing."""
    for name in filter(None, (origin.sheet, origin.file.name.partition(".")[0])):
        if name.lower() in KINDS.keys() - {"backers", "groups", "memberships"}:
            return (name.lower(),)
        words = _words(name)
        for nouns, kinds in _NAMES.items():
            for word, after in zip(words, [*words[1:], ""], strict=False):
                if re.fullmatch(f"({nouns})s?", word):
                    # `projects_france` are projects; `project_faq` and `projects_stats` are not.
                    is_ours = re.fullmatch(_OURS, after) or (word.endswith("s") and not after.endswith("s"))
                    return kinds if is_ours else None
        if words:
            return None
    return ()


def kind_of(origin: Input, source: Source, options: FileOptions, taken: Collection[str]) -> Kind:
    """`taken` are the kinds that other files in its folder are plainly named for."""
    named, listed = named_kinds(origin), _listed(source)
    found = {name: candidates(KINDS[name], source, options) for name in named or KINDS}
    complete = {name for name in found if not _lacking(KINDS[name], found[name], options)}

    def is_shown(name: str) -> bool:
        fields = found[name]
        if name == "pledges":  # a user and a project alone could as well be a comment or a follow
            givers = " ".join([*fields.get("backer_id", ()), origin.path.name if named else ""])
            is_gift = named == () or _GIVER.search(givers) or "backer_id" in options.columns
            return "amount" in fields or bool(is_gift and "project_id" in fields)
        if len({tuple(source.samples[column]) for column in fields.get("id", ())}) > 1:
            return False  # its rows have ids of their own
        telling = KINDS[name].telling + (_TELLING_IF_UNNAMED.get(name, ()) if named == () else ())
        return name in complete if named else not fields.keys().isdisjoint(telling)

    def merit(name: str) -> tuple[bool, int]:
        # A report of backers that has amounts holds pledges, though it may not name the campaign.
        is_report = name == "pledges" and (
            not named or ("backer_id" in found[name] and "projects" not in named)
        )
        return name in complete or is_report, len(found[name])

    shown = [name for name in found if name in (named or ())[:1] or is_shown(name)]
    best = sorted(shown, key=merit, reverse=True)
    if not best or (not named and best[1:] and merit(best[0]) == merit(best[1])):
        raise UnknownKindError(
            f"neither its name nor its columns ({listed}) tell what it holds; {_GIVE_KIND}"
        )
    name = best[0]
    if not named and (name in taken or re.search(f"refund|{NOT_A_GIFT}", origin.path.name.lower())):
        raise UnknownKindError(
            f"its columns fit {name}, and its name does not; import it by itself, with --kind"
        )
    if name == "backers" and "pledges" not in taken:
        _refuse_gifts(source, found.get("pledges", {}).get("amount", []))
    is_sure = named and is_plain(origin) and name in ("projects", "pledges")
    require(KINDS[name], source, options, InvalidError if is_sure else UnknownKindError)
    is_bare = len(source.columns) == len(found[name]) and is_plain(origin)
    if found[name].keys() <= {"id", "updated_at", "creator_id"} and not is_bare:
        raise UnknownKindError(f"only its name says {name}, and its columns ({listed}) do not; {_GIVE_KIND}")
    if name in taken and not is_plain(origin):
        raise InvalidError(f"another file here has {name} too; name the files to import, or give a --mapping")
    return KINDS[name]


def _refuse_gifts(source: Source, amounts: list[str]) -> None:
    """A list of people with a sum of money for each is often one campaign's pledges."""
    for column in source.columns:
        texts, name = source.samples[column], plain_name(column)
        is_gift = column in amounts or name in NOUNS["pledges"] or share(texts, f".*({CURRENCY_SIGN}).*") == 1
        if is_gift and holds(Form.MONEY, texts) and not re.search("total|lifetime", name):
            raise InvalidError(
                f"{column!r} holds amounts; give --kind pledges --map 'amount={column}' --set project_id=ID "
                "if the rows are pledges, or else --kind backers"
            )


def _listed(source: Source) -> str:
    return ", ".join(repr(column[:40]) for column in source.columns[:40])


def _lacking(kind: Kind, found: dict[str, list[str]], options: FileOptions) -> list[tuple[str, ...]]:
    filled = {field for field, columns in found.items() if columns != [""] or field == "backer_id"}
    given = filled | {field_of(name, kind) for name in options.constants}
    return [choice for choice in kind.required() if given.isdisjoint(choice)]


def require(
    kind: Kind, source: Source, options: FileOptions, error: type[InvalidError] = InvalidError
) -> None:
    for first, *others in _lacking(kind, candidates(kind, source, options), options):
        other = _ELSE.get(first, f", or give --set {first}=VALUE") if kind.name in KINDS else ""
        raise error(
            f"it has no {' or '.join([first, *others])} column, which {kind.name} need, among "
            f"{_listed(source)}; name it with --map {first}=COLUMN{other}"
        )
