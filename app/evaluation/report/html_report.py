"""One HTML file that needs no network and runs no script."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files

from app.domain.messages import plural
from app.evaluation.baselines.methods import LOGGED, METHODS
from app.evaluation.options import FORECAST
from app.evaluation.report import charts, forecast_summary, summary
from app.evaluation.report.summary import ESSENTIAL_COLUMNS, Section, TextTable, format_estimate
from app.evaluation.results import Evaluation, ForecastResult, Slice, TaskResult

CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
GLOSSARY = {
    "Visit": "One backer's pledges with gaps under 30 minutes. A list is made just before the first.",
    "Case": "One visit, backer, group or project, and its pledges that were held out from every method.",
    "NDCG": "Hits weighted by how high they rank, as a share of the best possible list.",
    "Lift": "NDCG as a multiple of another method's, on the same cases.",
    "P, R, S": "The share of a list that hit, of the held-out items listed, and of lists with a hit.",
    "MRR": "The mean of one over the rank of the first hit.",
    "Filled": "The share of a list's places that the method had evidence for. A replay fills the rest.",
    "Coverage": "The share of the candidates that appear in some list.",
    "Popularity": "The mean backers of a listed project, or the mean projects of a listed backer.",
    "Brackets": "95% intervals. A hit ranks behind everything else that ties with it.",
}


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _cell(text: str) -> str:
    """On a narrow screen, an interval goes under its value."""
    value, bracket, interval = text.partition("(")
    return f"<td>{escape(value)}{_tag('small', bracket + interval) if bracket else ''}</td>"


def _table(table: TextTable) -> str:
    head = "".join(_tag("th", cell) for cell in table.header)
    rows = (
        ('<tr class="served">' if row[0] == "default" else "<tr>") + "".join(map(_cell, row))
        for row in table.rows
    )
    hint = '<p class="narrow">Scroll the table sideways for more.</p>' * (
        len(table.header) > ESSENTIAL_COLUMNS
    )
    return (
        f'<div class="wide" tabindex="0"><table><thead><tr>{head}<tbody>{"".join(rows)}</table></div>{hint}'
    )


def _terms(pairs: Iterable[tuple[str, str]]) -> str:
    return f"<dl>{''.join(_tag('dt', term) + _tag('dd', meaning) for term, meaning in pairs)}</dl>"


def _figure(caption: str, svg: str, legend: str = "") -> str:
    return f"<figure>{_tag('figcaption', caption)}{svg}{legend}</figure>"


def _legend(colours: dict[str, str]) -> str:
    keys = (f'<span><i style="background:{colour}"></i>{name}</span>' for name, colour in colours.items())
    return f'<p class="legend">{"".join(keys)}</p>'


def _findings(evaluation: Evaluation, sections: list[Section]) -> str:
    findings = {section.key: summary.finding(evaluation, section) for section in sections}
    if evaluation.forecast:
        findings[FORECAST] = forecast_summary.TITLE, forecast_summary.finding(evaluation.forecast)
    items = (
        f'<li><a href="#{key}">{escape(label)}</a>{escape(text)}' for key, (label, text) in findings.items()
    )
    limits = "".join(_tag("p", line) for line in summary.limits(evaluation))
    return f'<section><ul class="findings">{"".join(items)}</ul>{limits}</section>'


def _slice_table(caption: str, result: TaskResult, slices: dict[str, Slice]) -> str:
    header = ["Method", *(f"{band} ({plural(part.cases, 'case')})" for band, part in slices.items())]
    rows = [
        [name, *(format_estimate(part.ndcg[name], interval=True) for part in slices.values())]
        for name in result.methods
    ]
    title = _tag("summary", f"{caption}, for every method")
    return f"<details>{title}{_table(TextTable(header, rows))}</details>"


def _fold_figures(section: Section, ndcg: str, unit: str, legend: str) -> list[str]:
    key, _, _, result = section
    slices = result.slices["fold"]
    sizes = [part.cases for part in slices.values()]
    note = f"Each {unit} has from {min(sizes):,} to {plural(max(sizes), 'case')}; dots are sized to match."
    if few := sum(size < summary.MIN_SUBJECTS for size in sizes):
        note += f" {few} of the {len(sizes)} had under {summary.MIN_SUBJECTS}, which is too few to trust."
    return [
        _figure(
            f"{ndcg} by {unit}", charts.fold_chart(result, slices, f"{key}-fold"), legend + _tag("p", note)
        ),
        _figure(f"Cases by {unit}", charts.cases_chart(slices, f"{key}-cases")),
    ]


def _section(section: Section, evaluation: Evaluation) -> str:
    key, title, task, result = section
    options, unit = evaluation.options, "day" if evaluation.protocol == "replay" else "fold"
    ndcg, cutoffs = f"NDCG@{options.limit}", options.cutoffs
    legend = _legend(charts.featured(result))
    successes = {
        name: [method.metrics[f"success@{cutoff}"].value for cutoff in cutoffs]
        for name, method in result.methods.items()
    }
    figures = [
        _figure(f"{ndcg}, with 95% intervals", charts.ranking_chart(result, ndcg.lower(), f"{key}-ndcg")),
        _figure("Coverage of the candidates", charts.ranking_chart(result, "coverage", f"{key}-coverage")),
        _figure(
            "Share of lists with a hit, by length of list",
            charts.line_chart(result, list(map(str, cutoffs)), successes, f"{key}-success"),
            legend,
        ),
    ]
    history = {"audience": "the project's earlier backers", "groups": "the group's earlier choices"}
    axes = {
        "history": history.get(task, "projects backed before"),
        "age": "age of the campaign",
        "fold": unit,
    }
    tables = []
    for axis, words in axes.items():
        if len(slices := result.slices[axis]) < 2:
            continue
        tables.append(_slice_table(f"{ndcg} by {words}", result, slices))
        if axis == "fold":
            figures += _fold_figures(section, ndcg, unit, legend)
        else:
            chart = charts.band_chart(result, slices, f"{key}-{axis}")
            figures.append(_figure(f"{ndcg} by {words}, with cases in brackets", chart, legend))
    return (
        f'<section id="{key}">{_tag("h2", title)}{_tag("p", summary.cases_line(task, result))}'
        f"{_table(summary.main_table(result, options.limit))}{_tag('p', summary.settings_line(result))}"
        f'<div class="charts">{"".join(figures)}</div>{"".join(tables)}</section>'
    )


def _forecast_section(result: ForecastResult) -> str:
    figures = (
        _figure(
            "Share that succeeded, by chance given",
            charts.calibration_chart(result),
            _legend(charts.CALIBRATION_LINES),
        ),
        _figure("Brier score, by time passed", charts.brier_chart(result), _legend(charts.BRIER_LINES)),
    )
    return (
        f'<section id="{FORECAST}">{_tag("h2", forecast_summary.TITLE)}'
        f"{_tag('p', forecast_summary.cases_line(result))}{_table(forecast_summary.accuracy_table(result))}"
        f'<div class="charts">{"".join(figures)}</div>{_table(forecast_summary.calibration_table(result))}'
        f"{_terms(forecast_summary.TERMS.items())}</section>"
    )


def as_html(evaluation: Evaluation, source: str) -> bytes:
    """`source` says which data this is, and is shown as text."""
    sections = summary.sections(evaluation)
    used = {name for section in sections for name in section.result.methods}
    summaries = {name: method.summary for name, method in METHODS.items()} | {
        LOGGED: "What the platform showed"
    }
    methods = [(name, f"{text}.") for name, text in summaries.items() if name in used]
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        _tag("title", f"CrowdRec evaluation: {source}"),
        f"<style>{files(__package__).joinpath('page.css').read_text('utf-8')}</style>",
        f"<header><h1>CrowdRec evaluation</h1>{_tag('p', f'{source}: {summary.data_line(evaluation)}')}",
        f"{_tag('p', summary.protocol_line(evaluation))}</header>",
        _findings(evaluation, sections),
        *(_section(section, evaluation) for section in sections),
        _forecast_section(evaluation.forecast) if evaluation.forecast else "",
        f"<section><h2>Methods</h2>{_terms(methods)}" if sections else "<section><h2>Notes</h2>",
        *(_tag("p", note) for note in evaluation.notes),
        f"<h2>Terms</h2>{_terms(GLOSSARY.items())}"
        if sections
        else _tag("p", "Brackets hold 95% intervals."),
        "</section></html>\n",
    ]
    return "\n".join(parts).encode(errors="replace")  # a file's name need not be valid text
