from dataclasses import replace

import numpy as np
import pytest

from app.models.own_projects import Sizes, cap_at_neutral, hold_ranks
from tests.models.crowdrec.platforms import candidates_for, dataset_of, newcomer, query
from tests.models.slow_groups import capped


def candidates_of_size(count, random):
    candidates = candidates_for(dataset_of([(0, 0)], count, 1))
    closes = np.where(random.random(count) < 0.8, np.inf, candidates.now - 1)
    projects = replace(candidates.projects, closes=closes)
    return replace(candidates, projects=projects, backers=random.integers(9, size=count) * 1.0)


@pytest.mark.parametrize("count", [1, 2, 5, 12, 60])
def test_neutral_matches_its_definition_for_any_number_of_candidates(count):
    random = np.random.default_rng(count)
    for _ in range(30):
        candidates, backed = candidates_of_size(count, random), np.zeros(count, bool)
        history = newcomer(*random.choice(count, random.integers(1, count + 1), False))
        scores = random.normal(size=count).astype(np.float32)
        expected = capped(candidates, history, scores)
        cap_at_neutral(scores, history.project_rows, Sizes.of(candidates), backed)
        assert scores == pytest.approx(expected, abs=1e-6) and not backed.any()


@pytest.mark.parametrize("count", [1, 2, 5, 60])
def test_ranks_are_held_whatever_the_model_and_nothing_else_moves(count):
    def score(group):
        seed = [row for member in group.members for row in member.project_rows]
        return np.random.default_rng(seed).normal(size=count).astype(np.float32) if seed else None

    def rank(scores, index):
        return (scores[candidates.is_open] > scores[index]).sum()

    random = np.random.default_rng(count)
    for _ in range(40):
        candidates = candidates_of_size(count, random)
        own = sorted(random.choice(count, min(random.integers(1, 4), count), False))
        held = hold_ranks(score, query([newcomer(*own)]), candidates, Sizes.of(candidates))
        plain, others = score(query([newcomer(*own)])), np.delete(np.arange(count), own)
        assert np.array_equal(held[others], plain[others]) and (held <= plain).all()
        for index in np.intersect1d(own, np.flatnonzero(candidates.is_open)):
            before = score(query([newcomer(*set(own) - {index})]))
            allowed = rank(candidates.psi if before is None else before, index)
            assert rank(held, index) >= min(allowed, candidates.is_open[others].sum())
