"""What a caller may say about the files of an import."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from app.domain.errors import InvalidError

DateStyle = Literal["day-first", "month-first", "epoch", "spreadsheet"]
DecimalMark = Literal["point", "comma"]


@dataclass(frozen=True)
class ImportOptions:
    kind: str | None = None  # of every file; by default its name or its columns tell
    columns: Mapping[str, str] = field(default_factory=dict)  # field to column; "" leaves the field empty
    states: Mapping[str, str] = field(default_factory=dict)  # the platform's spelling to ours
    dates: DateStyle | None = None
    decimal: DecimalMark | None = None
    timezone: str = "UTC"  # of times that have no offset
    encoding: str = "utf-8"
    dry_run: bool = False
    rejects: Path | None = None  # by default in the data folder

    def __post_init__(self) -> None:
        self.zone()
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise InvalidError(f"--encoding: {self.encoding!r} is unknown; try cp1252 or utf-16") from None

    def zone(self) -> tzinfo:
        try:
            if re.fullmatch(r"[+-]\d\d:?\d\d", self.timezone):
                return datetime.strptime(self.timezone, "%z").tzinfo or UTC
            return UTC if self.timezone.upper() == "UTC" else ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            advice = "give a name such as Europe/Paris, or +01:00"
            raise InvalidError(f"--timezone: {self.timezone!r} is unknown; {advice}") from None
