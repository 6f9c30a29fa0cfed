"""What each task asks of a split: who calls, what they may be shown, and what they went on to choose."""

from collections.abc import Callable, Iterator
from itertools import islice
from operator import methodcaller
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from app.data.dataset import Dataset, Edges
from app.data.history import GroupQuery
from app.data.selection import Exclusions
from app.data.splits import Case, Split, group_query_of, history_of
from app.evaluation.baselines.methods import Task
from app.evaluation.options import Cohort, Options
from app.models.crowdrec.groups import co_backer_groups
from app.models.scorer import Scorer
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Mask, Rows

OCCASIONAL = (2, 10)  # the projects of an occasional backer; an experienced one has more
AUDIENCE_COST = 10  # ranking all backers is far slower than ranking all projects, so fewer cases are asked


class TestCase(NamedTuple):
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
    lengths, (least, most) = np.diff(dataset.backed.indptr), OCCASIONAL
    fits = (least <= lengths) & (lengths <= most) if frequency == "occasional" else lengths > most
    return np.asarray(fits & (dataset.backer_social == (profile == "linked")))


def _ages(split: Split, indices: Rows) -> Doubles:
    return split.candidates.now - split.candidates.projects.opens[split.candidates.project_rows[indices]]


def _about_projects(split: Split, case: Case, history: float, ask: methodcaller) -> TestCase:
    return TestCase(case.row, history, ask, case.eligible, case.wanted, _ages(split, case.wanted))


def _backers(split: Split, cohort: Mask, options: Options, random: Generator) -> Iterator[TestCase]:
    for case in split.backer_cases(random):
        if cohort[case.row]:
            history = history_of(split.past, case.row)
            yield _about_projects(split, case, len(history.project_rows), methodcaller("backer", history))


def _groups(split: Split, cohort: Mask, options: Options, random: Generator) -> Iterator[TestCase]:
    for case in split.group_cases(random):
        if cohort[split.past.members.row(case.row)].all():
            query = group_query_of(split.past, case.row)
            yield _about_projects(split, case, len(query.project_rows), methodcaller("group", query))


def _co_backers(split: Split, cohort: Mask, options: Options, random: Generator) -> Iterator[TestCase]:
    """Groups come from the past alone: members matched on hidden pledges would predict each other's."""
    past, selector, size = split.past, split.selector, options.group_size
    groups = co_backer_groups(past, least=size, most=size, seed=int(random.integers(2**31)), among=cohort)
    nothing = np.empty(0, np.int32)
    for group_row in random.permutation(len(groups)):
        rows = groups.row(group_row).tolist()
        later = selector.index_of[np.concatenate([split.future.backed.row(row)[0] for row in rows])]
        if not len(later):
            continue
        histories = [history_of(past, row) for row in rows]
        members = [
            (history.project_rows, int(past.backer_creator[history.backer_row])) for history in histories
        ]
        eligible = selector.eligible_for_group(split.candidates.now, nothing, Exclusions.of(members), "any")
        votes = np.bincount(later[later >= 0], minlength=len(eligible))
        wanted = np.flatnonzero(eligible & (votes >= options.quorum)).astype(np.int32)
        if len(wanted):
            ask = methodcaller("group", GroupQuery(histories, nothing, np.empty(0)))
            length = sum(len(history.project_rows) for history in histories) / size
            yield _about_projects(split, Case(rows[0], eligible, wanted), length, ask)


def _by_project(backed: Edges, projects: int) -> Edges:
    return Edges.of(backed.project_rows, backed.owner_rows(), backed.times, projects)


def _audiences(split: Split, cohort: Mask, options: Options, random: Generator) -> Iterator[TestCase]:
    past, candidates = split.past, split.candidates
    before, after = (_by_project(data.backed, len(past.projects)) for data in (past, split.future))
    known = cohort & (np.diff(past.backed.indptr) > 0)
    for index in random.permutation(np.flatnonzero(np.diff(after.indptr)[candidates.project_rows])).tolist():
        row = int(candidates.project_rows[index])
        earlier, later, creator = before.row(row)[0], after.row(row)[0], past.projects.creator[row]
        eligible = known & ((past.backer_creator != creator) | (creator == UNKNOWN))
        eligible[earlier] = False
        wanted = later[eligible[later]]
        if len(wanted):
            ages = _ages(split, np.full(len(wanted), index, np.int32))
            yield TestCase(row, len(earlier), methodcaller("audience", index), eligible, wanted, ages)


def _among_sampled(case: TestCase, count: int, random: Generator) -> TestCase:
    others = np.setdiff1d(np.flatnonzero(case.eligible), case.wanted, assume_unique=True)
    eligible = np.zeros_like(case.eligible)
    eligible[random.choice(others, min(count, len(others)), replace=False)] = True
    eligible[case.wanted] = True
    return case._replace(eligible=eligible)


CASE_BUILDERS = {"backers": _backers, "audience": _audiences, "groups": _groups, "co-backers": _co_backers}


def cases_of(split: Split, task: Task, options: Options, random: Generator) -> Iterator[TestCase]:
    """A random sample of the task's cases, or all of them if they are few."""
    most = -(-options.max_cases // AUDIENCE_COST) if task == "audience" else options.max_cases
    for case in islice(
        CASE_BUILDERS[task](split, cohort_of(split.past, options.cohort), options, random), most
    ):
        yield _among_sampled(case, options.negatives, random) if options.negatives else case


def popularity_of(split: Split, task: Task) -> Doubles:
    """For each item: a project's backers, or a backer's projects."""
    return (
        np.diff(split.past.backed.indptr).astype(np.float64)
        if task == "audience"
        else split.candidates.backers
    )
