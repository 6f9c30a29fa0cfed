"""Tables for the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from app.evaluation.report import summary
from app.evaluation.results import Evaluation

ESSENTIAL_COLUMNS = 3


def _table(text: summary.TextTable, width: int | None) -> Table:
    """Drops the last columns, rather than wrap their figures, where they do not fit."""
    table, used = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True), 0
    for at, column in enumerate(zip(text.header, *text.rows, strict=True)):
        used += max(map(len, column)) + 2
        if width and used > width and at >= ESSENTIAL_COLUMNS:
            break
        table.add_column(column[0], justify="right" if at else "left", no_wrap=True)
    for row in text.rows:
        table.add_row(*row[: len(table.columns)], style="bold" if row[0] == "default" else None)
    return table


def _printable(text: str) -> str:
    """A note may quote a file's name, which must not reach the terminal as a control sequence."""
    return "".join(one if one.isprintable() else repr(one)[1:-1] for one in text)


def print_tables(evaluation: Evaluation) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    width = console.width if console.is_terminal else None
    if width is None:
        console.width = 200  # a file or a pipe takes every column
    console.print(summary.data_line(evaluation))
    console.print(summary.protocol_line(evaluation), "Brackets hold 95% intervals.")
    for task, result in evaluation.tasks.items():
        console.print(f"\n{summary.TASK_TITLES[task]}", style="bold")
        console.print(summary.cases_line(task, result))
        console.print(_table(summary.main_table(result, evaluation.options.limit), width))
    if evaluation.notes:
        console.print("", *map(_printable, evaluation.notes), sep="\n")
