"""Tables for the terminal."""

from functools import partial

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from app.domain.messages import printable
from app.evaluation.report import forecast_summary, summary
from app.evaluation.results import Evaluation


def _table(text: summary.TextTable, width: int | None) -> Table:
    """Drops the last columns, rather than wrap their figures, where they do not fit."""
    table, used = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True), 0
    for at, column in enumerate(zip(text.header, *text.rows, strict=True)):
        used += max(map(len, column)) + 2
        if width and used > width and at >= summary.ESSENTIAL_COLUMNS:
            break
        table.add_column(column[0], justify="right" if at else "left", no_wrap=True)
    for row in text.rows:
        table.add_row(*row[: len(table.columns)], style="bold" if row[0] == "default" else None)
    return table


def print_tables(evaluation: Evaluation) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    width = console.width if console.is_terminal else None
    if width is None:
        console.width = 200  # a file or a pipe takes every column
    say, sections = partial(console.print, soft_wrap=width is None), summary.sections(evaluation)
    for label, text in (summary.finding(evaluation, section) for section in sections):
        say(Text.assemble((f"{label}.", "bold"), " ", text))
    if forecast := evaluation.forecast:
        say(Text.assemble((f"{forecast_summary.TITLE}.", "bold"), " ", forecast_summary.finding(forecast)))
    say(f"\n{summary.data_line(evaluation)}")
    say(summary.protocol_line(evaluation), "Brackets hold 95% intervals.")
    for line in summary.limits(evaluation):
        say(line)
    for _, title, task, result in sections:
        say(f"\n{title}", style="bold")
        say(summary.cases_line(task, result))
        console.print(_table(summary.main_table(result, evaluation.options.limit), width))
        if settings := summary.settings_line(result):
            say(settings)
    if forecast:
        say(f"\n{forecast_summary.TITLE}", style="bold")
        say(forecast_summary.cases_line(forecast))
        console.print(_table(forecast_summary.accuracy_table(forecast), width), "")
        console.print(_table(forecast_summary.calibration_table(forecast), width))
    if evaluation.notes:
        say("", *map(printable, evaluation.notes), sep="\n")
