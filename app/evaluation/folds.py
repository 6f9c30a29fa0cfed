"""One fold of an evaluation: a shard that any `Runner` can take."""

from typing import NamedTuple

import numpy as np

from app.data.splits import Split
from app.evaluation.baselines.fit_context import FitContext
from app.evaluation.baselines.methods import EVERY_TASK, METHODS, Task
from app.evaluation.cases import cases_of, popularity_of
from app.evaluation.metrics import CaseMetrics
from app.evaluation.plan import Plan
from app.evaluation.splits import split_of
from app.numerics.arrays import Doubles, Rows

CASE_STREAM = 0x9E3779B9  # keeps the draws of cases apart from those of splits


class FoldResult(NamedTuple):
    """The marks of one task in one fold."""

    subjects: Rows  # (cases,)
    histories: Doubles  # (cases,)
    candidates: Doubles  # (cases,)
    marks: Doubles  # (cases, methods, columns of `CaseMetrics.mark`)
    coverage: Doubles  # (methods,) the share of the items on offer that appear in some list


def _fold_result(plan: Plan, fold: int, task: Task, split: Split, context: FitContext) -> FoldResult | None:
    random = np.random.default_rng([CASE_STREAM, plan.params.seed, abs(fold), EVERY_TASK.index(task)])
    popularity, names = popularity_of(split, task), plan.methods[task]
    offered, shown = np.zeros(len(popularity), np.bool_), np.zeros((len(names), len(popularity)), np.bool_)
    facts, marks = [], []
    for case in cases_of(split, task, plan.options, random):
        metrics, row = CaseMetrics(case, popularity, plan.options), []
        for name, seen in zip(names, shown, strict=True):
            scorer = context.once(METHODS[name].fit)
            values, listed = metrics.mark(case.ask(scorer), scorer.floor)
            row.append(values)
            seen[listed] = True
        offered |= case.eligible
        facts.append((case.subject, case.history, len(metrics.items)))
        marks.append(np.array(row))
    if not facts:
        return None
    subjects, histories, candidates = np.array(facts, np.float64).T
    coverage = shown.sum(axis=1) / offered.sum()
    return FoldResult(subjects.astype(np.int32), histories, candidates, np.array(marks), coverage)


def run_fold(plan: Plan, fold: int) -> dict[Task, FoldResult]:
    """The tasks that have a case in this fold. Nothing is fitted until one has."""
    split = split_of(plan.dataset, plan.protocol, fold, plan.params)
    context = FitContext(split.past, split.candidates, plan.params, plan.options.neighbours)
    return {
        task: result for task in plan.methods if (result := _fold_result(plan, fold, task, split, context))
    }
