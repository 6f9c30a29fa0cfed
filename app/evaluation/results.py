"""Means, lifts and their confidence intervals, over all folds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from app.data.dataset import Dataset
from app.domain.errors import InvalidError
from app.evaluation.baselines.methods import LOGGED, METHODS, Setting, Task
from app.evaluation.folds import FoldResult, run_fold
from app.evaluation.logged import MAX_AGE
from app.evaluation.metrics import AGE_BANDS, metric_names
from app.evaluation.options import Options, ProtocolName
from app.evaluation.plan import Plan
from app.evaluation.splits import label_of
from app.evaluation.tuning import Tuning, tune
from app.numerics.arrays import Doubles, Rows
from app.numerics.parallel import Progress, Runner, silent

HISTORY_BANDS = {"0": 1, "1": 2, "2 to 4": 5, "5 to 10": 11, "11 to 50": 51, "over 50": np.inf}
UNBOUNDED = ("dcg", "popularity")  # every other metric is at most 1
NO_LOGGED_LIST = (
    f"no visit had a logged list in the {MAX_AGE / 60:.0f} minutes before it; "
    "check the file's backer ids, its days and --timezone"
)


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, which takes at least two subjects."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Slice:
    cases: int
    ndcg: dict[str, Estimate]  # by method


@dataclass(frozen=True)
class MethodResult:
    metrics: dict[str, Estimate]  # "popularity" is missing if the method never listed anything
    lift: dict[str, Estimate]  # its NDCG as a multiple of that of each other method that had a hit
    settings: list[Setting]  # those that some fold chose, the most frequent first; empty if it has none


@dataclass(frozen=True)
class TaskResult:
    cases: int
    subjects: int
    candidates: float  # in the mean case
    against: str | None
    methods: dict[str, MethodResult]  # best NDCG first
    slices: dict[str, dict[str, Slice]]  # by "history", "age" and "fold", then by band
    visits: int | None  # of this kind on the days of a replay, with a case or not


@dataclass(frozen=True)
class ForecastFigures:
    cases: int
    brier: dict[str, Estimate]  # of the "forecast", its "defaults" and the "past-rate" of success
    called: Estimate  # the share whose likelier outcome came about
    covered: Estimate  # the share of sums inside the 80% interval
    log_error: Estimate  # of the median


@dataclass(frozen=True)
class CalibrationBin:
    low: float
    high: float
    cases: int
    forecast: float  # their mean chance
    succeeded: Estimate


@dataclass(frozen=True)
class ForecastResult:
    campaigns: int
    success_rate: float
    overall: ForecastFigures
    stages: dict[str, ForecastFigures]  # by the share of time passed
    calibration: list[CalibrationBin]


@dataclass(frozen=True)
class Evaluation:
    protocol: ProtocolName
    folds: list[str]
    options: Options
    seed: int
    damping: float
    data: dict[str, int]
    tasks: dict[Task, TaskResult]
    notes: list[str]
    visits: int | None  # on the days of a replay
    validation_days: list[str]
    logged: dict[Task, TaskResult]  # every method again, on the cases that have a logged list
    forecast: ForecastResult | None = None


def sizes_of(dataset: Dataset) -> dict[str, int]:
    return {
        "projects": len(dataset.projects),
        "backers": dataset.backer_count,
        "groups": len(dataset.members),
        "pledges": len(dataset.pledges),
    }


def ratio(numerator: Doubles, denominator: Doubles, subjects: Rows, upper: float = np.inf) -> Estimate:
    """A ratio of sums, with a delta-method interval whose standard error is clustered by subject."""
    value = float(numerator.sum() / denominator.sum())
    residuals = np.bincount(np.unique(subjects, return_inverse=True)[1], numerator - value * denominator)
    count = len(residuals)
    if count < 2:
        return Estimate(value, None, None)
    error = np.sqrt((residuals**2).sum() * count / (count - 1)) / denominator.sum()
    margin = float(stdtrit(count - 1, 0.975) * error)
    return Estimate(value, max(value - margin, 0.0), min(value + margin, upper))


def _means(names: list[str], values: Doubles, subjects: Rows, upper: float = 1.0) -> dict[str, Estimate]:
    """For each method (a column of `values`) that has any, the mean of the values that are not NaN."""
    return {
        name: ratio(column[known], np.ones(known.sum()), subjects[known], upper)
        for name, column in zip(names, values.T, strict=True)
        if (known := ~np.isnan(column)).any()
    }


def _slices(names: list[str], bands: dict[str, Doubles], subjects: Rows) -> dict[str, Slice]:
    return {
        band: Slice(cases, _means(names, values, subjects))
        for band, values in bands.items()
        if (cases := int(np.isfinite(values[:, 0]).sum()))
    }


def _lifts(names: list[str], name: str, values: Doubles, subjects: Rows) -> dict[str, Estimate]:
    own, columns = values[:, names.index(name)], zip(names, values.T, strict=True)
    return {
        other: ratio(own, theirs, subjects) for other, theirs in columns if other != name and theirs.any()
    }


def _settings(tuning: Tuning, task: Task, name: str) -> list[Setting]:
    counts = Counter(tuple(tuned[task].get(name, {}).items()) for tuned in tuning.by_fold)
    return [dict(setting) for setting, _ in counts.most_common() if setting]


def _against(best_first: Iterable[str], options: Options) -> str | None:
    """The one asked for, or else the logged lists, or else the best peer."""
    names = list(best_first)
    peers = (name for name in names if name in METHODS and METHODS[name].is_peer)
    return next((name for name in (options.against, LOGGED, *peers) if name in names), None)


def _task_result(
    task: Task,
    names: list[str],
    fold_results: dict[str, FoldResult],
    options: Options,
    tuning: Tuning,
    visits: int | None,
) -> TaskResult:
    subjects, histories, candidates, values, _ = map(np.concatenate, zip(*fold_results.values(), strict=True))
    columns, headline = metric_names(options.cutoffs), f"ndcg@{options.limit}"
    means = {
        metric: _means(names, values[..., at], subjects, np.inf if metric.startswith(UNBOUNDED) else 1.0)
        for at, metric in enumerate(columns)
    }
    coverage = np.array([result.coverage for result in fold_results.values()])
    folds = np.arange(len(fold_results), dtype=np.int32)
    means["coverage"] = _means(names, coverage, folds)

    gains = values[..., columns.index(headline)]
    methods = {
        name: MethodResult(
            {metric: found[name] for metric, found in means.items() if name in found},
            _lifts(names, name, gains, subjects),
            _settings(tuning, task, name),
        )
        for name in sorted(names, key=lambda name: -means[headline][name].value)
    }

    def grouped(labels: Iterable[str], band_of: np.ndarray) -> dict[str, Doubles]:
        return {label: np.where(band_of[:, None] == at, gains, np.nan) for at, label in enumerate(labels)}

    bands = {
        "history": grouped(HISTORY_BANDS, np.searchsorted(list(HISTORY_BANDS.values()), histories, "right")),
        "age": {band: values[..., len(columns) + at] for at, band in enumerate(AGE_BANDS)},
        "fold": grouped(fold_results, np.repeat(folds, [len(one.subjects) for one in fold_results.values()])),
    }
    slices = {axis: _slices(names, parts, subjects) for axis, parts in bands.items()}
    counts = len(subjects), len(np.unique(subjects)), float(candidates.mean())
    return TaskResult(*counts, _against(methods, options), methods, slices, visits)


def _notes(plan: Plan, tuning: Tuning, tasks: dict[Task, TaskResult], has_logged: bool) -> list[str]:
    used = {name for task in tasks for name in plan.methods[task]}
    notes = [f"Left out {name}: {reason}." for name, reason in plan.skipped.items()]
    notes += [
        f"The task {task} had no case." for task, names in plan.methods.items() if names and task not in tasks
    ]
    notes += [f"{name} had no case." for name in plan.options.methods if name not in {*used, "all", LOGGED}]
    if untuned := [task for task in tuning.untuned if task in tasks]:
        notes.append(
            f"There was no validation case for {', '.join(untuned)}, so the baselines are not tuned there."
        )
    if plan.logged and not has_logged:
        notes.append(f"{NO_LOGGED_LIST.capitalize()}.")
    return notes


def run_plan(plan: Plan, runner: Runner, progress: Progress = silent) -> Evaluation:
    options, dataset, params = plan.options, plan.dataset, plan.params
    labels, tuning = [label_of(plan.protocol, fold) for fold in plan.folds], tune(plan, runner, progress)
    folds, visits = {}, Counter[Task]()
    progress("fitting and ranking", 0.0)
    for done, found in enumerate(runner.map(run_fold, plan, zip(plan.folds, tuning.by_fold, strict=True))):
        folds[labels[done]] = found
        visits.update(found.visits)
        progress("fitting and ranking", (done + 1) / len(labels))

    def results(by_fold: dict[str, dict[Task, FoldResult]], *more: str) -> dict[Task, TaskResult]:
        return {
            task: _task_result(task, [*names, *more], theirs, options, tuning, visits.get(task))
            for task, names in plan.methods.items()
            if (theirs := {label: found[task] for label, found in by_fold.items() if task in found})
        }

    tasks = results({label: found.tasks for label, found in folds.items()})
    logged = results({label: found.logged for label, found in folds.items()}, LOGGED)
    if not tasks and not logged:
        who = f"of the cohort {options.cohort} " if options.cohort else ""
        raise InvalidError(
            f"the {plan.protocol} protocol found no case for {', '.join(plan.methods)}: "
            + (
                f"a case needs a backer or group {who}who backs an open project that is new to them"
                if any(plan.methods.values())
                else NO_LOGGED_LIST
            )
        )
    notes = _notes(plan, tuning, tasks, bool(logged))
    total = visits["first-visits"] + visits["backers"] if visits else None
    return Evaluation(
        plan.protocol,
        labels,
        options,
        params.seed,
        params.damping,
        sizes_of(dataset),
        tasks,
        notes,
        total,
        tuning.days,
        logged,
    )
