from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from app.models.crowdrec import sampler
from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.tokens import tokens_of
from tests.models.crowdrec.platforms import BLOCK_PROJECTS, BLOCKS, fit, planted, same_fields


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(sampler, "SHARD_TOKENS", 1_500)


def cells(table):
    return {tuple(place): table[tuple(place)] for place in np.argwhere(table)}


def chain_of(dataset, params, threads=1):
    tokens, sigma = tokens_of(dataset, params), np.ones(len(dataset.projects))
    gamma = np.full(len(tokens), 1 / len(sigma), np.float32)
    return tokens, sampler.Chain(tokens, gamma, sigma, params, params.topics, threads)


@pytest.mark.parametrize("threads", [1, 2])
def test_every_table_equals_a_recount_after_each_sweep(generated, threads):
    tokens, chain = chain_of(generated, TopicParams(topics=19, alpha=0.5, eta=0.2), threads)
    corpus, state, totals = chain.corpus, chain.state, chain.totals
    numbers, projects = np.repeat(corpus.run_backers, np.diff(corpus.run_indptr)), corpus.project_rows
    pairs = list(zip(tokens.backer_rows()[chain.order], projects, strict=True))
    shared, spread = corpus.pairs >= 0, numbers >= 0
    assert shared.any() and spread.any()
    for _ in range(3):
        chain.sweep()
        topics, alone = state.topics, state.switches
        assert cells(totals.tokens) == Counter(zip(topics))
        assert cells(totals.followers) == Counter(zip(topics[~alone]))
        assert cells(totals.project_topics) == Counter(zip(projects[~alone], topics[~alone], strict=True))
        assert cells(state.backer_topics) == Counter(zip(numbers[spread], topics[spread], strict=True))
        assert cells(state.backer_switches) == Counter(zip(numbers[spread], alone[spread], strict=True))
        picked = Counter(pair for pair, own in zip(pairs, alone, strict=True) if own)
        assert np.where(shared, state.picks[corpus.pairs], alone).tolist() == [picked[pair] for pair in pairs]


def settled(params):
    """After 100 sweeps from a random start: the share of tokens that 20 more move, and the topics' purity."""
    chain = chain_of(planted(), params)[1]
    for _ in range(100):
        chain.sweep()
    before = chain.state.topics.copy()
    for _ in range(20):
        chain.sweep()
    by_block = chain.totals.project_topics.reshape(BLOCKS, BLOCK_PROJECTS, -1).sum(axis=1)
    return np.mean(chain.state.topics != before), by_block.max(axis=0).sum() / by_block.sum()


@pytest.mark.parametrize("seed", range(3))
def test_the_chain_finds_the_blocks_from_a_random_start_and_keeps_moving(seed):
    params = TopicParams(topics=4 * BLOCKS, seed=seed)
    moved, purity = settled(params)
    assert moved > 0.4 and purity > 0.85
    moved, frozen_purity = settled(replace(params, alpha=0.005, eta=0.01))
    assert moved < 0.05 and frozen_purity < purity


def test_a_seed_reproduces_a_fit(generated):
    first, again, other = (fit(generated, seed=seed) for seed in (4, 4, 5))
    assert same_fields(first.tokens, again.tokens)
    assert same_fields(first.estimates, again.estimates)
    assert first.trace == again.trace != other.trace


def test_a_fit_on_threads_is_reproducible_and_as_likely_as_the_serial_one(generated):
    serial, two, again = (fit(generated, threads=threads) for threads in (1, 2, 2))
    assert same_fields(two.tokens, again.tokens)
    assert not same_fields(two.tokens, serial.tokens)
    assert np.mean(two.trace[-20:]) == pytest.approx(np.mean(serial.trace[-20:]), abs=0.03)
