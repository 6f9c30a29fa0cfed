"""One fold of an evaluation: the unit of work that a `Runner` parallelises."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from app.evaluation.baselines.fit_context import FitContext, served_scorers
from app.evaluation.baselines.methods import METHODS, Setting, Task
from app.evaluation.cases import EvalCase, cases_of, popularity_of, visit_counts
from app.evaluation.logged import LOGGED_TASKS
from app.evaluation.metrics import CaseMetrics
from app.evaluation.plan import Plan
from app.evaluation.splits import fold_of
from app.numerics.arrays import Doubles, Floats, Mask, Rows

CASE_STREAM = 0x9E3779B9  # keeps the random stream of cases independent of that of splits

Tuned = dict[Task, dict[str, Setting]]
"""For each task, its methods in order, with their settings."""


class FoldResult(NamedTuple):
    """The metrics of one task in one fold."""

    subjects: Rows  # (cases,)
    histories: Doubles  # (cases,)
    candidates: Doubles  # (cases,)
    metrics: Doubles  # (cases, methods, columns of `CaseMetrics.measure`)
    coverage: Doubles  # (methods,) the share of the eligible items that appear in some list


class FoldResults(NamedTuple):
    tasks: dict[Task, FoldResult]  # those that have a case
    logged: dict[Task, FoldResult]  # the cases that have a logged list, with that as the last method
    visits: dict[Task, int]


class _Collector:
    def __init__(self) -> None:
        self._cases: list[tuple[int, float, int]] = []
        self._values: list[Doubles] = []
        self._seen: Mask = np.empty(0, bool)  # the eligible items, then those of each method's lists

    def add(self, case: EvalCase, measured: list[tuple[list[float], Rows]]) -> None:
        if not self._cases:
            self._seen = np.zeros((len(measured) + 1, len(case.eligible)), bool)
        self._cases.append((case.subject, case.history, int(np.count_nonzero(case.eligible))))
        self._values.append(np.array([values for values, _ in measured]))
        self._seen[0] |= case.eligible
        for seen, (_, listed) in zip(self._seen[1:], measured, strict=True):
            seen[listed] = True

    def result(self) -> FoldResult:
        (subjects, histories, candidates), counts = np.array(self._cases, float).T, self._seen.sum(axis=1)
        return FoldResult(
            subjects.astype(np.int32), histories, candidates, np.array(self._values), counts[1:] / counts[0]
        )


def rank(
    plan: Plan, context: FitContext, task: Task, case: EvalCase, name: str, setting: Setting
) -> tuple[Floats | None, float, Floats | None]:
    """A method's scores, their floor, and the scores that complete its list.

    In a replay a served model is completed as the API does it, and a peer by trending.
    """
    method, fallback = METHODS[name], None
    if plan.protocol == "replay" and task != "audience":
        fallback = (
            context.live(_trending) if method.is_peer else context.live(served_scorers).fallback(name).scores
        )
    scorer = method.scorer(context, setting)
    return case.score(scorer), scorer.floor, fallback


def _trending(context: FitContext) -> Floats:
    return context.candidates.psi.astype(np.float32)


def run_fold(plan: Plan, shard: tuple[int, Tuned]) -> FoldResults:
    """Nothing is fitted until a case needs it."""
    number, tuned = shard
    fold = fold_of(plan.dataset, plan.protocol, number, plan.params)
    context = FitContext(fold.split.past, fold.split.candidates, plan.params)
    every, logged = defaultdict[Task, _Collector](_Collector), defaultdict[Task, _Collector](_Collector)
    for task, case in cases_of(fold, tuned, plan.options, [CASE_STREAM, plan.params.seed, abs(number)]):
        context = context.at(case.candidates)
        metrics = CaseMetrics(case, popularity_of(fold.split, task, case), plan.options)
        measured = [metrics.measure(*rank(plan, context, task, case, *one)) for one in tuned[task].items()]
        if measured:
            every[task].add(case, measured)
        shown = (
            plan.logged.scores(case.subject, case.candidates)
            if plan.logged and task in LOGGED_TASKS
            else None
        )
        if shown is not None:
            logged[task].add(case, [*measured, metrics.measure(shown, -np.inf)])
    context.clear()
    tasks, with_logs = ({task: one.result() for task, one in found.items()} for found in (every, logged))
    return FoldResults(tasks, with_logs, visit_counts(fold))
