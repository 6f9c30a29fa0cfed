"""Means, lifts and their confidence intervals, over all folds."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from app.domain.errors import InvalidError
from app.evaluation.baselines.methods import Task
from app.evaluation.folds import FoldResult, run_fold
from app.evaluation.metrics import AGE_BANDS, metric_names
from app.evaluation.options import Options, ProtocolName
from app.evaluation.plan import Plan
from app.evaluation.splits import label_of
from app.numerics.arrays import Doubles, Rows
from app.numerics.parallel import Progress, Runner, silent

HISTORY_BANDS = {"0": 1, "1": 2, "2 to 4": 5, "5 to 10": 11, "11 to 50": 51, "over 50": np.inf}
UNBOUNDED = ("dcg", "popularity")  # every other metric is at most 1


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


@dataclass(frozen=True)
class TaskResult:
    cases: int
    subjects: int
    candidates: float  # in the mean case
    against: str | None
    methods: dict[str, MethodResult]  # best NDCG first
    slices: dict[str, dict[str, Slice]]  # by "history", "age" and "fold", then by band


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


def _task_result(names: list[str], fold_results: dict[str, FoldResult], options: Options) -> TaskResult:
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
    by_name = dict(zip(names, gains.T, strict=True))
    methods = {
        name: MethodResult(
            {metric: found[name] for metric, found in means.items() if name in found},
            {
                other: ratio(by_name[name], theirs, subjects)
                for other, theirs in by_name.items()
                if other != name and theirs.any()
            },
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
    against = next((name for name in (options.against, "trending", "popularity") if name in names), None)
    counts = len(subjects), len(np.unique(subjects)), float(candidates.mean())
    return TaskResult(*counts, against, methods, slices)


def run_plan(plan: Plan, runner: Runner, progress: Progress = silent) -> Evaluation:
    labels = [label_of(plan.protocol, fold) for fold in plan.folds]
    fold_results: dict[Task, dict[str, FoldResult]] = {task: {} for task in plan.methods}
    progress("fitting and ranking", 0.0)
    for done, found in enumerate(runner.map(run_fold, plan, plan.folds)):
        for task, result in found.items():
            fold_results[task][labels[done]] = result
        progress("fitting and ranking", (done + 1) / len(labels))

    options, dataset, params = plan.options, plan.dataset, plan.params
    tasks = {
        task: _task_result(plan.methods[task], found, options)
        for task, found in fold_results.items()
        if found
    }
    if not tasks:
        who = f"of the cohort {options.cohort} " if options.cohort else ""
        raise InvalidError(
            f"the {plan.protocol} protocol found no case for {', '.join(fold_results)}: "
            f"a case needs a backer or group {who}with a history, who then backs another open project"
        )
    used = {name for task in tasks for name in plan.methods[task]}
    notes = [f"Left out {name}: {reason}." for name, reason in plan.skipped.items()]
    notes += [f"The task {task} had no case." for task in fold_results if task not in tasks]
    notes += [f"{name} had no case." for name in options.methods if name not in {*used, "all"}]
    data = {
        "projects": len(dataset.projects),
        "backers": dataset.backer_count,
        "groups": len(dataset.members),
        "pledges": len(dataset.pledges),
    }
    return Evaluation(plan.protocol, labels, options, params.seed, params.damping, data, tasks, notes)
