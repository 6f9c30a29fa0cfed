"""Choosing each baseline's settings for each task, on validation cases that are no test cases.

A replay has one set of validation days, before its first day. The other protocols split each fold's training
data again.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.evaluation.baselines.fit_context import FitContext
from app.evaluation.baselines.methods import METHODS, Setting, Task
from app.evaluation.cases import cases_of, popularity_of
from app.evaluation.folds import CASE_STREAM, Tuned, rank
from app.evaluation.metrics import CaseMetrics
from app.evaluation.plan import Plan
from app.evaluation.splits import fold_of, label_of, validation_days
from app.numerics.arrays import Doubles
from app.numerics.parallel import Progress, Runner

MAX_CASES = 1_000  # of each task in each fold

Gains = dict[tuple[Task, str], Doubles]
"""By task and method, the sum of NDCG for each of its settings."""


class Tuning(NamedTuple):
    by_fold: list[Tuned]
    days: list[str]  # of a replay's validation
    untuned: list[Task]  # these had no validation case in some fold


def _grids(plan: Plan) -> dict[Task, dict[str, list[Setting]]]:
    return {
        task: {name: METHODS[name].settings(plan.options.neighbours) for name in names}
        for task, names in plan.methods.items()
    }


def _open_choices(plan: Plan) -> dict[Task, dict[str, list[Setting]]]:
    choices = {
        task: {name: grid for name, grid in grids.items() if len(grid) > 1}
        for task, grids in _grids(plan).items()
    }
    return {task: grids for task, grids in choices.items() if grids}


def _validate(plan: Plan, number: int) -> Gains:
    fold = fold_of(plan.dataset, plan.protocol, number, plan.params)
    if plan.protocol != "replay":
        fold = fold_of(fold.split.past, plan.protocol, number, plan.params)
    context, choices = FitContext(fold.split.past, fold.split.candidates, plan.params), _open_choices(plan)
    options, gains = replace(plan.options, max_cases=min(plan.options.max_cases, MAX_CASES)), Gains()
    for task, case in cases_of(fold, choices, options, [CASE_STREAM + 1, plan.params.seed, abs(number)]):
        context, metrics = (
            context.at(case.candidates),
            CaseMetrics(case, popularity_of(fold.split, task, case), options),
        )
        for name, grid in choices[task].items():
            found = np.array([metrics.ndcg(*rank(plan, context, task, case, name, one)) for one in grid])
            gains[task, name] = gains.get((task, name), 0.0) + found
    context.clear()
    return gains


def _best(plan: Plan, gains: list[Gains]) -> Tuned:
    """The first setting wins a tie, and so stands where there was no case."""
    totals: defaultdict[tuple[Task, str], Doubles] = defaultdict(lambda: np.zeros(1))
    for key, sums in (item for part in gains for item in part.items()):
        totals[key] = totals[key] + sums
    return {
        task: {name: grid[int(totals[task, name].argmax())] for name, grid in grids.items()}
        for task, grids in _grids(plan).items()
    }


def tune(plan: Plan, runner: Runner, progress: Progress) -> Tuning:
    is_replay, choices, gains = plan.protocol == "replay", _open_choices(plan), []
    numbers = [] if not choices else validation_days(plan.dataset, plan.folds[0]) if is_replay else plan.folds
    progress("tuning the baselines", 0.0)
    for found in runner.map(_validate, plan, numbers):
        gains.append(found)
        progress("tuning the baselines", len(gains) / len(numbers))
    by_fold = [gains if is_replay else gains[at : at + 1] for at in range(len(plan.folds))]
    validated = [{task for part in parts for task, _ in part} for parts in by_fold]
    return Tuning(
        [_best(plan, parts) for parts in by_fold],
        [label_of("replay", day) for day in numbers if is_replay],
        [task for task in choices if not all(task in tasks for tasks in validated)],
    )
