"""The test cases of each task: a query, its eligible items, and the held-out relevant ones."""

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
AUDIENCE_COST = 10  # ranking all backers is far slower than ranking all projects, so it gets fewer cases


class EvalCase(NamedTuple):
    """Its items are candidate indices, or backer rows for the audience task."""

    subject: int  # the backer, group or project; one subject's cases are not independent
    history: float  # the subject's earlier projects, or for a project its earlier backers
    score: Callable[[Scorer], Floats | None]
    eligible: Mask
    relevant: Rows
    ages: Doubles  # of the campaign of each relevant item; infinite with no launch time


def cohort_of(dataset: Dataset, cohort: Cohort | None) -> Mask:
    """Which backers are in the cohort, judged by the dataset's histories; shape (backers,)."""
    if cohort is None:
        return np.ones(dataset.backer_count, np.bool_)
    frequency, profile = cohort.split("-")
    lengths, (low, high) = np.diff(dataset.backed.indptr), OCCASIONAL
    fits = (low <= lengths) & (lengths <= high) if frequency == "occasional" else lengths > high
    return np.asarray(fits & (dataset.backer_social == (profile == "linked")))


def _ages(split: Split, indices: Rows) -> Doubles:
    return split.candidates.now - split.candidates.projects.opens[split.candidates.project_rows[indices]]


def _project_case(split: Split, case: Case, history: float, score: methodcaller) -> EvalCase:
    return EvalCase(case.row, history, score, case.eligible, case.relevant, _ages(split, case.relevant))


def _backers(split: Split, cohort: Mask, options: Options, random: Generator) -> Iterator[EvalCase]:
    for case in split.backer_cases(random):
        if cohort[case.row]:
            history = history_of(split.past, case.row)
            yield _project_case(split, case, len(history.project_rows), methodcaller("backer", history))


def _groups(split: Split, cohort: Mask, options: Options, random: Generator) -> Iterator[EvalCase]:
    for case in split.group_cases(random):
        if cohort[split.past.members.row(case.row)].all():
            query = group_query_of(split.past, case.row)
            yield _project_case(split, case, len(query.project_rows), methodcaller("group", query))


def _co_backers(split: Split, cohort: Mask, options: Options, random: Generator) -> Iterator[EvalCase]:
    """Groups come from the past alone: members matched on held-out pledges would predict each other's."""
    past, selector, size = split.past, split.selector, options.group_size
    groups = co_backer_groups(past, least=size, most=size, seed=int(random.integers(2**31)), among=cohort)
    no_rows = np.empty(0, np.int32)
    for group_row in random.permutation(len(groups)):
        rows = groups.row(group_row).tolist()
        later = selector.index_of[np.concatenate([split.future.backed.row(row)[0] for row in rows])]
        if not len(later):
            continue
        histories = [history_of(past, row) for row in rows]
        members = [(one.project_rows, int(past.backer_creator[one.backer_row])) for one in histories]
        eligible = selector.eligible_for_group(split.candidates.now, no_rows, Exclusions.of(members), "any")
        counts = np.bincount(later[later >= 0], minlength=len(eligible))
        relevant = np.flatnonzero(eligible & (counts >= options.quorum)).astype(np.int32)
        if len(relevant):
            score = methodcaller("group", GroupQuery(histories, no_rows, np.empty(0)))
            length = sum(len(history.project_rows) for history in histories) / size
            yield _project_case(split, Case(rows[0], eligible, relevant), length, score)


def _by_project(backed: Edges, projects: int) -> Edges:
    return Edges.of(backed.project_rows, backed.owner_rows(), backed.times, projects)


def _audiences(split: Split, cohort: Mask, options: Options, random: Generator) -> Iterator[EvalCase]:
    past, candidates = split.past, split.candidates
    before, after = (_by_project(data.backed, len(past.projects)) for data in (past, split.future))
    known = cohort & (np.diff(past.backed.indptr) > 0)
    for index in random.permutation(np.flatnonzero(np.diff(after.indptr)[candidates.project_rows])).tolist():
        row = int(candidates.project_rows[index])
        earlier, later, creator = before.row(row)[0], after.row(row)[0], past.projects.creator[row]
        eligible = known & ((past.backer_creator != creator) | (creator == UNKNOWN))
        eligible[earlier] = False
        relevant = later[eligible[later]]
        if len(relevant):
            ages = _ages(split, np.full(len(relevant), index, np.int32))
            yield EvalCase(row, len(earlier), methodcaller("audience", index), eligible, relevant, ages)


def _with_sampled_negatives(case: EvalCase, count: int, random: Generator) -> EvalCase:
    others = np.setdiff1d(np.flatnonzero(case.eligible), case.relevant, assume_unique=True)
    eligible = np.zeros_like(case.eligible)
    eligible[random.choice(others, min(count, len(others)), replace=False)] = True
    eligible[case.relevant] = True
    return case._replace(eligible=eligible)


CASE_BUILDERS = {"backers": _backers, "audience": _audiences, "groups": _groups, "co-backers": _co_backers}


def cases_of(split: Split, task: Task, options: Options, random: Generator) -> Iterator[EvalCase]:
    """A random sample of the task's cases, or all of them if they are few."""
    count = -(-options.max_cases // AUDIENCE_COST) if task == "audience" else options.max_cases
    cohort = cohort_of(split.past, options.cohort)
    for case in islice(CASE_BUILDERS[task](split, cohort, options, random), count):
        yield _with_sampled_negatives(case, options.negatives, random) if options.negatives else case


def popularity_of(split: Split, task: Task) -> Doubles:
    """For each item: a project's backers, or a backer's projects."""
    if task == "audience":
        return np.diff(split.past.backed.indptr).astype(np.float64)
    return split.candidates.backers
