"""The test cases of each task: a query, its eligible items, and the held-out relevant ones."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice, repeat
from operator import methodcaller
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from app.data.candidates import Candidates
from app.data.dataset import Dataset, Edges
from app.data.history import GroupQuery, History
from app.data.replay import Replay, VisitKind
from app.data.selection import Exclusions
from app.data.splits import Case, Split, group_query_of, history_of
from app.evaluation.baselines.methods import ALL_TASKS, Task
from app.evaluation.options import Cohort, Options
from app.evaluation.splits import Fold
from app.models.crowdrec.groups import co_backer_groups
from app.models.scorer import Scorer
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Mask, Offsets, Rows

OCCASIONAL = (2, 10)  # the projects of an occasional backer; an experienced one has more
AUDIENCE_COST = 10  # ranking all backers is far slower than ranking all projects, so it gets fewer cases
VISIT_TASKS: dict[VisitKind, Task] = {"first": "first-visits", "returning": "backers", "next": "next-pledges"}
TIMED_TASKS: tuple[Task, ...] = ("first-visits", "next-pledges")


class EvalCase(NamedTuple):
    """Its items are candidate indices, or backer rows for the audience task."""

    subject: int  # the backer, group or project; one subject's cases are not independent
    history: float  # the subject's earlier projects, or for a project its earlier backers
    score: Callable[[Scorer], Floats | None]
    eligible: Mask
    relevant: Rows
    ages: Doubles  # of the campaign of each relevant item; infinite with no launch time
    candidates: Candidates  # at the moment of the case


def cohort_of(dataset: Dataset, cohort: Cohort | None) -> Mask:
    """Which backers are in the cohort, judged by the dataset's histories; shape (backers,)."""
    if cohort is None:
        return np.ones(dataset.backer_count, np.bool_)
    frequency, profile = cohort.split("-")
    lengths, (low, high) = np.diff(dataset.backed.indptr), OCCASIONAL
    fits = (low <= lengths) & (lengths <= high) if frequency == "occasional" else lengths > high
    return np.asarray(fits & (dataset.backer_social == (profile == "linked")))


def _ages(candidates: Candidates, indices: Rows) -> Doubles:
    return candidates.now - candidates.projects.opens[candidates.project_rows[indices]]


def _project_case(candidates: Candidates, case: Case, history: float, score: methodcaller) -> EvalCase:
    ages = _ages(candidates, case.relevant)
    return EvalCase(case.row, history, score, case.eligible, case.relevant, ages, candidates)


def _backer_case(candidates: Candidates, case: Case, history: History) -> EvalCase:
    return _project_case(candidates, case, len(history.project_rows), methodcaller("backer", history))


def _visit_numbers(split: Split, replay: Replay) -> Offsets:
    return replay.order[replay.start_times[replay.order] >= split.candidates.now]


def visit_counts(fold: Fold) -> dict[Task, int]:
    """How many of the fold's visits are of each kind, whether they give a case or not."""
    split, replay = fold
    if replay is None:
        return {}
    numbers = _visit_numbers(split, replay)
    return {task: int(replay.of_kind(kind)[numbers].sum()) for kind, task in VISIT_TASKS.items()}


def _visits(
    split: Split, replay: Replay, tasks: Collection[Task], cohort: Mask, most: int, random: Generator
) -> Iterator[tuple[Task, EvalCase]]:
    """All kinds in one pass, as the cases of one visit share its candidates."""
    numbers = _visit_numbers(split, replay)
    shuffled = random.permutation(numbers[cohort[replay.backer_rows[numbers]]])
    picked = {
        kind: set(shuffled[replay.of_kind(kind)[shuffled]][: most if task in tasks else 0].tolist())
        for kind, task in VISIT_TASKS.items()
    }
    wanted = numbers[np.isin(numbers, list(set().union(*picked.values())))]
    for kind, visit, history, candidates, eligible, relevant in replay.cases(split, wanted.tolist(), random):
        if visit in picked[kind]:
            yield (
                VISIT_TASKS[kind],
                _backer_case(candidates, Case(history.backer_row, eligible, relevant), history),
            )


def _backers(fold: Fold, cohort: Mask, options: Options, random: Generator) -> Iterator[EvalCase]:
    for case in (split := fold.split).backer_cases(random):
        if cohort[case.row]:
            yield _backer_case(split.candidates, case, history_of(split.past, case.row))


def _groups(fold: Fold, cohort: Mask, options: Options, random: Generator) -> Iterator[EvalCase]:
    for case in (split := fold.split).group_cases(random):
        if cohort[split.past.members.row(case.row)].all():
            query = group_query_of(split.past, case.row)
            yield _project_case(split.candidates, case, len(query.project_rows), methodcaller("group", query))


