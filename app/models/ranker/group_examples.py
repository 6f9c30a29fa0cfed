"""Training examples for groups. Every fitted feature, the topics too, is fitted again on each split."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Dataset
from app.data.splits import Split
from app.models.crowdrec.model import TopicParams, quick_fit
from app.models.ranker.examples import Examples
from app.models.ranker.feature import Audience
from app.models.ranker.group_scorer import GroupFeatures, GroupMatrices, audience_of, choices_of
from app.models.ranker.group_splits import GroupCase, at_random, by_time
from app.models.ranker.training_windows import Window, solve_walks, walk_system
from app.numerics.parallel import Progress

# Each split costs several passes over the pledges, and each history a share of one.
MOST_WINDOWS, WINDOW_PLEDGES = 3, 600_000
MOST_CASES, LEAST_CASES, CASE_PLEDGES = 2_000, 60, 500_000_000  # groups held out for each audience
CASE_CANDIDATES = 9_000_000


def add_cases(
    examples: Mapping[Audience, Examples],
    split: Split,
    cases: Sequence[GroupCase],
    damping: float,
    topics: TopicParams,
    random: np.random.Generator,
) -> None:
    past, candidates = split.past, split.candidates
    window, choices = Window(split, damping, random), [choices_of(case.query) for case in cases]
    histories = [one for case, own in zip(cases, choices, strict=True) for one in (*case.query.members, own)]
    tables = (
        window.walks(histories),
        GroupMatrices.of(
            past,
            candidates.project_rows,
            lambda edges: solve_walks(split, walk_system(split, edges, damping), choices),
        ),
        quick_fit(past, candidates, topics).bind_lifts(candidates),
    )
    firsts, features = accumulate(len(case.query.members) + 1 for case in cases), None
    for number, (case, first) in enumerate(zip(cases, [0, *firsts], strict=False)):
        shared, psi = window.features(case.candidates)
        if features is None or features.features is not shared:
            features = GroupFeatures(shared, *tables)
        values, known = features.example(case.query, first, number)
        examples[audience_of(case.query)].add(
            case.row, values, known, psi, case.eligible, case.relevant, random
        )


def add_group_examples(
    examples: Mapping[Audience, Examples],
    dataset: Dataset,
    candidates: Candidates,
    damping: float,
    topics: TopicParams,
    random: np.random.Generator,
    progress: Progress,
) -> None:
    pledges, splits = len(dataset.pledges), by_time if examples["groups"].timed else at_random
    windows = min(max(WINDOW_PLEDGES // pledges, 1), MOST_WINDOWS)
    affordable = min(CASE_PLEDGES // pledges, CASE_CANDIDATES // max(len(candidates), 1))
    most = min(max(affordable, LEAST_CASES), MOST_CASES) // windows
    for done, (split, cases) in enumerate(splits(dataset, candidates, windows, most, random)):
        progress("ranker: groups", done / windows)
        if cases:
            add_cases(examples, split, cases, damping, topics, random)
