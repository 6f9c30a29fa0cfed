"""A Gibbs chain over the tokens: its layout in memory, its start, and its sweeps on one or more threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from app.models.crowdrec.draws import new_counter
from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.start import place_groups
from app.models.crowdrec.sweep import (
    AHEAD,
    FIRST_SLOT,
    PERSONAL,
    SLOTS_USED,
    TOKENS,
    Corpus,
    Counts,
    Weights,
    apply_moves,
    sweep,
)
from app.models.crowdrec.tokens import Tokens, Topics
from app.numerics.arrays import (
    UNKNOWN,
    Doubles,
    Floats,
    Mask,
    Offsets,
    Rows,
    kernel,
    offsets_of,
    stable_order,
)
from app.numerics.intrinsics import prefetch
from app.numerics.parallel import Progress

SHARD_TOKENS = 50_000  # fewer are not worth a hand-over to another thread


def shared_pairs(repeats: Mask) -> Rows:
    """Number the (backer, project) pairs that have several tokens; UNKNOWN for the other tokens."""
    shared = np.flatnonzero(repeats | np.roll(repeats, -1))
    pairs = np.full(len(repeats), UNKNOWN, np.int32)
    pairs[shared] = np.cumsum(~repeats[shared]) - 1
    return pairs


def corpus_of(
    group_indptr: Offsets,
    backers: Rows,
    projects: Rows,
    pairs: Rows,
    gamma: Floats,
    mass: Floats,
    sigma: Doubles,
) -> Corpus:
    """Lay out tokens that are in the order of the scan. `mass` is by backer, and `sigma` by project."""
    new_run = np.diff(backers, prepend=np.int32(UNKNOWN)) != 0
    new_run[group_indptr[:-1]] = True
    run_indptr = np.append(np.flatnonzero(new_run), len(backers))
    run_backers = backers[run_indptr[:-1]]
    # Backers are renumbered along the scan, so that their tables are read in order.
    last_run = np.empty(len(mass), np.int32)
    last_run[run_backers] = np.arange(len(run_backers))
    is_last = last_run[run_backers] == np.arange(len(run_backers))
    numbers = (np.cumsum(is_last, dtype=np.int32) - 1)[last_run[run_backers]]
    others = np.maximum(np.bincount(projects, minlength=len(sigma)) - 1, 0)
    psi = (others + sigma) / (max(len(projects) - 1, 0) + sigma.sum())
    group_runs = np.searchsorted(run_indptr, group_indptr)
    return Corpus(group_runs, run_indptr, numbers, projects, pairs, gamma, mass[run_backers[is_last]], psi)


@kernel()
def _count(corpus: Corpus, counts: Counts) -> None:
    _, run_indptr, run_backers, project_rows, pairs, _, _, _ = corpus
    topics, switches, _, topic_tokens, topic_followers, project_topics, backers, slots, picks = counts
    for run in range(len(run_backers)):
        backer = run_backers[run]
        for token in range(run_indptr[run], run_indptr[run + 1]):
            coming = min(token + AHEAD, len(topics) - 1)
            prefetch(project_topics, project_rows[coming], topics[coming])
            topic, is_own = topics[token], switches[token]
            topic_tokens[topic] += 1
            topic_followers[topic] += 1 - is_own
            project_topics[project_rows[token], topic] += 1 - is_own
            backers[backer, PERSONAL] += is_own
            if pairs[token] >= 0:
                picks[pairs[token]] += is_own
            slot = backers[backer, FIRST_SLOT]
            while slots[slot, 1] and slots[slot, 0] != topic:
                slot += 1
            backers[backer, SLOTS_USED] += slots[slot, 1] == 0
            slots[slot, 0] = topic
            slots[slot, 1] += 1


def counts_of(corpus: Corpus, topics: Topics, switches: Mask, topic_count: int) -> Counts:
    """Count a state from nothing."""
    backers = np.zeros((len(corpus.gamma_mass), 4), np.int32)
    backers[:, TOKENS] = np.bincount(corpus.run_backers, np.diff(corpus.run_indptr), len(backers))
    capacity = np.minimum(backers[:, TOKENS], topic_count)
    backers[:, FIRST_SLOT] = np.cumsum(capacity) - capacity
    counts = Counts(
        topics,
        switches,
        switches.astype(np.float32),
        np.zeros(topic_count, np.int64),
        np.zeros(topic_count, np.int64),
        np.zeros((len(corpus.psi), topic_count), np.int32),
        backers,
        np.zeros((capacity.sum(), 2), np.int32),
        np.zeros(corpus.pairs.max(initial=UNKNOWN) + 1, np.int32),
    )
    _count(corpus, counts)
    return counts


def weights_of(corpus: Corpus, sigma: Doubles, params: TopicParams, topic_count: int) -> Weights:
    values = (
        params.alpha_for(topic_count),
        params.eta,
        len(corpus.gamma_mass) * params.eta,
        params.group_status,
        params.personal_status,
        params.rho_group,
        params.rho_personal,
        len(corpus.project_rows) - 1 + sigma.sum(),
    )
    return Weights(*map(float, values))


class Chain:
    """A chain over at least one token, started from the state they carry.

    `gamma` gives each token's gamma[b, v] / gamma[b, .]. It is called last, so it can be computed meanwhile.
    """

    def __init__(
        self,
        tokens: Tokens,
        gamma: Callable[[], Floats],
        sigma: Doubles,
        params: TopicParams,
        progress: Progress,
    ) -> None:
        self._rng = rng = np.random.default_rng(params.seed)
        topic_count, offsets = params.topics_for(len(tokens)), offsets_of(tokens.groups, tokens.stored_groups)
        self._order = order = stable_order(tokens.groups, offsets).astype(np.intp)
        self._group_indptr = indptr = offsets[np.diff(offsets, prepend=-1) != 0]
        self.corpus = corpus = corpus_of(
            indptr,
            tokens.backer_rows().take(order),
            tokens.project_rows.take(order),
            shared_pairs(tokens.repeats()).take(order),
            np.empty(len(tokens), np.float32),
            np.full(len(tokens.indptr) - 1, params.gamma_mass, np.float32),
            sigma,
        )
        self._weights = weights = weights_of(corpus, sigma, params, topic_count)
        # Stored groups may share backers, so they stay in one shard; no backer is in two co-backer groups.
        cuts = np.arange(offsets[tokens.stored_groups], len(tokens), SHARD_TOKENS)
        edges = sorted({0, *np.searchsorted(indptr, cuts).tolist(), len(indptr) - 1})
        self._shards = list(pairwise(edges))
        topics, smoothing = tokens.topics.take(order), (weights.beta1 * corpus.psi, weights.backer_smoothing)
        place_groups(
            indptr, corpus.project_rows, topics, topic_count, *smoothing, params.start_passes, rng, progress
        )
        switches = (rng.random(len(tokens), np.float32) < tokens.personal).take(order)
        self.counts = counts_of(corpus, topics, switches, topic_count)
        np.multiply(gamma().take(order), np.float32(params.gamma_mass), out=corpus.gamma)

    def sweep(self, threads: int) -> float:
        """Redraw every token once, and return the mean of log P(v | k, b)."""
        corpus, counts, indptr, counter = self.corpus, self.counts, self._group_indptr, new_counter(self._rng)
        tokens = len(corpus.project_rows)
        if threads == 1 or tokens < 2 * SHARD_TOKENS:
            at_once = np.empty((0, 3), np.int32)
            return sweep(corpus, counts, self._weights, 0, len(indptr) - 1, counter, at_once)[0] / tokens

        def sweep_shard(shard: tuple[int, int]) -> tuple[float, Rows]:
            moves = np.empty((indptr[shard[1]] - indptr[shard[0]], 3), np.int32)
            likelihood, moved = sweep(corpus, counts, self._weights, *shard, counter, moves)
            return likelihood, moves[:moved].copy()

        with ThreadPoolExecutor(threads) as pool:
            results = list(pool.map(sweep_shard, self._shards))
        for _, moves in results:
            apply_moves(corpus.project_rows, counts, moves)
        return float(sum(likelihood for likelihood, _ in results) / tokens)

    def save(self, tokens: Tokens) -> None:
        """Write the state back to the tokens that the chain was made from."""
        tokens.topics[self._order], tokens.personal[self._order] = self.counts.topics, self.counts.personal
