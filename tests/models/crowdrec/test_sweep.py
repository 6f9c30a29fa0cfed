"""The kernel against the stationary distribution of Eqs. 5.5-5.8, written out slowly."""

from itertools import product

import numpy as np
import pytest

from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.sampler import corpus_of, counts_of, weights_of
from app.models.crowdrec.sweep import sweep
from tests.models.crowdrec.platforms import rows

SWEEPS = 200_000
SIGMA, GAMMA = np.array([0.3, 0.9]), np.array([[0.6, 0.2], [0.1, 0.5]])
TOKENS = [(0, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, 0)]
EQUAL = TopicParams(topics=2, alpha=0.2, eta=0.1)
UNEQUAL = TopicParams(
    topics=2, alpha=0.4, eta=0.3, group_status=0.15, personal_status=2.0, rho_group=1.4, rho_personal=0.3
)
# Most draws land in the smoothing term, where the bound and its rejection step decide.
SMOOTH = TopicParams(topics=3, alpha=2.0, eta=1.5, group_status=0.05, rho_group=3.0)


def redraw(tokens, state, at, params):
    """P(k, d) for one token, given the (k, d) of every token."""
    group, backer, project = tokens[at]
    rest = [
        (*token, *drawn)
        for index, (token, drawn) in enumerate(zip(tokens, state, strict=True))
        if index != at
    ]

    def count(**wanted):
        return sum(all(one["gbvkd".index(name)] == value for name, value in wanted.items()) for one in rest)

    psi = (count(v=project) + SIGMA[project]) / (len(rest) + SIGMA.sum())
    picked = (count(b=backer, v=project, d=1) + GAMMA[backer, project]) / (
        count(b=backer, d=1) + GAMMA[backer].sum()
    )
    omega = (picked + params.personal_status * psi) / (1 + params.personal_status)
    chances = np.zeros((params.topics, 2))
    for k in range(params.topics):
        ratio = count(k=k, v=project, d=0) / count(k=k, d=0) if count(k=k, d=0) else psi
        phi2 = (ratio + params.group_status * psi) / (1 + params.group_status)
        phi1 = (count(k=k, b=backer) + params.eta) / (count(k=k) + len(GAMMA) * params.eta)
        topic = (count(g=group, k=k) + params.alpha) * phi1 * (1 if state[at][1] else phi2)
        follow = (count(b=backer, d=0) + params.rho_group) * phi2
        alone = (count(b=backer, d=1) + params.rho_personal) * omega
        chances[k] = topic * np.array([follow, alone]) / (follow + alone)
    return chances.ravel() / chances.sum()


def stationary(tokens, params):
    """With one axis for each token, indexed by 2 k + d."""
    values = list(product(range(params.topics), range(2)))
    states = {state: index for index, state in enumerate(product(values, repeat=len(tokens)))}
    transition = np.eye(len(states))
    for at in range(len(tokens)):
        step = np.zeros_like(transition)
        for state, index in states.items():
            targets = [states[(*state[:at], value, *state[at + 1 :])] for value in values]
            step[index, targets] = redraw(tokens, state, at, params)
        transition = transition @ step
    return np.linalg.matrix_power(transition, 1024)[0].reshape([len(values)] * len(tokens))


def histogram(tokens, params):
    groups, backers, projects = (rows(*column) for column in zip(*tokens, strict=True))
    pairs = [(backer, project) for _, backer, project in tokens]
    shared = rows(*(pairs.index(pair) if pairs.count(pair) > 1 else -1 for pair in pairs))
    gamma, mass = GAMMA[backers, projects].astype(np.float32), GAMMA.sum(axis=1, dtype=np.float32)
    indptr = np.searchsorted(groups, np.arange(groups[-1] + 2))
    corpus = corpus_of(indptr, backers, projects, shared, gamma, mass, SIGMA)
    counts = counts_of(corpus, np.zeros(len(tokens), np.int16), np.zeros(len(tokens), bool), params.topics)
    weights, at_once = weights_of(corpus, SIGMA, params, params.topics), np.empty((0, 3), np.int32)
    topics, switches = np.empty((2, SWEEPS, len(tokens)), np.int16)
    for done in range(SWEEPS):
        sweep(corpus, counts, weights, 0, len(indptr) - 1, done * len(tokens), at_once)
        topics[done], switches[done] = counts.topics, counts.switches
    visits = np.zeros([2 * params.topics] * len(tokens))
    np.add.at(visits, tuple((2 * topics + switches).T), 1 / SWEEPS)
    return visits


def personal_shares(distribution):
    return [np.moveaxis(distribution, at, 0)[1::2].sum() for at in range(distribution.ndim)]


def test_the_slow_formula_gives_the_known_figures():
    expected = [0.5646, 0.3490, 0.6192, 0.5641]
    assert personal_shares(stationary(TOKENS, EQUAL)) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("tokens", "params"),
    [(TOKENS, EQUAL), (TOKENS, UNEQUAL), ([(0, 0, 0), (0, 0, 1), (1, 1, 0)], SMOOTH)],
    ids=["equal", "unequal", "smooth"],
)
def test_the_kernel_has_the_stationary_distribution(tokens, params):
    exact, drawn = stationary(tokens, params), histogram(tokens, params)
    assert np.abs(exact - drawn).sum() / 2 < 0.02
    assert personal_shares(drawn) == pytest.approx(personal_shares(exact), abs=0.005)
