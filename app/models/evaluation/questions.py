"""What each task asks of a split: who calls, what they may be shown, and what they went on to choose."""

from collections.abc import Callable, Iterator
from itertools import islice
from operator import methodcaller
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from app.models.arrays import UNKNOWN, Doubles, Floats, Mask, Rows
from app.models.baselines.methods import Task
from app.models.crowdrec.groups import co_backer_groups
from app.models.dataset import Dataset, Edges
from app.models.evaluation.options import Cohort, Options
from app.models.replay import Case, Split, party_of, taste_of
from app.models.scoring import Party, Scorer
from app.models.selection import Callers

OCCASIONAL = (2, 10)  # the projects of an occasional backer; an experienced one has more
AUDIENCE_COST = 10  # ranking all backers is far slower than ranking all projects, so fewer cases are asked


class Question(NamedTuple):
    """Its items are the board's positions, or backer rows for the audience task."""

    subject: int  # who asks; one subject's cases are not independent
    history: float  # the subject's earlier projects, or for a project its earlier backers
    ask: Callable[[Scorer], Floats | None]
    eligible: Mask
    wanted: Rows
    ages: Doubles  # of the campaign of each wanted item; infinite with no launch time


def cohort_of(dataset: Dataset, cohort: Cohort | None) -> Mask:
    """The backers in it, by the history that the dataset holds; shape (backers,)."""
    if cohort is None:
        return np.ones(dataset.backer_count, np.bool_)
    frequency, profile = cohort.split("-")
    lengths, (least, most) = np.diff(dataset.backed.starts), OCCASIONAL
    fits = (least <= lengths) & (lengths <= most) if frequency == "occasional" else lengths > most
    return np.asarray(fits & (dataset.backer_social == (profile == "linked")))


def _ages(split: Split, positions: Rows) -> Doubles:
    return split.board.now - split.board.projects.opens[split.board.project_rows[positions]]


def _about_projects(split: Split, case: Case, history: float, ask: methodcaller) -> Question:
    return Question(case.row, history, ask, case.eligible, case.wanted, _ages(split, case.wanted))


def _backers(split: Split, cohort: Mask, options: Options, random: Generator) -> Iterator[Question]:
    for case in split.backer_cases(random):
        if cohort[case.row]:
            taste = taste_of(split.past, case.row)
            yield _about_projects(split, case, len(taste.project_rows), methodcaller("backer", taste))


def _groups(split: Split, cohort: Mask, options: Options, random: Generator) -> Iterator[Question]:
    for case in split.group_cases(random):
        if cohort[split.past.members.row(case.row)].all():
            party = party_of(split.past, case.row)
            yield _about_projects(split, case, len(party.project_rows), methodcaller("group", party))


def _co_backers(split: Split, cohort: Mask, options: Options, random: Generator) -> Iterator[Question]:
    """Groups come from the past alone: members matched on hidden pledges would predict each other's."""
    past, selector, size = split.past, split.selector, options.group_size
    groups = co_backer_groups(past, least=size, most=size, seed=int(random.integers(2**31)), among=cohort)
    nothing = np.empty(0, np.int32)
    for group_row in random.permutation(len(groups)):
        rows = groups.row(group_row).tolist()
        later = selector.position_of[np.concatenate([split.future.backed.row(row)[0] for row in rows])]
        if not len(later):
            continue
        tastes = [taste_of(past, row) for row in rows]
        members = [(taste.project_rows, int(past.backer_creator[taste.backer_row])) for taste in tastes]
        eligible = selector.eligible_for_group(split.board.now, nothing, Callers.of(members), "any")
        votes = np.bincount(later[later >= 0], minlength=len(eligible))
        wanted = np.flatnonzero(eligible & (votes >= options.quorum)).astype(np.int32)
        if len(wanted):
            ask = methodcaller("group", Party(tastes, nothing, np.empty(0)))
            history = sum(len(taste.project_rows) for taste in tastes) / size
            yield _about_projects(split, Case(rows[0], eligible, wanted), history, ask)


def _by_project(backed: Edges, projects: int) -> Edges:
    return Edges.of(backed.project_rows, backed.owner_rows(), backed.times, projects)


def _audiences(split: Split, cohort: Mask, options: Options, random: Generator) -> Iterator[Question]:
    past, board = split.past, split.board
    before, after = (_by_project(data.backed, len(past.projects)) for data in (past, split.future))
    known = cohort & (np.diff(past.backed.starts) > 0)
    for position in random.permutation(np.flatnonzero(np.diff(after.starts)[board.project_rows])).tolist():
        row = int(board.project_rows[position])
        earlier, later, creator = before.row(row)[0], after.row(row)[0], past.projects.creator[row]
        eligible = known & ((past.backer_creator != creator) | (creator == UNKNOWN))
        eligible[earlier] = False
        wanted = later[eligible[later]]
        if len(wanted):
            ages = _ages(split, np.full(len(wanted), position, np.int32))
            yield Question(row, len(earlier), methodcaller("audience", position), eligible, wanted, ages)


def _among_sampled(question: Question, count: int, random: Generator) -> Question:
    others = np.setdiff1d(np.flatnonzero(question.eligible), question.wanted, assume_unique=True)
    eligible = np.zeros_like(question.eligible)
    eligible[random.choice(others, min(count, len(others)), replace=False)] = True
    eligible[question.wanted] = True
    return question._replace(eligible=eligible)


ASKERS = {"backers": _backers, "audience": _audiences, "groups": _groups, "co-backers": _co_backers}


def questions_of(split: Split, task: Task, options: Options, random: Generator) -> Iterator[Question]:
    """A random sample of the task's cases, or all of them if they are few."""
    most = -(-options.max_cases // AUDIENCE_COST) if task == "audience" else options.max_cases
    for question in islice(ASKERS[task](split, cohort_of(split.past, options.cohort), options, random), most):
        yield _among_sampled(question, options.negatives, random) if options.negatives else question


def popularity_of(split: Split, task: Task) -> Doubles:
    """For each item: a project's backers, or a backer's projects."""
    return np.diff(split.past.backed.starts).astype(np.float64) if task == "audience" else split.board.backers
