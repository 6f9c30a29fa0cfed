import numpy as np
import pytest

from app.numerics.ranking_metrics import dcg, ndcg, ranks_of, standard_error

SCORES = np.array([0.9, 0.5, 0.5, 0.7, 0.0, 0.95], np.float32)
ELIGIBLE = np.array([True] * 5 + [False])


@pytest.mark.parametrize(
    ("relevant", "ranks"),
    [([0], [1]), ([1], [4]), ([1, 2], [3, 4]), ([2, 0], [1, 4]), ([4, 3], [2, np.inf])],
    ids=["best", "a tie earns nothing", "two relevant ones tie", "any order", "at the floor"],
)
def test_ranks(relevant, ranks):
    assert ranks_of(SCORES, 0.0, ELIGIBLE, np.array(relevant)).tolist() == ranks


def test_no_scores_are_misses():
    assert ndcg(ranks_of(None, 0.0, ELIGIBLE, np.array([0, 1])), 10) == 0


def test_dcg_and_ndcg_by_hand():
    ranks = np.array([1.0, 3.0, 11.0])
    assert dcg(ranks, 10) == 1.5
    assert ndcg(ranks, 10) == pytest.approx(1.5 / (1 + 0.630930 + 0.5))
    assert ndcg(ranks, 1) == 1


def test_standard_error_by_hand():
    assert standard_error(np.array([0.0, 0.0, 1.0, 1.0])) == pytest.approx((1 / 3) ** 0.5 / 2)
    assert standard_error(np.array([3.0])) == 0
