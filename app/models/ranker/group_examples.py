"""Training examples for groups: choices that are held out, and the features without them."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Dataset, Edges
from app.data.history import Histories, History
from app.data.splits import Split, group_query_of, split_at, split_off
from app.data.status import TRENDING_HALF_LIVES
from app.models.personalrank.walk import WalkSystem, sum_rows
from app.models.ranker.examples import Examples
from app.models.ranker.feature import Audience
from app.models.ranker.fitted import Features, fit_features, history_features
from app.models.ranker.groups import PEER_FEATURES
from app.models.ranker.history_features import Inputs
from app.numerics.arrays import UNKNOWN, Floats
from app.numerics.similarity_matrix import SimilarityMatrix

WINDOWS, MOST_CASES, MOST_MEMBERS, HELD_SHARE, WALK_TOLERANCE = 3, 200, 6, 0.3, 2e-3


def _splits(
    dataset: Dataset, candidates: Candidates, timed: bool, random: np.random.Generator
) -> Iterator[Split]:
    chosen, pledges = dataset.chosen, dataset.pledges
    if timed and len(times := chosen.times[chosen.times <= candidates.now]):
        rows = np.arange(len(dataset.projects), dtype=np.int32)
        for start, until in pairwise(np.unique(np.quantile(times, np.linspace(0.5, 1, WINDOWS + 1)))):
            yield split_at(
                dataset, rows[dataset.projects.is_open(rows, start)], start, until, candidates.params
            )
        return
    lengths = np.diff(chosen.indptr)
    for _ in range(WINDOWS if (lengths > 1).any() else 0):
        groups = np.flatnonzero((lengths > 1) & (random.random(len(chosen)) < HELD_SHARE))
        hidden = np.full(len(chosen) + 1, UNKNOWN)
        hidden[groups] = chosen.project_rows[chosen.indptr[groups] + random.integers(lengths[groups])]
        held = hidden[pledges.group_row] == pledges.project_row
        yield split_off(dataset, candidates.project_rows, candidates.now, held, candidates.params)


def _walks(split: Split, edges: Edges, damping: float, histories: Sequence[History]) -> SimilarityMatrix:
    system = WalkSystem.of(edges, len(split.past.projects), damping, WALK_TOLERANCE)
    sums = sum_rows(system, Histories.of(histories), rows := split.candidates.project_rows)
    return SimilarityMatrix(sums, np.zeros((0, len(rows)), np.int32), len(rows))


def _each(inputs: Inputs, histories: Sequence[History]) -> Iterator[tuple[Floats, bool]]:
    """A pledge says nothing about its own project, so training cannot learn from that."""
    for number, history in enumerate(histories):
        values, known = history_features(inputs, history, None, np.array([number], np.int32))
        own = inputs[-3][history.project_rows]
        values[:, own[own >= 0]] = 0.0
        yield values, known


def group_examples(
    dataset: Dataset, candidates: Candidates, damping: float, timed: bool, random: np.random.Generator
) -> dict[Audience, Examples]:
    examples = Examples("groups", timed)
    for split in _splits(dataset, candidates, timed, random):
        if not (cases := list(islice(split.group_cases(random), MOST_CASES))):
            continue
        past, psi = split.past, split.candidates.psi_for(TRENDING_HALF_LIVES)
        features = Features(fit_features(past, split.candidates), split.candidates)
        queries = [group_query_of(past, case.row) for case in cases]
        choices = [History(UNKNOWN, query.project_rows, query.times, UNKNOWN) for query in queries]
        members = [query.members[:MOST_MEMBERS] for query in queries]
        histories = [history for own, some in zip(choices, members, strict=True) for history in (own, *some)]
        of_backers = _each(features.over_backers(_walks(split, past.backed, damping, histories)), histories)
        of_groups = _each(features.over_groups(_walks(split, past.chosen, damping, choices)), choices)
        for case, some, (peers, has_peers) in zip(cases, members, of_groups, strict=True):
            (own, is_personal), *theirs = islice(of_backers, len(some) + 1)
            known = [values for values, is_known in theirs if is_known]
            parts = sum(known, 0 * own) / max(len(known), 1), own, peers[list(PEER_FEATURES)], features.chosen
            values = np.vstack((features.of_campaigns, *parts), dtype=np.float32)
            is_known = bool(known) or is_personal or has_peers
            examples.add(case.row, values, is_known, psi, case.eligible, case.relevant, random)
    return {"groups": examples}
