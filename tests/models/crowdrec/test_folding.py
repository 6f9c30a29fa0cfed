from itertools import product

import numpy as np
import pytest
from scipy.special import gamma

from app.models.crowdrec.folding import soft_counts


def enumerated(fitted, alpha):
    """The posterior mean of theta under Eq. 5.10, summed over every way to give the samples topics."""
    samples, count = fitted.shape
    theta = np.zeros(count)
    for topics in product(range(count), repeat=samples):
        weight, counts = 1.0, np.zeros(count)
        for sample, topic in enumerate(topics):
            weight *= fitted[sample, topic] * (counts[topic] + alpha)
            counts[topic] += 1
        theta += weight * (counts + alpha)
    return theta / theta.sum()


def partitions(samples):
    if not samples:
        yield []
        return
    for blocks in partitions(samples - 1):
        yield [*blocks, [samples - 1]]
        for at, block in enumerate(blocks):
            yield [*blocks[:at], [*block, samples - 1], *blocks[at + 1 :]]


def by_partitions(fitted, alpha):
    """The same for any K: the samples split into blocks, and each block takes one topic on its own."""
    theta = 0
    for blocks in partitions(len(fitted)):
        joint = np.array([fitted[block].prod(axis=0, dtype=float) for block in blocks])
        sizes, totals = np.array([len(block) for block in blocks]), joint.sum(axis=1)
        theta += (alpha * gamma(sizes) * totals).prod() * (sizes / totals @ joint + alpha)
    return theta / theta.sum()


def theta_of(fitted, alpha, weights=None):
    """With alpha added, as the exact forms have it."""
    weights = np.ones(len(fitted), np.float32) if weights is None else np.float32(weights)
    ones = np.ones(fitted.shape[1], np.float32)
    counts = soft_counts(fitted, weights, ones, alpha * ones)[1] + alpha
    return counts / counts.sum()


def errors(groups, exact):
    """The total variation between folding in and the exact theta, for each group."""
    alpha = 1 / groups.shape[2]
    return [np.abs(theta_of(one, alpha) - exact(one, alpha)).sum() / 2 for one in groups.astype(np.float32)]


def three_topics(samples):
    return np.random.default_rng(samples).dirichlet([0.5] * 3, (60, samples))


def test_the_two_exact_forms_agree():
    fitted = three_topics(5)[0]
    assert by_partitions(fitted, 0.1) == pytest.approx(enumerated(fitted, 0.1))


@pytest.mark.parametrize(
    ("samples", "mean", "most"), [(1, 1e-6, 1e-6), (2, 1e-6, 1e-6), (3, 0.02, 0.05), (5, 0.02, 0.05)]
)
def test_the_error_with_three_topics(samples, mean, most):
    found = errors(three_topics(samples), enumerated)
    assert np.mean(found) < mean
    assert max(found) < most


@pytest.mark.parametrize("samples", [3, 4, 5])
def test_the_error_with_many_topics(samples):
    """A hard case: each sample has only about four tokens, among six of the 200 topics."""
    counts = np.full((100, samples, 200), 0.01)
    counts[:, :, :6] += np.random.default_rng(samples).poisson(4, (100, samples, 1)) * (
        np.random.default_rng(0).dirichlet([0.1] * 6, (100, samples))
    )
    found = errors(counts, by_partitions)
    assert np.mean(found) < 0.14
    assert max(found) < 0.41


def test_a_member_who_disagrees_keeps_a_share():
    fitted = np.array([[1, 1e-6], [1, 1e-6], [1, 1e-6], [1e-6, 1]], np.float32)
    assert theta_of(fitted, 0.5) == pytest.approx([0.7, 0.3], abs=1e-4)
    assert theta_of(fitted, 0.5, [1, 1, 1, 6]) == pytest.approx([0.35, 0.65], abs=1e-4)
