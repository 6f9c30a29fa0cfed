"""One HTML file that needs no network and runs no script."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files

from app.evaluation.baselines.methods import METHODS
from app.evaluation.options import Options
from app.evaluation.report import charts, summary
from app.evaluation.report.summary import TASK_TITLES, TextTable, format_estimate, plural
from app.evaluation.results import Evaluation, Slice, TaskResult

CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
GLOSSARY = {
    "Case": "One backer, group or project, and its pledges that were held out from every method.",
    "NDCG": "Hits weighted by how high they rank, as a share of the best possible list.",
    "Lift": "NDCG as a multiple of another method's, on the same cases.",
    "P, R, S": "The share of a list that hit, of the held-out items listed, and of lists with a hit.",
    "MRR": "The mean of one over the rank of the first hit.",
    "Filled": "The share of a list's places that the method had evidence for. The rest count as misses.",
    "Coverage": "The share of the candidates that appear in some list.",
    "Popularity": "The mean backers of a listed project, or the mean projects of a listed backer.",
    "Brackets": "95% intervals. A hit ranks behind everything else that ties with it.",
}


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _table(table: TextTable) -> str:
    head = "".join(_tag("th", cell) for cell in table.header)
    rows = (
        ('<tr class="served">' if row[0] == "default" else "<tr>") + "".join(_tag("td", cell) for cell in row)
        for row in table.rows
    )
    return f'<div class="wide"><table><thead><tr>{head}<tbody>{"".join(rows)}</table></div>'


def _terms(pairs: Iterable[tuple[str, str]]) -> str:
    return f"<dl>{''.join(_tag('dt', term) + _tag('dd', meaning) for term, meaning in pairs)}</dl>"


def _figure(caption: str, svg: str, legend: str = "") -> str:
    return f"<figure>{_tag('figcaption', caption)}{svg}{legend}</figure>"


def _verdict(result: TaskResult) -> str:
    """How the default compares with the best of the others."""
    default = result.methods.get("default")
    rival = next((name for name in result.methods if name != "default"), "")
    lift = default.lift.get(rival) if default else None
    if lift is None or lift.low is None or lift.high is None:
        return ""
    comparison = "is ahead of" if lift.low > 1 else "is behind" if lift.high < 1 else "cannot be told from"
    times = format_estimate(lift, ".2f", interval=True)
    text = f"The default {comparison} {rival}, the best other method: {times} times its NDCG."
    return f'<p class="verdict">{escape(text)}</p>'


def _slice_table(caption: str, result: TaskResult, slices: dict[str, Slice]) -> str:
    header = ["Method", *(f"{band} ({plural(part.cases, 'case')})" for band, part in slices.items())]
    rows = [
        [name, *(format_estimate(part.ndcg[name], interval=True) for part in slices.values())]
        for name in result.methods
    ]
    title = _tag("summary", f"{caption}, for every method")
    return f"<details>{title}{_table(TextTable(header, rows))}</details>"


def _section(task: str, result: TaskResult, options: Options) -> str:
    ndcg, cutoffs = f"NDCG@{options.limit}", options.cutoffs
    keys = (
        f'<span><i style="background:{colour}"></i>{name}</span>'
        for name, colour in charts.featured(result).items()
    )
    legend = f'<p class="legend">{"".join(keys)}</p>'
    successes = {
        name: [method.metrics[f"success@{cutoff}"].value for cutoff in cutoffs]
        for name, method in result.methods.items()
    }
    figures = [
        _figure(f"{ndcg}, with 95% intervals", charts.ranking_chart(result, ndcg.lower(), f"{task}-ndcg")),
        _figure("Coverage of the candidates", charts.ranking_chart(result, "coverage", f"{task}-coverage")),
        _figure(
            "Share of lists with a hit, by length of list",
            charts.line_chart(result, list(map(str, cutoffs)), successes, f"{task}-success"),
            legend,
        ),
    ]
    history = {"audience": "the project's earlier backers", "groups": "the group's earlier choices"}
    axes = {
        "history": history.get(task, "projects backed before"),
        "age": "age of the campaign",
        "fold": "day or fold",
    }
    tables = []
    for axis, words in axes.items():
        if len(slices := result.slices[axis]) > 1:
            caption = f"{ndcg} by {words}"
            chart = charts.fold_chart if axis == "fold" else charts.band_chart
            figures.append(_figure(caption, chart(result, slices, f"{task}-{axis}"), legend))
            tables.append(_slice_table(caption, result, slices))
    return (
        f'<section id="{task}">{_tag("h2", TASK_TITLES[task])}{_tag("p", summary.cases_line(task, result))}'
        f"{_verdict(result)}{_table(summary.main_table(result, options.limit))}"
        f'<div class="charts">{"".join(figures)}</div>{"".join(tables)}</section>'
    )


def as_html(evaluation: Evaluation, source: str) -> bytes:
    """`source` says which data this is, and is shown as text."""
    used = {name for result in evaluation.tasks.values() for name in result.methods}
    links = "".join(f'<a href="#{task}">{TASK_TITLES[task]}</a>' for task in evaluation.tasks)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        _tag("title", f"CrowdRec evaluation: {source}"),
        f"<style>{files(__package__).joinpath('page.css').read_text('utf-8')}</style>",
        f"<header><h1>CrowdRec evaluation</h1>{_tag('p', f'{source}: {summary.data_line(evaluation)}')}",
        f"{_tag('p', summary.protocol_line(evaluation))}<nav>{links}</nav></header>",
        *(_section(task, result, evaluation.options) for task, result in evaluation.tasks.items()),
        "<section><h2>Methods</h2>",
        _terms((name, method.summary + ".") for name, method in METHODS.items() if name in used),
        *(_tag("p", note) for note in evaluation.notes),
        f"<h2>Terms</h2>{_terms(GLOSSARY.items())}</section></html>\n",
    ]
    return "\n".join(parts).encode(errors="replace")  # a file's name need not be valid text
