"""The funding forecast's sentences and tables, shared by the terminal and HTML reports."""

from app.domain.messages import plural
from app.evaluation.report.summary import MIN_SUBJECTS, TextTable, format_estimate
from app.evaluation.results import ForecastResult

TITLE = "Funding forecast"
TERMS = {
    "Brier": "The mean squared error of a chance. Lower is better, and a coin toss has 0.25.",
    "Defaults, past rate": "The Brier scores of the unfitted forecast, and of the recent success rate.",
    "Called": "The share of forecasts whose likelier outcome came about.",
    "In interval": "The share of sums at the deadline inside the 80% interval.",
    "Log error": "The mean absolute log error of the median sum, with 1% of the goal added to both.",
}


def finding(result: ForecastResult) -> str:
    figures = result.overall
    return (
        f"It called the outcome in {100 * figures.called.value:.0f} forecasts of 100, with a Brier score of "
        f"{figures.brier['forecast'].value:.3f} against {figures.brier['past-rate'].value:.3f} for the past "
        f"success rate. Its 80% interval held {100 * figures.covered.value:.0f} sums of 100."
    )


def cases_line(result: ForecastResult) -> str:
    line = (
        f"{plural(result.overall.cases, 'forecast')} of {plural(result.campaigns, 'ended campaign')}, "
        f"of which {result.success_rate:.0%} succeeded. Each used only what was known at its time."
    )
    return line if result.campaigns >= MIN_SUBJECTS else f"{line} That is too few to trust the intervals."


def accuracy_table(result: ForecastResult) -> TextTable:
    header = ["Time passed", "Brier", "In interval", "Defaults", "Past rate", "Called", "Log error"]
    rows = [
        [
            stage,
            format_estimate(figures.brier["forecast"], interval=True),
            format_estimate(figures.covered, ".0%", interval=True),
            *(format_estimate(figures.brier[name]) for name in ("defaults", "past-rate")),
            format_estimate(figures.called, ".0%"),
            format_estimate(figures.log_error, ".2f"),
        ]
        for stage, figures in (result.stages | {"all": result.overall}).items()
    ]
    return TextTable(header, rows)


def calibration_table(result: ForecastResult) -> TextTable:
    rows = [
        [
            f"{one.low:.0%} to {one.high:.0%}",
            f"{one.forecast:.0%}",
            format_estimate(one.succeeded, ".0%", interval=True),
            f"{one.cases:,}",
        ]
        for one in result.calibration
    ]
    return TextTable(["Chance given", "Mean chance", "Succeeded", "Forecasts"], rows)
