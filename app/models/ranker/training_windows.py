"""Looking back over windows of recent history, for what people chose and the features that they saw.

In each window the fitted features are as of its start, as if a refit had just run. All else is live.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Dataset, Edges
from app.data.history import Histories, History
from app.data.replay import Replay, VisitCase, VisitKind
from app.data.splits import Split, history_of, split_off
from app.data.status import TRENDING_HALF_LIVES
from app.models.personalrank.walk import WalkSystem, sum_rows
from app.models.ranker.browsing_features import BROWSING_FEATURES, OWN, own_features
from app.models.ranker.examples import Examples
from app.models.ranker.feature import Audience
from app.models.ranker.fitted import Features, Metadata, fit_features, history_features
from app.numerics.arrays import UNKNOWN, Doubles, Mask, Rows
from app.numerics.intrinsics import BLOCK
from app.numerics.parallel import Progress
from app.numerics.similarity_matrix import SimilarityMatrix

# Each window costs a pass over the pledges, and each history a share of one, so large platforms take fewer.
MOST_WINDOWS, WINDOW_PLEDGES = 8, 2_000_000
MOST_CASES, LEAST_CASES, CASE_PLEDGES, CASE_CANDIDATES = (
    1_200,
    400,
    1_000_000_000,
    3_000_000,
)  # for each audience
MOST_VISITS, REPLAYED_SHARE = 5_000, 0.6  # the earlier visits are only the first window's past
HELD_ENTRIES = 1 << 22  # cases times projects: each case has its own status, and a walk to every candidate
ENOUGH_TIMED = 1_000
WALK_TOLERANCE = 2e-3  # a few per cent of error in a walk does not move its weight
HELD_OUT_OWNERS = 0.2  # with no times, the part of the owners who each give up one project in a window
COLD_SHARE = 0.2  # and of the open projects, which give up all their pledges

_AUDIENCE_OF: dict[VisitKind, Audience] = {
    "first": "first_visits",
    "returning": "backers",
    "next": "next_pledges",
}


def is_timed(dataset: Dataset) -> bool:
    times = dataset.pledges.time[~np.isnan(dataset.pledges.time)]
    return len(times) >= max(min(len(dataset.pledges) / 2, ENOUGH_TIMED), 1) and bool(np.ptp(times) > 0)


def walk_system(split: Split, edges: Edges, damping: float) -> WalkSystem:
    return WalkSystem.of(edges, len(split.past.projects), damping, WALK_TOLERANCE)


def solve_walks(split: Split, system: WalkSystem, histories: Sequence[History]) -> SimilarityMatrix:
    """A row for each history."""
    sums = sum_rows(system, Histories.of(histories), rows := split.candidates.project_rows)
    return SimilarityMatrix(sums, np.zeros((0, len(rows)), np.int32), len(rows))


class Window:
    """The features as fitted to a split's past. Walks are solved for the cases' histories, with no matrix."""

    def __init__(self, split: Split, damping: float, random: np.random.Generator) -> None:
        self.split, self._system, self._random = split, walk_system(split, split.past.backed, damping), random
        self._fitted = fit_features(split.past, split.candidates)
        self._metadata = Metadata(self._fitted, split.candidates)
        self._state: tuple[Features, Doubles] | None = None

    def walks(self, histories: Sequence[History]) -> SimilarityMatrix:
        return solve_walks(self.split, self._system, histories) if histories else SimilarityMatrix.zeros()

    def features(self, candidates: Candidates) -> tuple[Features, Doubles]:
        """With psi at each half-life. Cases at one moment share them."""
        if self._state is None or self._state[0].candidates is not candidates:
            self._state = (
                Features(self._fitted, candidates, self._metadata),
                candidates.psi_for(TRENDING_HALF_LIVES),
            )
        return self._state

    def add_backers(self, cases: list[VisitCase], examples: dict[Audience, Examples]) -> None:
        index_of, count = self.split.candidates.index_of, len(self.split.candidates)
        browsed = [case.history.browsing and own_features(case.history, index_of, count) for case in cases]
        histories = []  # in the order in which they are scored below
        for case, own in zip(cases, browsed, strict=True):
            histories += [case.history] * (case.kind != "first") + ([own[2]] if own else [])
        walks, numbers = self.walks(histories), iter(np.arange(len(histories), dtype=np.int32)[:, None])
        for case, own in zip(cases, browsed, strict=True):
            (features, psi), audience = self.features(case.candidates), examples[_AUDIENCE_OF[case.kind]]
            values, known = np.zeros((len(audience.learned), count), np.float32), True
            values[: len(features.of_campaigns)] = features.of_campaigns
            if case.kind != "first":
                personal, known = history_features(
                    features.over_backers(walks), case.history, None, next(numbers)
                )
                values[len(features.of_campaigns) :][: len(personal)] = personal
            if own:
                indices, of_opened, opened = own
                browsing, known = values[-len(BROWSING_FEATURES) :], True
                browsing[:OWN, indices] = of_opened.T
                browsing[OWN:] = history_features(features.over_viewers(walks), opened, None, next(numbers))[
                    0
                ]
            theirs = case.history.backer_row, values, known, psi, case.eligible, case.relevant
            audience.add(*theirs, self._random)


def _by_time(
    dataset: Dataset, candidates: Candidates, windows: int, most: int, random: np.random.Generator
) -> Iterator[tuple[Split, Iterable[VisitCase]]]:
    """Windows of equally many visits, so that they suit a platform of any speed."""
    replay = Replay(dataset, candidates.now, MOST_VISITS, candidates.params)
    order = replay.order[int(max(len(replay.order) - REPLAYED_SHARE * len(replay.start_times), 0)) :]
    # Where only groups choose there are no visits, and the pledges themselves mark out the windows.
    times = (
        replay.start_times[order]
        if len(order)
        else np.sort(dataset.pledges.time[dataset.pledges.time <= candidates.now])[-MOST_VISITS:]
    )
    starts = np.unique(times[np.arange(windows) * len(times) // windows]) if len(times) else times
    for start, until in zip(
        starts, [*starts[1:], np.nextafter(max(candidates.now, *times[-1:]), np.inf)], strict=False
    ):
        within = random.permutation(
            order[(start <= replay.start_times[order]) & (replay.start_times[order] < until)]
        )
        picked = {kind: set(within[replay.of_kind(kind)[within]][:most].tolist()) for kind in _AUDIENCE_OF}
        split, numbers = (
            replay.split(start, until),
            order[np.isin(order, list(set().union(*picked.values())))],
        )
        cases = replay.cases(split, numbers.tolist(), random)
        yield split, (case for case in cases if case.visit in picked[case.kind])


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


def _backer_cases(split: Split, most: int, random: np.random.Generator) -> list[VisitCase]:
    return [
        VisitCase("returning", UNKNOWN, history_of(split.past, row), split.candidates, eligible, relevant)
        for row, eligible, relevant in islice(split.backer_cases(random), most)
    ]


def _at_random(
    dataset: Dataset, candidates: Candidates, windows: int, most: int, random: np.random.Generator
) -> Iterator[tuple[Split, list[VisitCase]]]:
    rows, pledges = candidates.project_rows[candidates.is_open], dataset.pledges
    is_open = np.zeros(len(dataset.projects), bool)
    is_open[rows] = True
    for _ in range(windows):
        held = _held_out(dataset.backed, pledges.backer_row, dataset, is_open, random)
        split = split_off(dataset, rows, candidates.now, held, candidates.params)
        yield split, _backer_cases(split, most, random)


def _cold(
    dataset: Dataset, candidates: Candidates, windows: int, most: int, random: np.random.Generator
) -> Iterator[tuple[Split, list[VisitCase]]]:
    """Each window holds out all the pledges to some projects, which are then ranked among themselves."""
    rows, dataset = candidates.project_rows[candidates.is_open], replace(dataset, reported=None)
    for cold in np.array_split(random.permutation(rows), round(1 / COLD_SHARE))[:windows]:
        held = np.isin(dataset.pledges.project_row, cold)
        split, is_cold = (
            split_off(dataset, rows, candidates.now, held, candidates.params),
            np.isin(rows, cold),
        )
        cases = _backer_cases(split, most, random)
        yield split, [case._replace(eligible=case.eligible & is_cold) for case in cases]


def look_back(
    dataset: Dataset, candidates: Candidates, damping: float, random: np.random.Generator, progress: Progress
) -> dict[Audience, Examples]:
    pledges, timed = max(len(dataset.pledges), 1), is_timed(dataset)
    windows = min(max(WINDOW_PLEDGES // pledges, 1), MOST_WINDOWS if timed else round(1 / HELD_OUT_OWNERS))
    affordable = min(CASE_PLEDGES // pledges, CASE_CANDIDATES // max(len(candidates), 1))
    # With no times all cases share one state, which makes them cheap.
    most = max(min(affordable, MOST_CASES * (1 if timed else 3)), LEAST_CASES) // windows + 1
    examples = {
        audience: Examples(audience, timed, timed and bool(dataset.interactions))
        for audience in _AUDIENCE_OF.values()
    }
    splits = (_by_time if timed else _at_random)(dataset, candidates, windows, most, random)
    # A replay meets new campaigns by itself. Random pledges are nearly all to projects with other backers.
    cold = 0 if timed or dataset.texts is None else windows
    for done, (split, cases) in enumerate(chain(splits, _cold(dataset, candidates, cold, most, random))):
        progress("ranker: validation", done / (windows + cold))
        window, remaining = None, iter(cases)
        while some := list(islice(remaining, max(HELD_ENTRIES // max(len(dataset.projects), 1), 2 * BLOCK))):
            window = window or Window(split, damping, random)
            window.add_backers(some, examples)
            some.clear()
    return examples
