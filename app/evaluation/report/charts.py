"""The page's charts, as inline SVG from pygal."""

from collections.abc import Iterable, Sequence
from typing import Any

import pygal
from pygal.etree import etree
from pygal.style import Style

from app.evaluation.results import Estimate, ForecastResult, Slice, TaskResult

# Okabe and Ito's colours, which readers with a colour deficiency can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")
OTHERS = "#b6bfc9"
INK = "#1f2933"
WIDTH, HEIGHT = 300, 220  # about a narrow phone's, so that labels are not scaled down there
MAX_DOT_RADIUS = 6
HEADROOM = 1.05
MAX_LABELS = 2  # as long as dates
CALIBRATION_LINES = {"perfect": OTHERS, "forecast": PALETTE[0]}
BRIER_LINES = {"past-rate": OTHERS, "defaults": PALETTE[1], "forecast": PALETTE[0]}


def _chart(kind: Any, colours: Sequence[str], stroke_width: float = 1, **options: Any) -> Any:
    style = Style(
        background="transparent",
        plot_background="transparent",
        foreground=INK,
        foreground_strong=INK,
        foreground_subtle="#c9d0d8",
        guide_stroke_color="#e4e8ec",
        major_guide_stroke_color="#e4e8ec",
        guide_stroke_dasharray="none",
        major_guide_stroke_dasharray="none",
        font_family="system-ui, sans-serif",
        opacity="1",
        opacity_hover="1",
        stroke_opacity="1",
        stroke_width=stroke_width,
        colors=tuple(colours),
        ci_colors=(INK,),
        **{f"{part}_font_size": 12 for part in ("label", "major_label", "legend", "title")},
    )
    shared = {"width": WIDTH, "height": HEIGHT, "margin": 10, "margin_right": 24, "max_scale": 4}
    labels = {"show_legend": False, "truncate_label": -1, "x_label_rotation": 0, "include_x_axis": True}
    return kind(style=style, js=[], value_formatter="{:.3g}".format, **{**shared, **labels, **options})


def _svg(chart: Any, name: str) -> str:
    chart.uuid = name  # else random, and two reports of one run would differ
    root = chart.render_tree()
    for parent in list(root.iter()):
        for child in list(parent):
            if child.tag in ("script", "title"):
                parent.remove(child)
    return str(etree.tostring(root, encoding="unicode"))


def featured(result: TaskResult) -> dict[str, str]:
    """A colour for each of the few methods that a line chart can show: the two compared, then the best."""
    wanted = dict.fromkeys(["default", result.against, *result.methods])
    return dict(zip((name for name in wanted if name and name in result.methods), PALETTE, strict=False))


def _bar(estimate: Estimate, colour: str) -> dict[str, Any]:
    interval = {} if estimate.low is None else {"ci": {"low": estimate.low, "high": estimate.high}}
    return {"value": estimate.value, "color": colour, **interval}


def _span(values: Iterable[float]) -> tuple[float, float]:
    return 0.0, HEADROOM * max(values) or 1.0


def ranking_chart(result: TaskResult, metric: str, name: str) -> str:
    """Each method's value as a bar, with its interval."""
    colours = featured(result)
    estimates = {method: found.metrics[metric] for method, found in reversed(result.methods.items())}
    span = _span(one.high or one.value for one in estimates.values())
    chart = _chart(
        pygal.HorizontalBar, [OTHERS], height=max(20 * len(estimates) + 50, HEIGHT), range=span, max_scale=3
    )
    chart.x_labels = list(estimates)
    chart.add(metric, [_bar(one, colours.get(method, OTHERS)) for method, one in estimates.items()])
    return _svg(chart, name)


def band_chart(result: TaskResult, slices: dict[str, Slice], name: str) -> str:
    """The featured methods side by side in each band, whose label gives its number of cases."""
    colours, bands = featured(result), dict(reversed(slices.items()))
    bars = {method: [part.ndcg[method].value for part in bands.values()] for method in colours}
    span = _span(value for row in bars.values() for value in row)
    chart = _chart(pygal.HorizontalBar, list(colours.values()), range=span, max_scale=3)
    chart.x_labels = [f"{band} ({part.cases:,})" for band, part in bands.items()]
    for method, row in bars.items():
        chart.add(method, row)
    return _svg(chart, name)


def _set_x_labels(chart: Any, labels: list[str]) -> None:
    """Where they would overlap, only the first and the last show."""
    chart.x_labels = labels
    if len("".join(labels)) > MAX_LABELS * len("2024-01-31"):
        chart.x_labels_major, chart.show_minor_x_labels = [labels[0], labels[-1]], False


def line_chart(
    result: TaskResult,
    labels: list[str],
    lines: dict[str, list[float]],
    name: str,
    radii: Sequence[float] = (),
) -> str:
    colours = dict(reversed(featured(result).items()))  # the first is drawn on top
    span = _span(value for method in colours for value in lines[method])
    chart = _chart(pygal.Line, list(colours.values()), stroke_width=2, margin_right=40, range=span)
    _set_x_labels(chart, labels)
    for method in colours:
        dots = [{"value": value, "node": {"r": r}} for value, r in zip(lines[method], radii, strict=False)]
        chart.add(method, dots or lines[method])
    return _svg(chart, name)


def fold_chart(result: TaskResult, slices: dict[str, Slice], name: str) -> str:
    """A dot's area follows its number of cases."""
    lines = {method: [part.ndcg[method].value for part in slices.values()] for method in result.methods}
    most = max(part.cases for part in slices.values())
    radii = [round(MAX_DOT_RADIUS * (part.cases / most) ** 0.5, 2) for part in slices.values()]
    return line_chart(result, list(slices), lines, name, radii)


def cases_chart(slices: dict[str, Slice], name: str) -> str:
    cases = [part.cases for part in slices.values()]
    chart = _chart(pygal.Bar, [OTHERS], margin_right=40, range=_span(cases), order_min=0)
    chart.value_formatter = "{:,.0f}".format
    _set_x_labels(chart, list(slices))
    chart.add("cases", cases)
    return _svg(chart, name)


def calibration_chart(result: ForecastResult) -> str:
    ticks = [0, 0.25, 0.5, 0.75, 1]
    chart = _chart(pygal.XY, list(CALIBRATION_LINES.values()), stroke_width=2, range=(0, 1), xrange=(0, 1))
    chart.x_labels = chart.y_labels = [{"value": tick, "label": f"{tick:.0%}"} for tick in ticks]
    chart.add("perfect", [(0, 0), (1, 1)], show_dots=False)
    chart.add("forecast", [(one.forecast, one.succeeded.value) for one in result.calibration])
    return _svg(chart, "forecast-calibration")


def brier_chart(result: ForecastResult) -> str:
    lines = {name: [one.brier[name].value for one in result.stages.values()] for name in BRIER_LINES}
    span = _span(value for line in lines.values() for value in line)
    chart = _chart(pygal.Line, list(BRIER_LINES.values()), stroke_width=2, range=span)
    chart.x_labels = list(result.stages)
    for name, line in lines.items():
        chart.add(name, line)
    return _svg(chart, "forecast-brier")
