"""The kernel against the stationary distribution of Eqs. 5.5-5.8, written out slowly."""

from itertools import product

import numba
import numpy as np
import pytest

from app.models.crowdrec.draws import draw_topic, padded_zeros
from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.sampler import count
from app.models.crowdrec.sweep import SCRATCH_ROWS, Corpus, Smoothing, sweep
from tests.models.crowdrec.platforms import rows

SWEEPS = 200_000
SIGMA, GAMMA = np.array([0.3, 0.9]), np.array([[0.6, 0.2], [0.1, 0.5]])
EVEN_GAMMA = np.array([[0.6, 0.2], [0.1, 0.7]])  # the kernel gives every backer one gamma[b, .]
TOKENS = [(0, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, 0)]
EQUAL = TopicParams(topics=2, alpha=0.2, eta=0.1, group_status=0.5, rho_group=0.5)
UNEQUAL = TopicParams(
    topics=2, alpha=0.4, eta=0.3, group_status=0.15, personal_status=2.0, rho_group=1.4, rho_personal=0.3
)
SMOOTH = TopicParams(topics=3, alpha=2.0, eta=1.5, group_status=0.05, rho_group=3.0)


def redraw(tokens, state, at, params, gamma):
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
    picked = (count(b=backer, v=project, d=1) + gamma[backer, project]) / (
        count(b=backer, d=1) + gamma[backer].sum()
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


def stationary(tokens, params, gamma):
    """With one axis for each token, indexed by 2 k + d."""
    values = list(product(range(params.topics), range(2)))
    states = {state: index for index, state in enumerate(product(values, repeat=len(tokens)))}
    transition = np.eye(len(states))
    for at in range(len(tokens)):
        step = np.zeros_like(transition)
        for state, index in states.items():
            targets = [states[(*state[:at], value, *state[at + 1 :])] for value in values]
            step[index, targets] = redraw(tokens, state, at, params, gamma)
        transition = transition @ step
    return np.linalg.matrix_power(transition, 1024)[0].reshape([len(values)] * len(tokens))


def histogram(tokens, params):
    groups, backers, projects = (rows(*column) for column in zip(*tokens, strict=True))
    pairs = [(backer, project) for _, backer, project in tokens]
    shared = rows(*(pairs.index(pair) if pairs.count(pair) > 1 else -1 for pair in pairs))
    runs = np.flatnonzero(np.diff(groups, prepend=-1) | np.diff(backers, prepend=-1))
    corpus = Corpus(
        np.searchsorted(groups[runs], np.arange(groups[-1] + 2)),
        np.append(runs, len(tokens)),
        np.where(np.bincount(backers[runs]) > 1, rows(0, 1), np.int32(-1))[backers[runs]],
        projects,
        shared,
        EVEN_GAMMA[backers, projects].astype(np.float32),
        ((np.bincount(projects) - 1 + SIGMA) / (len(tokens) - 1 + SIGMA.sum())).astype(np.float32),
    )
    state, totals = count(corpus, np.zeros(len(tokens), np.int16), np.zeros(len(tokens), bool), params.topics)
    switch = params.group_status, params.personal_status, params.rho_group, params.rho_personal
    smoothing = Smoothing(*np.float32([params.alpha, params.eta, 2 * params.eta, 0.8, *switch]))
    every, scratch = (0, int(groups[-1]) + 1), padded_zeros(SCRATCH_ROWS, params.topics)
    topics, switches = np.empty((2, SWEEPS, len(tokens)), np.int16)
    for done in range(SWEEPS):
        sweep(corpus, state, totals, smoothing, every, done * len(tokens), scratch)
        topics[done], switches[done] = state.topics, state.switches
    visits = np.zeros([2 * params.topics] * len(tokens))
    np.add.at(visits, tuple((2 * topics + switches).T), 1 / SWEEPS)
    return visits


def personal_shares(distribution):
    return [np.moveaxis(distribution, at, 0)[1::2].sum() for at in range(distribution.ndim)]


def test_the_slow_formula_gives_the_known_figures():
    expected = [0.5646, 0.3490, 0.6192, 0.5641]
    assert personal_shares(stationary(TOKENS, EQUAL, GAMMA)) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("tokens", "params"),
    [(TOKENS, EQUAL), (TOKENS, UNEQUAL), ([(0, 0, 0), (0, 0, 1), (1, 1, 0)], SMOOTH)],
    ids=["equal", "unequal", "smooth"],
)
def test_the_kernel_has_the_stationary_distribution(tokens, params):
    exact, drawn = stationary(tokens, params, EVEN_GAMMA), histogram(tokens, params)
    assert np.abs(exact - drawn).sum() / 2 < 0.02
    assert personal_shares(drawn) == pytest.approx(personal_shares(exact), abs=0.005)


@numba.njit
def draw_evenly(counts, table, psi, draws):
    drawn = np.zeros(table.shape[1])
    for at in range(draws):
        drawn[draw_topic(counts, 1, table, 1, psi, (at + 0.5) / draws)] += 1 / draws
    return drawn


@pytest.mark.parametrize("topics", [1, 5, 16, 17, 200])
def test_a_draw_gives_each_topic_its_share_of_the_unit_interval(topics):
    random, counts, table = np.random.default_rng(topics), padded_zeros(2, topics), padded_zeros(3, topics)
    counts[:, :topics], table[:, :topics] = random.poisson(1, (2, topics)), random.random((3, topics)) ** 4
    weights = counts[1] * table[1] + 0.3 * table[2]
    assert draw_evenly(counts, table, 0.3, 100_000) == pytest.approx(weights / weights.sum(), abs=2e-5)
