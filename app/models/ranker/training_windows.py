"""Looking back: what backers and groups went on to choose, and the signals as they stood before."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Dataset, Edges
from app.data.history import History
from app.data.splits import Case, Split, group_query_of, history_of, open_rows, split_at, split_off
from app.data.status import StatusParams
from app.models.personalrank.walk import WalkSystem, sum_rows
from app.models.ranker.features import Features, each_feature, fit_features, pack
from app.models.ranker.weights import PEERS, TASTE
from app.numerics.arrays import DAY, UNKNOWN, Floats, Mask, Rows
from app.numerics.similarity_matrix import SimilarityMatrix

# Each look back costs a pass over the pledges, and each history a share of one, so large platforms take
# fewer of both. One day of theirs holds more cases than are needed.
MOST_LOOKS, LOOK_PLEDGES = 6, 2_000_000
LEAST_HISTORIES, HISTORY_PLEDGES = 512, 2_000_000_000
MOST_CELLS = 30_000_000  # cases x positions x signals
MOST_MEMBERS = 6  # who speak for a group in a lesson
ENOUGH_TIMED = 1_000
WALK_TOLERANCE = 2e-3  # a few per cent of error in a walk does not move its weight
HELD_OUT_OWNERS = 0.2  # with no times, the part of the owners who each give up one project in a look


@dataclass(frozen=True)
class TrainingWindow:
    """The cases of one look back."""

    cases: list[Case]
    shared: Floats  # (signals, positions) those that lead and those that end the weights, in that order
    personal: Floats  # (signals, cases, positions) those between
    known: Mask  # (cases,) False: nothing personal to say, so trending answers
    psi: Floats


def is_timed(dataset: Dataset) -> bool:
    times = dataset.pledges.time[~np.isnan(dataset.pledges.time)]
    return len(times) >= max(min(len(dataset.pledges) / 2, ENOUGH_TIMED), 1) and bool(np.ptp(times) > 0)


def _by_time(dataset: Dataset, now: float, params: StatusParams) -> Iterator[Split]:
    """The latest days that had pledges, newest first; shorter spans while the history is short."""
    pledges = dataset.pledges
    until = float(np.nextafter(now, np.inf))
    first = np.nanmin(pledges.time)
    while (latest := pledges.time.max(initial=-np.inf, where=pledges.time < until)) > first:
        cut = float(latest - min(DAY, max((latest - first) / 3, 3600.0)))
        rows = open_rows(dataset, cut)
        # With no launch time, only an earlier pledge shows that a project existed by then.
        if not (dated := dataset.projects.opens[rows] > -np.inf).all():
            rows = rows[dated | np.isin(rows, pledges.project_row[~(pledges.time >= cut)])]
        yield split_at(dataset, rows, cut, until, params)
        until = cut


def _held_out(
    edges: Edges, owner_rows: Rows, dataset: Dataset, is_open: Mask, random: np.random.Generator
) -> Mask:
    """The pledges that make one open project of some of the owners who have several."""
    lengths = np.diff(edges.indptr)
    owners = np.flatnonzero((lengths > 1) & (random.random(len(edges)) < HELD_OUT_OWNERS))
    picks = edges.project_rows[edges.indptr[owners] + random.integers(lengths[owners])]
    held = np.full(len(edges) + 1, UNKNOWN)  # the last is for pledges that have no owner of this kind
    held[owners] = np.where(is_open[picks], picks, UNKNOWN)
    return np.asarray(held[owner_rows] == dataset.pledges.project_row)


def _at_random(
    dataset: Dataset, candidates: Candidates, params: StatusParams, random: np.random.Generator
) -> Iterator[Split]:
    rows, pledges = candidates.project_rows[candidates.is_open], dataset.pledges
    is_open = np.zeros(len(dataset.projects), bool)
    is_open[rows] = True
    for _ in range(round(1 / HELD_OUT_OWNERS)):
        held = _held_out(dataset.backed, pledges.backer_row, dataset, is_open, random)
        held |= _held_out(dataset.chosen, pledges.group_row, dataset, is_open, random)
        yield split_off(dataset, rows, candidates.now, held, params)


class _Look:
    """The signals of one split, from its past alone. Walks are solved for the cases, with no table."""

    def __init__(self, split: Split, damping: float) -> None:
        self._past, self._board, self._damping = split.past, split.candidates, damping

    @cached_property
    def _features(self) -> Features:
        return Features(
            fit_features(self._past, self._board),
            SimilarityMatrix.zeros(),
            SimilarityMatrix.zeros(),
            self._board,
        )

    def _system(self, edges: Edges) -> WalkSystem:
        return WalkSystem.of(edges, len(self._past.projects), self._damping, WALK_TOLERANCE)

    @cached_property
    def _backer_system(self) -> WalkSystem:
        return self._system(self._past.backed)

    def _taste(self, histories: list[History]) -> tuple[Floats, Mask]:
        edges, locations = pack(histories)
        solved = sum_rows(self._backer_system, edges, self._board.project_rows)
        return each_feature(self._features.of_backers, len(self._board), len(TASTE), edges, locations, solved)

    def of_backers(self, cases: list[Case]) -> TrainingWindow:
        personal, known = self._taste([history_of(self._past, case.row) for case in cases])
        return TrainingWindow(
            cases, self._features.status, personal, known, self._board.psi.astype(np.float32)
        )

    def of_groups(self, cases: list[Case]) -> TrainingWindow:
        queries = [group_query_of(self._past, case.row) for case in cases]
        choices = [History(UNKNOWN, query.project_rows, query.times, UNKNOWN) for query in queries]
        voices = [query.members[:MOST_MEMBERS] for query in queries]
        values, spoke = self._taste([*choices, *(member for members in voices for member in members)])
        known, own = spoke[: len(cases)].copy(), values[:, : len(cases)]
        members, first = np.zeros_like(own), len(cases)
        for at, count in enumerate(map(len, voices)):
            if len(heard := first + np.flatnonzero(spoke[first : first + count])):
                members[:, at], known[at] = values[:, heard].mean(axis=1), True
            first += count

        features, (histories, locations) = self._features, pack(choices)
        solved = sum_rows(self._system(self._past.chosen), histories, self._board.project_rows)
        peers, linked = each_feature(
            features.of_groups, len(self._board), len(PEERS) - 1, histories, locations, solved
        )
        shared, personal = (
            np.vstack((features.status, features.chosen)),
            np.concatenate((members, own, peers)),
        )
        return TrainingWindow(cases, shared, personal, known | linked, self._board.psi.astype(np.float32))


def look_back(
    dataset: Dataset,
    candidates: Candidates,
    damping: float,
    params: StatusParams,
    random: np.random.Generator,
) -> Iterator[tuple[float, TrainingWindow | None, TrainingWindow | None]]:
    """For each look: the part of the work that is done, the backers' lesson and the groups'."""
    pledges = max(len(dataset.pledges), 1)
    looks = min(max(LOOK_PLEDGES // pledges, 1), MOST_LOOKS)
    histories = max(HISTORY_PLEDGES // pledges, LEAST_HISTORIES)
    splits = (
        _by_time(dataset, candidates.now, params)
        if is_timed(dataset)
        else _at_random(dataset, candidates, params, random)
    )
    for done, split in enumerate(islice(splits, looks), 1):
        look, cells = _Look(split, damping), MOST_CELLS // max(len(split.candidates) * len(TASTE), 1)
        backers = list(islice(split.backer_cases(random), min(cells, histories) // looks + 1))
        groups = list(islice(split.group_cases(random), min(cells, histories // MOST_MEMBERS) // looks + 1))
        yield (
            done / looks,
            look.of_backers(backers) if backers else None,
            look.of_groups(groups) if groups else None,
        )
