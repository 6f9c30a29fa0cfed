from dataclasses import replace

import numpy as np
import pytest

from app.models.own_projects import Sizes, cap_at_neutral, hold_ranks
from tests.models.crowdrec.platforms import board_for, dataset_of, newcomer, party
from tests.models.slow_groups import capped


def board_of_size(count, random):
    board = board_for(dataset_of([(0, 0)], count, 1))
    return replace(board, backers=random.integers(9, size=count) * 1.0, is_open=random.random(count) < 0.8)


@pytest.mark.parametrize("count", [1, 2, 5, 12, 60])
def test_neutral_matches_its_definition_on_boards_of_any_size(count):
    random = np.random.default_rng(count)
    for _ in range(30):
        board, backed = board_of_size(count, random), np.zeros(count, bool)
        taste = newcomer(*random.choice(count, random.integers(1, count + 1), False))
        scores = random.normal(size=count).astype(np.float32)
        expected = capped(board, taste, scores)
        cap_at_neutral(scores, taste.project_rows, Sizes.of(board), backed)
        assert scores == pytest.approx(expected, abs=1e-6) and not backed.any()


@pytest.mark.parametrize("count", [1, 2, 5, 60])
def test_ranks_are_held_whatever_the_model_and_nothing_else_moves(count):
    def score(group):
        seed = [row for member in group.members for row in member.project_rows]
        return np.random.default_rng(seed).normal(size=count).astype(np.float32) if seed else None

    def rank(scores, position):
        return (scores[board.is_open] > scores[position]).sum()

    random = np.random.default_rng(count)
    for _ in range(40):
        board = board_of_size(count, random)
        own = sorted(random.choice(count, min(random.integers(1, 4), count), False))
        held = hold_ranks(score, party([newcomer(*own)]), board, Sizes.of(board))
        plain, others = score(party([newcomer(*own)])), np.delete(np.arange(count), own)
        assert np.array_equal(held[others], plain[others]) and (held <= plain).all()
        for position in np.intersect1d(own, np.flatnonzero(board.is_open)):
            before = score(party([newcomer(*set(own) - {position})]))
            allowed = rank(board.psi if before is None else before, position)
            assert rank(held, position) >= min(allowed, board.is_open[others].sum())
