from itertools import product

import numpy as np
import pytest

from app.models.crowdrec.folding import fold_in


def enumerated(evidence, alpha):
    """The posterior mean of theta under Eq. 5.10, summed over every way to give the voices topics."""
    voices, count = evidence.shape
    theta = np.zeros(count)
    for topics in product(range(count), repeat=voices):
        weight, counts = 1.0, np.zeros(count)
        for voice, topic in enumerate(topics):
            weight *= evidence[voice, topic] * (counts[topic] + alpha)
            counts[topic] += 1
        theta += weight * (counts + alpha)
    return theta / theta.sum()


def errors(voices, count=3, cases=60):
    """The total variation between folding in and enumeration, for random groups."""
    groups = np.random.default_rng(voices).dirichlet([0.5] * count, (cases, voices)).astype(np.float32)
    return [np.abs(fold_in(one, 1 / count) - enumerated(one, 1 / count)).sum() / 2 for one in groups]


@pytest.mark.parametrize("voices", [1, 2])
def test_one_or_two_voices_are_exact(voices):
    assert max(errors(voices)) < 1e-6


@pytest.mark.parametrize("voices", [3, 4, 5])
def test_more_voices_stay_within_the_documented_error(voices):
    found = errors(voices)
    print(voices, np.mean(found), max(found))
    assert np.mean(found) < 0.05
    assert max(found) < 0.15


def test_a_member_who_disagrees_keeps_a_share():
    evidence = np.array([[1, 1e-6], [1, 1e-6], [1, 1e-6], [1e-6, 1]], np.float32)
    assert fold_in(evidence, 0.5) == pytest.approx([0.7, 0.3], abs=1e-4)
