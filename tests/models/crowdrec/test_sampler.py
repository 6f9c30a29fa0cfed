from collections import Counter

import numpy as np
import pytest

from app.models.crowdrec import sampler
from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.sweep import FIRST_SLOT, PERSONAL, SLOTS_USED, TOKENS
from app.models.crowdrec.tokens import tokens_of
from app.numerics.parallel import silent
from tests.models.crowdrec.platforms import fit, same_fields


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(sampler, "SHARD_TOKENS", 1_500)


def cells(table):
    return {tuple(place): table[tuple(place)] for place in np.argwhere(table)}


@pytest.mark.parametrize("threads", [1, 2])
def test_every_table_equals_a_recount_after_each_sweep(generated, threads):
    params = TopicParams(topics=9, alpha=0.5, eta=0.2)
    tokens, sigma = tokens_of(generated, params), np.ones(len(generated.projects))
    chain = sampler.Chain(tokens, lambda: np.full(len(tokens), 0.01, np.float32), sigma, params, silent)
    corpus, counts = chain.corpus, chain.counts
    backers, projects = np.repeat(corpus.run_backers, np.diff(corpus.run_indptr)), corpus.project_rows
    shared = corpus.pairs >= 0
    assert shared.any()
    for _ in range(3):
        before = counts.topics.copy()
        chain.sweep(threads)
        topics, alone = counts.topics, counts.switches
        assert (topics != before).any()
        assert cells(counts.topic_tokens) == Counter(zip(topics))
        assert cells(counts.topic_followers) == Counter(zip(topics[~alone]))
        assert cells(counts.project_topics) == Counter(zip(projects[~alone], topics[~alone], strict=True))
        assert cells(counts.backers[:, TOKENS]) == Counter(zip(backers))
        assert cells(counts.backers[:, PERSONAL]) == Counter(zip(backers[alone]))
        held = {
            (backer, topic): count
            for backer, (first, used) in enumerate(counts.backers[:, [FIRST_SLOT, SLOTS_USED]])
            for topic, count in counts.slots[first : first + used]
        }
        assert held == Counter(zip(backers, topics, strict=True))
        pairs, picks = (
            list(zip(backers, projects, strict=True)),
            np.where(shared, counts.picks[corpus.pairs], alone),
        )
        picked = Counter(pair for pair, own in zip(pairs, alone, strict=True) if own)
        assert picks.tolist() == [picked[pair] for pair in pairs]

    chain.save(tokens)
    saved = Counter(zip(tokens.project_rows, tokens.topics, tokens.personal, strict=True))
    assert saved == Counter(zip(projects, counts.topics, counts.personal, strict=True))


def test_a_seed_reproduces_a_fit(generated):
    first, again, other = (fit(generated, seed=seed) for seed in (4, 4, 5))
    assert same_fields(first.tokens, again.tokens)
    assert same_fields(first.estimates, again.estimates)
    assert first.trace == again.trace != other.trace


def test_any_number_of_threads_gives_one_fit_as_likely_as_the_serial_one(generated):
    serial, two, five = (fit(generated, threads=threads) for threads in (1, 2, 5))
    assert same_fields(two.tokens, five.tokens)
    assert not same_fields(two.tokens, serial.tokens)
    assert two.trace[-1] == pytest.approx(serial.trace[-1], abs=0.02)
