"""A backtest of the funding forecast: each forecast comes from a fit and a status of its own time."""

import numpy as np

from app.data.funding import Funding, FundingHistory, times_of
from app.evaluation.options import Options
from app.evaluation.results import CalibrationBin, Estimate, ForecastFigures, ForecastResult, ratio
from app.evaluation.splits import EPOCH
from app.models.forecast.fitting import fit_forecast
from app.models.forecast.model import ForecastModel
from app.numerics.arrays import DAY, Doubles, Mask, Rows
from app.numerics.parallel import Progress, silent

STAGES = np.array([0.1, 0.25, 0.5, 0.75])
REFITS = 12
LEAST_CAMPAIGNS = 10
BINS = np.array([0.0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 1.0])
RATE_CAMPAIGNS = 300  # the latest ended ones, whose success rate is a baseline
TOO_FEW = (
    f"it takes {LEAST_CAMPAIGNS} ended campaigns to test on, each with a goal, a deadline and timed pledges"
)


def _tested(history: FundingHistory, options: Options, now: float) -> Rows:
    """The campaigns launched on the named days, or else the later half; the latest of them if many."""
    projects, rows = history.projects, history.traced(now)
    rows = rows[projects.deadline[rows] <= now]
    launches = times_of(projects, rows, np.zeros(1))[:, 0]
    order = np.argsort(-launches, kind="stable")
    rows, days = rows[order], launches[order] // DAY
    if not options.has_date_range:
        return rows[: min(-(-len(rows) // 2), options.max_cases)]
    first = (options.first_day - EPOCH).days if options.first_day else -np.inf
    last = (options.last_day - EPOCH).days if options.last_day else np.inf
    return rows[(first <= days) & (days <= last)][: options.max_cases]


def _forecasts(history: FundingHistory, cases: Funding, refits: int, progress: Progress) -> Doubles:
    """For each case: the probability, the past success rate, and the quantiles of pledged/goal."""
    found, projects = np.empty((len(cases), 5)), history.projects
    fit_times = np.unique(np.quantile(cases.time, np.arange(refits) / refits, method="lower"))
    latest_fit = np.searchsorted(fit_times, cases.time, "right") - 1
    for number, time in enumerate(fit_times.tolist()):
        progress("forecasting", number / len(fit_times))
        model, theirs = fit_forecast(history, time), latest_fit == number
        past = history.traced(time)
        outcomes = history.succeeded[past[projects.deadline[past] <= time][:RATE_CAMPAIGNS]]
        found[theirs, 0] = model.probability(projects, cases.where(theirs))
        found[theirs, 1] = (outcomes.sum() + 1) / (len(outcomes) + 2)
        found[theirs, 2:] = model.final_funded(projects, cases.where(theirs))
    return found


def backtest(
    history: FundingHistory, options: Options, now: float, progress: Progress = silent
) -> ForecastResult | None:
    """None with too few campaigns."""
    projects, rows = history.projects, _tested(history, options, now)
    cases = history.at(rows, times_of(projects, rows, STAGES))
    was_open = cases.time < projects.closes[cases.project_rows]
    cases, stages = cases.where(was_open), np.tile(STAGES, len(rows))[was_open]
    if len(np.unique(campaigns := cases.project_rows)) < LEAST_CAMPAIGNS:
        return None
    chance, rate, low, median, high = _forecasts(history, cases, options.folds or REFITS, progress).T
    succeeded, final = history.succeeded[campaigns], history.final_funded[campaigns]
    chances = {
        "forecast": chance,
        "defaults": ForecastModel().probability(projects, cases),
        "past-rate": rate,
    }

    def mean(values: Doubles | Mask, chosen: Mask, upper: float = 1.0) -> Estimate:
        return ratio(values[chosen].astype(float), np.ones(chosen.sum()), campaigns[chosen], upper)

    def figures(chosen: Mask) -> ForecastFigures:
        return ForecastFigures(
            int(chosen.sum()),
            {name: mean((values - succeeded) ** 2, chosen) for name, values in chances.items()},
            mean((chance >= 0.5) == succeeded, chosen),
            mean((low - 1e-6 <= final) & (final <= high + 1e-6), chosen),
            mean(np.abs(np.log((median + 0.01) / (final + 0.01))), chosen, np.inf),
        )

    bins = np.digitize(chance, BINS[1:-1])
    calibration = [
        CalibrationBin(
            BINS.item(at),
            BINS.item(at + 1),
            int(chosen.sum()),
            chance[chosen].mean().item(),
            mean(succeeded, chosen),
        )
        for at in np.unique(bins).tolist()
        for chosen in [bins == at]
    ]
    by_stage = {f"{stage:.0%}": figures(stages == stage) for stage in np.unique(stages)}
    tested = np.unique(campaigns)
    overall = figures(np.ones(len(cases), bool))
    return ForecastResult(
        len(tested), float(history.succeeded[tested].mean()), overall, by_stage, calibration
    )
