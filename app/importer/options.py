"""What a caller may say about the files of an import, and the mapping file that says it file by file."""

import io
import re
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, tzinfo
from fnmatch import fnmatch
from glob import escape
from pathlib import Path
from typing import Any, Literal
from zoneinfo import ZoneInfo

import tomli_w
from pydantic import ConfigDict, with_config

from app.domain.errors import InvalidError
from app.domain.values import checked
from app.importer.values import STATES, plain_name, state_spellings

DateStyle = Literal["day-first", "month-first", "epoch", "spreadsheet"]
DecimalMark = Literal["point", "comma"]

SKIP = "skip"  # the kind of a file that is left out


def zone_named(name: str) -> tzinfo:
    try:
        if offset := re.fullmatch(r"(?:UTC|GMT)? ?([+-])(\d\d?):?(\d\d)?", name):
            return datetime.strptime(f"{offset[1]}{offset[2]:0>2}{offset[3] or '00'}", "%z").tzinfo or UTC
        return UTC if name.upper() in ("UTC", "GMT") else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InvalidError(
            f"{name!r} is no --timezone; give a name such as Europe/Paris, or +01:00"
        ) from None


@with_config(ConfigDict(extra="forbid", coerce_numbers_to_str=True))
@dataclass(frozen=True)
class FileOptions:
    """How to read a file. A field's name may start with its kind, as in `pledges.state`."""

    kind: str | None = None  # by default its name and its columns tell
    columns: Mapping[str, str] = field(default_factory=dict)  # field to column; "" leaves the field empty
    states: Mapping[str, str] = field(default_factory=dict)  # the platform's spelling to ours
    constants: Mapping[str, str | bool] = field(default_factory=dict)  # by field
    units: Mapping[str, str] = field(default_factory=dict)  # by field: an amount's unit, or a time's zone
    lists: Mapping[str, str] = field(default_factory=dict)  # by field: the separator within a cell
    anonymous: tuple[str, ...] = ()  # more words for no backer; "" alone: no word is one
    ignore: tuple[str, ...] = ()  # columns that mean nothing
    allow_moves: bool = False  # whether a pledge's id may go from one campaign to another
    dates: DateStyle | None = None
    decimal: DecimalMark | None = None
    timezone: str = "UTC"  # of times that have no offset
    encoding: str = "utf-8"

    @property
    def is_complete(self) -> bool:
        """A mapping file that names columns names them all."""
        return bool(self.columns) and not isinstance(self, ImportOptions)

    def __post_init__(self) -> None:
        zone_named(self.timezone)
        known = {word: state for kind in STATES for word, state in state_spellings(kind, {}).items()}
        for state in [state for state in self.states.values() if plain_name(state) not in known]:
            raise InvalidError(f"--state: {state!r} is none of {', '.join(dict.fromkeys(known.values()))}")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise InvalidError(f"--encoding: {self.encoding!r} is unknown; try cp1252 or utf-16") from None


@dataclass(frozen=True)
class ImportOptions(FileOptions):
    dry_run: bool = False
    rejects: Path | None = None  # by default in the data folder
    mapping: Path | None = None
    save_mapping: Path | None = None


def given_in(options: FileOptions) -> dict[str, Any]:
    values = asdict(options)
    return {name: values[name] for name, default in asdict(FileOptions()).items() if values[name] != default}


def options_for(name: str, options: ImportOptions) -> FileOptions:
    """For the file or sheet of this name: its own section of the mapping, or else the first that matches."""
    if (path := options.mapping) is None:
        return options
    if given := given_in(options):
        raise InvalidError(f"with --mapping, say {' and '.join(given)} in {path} and not in an option")
    try:
        sections: dict[str, FileOptions] = checked(
            dict[str, FileOptions], tomllib.loads(path.read_text("utf-8-sig")), str(path)
        )
    except (OSError, ValueError) as error:
        raise InvalidError(f"{path}: it cannot be read as TOML in UTF-8: {error}") from None
    for pattern in sorted(sections, key=lambda pattern: pattern != escape(name)):
        if fnmatch(name, pattern):
            return sections[pattern]
    raise InvalidError(f'{path} has no section for {name}; add ["{name}"] with its kind, or kind = "{SKIP}"')


def save_mapping(path: Path, decided: Mapping[str, FileOptions]) -> None:
    """Digits in a file's name become *, so that tomorrow's export matches too."""
    sections: dict[str, dict[str, Any]] = {}
    for name, options in decided.items():
        pattern, given = re.sub(r"\d([\d_.T-]*\d)?", "*", escape(name)), given_in(options)
        alike = all(other == options for key, other in decided.items() if fnmatch(key, pattern))
        sections[pattern if alike else escape(name)] = given
    path.write_text(tomli_w.dumps(sections), "utf-8")
