"""One fold of an evaluation: a shard that any `Runner` can take."""

from typing import NamedTuple

import numpy as np

from app.models.arrays import Doubles, Rows
from app.models.baselines.lesson import Lesson
from app.models.baselines.methods import EVERY_TASK, METHODS, Task
from app.models.evaluation.marking import Marker
from app.models.evaluation.plan import Plan
from app.models.evaluation.protocols import split_of
from app.models.evaluation.questions import popularity_of, questions_of
from app.models.replay import Split

QUESTION_STREAM = 0x9E3779B9  # keeps the draws of cases apart from those of splits


class Sheet(NamedTuple):
    """The marks of one task in one fold."""

    subjects: Rows  # (cases,)
    histories: Doubles  # (cases,)
    candidates: Doubles  # (cases,)
    marks: Doubles  # (cases, methods, columns of `Marker.mark`)
    coverage: Doubles  # (methods,) the share of the items on offer that appear in some list


def _sheet(plan: Plan, fold: int, task: Task, split: Split, lesson: Lesson) -> Sheet | None:
    random = np.random.default_rng([QUESTION_STREAM, plan.params.seed, abs(fold), EVERY_TASK.index(task)])
    popularity, names = popularity_of(split, task), plan.methods[task]
    offered, shown = np.zeros(len(popularity), np.bool_), np.zeros((len(names), len(popularity)), np.bool_)
    facts, marks = [], []
    for question in questions_of(split, task, plan.options, random):
        marker, row = Marker(question, popularity, plan.options), []
        for name, seen in zip(names, shown, strict=True):
            scorer = lesson.once(METHODS[name].fit)
            values, listed = marker.mark(question.ask(scorer), scorer.floor)
            row.append(values)
            seen[listed] = True
        offered |= question.eligible
        facts.append((question.subject, question.history, len(marker.items)))
        marks.append(np.array(row))
    if not facts:
        return None
    subjects, histories, candidates = np.array(facts, np.float64).T
    coverage = shown.sum(axis=1) / offered.sum()
    return Sheet(subjects.astype(np.int32), histories, candidates, np.array(marks), coverage)


def run_fold(plan: Plan, fold: int) -> dict[Task, Sheet]:
    """The tasks that have a case in this fold. Nothing is fitted until one has."""
    split = split_of(plan.dataset, plan.protocol, fold, plan.params)
    lesson = Lesson(split.past, split.board, plan.params, plan.options.neighbours)
    return {task: sheet for task in plan.methods if (sheet := _sheet(plan, fold, task, split, lesson))}