def _at_first_pledge(fold: Fold, groups: list[Rows], most: int) -> Iterator[tuple[Rows, Candidates]]:
    """In a replay, a group is asked for just before a member's first pledge of the day."""
    split, replay = fold
    if replay is None:
        return zip(groups, repeat(split.candidates))
    pledges, firsts = split.future.pledges, np.full(split.past.backer_count + 1, np.inf)
    np.minimum.at(firsts, pledges.backer_row, pledges.time)  # the last entry takes the groups' own choices
    groups = sorted(groups[:most], key=lambda rows: firsts[rows].min())
    return zip(groups, replay.candidates_before(split, (firsts[rows].min() for rows in groups)), strict=True)


def _co_backers(fold: Fold, cohort: Mask, options: Options, random: Generator) -> Iterator[EvalCase]:
    """Groups come from the past alone: members matched on held-out pledges would predict each other's."""
    past, future, selector, size = fold.split.past, fold.split.future, fold.split.selector, options.group_size
    groups = co_backer_groups(past, least=size, most=size, seed=int(random.integers(2**31)), among=cohort)
    no_rows, is_active = np.empty(0, np.int32), np.diff(future.backed.indptr) > 0
    active = [rows for row in random.permutation(len(groups)) if is_active[rows := groups.row(row)].any()]
    for members, candidates in _at_first_pledge(fold, active, options.max_cases):
        rows = members.tolist()
        later = selector.index_of[np.concatenate([future.backed.row(row)[0] for row in rows])]
        histories = [history_of(past, row) for row in rows]
        theirs = [(one.project_rows, int(past.backer_creator[one.backer_row])) for one in histories]
        eligible = selector.eligible_for_group(candidates.now, no_rows, Exclusions.of(theirs), "any")
        counts = np.bincount(later[later >= 0], minlength=len(eligible))
        relevant = np.flatnonzero(eligible & (counts >= options.quorum)).astype(np.int32)
        if len(relevant):
            score = methodcaller("group", GroupQuery(histories, no_rows, np.empty(0)))
            length = sum(len(history.project_rows) for history in histories) / size
            yield _project_case(candidates, Case(rows[0], eligible, relevant), length, score)


def _by_project(backed: Edges, projects: int) -> Edges:
    return Edges.of(backed.project_rows, backed.owner_rows(), backed.times, projects)


def _audiences(fold: Fold, cohort: Mask, options: Options, random: Generator) -> Iterator[EvalCase]:
    past, candidates, future = fold.split.past, fold.split.candidates, fold.split.future
    before, after = (_by_project(data.backed, len(past.projects)) for data in (past, future))
    known = cohort & (np.diff(past.backed.indptr) > 0)
    is_backed = np.diff(after.indptr)[candidates.project_rows] > 0
    for index in random.permutation(np.flatnonzero(is_backed & candidates.is_open)).tolist():
        row = int(candidates.project_rows[index])
        earlier, later, creator = before.row(row)[0], after.row(row)[0], past.projects.creator[row]
        eligible = known & ((past.backer_creator != creator) | (creator == UNKNOWN))
        eligible[earlier] = False
        relevant = later[eligible[later]]
        if len(relevant):
            ages = _ages(candidates, np.full(len(relevant), index, np.int32))
            yield EvalCase(
                row, len(earlier), methodcaller("audience", index), eligible, relevant, ages, candidates
            )


def _with_sampled_negatives(case: EvalCase, count: int, random: Generator) -> EvalCase:
    others = np.setdiff1d(np.flatnonzero(case.eligible), case.relevant, assume_unique=True)
    eligible = np.zeros_like(case.eligible)
    eligible[random.choice(others, min(count, len(others)), replace=False)] = True
    eligible[case.relevant] = True
    return case._replace(eligible=eligible)


CASE_BUILDERS = {"backers": _backers, "audience": _audiences, "groups": _groups, "co-backers": _co_backers}


def _sampled(
    fold: Fold, tasks: Collection[Task], options: Options, seed: Sequence[int]
) -> Iterator[tuple[Task, EvalCase]]:
    (split, replay), most = fold, options.max_cases
    cohort = cohort_of(split.past, options.cohort)
    if replay:
        yield from _visits(split, replay, tasks, cohort, most, np.random.default_rng(seed))
    for task in tasks:
        if not (replay and task in VISIT_TASKS.values()):
            cases = CASE_BUILDERS[task](
                fold, cohort, options, np.random.default_rng([*seed, ALL_TASKS.index(task)])
            )
            yield from zip(
                repeat(task), islice(cases, -(-most // AUDIENCE_COST) if task == "audience" else most)
            )


def cases_of(
    fold: Fold, tasks: Collection[Task], options: Options, seed: Sequence[int]
) -> Iterator[tuple[Task, EvalCase]]:
    """A random sample of each task's cases, or all of them if they are few."""
    random = np.random.default_rng([*seed, len(ALL_TASKS)])
    for task, case in _sampled(fold, tasks, options, seed):
        yield task, _with_sampled_negatives(case, options.negatives, random) if options.negatives else case


def popularity_of(split: Split, task: Task, case: EvalCase) -> Doubles:
    """For each item: a project's backers, or a backer's projects."""
    if task == "audience":
        return np.diff(split.past.backed.indptr).astype(np.float64)
    return case.candidates.backers
