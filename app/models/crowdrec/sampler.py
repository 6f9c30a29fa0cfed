"""A Gibbs chain over the tokens: its layout in memory, and its sweeps on one or more threads."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from app.models.crowdrec.draws import padded_zeros
from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.sweep import SCRATCH_ROWS, Corpus, Smoothing, State, Totals, sweep
from app.models.crowdrec.tokens import Tokens, Topics
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Mask, Rows, offsets_of, stable_order

SHARD_TOKENS = 100_000  # fewer are not worth a hand-over to another thread
MOST_SHARDS = 4  # each holds a copy of m[k, v]


def _shared_pairs(repeats: Mask) -> Rows:
    """Number the (backer, project) pairs that have several tokens; UNKNOWN for the other tokens."""
    shared = np.flatnonzero(repeats | np.roll(repeats, -1))
    pairs = np.full(len(repeats), UNKNOWN, np.int32)
    pairs[shared] = np.cumsum(~repeats[shared]) - 1
    return pairs


def _table(rows: Rows, topics: Topics, row_count: int, topic_count: int) -> Floats:
    table = padded_zeros(row_count, topic_count)
    np.add.at(table.ravel(), rows * np.int64(table.shape[1]) + topics, np.float32(1))
    return table


def count(corpus: Corpus, topics: Topics, switches: Mask, topic_count: int) -> tuple[State, Totals]:
    """Count a state from nothing."""
    backers, follows = np.repeat(corpus.run_backers, np.diff(corpus.run_indptr)), ~switches
    kept, backer_count = backers >= 0, int(backers.max()) + 1
    by_switch = np.bincount(2 * backers[kept] + switches[kept], minlength=2 * backer_count)
    picks = np.bincount(corpus.pairs[switches] + 1, minlength=corpus.pairs.max() + 2)[1:]
    backer_topics = _table(backers[kept], topics[kept], backer_count, topic_count)
    state = State(
        topics, switches, backer_topics, by_switch.astype(np.int32).reshape(-1, 2), picks.astype(np.int32)
    )
    tokens, followers = (
        np.bincount(some, minlength=topic_count).astype(np.int32) for some in (topics, topics[follows])
    )
    project_topics = _table(corpus.project_rows[follows], topics[follows], len(corpus.psi), topic_count)
    return state, Totals(tokens, followers, project_topics)


class Chain:
    """A chain over at least one token, from the state that they carry. Those with none start at random.

    `gamma` is each token's gamma[b, v] / gamma[b, .], and `sigma` is by project.
    """

    def __init__(
        self,
        tokens: Tokens,
        gamma: Floats,
        sigma: Doubles,
        params: TopicParams,
        topic_count: int,
        threads: int = 1,
    ) -> None:
        self._rng = rng = np.random.default_rng([params.seed, len(tokens)])
        offsets = offsets_of(tokens.groups, tokens.stored_groups)
        self.order = order = stable_order(tokens.groups, offsets).astype(np.intp)  # the scan
        group_indptr, backers = offsets[np.diff(offsets, prepend=-1) != 0], tokens.backer_rows().take(order)
        new_run = np.diff(backers, prepend=np.int32(UNKNOWN)) != 0
        new_run[group_indptr[:-1]] = True
        run_indptr, runs = np.append(np.flatnonzero(new_run), len(tokens)), np.bincount(backers[new_run])
        others = np.maximum(np.bincount(tokens.project_rows, minlength=len(sigma)) - 1, 0)
        self.corpus = Corpus(
            np.searchsorted(run_indptr, group_indptr),
            run_indptr,
            np.where(runs > 1, np.cumsum(runs > 1) - 1, UNKNOWN).astype(np.int32)[backers[new_run]],
            tokens.project_rows.take(order),
            _shared_pairs(tokens.repeats()).take(order),
            gamma.take(order) * np.float32(params.gamma_mass),
            ((others + sigma) / (len(tokens) - 1 + sigma.sum())).astype(np.float32),
        )
        sizes = params.alpha, params.eta, np.count_nonzero(runs) * params.eta, params.gamma_mass
        switch = params.group_status, params.personal_status, params.rho_group, params.rho_personal
        self._smoothing = Smoothing(*map(np.float32, sizes + switch))
        topics = np.where(
            tokens.topics < 0, rng.integers(topic_count, size=len(tokens), dtype=np.int16), tokens.topics
        )
        switches = rng.random(len(tokens), np.float32) < tokens.personal
        self.state, self.totals = count(self.corpus, topics.take(order), switches.take(order), topic_count)

        # Stored groups may share backers, so they stay in one shard; no backer is in two co-backer groups.
        shards = max(min(threads, MOST_SHARDS, len(tokens) // SHARD_TOKENS), 1)
        cuts = np.maximum(np.arange(1, shards + 1) * len(tokens) // shards, offsets[tokens.stored_groups])
        self._shards = list(pairwise(sorted({0, *np.searchsorted(group_indptr, cuts).tolist()})))
        self._copies = [
            Totals(
                self.totals.tokens.copy(), self.totals.followers.copy(), padded_zeros(len(sigma), topic_count)
            )
            for _ in range(len(self._shards) if len(self._shards) > 1 else 0)
        ]

    def sweep(self) -> float:
        """Redraw every token once, and return the mean of log P(v | k, b).

        With several shards, each draws against its own copy of the totals, and the changes are then summed.
        """
        counter = int(self._rng.integers(1 << 62))

        def run(shard: tuple[int, int], totals: Totals) -> float:
            scratch = padded_zeros(SCRATCH_ROWS, len(totals.tokens))
            return sweep(self.corpus, self.state, totals, self._smoothing, shard, counter, scratch) / len(
                self.order
            )

        def run_on_copy(shard: tuple[int, int], copy: Totals) -> float:
            for own, shared in zip(copy, self.totals, strict=True):
                np.copyto(own, shared)
            likelihood = run(shard, copy)
            for own, shared in zip(copy, self.totals, strict=True):
                np.subtract(own, shared, out=own)
            return likelihood

        if not self._copies:
            return run(self._shards[0], self.totals)
        with ThreadPoolExecutor(len(self._shards)) as pool:
            likelihood = sum(pool.map(run_on_copy, self._shards, self._copies))
        for copy in self._copies:
            for change, shared in zip(copy, self.totals, strict=True):
                np.add(shared, change, out=shared)
        return likelihood
