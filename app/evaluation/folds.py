"""One fold of an evaluation: the unit of work that a `Runner` parallelises."""

from typing import NamedTuple

import numpy as np

from app.data.splits import Split
from app.evaluation.baselines.fit_context import FitContext
from app.evaluation.baselines.methods import ALL_TASKS, METHODS, Task
from app.evaluation.cases import cases_of, popularity_of
from app.evaluation.metrics import CaseMetrics
from app.evaluation.plan import Plan
from app.evaluation.splits import split_of
from app.numerics.arrays import Doubles, Rows

CASE_STREAM = 0x9E3779B9  # keeps the random stream of cases independent of that of splits


class FoldResult(NamedTuple):
    """The metrics of one task in one fold."""

    subjects: Rows  # (cases,)
    histories: Doubles  # (cases,)
    candidates: Doubles  # (cases,)
    metrics: Doubles  # (cases, methods, columns of `CaseMetrics.measure`)
    coverage: Doubles  # (methods,) the share of the eligible items that appear in some list


def _fold_result(plan: Plan, fold: int, task: Task, split: Split, context: FitContext) -> FoldResult | None:
    random = np.random.default_rng([CASE_STREAM, plan.params.seed, abs(fold), ALL_TASKS.index(task)])
    popularity, names = popularity_of(split, task), plan.methods[task]
    eligible, shown = np.zeros(len(popularity), bool), np.zeros((len(names), len(popularity)), bool)
    case_info, values = [], []
    for case in cases_of(split, task, plan.options, random):
        metrics, row = CaseMetrics(case, popularity, plan.options), []
        for name, seen in zip(names, shown, strict=True):
            scorer = context.cached(METHODS[name].fit)
            measured, listed = metrics.measure(case.score(scorer), scorer.floor)
            row.append(measured)
            seen[listed] = True
        eligible |= case.eligible
        case_info.append((case.subject, case.history, len(metrics.items)))
        values.append(np.array(row))
    if not case_info:
        return None
    subjects, histories, candidates = np.array(case_info, np.float64).T
    coverage = shown.sum(axis=1) / eligible.sum()
    return FoldResult(subjects.astype(np.int32), histories, candidates, np.array(values), coverage)


def run_fold(plan: Plan, fold: int) -> dict[Task, FoldResult]:
    """The tasks that have a case in this fold. Nothing is fitted until one has."""
    split = split_of(plan.dataset, plan.protocol, fold, plan.params)
    context = FitContext(split.past, split.candidates, plan.params, plan.options.neighbours)
    results = {task: _fold_result(plan, fold, task, split, context) for task in plan.methods}
    return {task: result for task, result in results.items() if result}
