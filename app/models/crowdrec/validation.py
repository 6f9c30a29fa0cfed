"""The held-out choices that the topic model's settings are chosen on.

They are stored groups' choices, and where those are few, the pledges of co-backer groups too. With times,
the latest pledges are held out and replayed in windows, so that psi and the histories are nearly live.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from app.data.candidates import Candidates
from app.data.dataset import Dataset, Members
from app.data.history import GroupQuery, Histories
from app.data.splits import Split, group_query_of, history_of, split_at, split_off
from app.models.crowdrec.groups import co_backer_groups
from app.models.crowdrec.params import TopicParams
from app.numerics.arrays import UNKNOWN, Mask, Rows, inverse_index, offsets_of, owners_of, spans

HELD_SHARE = 0.2
WINDOWS = 12
LEAST_CASES, MOST_CASES = 100, 800
MOST_CANDIDATES = 8_192  # each trial scores them all for each case, so more are sampled
PLEDGES_PER_CASE = 80  # small data gets fewer cases, and so a quicker search


class Case(NamedTuple):
    query: GroupQuery
    rivals: Mask  # (candidates,) open, and neither wanted nor already backed or chosen
    wanted: Rows


class Validation(NamedTuple):
    training: Dataset
    windows: list[tuple[Candidates, list[Case]]]  # all have the same candidates, at their own moments
    stored_cases: int  # how many of the cases are stored groups' choices

    def cases(self) -> int:
        return sum(len(cases) for _, cases in self.windows)


def sample_of(dataset: Dataset, pledges: int, seed: int) -> Dataset:
    """About so many pledges: the whole histories of random backers, and of random stored groups' members."""
    if len(dataset.pledges) <= pledges:
        return dataset
    random, members, rows = np.random.default_rng(seed), dataset.members, dataset.pledges.backer_row
    # The lowest draws are kept. A member takes their groups' lowest, and a group its members' highest.
    groups, backers = random.random(len(members) + 1), random.random(dataset.backer_count + 1)
    owners = owners_of(members.indptr)
    backers[members.backer_rows], drawn = 1.0, groups[owners]
    np.minimum.at(backers, members.backer_rows, drawn)
    groups[owners] = 0.0
    np.maximum.at(groups, owners, backers[members.backer_rows])
    draws = np.where(rows >= 0, backers[rows], groups[dataset.pledges.group_row])
    last = np.partition(draws, pledges)[pledges]
    sample, kept = dataset.where(draws <= last), backers[members.backer_rows] <= last
    return replace(sample, members=Members(offsets_of(owners[kept], len(members)), members.backer_rows[kept]))


