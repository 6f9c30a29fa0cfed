"""Finding the header and the records of a delimited file, ahead of DuckDB.

DuckDB splits fields, but it cannot say on which line a record starts, and after a stray quote it runs on
through the following rows. So it gets a copy in which every record is valid and begins with its line number.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from app.domain.errors import InvalidError
from app.importer.lines import MAX_RECORD_LENGTH
from app.store.files.engine import file_pattern, literal

SEPARATORS = ",;\t|"
HEAD_LINES = 60  # the header is among these
TOO_LONG = f"the record is too long: it must have under {MAX_RECORD_LENGTH:,} characters"
STRAY_QUOTE = 'a stray quote: text that starts with " must end with one, and any " inside it is doubled'

Numbered = Iterator[tuple[int, str]]
Reject = Callable[[int, str, str], None]
"""Takes a line number, the cause and the text."""


@dataclass(frozen=True)
class Header:
    text: str
    separator: str
    names: list[str]
    widths: set[int]  # how many cells a row may have; those past the names must be empty


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _filled_width(cells: Sequence[str]) -> int:
    return max((index for index, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _find_header(head: Sequence[str], is_known: Callable[[str], bool]) -> tuple[int, Header]:
    """The line and separator that give the most column names we know. Titles and notes above it give few."""
    tried = [(index, sep, _cells(line, sep)) for index, line in enumerate(head) for sep in SEPARATORS]
    known = [sum(map(is_known, {*cells})) for _, _, cells in tried]
    if not any(_filled_width(cells) for _, _, cells in tried):
        raise InvalidError("it is empty")
    best = max(range(len(tried)), key=lambda at: (known[at], _filled_width(tried[at][2])))
    index, separator, cells = tried[best]
    names = [cell.strip() for cell in cells[: _filled_width(cells)]]
    widths = {len(names), len(cells)}
    # Some programs end every row, but not the header, with a separator.
    below: Counter[int] = Counter()
    with suppress(csv.Error):
        rows = csv.reader(head[index + 1 :], delimiter=separator, skipinitialspace=True)
        below.update(len(row) for row in rows if _filled_width(row))
    usual = (width for width, count in below.items() if count > 0.8 * below.total())
    widths.update(width for width in usual if width > len(names))
    return index, Header(head[index], separator, names, widths)


def read_head(lines: Iterator[str], count: int = HEAD_LINES) -> list[str]:
    """The first lines, or fewer if they are very long."""
    head, length = [], 0
    for line in islice(lines, count):
        head.append(line)
        if (length := length + len(line)) > 2 * MAX_RECORD_LENGTH:
            break
    return head


def copy_table(
    lines: Iterator[str], copy: TextIO, is_known: Callable[[str], bool], reject: Reject, verbatim: bool
) -> Header:
    """Write each well-formed record to `copy`, with its line number as an extra first cell.

    A `verbatim` file starts with its header, and any line breaks between quotes are meant.
    """
    head = read_head(lines, 1 if verbatim else HEAD_LINES)
    index, header = _find_header(head, is_known)
    separator, inner = header.separator, len(header.names) - 1
    cell = rf'(?:"[^"]*+(?:""[^"]*+)*+"|[^"{separator}\n]*+)'
    is_well_formed = re.compile(rf"(?:{cell}[{separator}]){{{inner}}}{cell}\n").fullmatch
    # Joined files repeat the header, and a table copied from Markdown ends with its fence.
    blank, repeats = f'{separator}" \t\n\x1a', (header.text, f"\ufeff{header.text}", "```\n")
    writer = csv.writer(copy, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)

    unread: Numbered = enumerate(chain(head[index + 1 :], lines), index + 2)
    again: deque[tuple[int, str]] = deque()  # read ahead in search of a closing quote

    def following() -> Numbered:
        while numbered := again.popleft() if again else next(unread, None):
            yield numbered

    def repair(number: int, line: str) -> None:
        if (not line.strip(blank) and len(line) < MAX_RECORD_LENGTH) or line in repeats:
            return None
        taken: list[tuple[int, str]] = []
        try:
            cells = _read_record(line, following(), taken, header, verbatim)
        except ValueError as error:
            again.extendleft(reversed(taken))
            cells = line.rstrip("\n").split(separator)
            # Text seldom holds a tab, a bar or a semicolon, so many programs that write those quote nothing.
            may_quote = separator == "," or (line[0] == '"' and (separator != "\t" or header.text[0] == '"'))
            if str(error) != STRAY_QUOTE or may_quote or len(cells) != inner + 1:
                return reject(number, str(error), line.rstrip("\n"))
        if _filled_width(cells):
            writer.writerow([number, *cells])
        return None

    write = copy.write
    for number, line in unread:
        fits = is_well_formed(line) if '"' in line else line.count(separator) == inner and line[-1] == "\n"
        if not (fits and len(line) < MAX_RECORD_LENGTH and "\r" not in line):
            again.append((number, line))
            while again:
                repair(*again.popleft())
        elif (line[0] not in blank or line.strip(blank)) and line not in repeats:
            write(f"{number}{separator}{line}")
    return header


def _read_record(
    line: str, following: Numbered, taken: list[tuple[int, str]], header: Header, verbatim: bool
) -> list[str]:
    """The cells of the record that starts with `line`. Further lines that it reads are added to `taken`."""

    def lines() -> Iterator[str]:
        yield line
        length, closings = len(line), 0
        for number, text in following:
            taken.append((number, text))
            # A lone quote ends a cell, and a row has only so many: reading on would take quadratic time.
            length, closings = length + len(text), closings + ('"' in text.replace('""', ""))
            if length >= MAX_RECORD_LENGTH or closings > max(header.widths):
                return
            yield text

    separator, width = header.separator, len(header.names)
    if len(line) >= MAX_RECORD_LENGTH:
        raise ValueError(TOO_LONG)
    try:
        cells = next(csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        too_long = "limit" in str(error) and not taken
        raise ValueError("a cell is too long" if too_long else STRAY_QUOTE) from None
    fits = len(cells) in header.widths and _filled_width(cells) <= width
    if taken and not verbatim:
        # Two stray quotes in one column look like a cell with line breaks, but each line is a whole row.
        spanned = [text for text in (line, *(text for _, text in taken)) if text.strip()]
        widths = {len(_cells(text.replace('"', "", 1), separator)) for text in spanned}
        if not fits or (widths <= header.widths and width + len(spanned) > 4):
            raise ValueError(STRAY_QUOTE)
    if not fits and _filled_width(cells):
        quote = f"put quotes round text that holds {separator!r}"
        advice = quote if len(cells) > width else "add the empty ones"
        raise ValueError(f"{len(cells)} cells where the header has {width}; {advice}")
    return cells[:width]


def numbered_scan(copy_path: Path, cells: Sequence[str], separator: str, quote: str) -> str:
    """SQL that reads such a copy."""
    columns = ", ".join(["line: 'BIGINT'", *(f"{cell}: 'VARCHAR'" for cell in cells)])
    return (
        f"read_csv({file_pattern(copy_path)}, columns = {{{columns}}}, delim = {literal(separator)}, "
        f"quote = '{quote}', escape = '{quote}', new_line = '\\n', header = false, auto_detect = false, "
        f"parallel = false, max_line_size = {8 * MAX_RECORD_LENGTH}, buffer_size = {16 * MAX_RECORD_LENGTH})"
    )
