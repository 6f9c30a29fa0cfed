"""The sheets of an Excel or OpenDocument workbook, as lines of CSV."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from app.domain.errors import InvalidError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_EXACT_BELOW = 10**15  # a spreadsheet keeps 15 digits


@contextmanager
def _opened(path: Path) -> Iterator[CalamineWorkbook]:
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            yield workbook
    except CalamineError as error:
        raise InvalidError(f"it cannot be read as a workbook: {error}") from None


def _visible(workbook: CalamineWorkbook) -> list[str]:
    wanted = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
    return [sheet.name for sheet in workbook.sheets_metadata if (sheet.typ, sheet.visible) == wanted]


def _filled(workbook: CalamineWorkbook) -> list[str]:
    names = _visible(workbook)
    return [
        name
        for name in names
        if len(names) == 1 or workbook.get_sheet_by_name(name, load_merged_cells=False).height
    ]


def sheets_of(path: Path) -> Sequence[str | None]:
    """Those that are visible and not empty. A file that holds one table has the one sheet None."""
    if path.suffix.lower() in WORKBOOKS:
        with suppress(InvalidError), _opened(path) as workbook:  # reading it will give the cause
            if len(names := _filled(workbook)) > 1:
                return names
    return [None]


def _text(value: object) -> str:
    if isinstance(value, CellError):  # left empty, a broken deadline would keep its campaign open
        return value.value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        text = f"{value:.15g}" if abs(value) < _EXACT_BELOW else f"{value:.14E}"
        # 1.234 could be taken for a thousand, and 1.2340 cannot.
        return text + "0" if len(text.partition(".")[2]) == 3 else text
    return value.isoformat() if isinstance(value, datetime) else str(value)


def sheet_lines(path: Path, name: str | None) -> Iterator[str]:
    """One for each row, whatever line breaks its cells hold. With no name, of the only sheet."""
    with _opened(path) as workbook:
        for chosen in _filled(workbook) if name is None else [name]:
            sheet = workbook.get_sheet_by_name(chosen, load_merged_cells=False)
            for row in sheet.iter_rows(preserve_errors=True):
                yield ";".join('"' + _text(value).replace('"', '""') + '"' for value in row) + "\n"