def _held_at_random(dataset: Dataset, most: int, random: Generator) -> Mask:
    """One choice of some stored groups, with their members' pledges to it; with few, some backings too."""
    chosen, pledges, count = dataset.chosen, dataset.pledges, len(dataset.projects)
    choosers = random.permutation(np.flatnonzero(np.diff(chosen.indptr)))
    groups = choosers[: min(2 * most, len(choosers) // 2)]
    picks = chosen.project_rows[random.integers(chosen.indptr[groups], chosen.indptr[groups + 1])]
    hidden = np.full(len(chosen) + 1, UNKNOWN)
    hidden[groups] = picks
    owners = np.repeat(np.arange(len(chosen), dtype=np.int32), np.diff(dataset.members.indptr))
    pairs = (dataset.members.backer_rows * np.int64(count) + hidden[owners])[hidden[owners] >= 0]
    # A member's pledge stays if another of their groups chose that project too, as it may be the earlier one.
    choices = chosen.project_rows[spans(chosen.indptr, owners)]
    voters = np.repeat(dataset.members.backer_rows, np.diff(chosen.indptr)[owners])
    every, repeats = np.unique(voters * np.int64(count) + choices, return_counts=True)
    pairs = np.setdiff1d(pairs, every[repeats > 1])
    if len(groups) < LEAST_CASES:
        backings = dataset.backed.owner_rows() * np.int64(count) + dataset.backed.project_rows
        pairs = np.append(pairs, backings[random.random(len(backings)) < HELD_SHARE])
    by_members = np.isin(pledges.backer_row * np.int64(count) + pledges.project_row, pairs)
    return np.asarray(by_members | (hidden[pledges.group_row] == pledges.project_row))


def _some(project_rows: Rows, random: Generator) -> Rows:
    if len(project_rows) > MOST_CANDIDATES:
        project_rows = np.sort(random.choice(project_rows, MOST_CANDIDATES, replace=False))
    return project_rows


def _splits(dataset: Dataset, candidates: Candidates, most: int, random: Generator) -> list[Split]:
    times, projects = dataset.pledges.time, dataset.projects
    times = times[times <= candidates.now]
    if 2 * len(times) > len(dataset.pledges):
        moments = np.unique(np.quantile(times, np.linspace(1 - HELD_SHARE, 1, WINDOWS + 1))).tolist()
        if len(moments) > WINDOWS // 2:
            is_open = (projects.opens <= moments[-1]) & (projects.closes > moments[0])
            rows = _some(np.flatnonzero(is_open).astype(np.int32), random)
            return [split_at(dataset, rows, *window, candidates.params) for window in pairwise(moments)]
    held, rows = _held_at_random(dataset, most, random), _some(candidates.project_rows, random)
    return [split_off(dataset, rows, candidates.now, held, candidates.params)]


def _case(split: Split, query: GroupQuery, later_rows: Rows, index_of: Rows) -> Iterator[Case]:
    rivals = np.append(split.candidates.is_open, False)  # the last entry is for other projects
    for known in (query.project_rows, *(member.project_rows for member in query.members)):
        rivals[index_of[known]] = False
    wanted = np.unique(index_of[later_rows][rivals[index_of[later_rows]]])
    if len(wanted) and len(query.members):
        rivals[wanted] = False
        yield Case(query._replace(members=Histories.of(query.members)), rivals[:-1], wanted)


def _stored_cases(split: Split, index_of: Rows, random: Generator) -> Iterator[Case]:
    later = split.future.chosen
    for row in random.permutation(np.flatnonzero(np.diff(later.indptr))).tolist():
        yield from _case(split, group_query_of(split.past, row), later.row(row)[0], index_of)


def _co_backer_cases(split: Split, params: TopicParams, index_of: Rows, random: Generator) -> Iterator[Case]:
    size = params.group_size
    groups = co_backer_groups(split.past, least=min(2, size), most=size, seed=params.seed)
    later, owners = split.future.backed, owners_of(groups.indptr)
    for group in random.permutation(np.unique(owners[np.diff(later.indptr)[groups.backer_rows] > 0])):
        rows = groups.row(group).tolist()
        query = GroupQuery([history_of(split.past, row) for row in rows], index_of[:0], np.empty(0))
        yield from _case(split, query, np.concatenate([later.row(row)[0] for row in rows]), index_of)


def validation_of(dataset: Dataset, candidates: Candidates, params: TopicParams) -> Validation | None:
    """None when there are too few cases to choose by."""
    most, random = (
        min(len(dataset.pledges) // PLEDGES_PER_CASE, MOST_CASES),
        np.random.default_rng(params.seed),
    )
    if most < LEAST_CASES:
        return None
    splits = _splits(dataset, candidates, most, random)
    index_of, each = (
        inverse_index(len(dataset.projects), splits[0].candidates.project_rows),
        -(-most // len(splits)),
    )
    found = [list(islice(_stored_cases(split, index_of, random), each)) for split in splits]
    stored = sum(map(len, found))
    if stored < LEAST_CASES:
        found = [
            list(islice(chain(cases, _co_backer_cases(split, params, index_of, random)), each))
            for split, cases in zip(splits, found, strict=True)
        ]
    windows = [(split.candidates, cases) for split, cases in zip(splits, found, strict=True) if cases]
    validation = Validation(splits[0].past, windows, stored)
    return validation if validation.cases() >= LEAST_CASES else None
