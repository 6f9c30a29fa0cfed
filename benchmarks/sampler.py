"""The topic model on a generated platform of the paper's size: sweeps, fits and group scores."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product

import numpy as np
import tomotopy

from app.data.candidates import Candidates
from app.data.dataset import Dataset, RowMaps
from app.data.history import GroupQuery, Histories
from app.data.splits import history_of
from app.models.crowdrec.model import TopicModel, TopicParams, fit_topics
from app.models.crowdrec.sampler import Chain
from app.models.crowdrec.tokens import Tokens, tokens_of
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Rows
from benchmarks.common import Ratio, open_candidates, peak_gigabytes, platform, print_ratios, seconds

TOPICS = 200
PARAMS = TopicParams(topics=TOPICS, user_priors=False, tune=False)  # tomotopy sees no metadata either
HELD_OUT = 20_000
SWEEPS = 5  # in one timing, which spreads tomotopy's cost of starting its threads
ROUNDS = 12
SMOOTHING = (0.1, 0.3, 0.5, 0.7, 0.9, 1.0)  # shares of popularity in a prediction; each model gets its best


@dataclass(frozen=True)
class Holdout:
    """A platform without one backing of each of some backers."""

    dataset: Dataset
    backer_rows: Rows
    project_rows: Rows

    def likelihood(self, project_topics: Floats) -> float:
        """The mean log P(v | b) of the held-out backings, from any model's counts by project and topic."""
        backed, totals = self.dataset.backed, project_topics.sum(axis=1) + 1e-9
        phi, spread = project_topics / (project_topics.sum(axis=0) + 1e-9), project_topics / totals[:, None]
        thetas = np.array([spread[backed.row(row)[0]].mean(axis=0) for row in self.backer_rows])
        counts = np.bincount(backed.project_rows, minlength=len(totals)) + 0.5
        topical, popular = (
            (thetas * phi[self.project_rows]).sum(axis=1),
            counts[self.project_rows] / counts.sum(),
        )
        return max(float(np.log((1 - share) * topical + share * popular).mean()) for share in SMOOTHING)


def hold_out(dataset: Dataset) -> Holdout:
    rng, backed = np.random.default_rng(0), dataset.backed
    lengths = np.diff(backed.indptr)
    enough = np.flatnonzero(lengths >= 3)
    rows = rng.choice(enough, min(HELD_OUT, len(enough)), replace=False)
    held = np.full(dataset.backer_count + 1, UNKNOWN)  # the last is for pledges with no backer
    held[rows] = backed.project_rows[backed.indptr[rows] + rng.integers(lengths[rows])]
    keep = held[dataset.pledges.backer_row] != dataset.pledges.project_row
    return Holdout(dataset.where(keep), rows, held[rows])


Sampler = tuple[Callable[[], object], Callable[[], Floats]]  # makes SWEEPS sweeps; gives the counts


def ours(tokens: Tokens, projects: int, threads: int) -> Sampler:
    gamma = np.full(len(tokens), 1 / projects, np.float32)
    chain = Chain(tokens, gamma, np.ones(projects), PARAMS, TOPICS, threads)
    return lambda: [chain.sweep() for _ in range(SWEEPS)], lambda: chain.totals.project_topics[:, :TOPICS]


def theirs(tokens: Tokens, projects: int, threads: int) -> Sampler:
    """The same tokens and K. A backer is a document, whose smoothing is our eta, and a project is a word."""
    lda = tomotopy.LDAModel(k=TOPICS, alpha=PARAMS.eta, eta=0.01, seed=0)
    lda.optim_interval = 0
    words, starts = list(map(str, tokens.project_rows.tolist())), np.unique(tokens.indptr).tolist()
    for start, stop in pairwise(starts):
        lda.add_doc(words[start:stop])
    lda.train(0, workers=threads)

    def counts() -> Floats:
        table = np.zeros((projects, TOPICS), np.float32)
        by_topic = [lda.get_topic_word_dist(topic, normalize=False) for topic in range(TOPICS)]
        table[list(map(int, lda.used_vocabs))] = np.maximum(np.transpose(by_topic) - lda.eta, 0)
        return table

    return partial(lda.train, SWEEPS, workers=threads), counts


def race(holdout: Holdout, samplers: list[Sampler], clock: Callable[[], float]) -> tuple[Doubles, Doubles]:
    """From random starts and by turns: seconds and held-out likelihood; each has shape (rounds, samplers)."""
    taken, reached = np.zeros((2, ROUNDS, len(samplers)))
    for done, (at, (sweep, counts)) in product(range(ROUNDS), enumerate(samplers)):
        start = clock()
        sweep()
        taken[done, at] = clock() - start
        reached[done, at] = holdout.likelihood(counts())
    return taken, reached


def sweep_ratios(holdout: Holdout, clock: Callable[[], float] = time.perf_counter) -> Iterator[Ratio]:
    tokens, projects = tokens_of(holdout.dataset, PARAMS), len(holdout.dataset.projects)
    for threads in (1, 2):
        taken, reached = race(holdout, [start(tokens, projects, threads) for start in (ours, theirs)], clock)
        sweep, on = np.median(taken, axis=0) / SWEEPS, f"{threads} thread{'s' * (threads > 1)}"
        rates = [f"{len(tokens) / each / 1e6:.1f}M tokens/s" for each in sweep]
        yield Ratio(f"Gibbs sweep, {on} ({rates[0]})", sweep[0], f"tomotopy LDA ({rates[1]})", sweep[1], 2)
        best = reached.max(axis=0)
        until = taken.cumsum(axis=0)[(reached >= best.min()).argmax(axis=0), [0, 1]]
        work = f"To a held-out likelihood of {best.min():.3f}, {on} (best {best[0]:.3f})"
        yield Ratio(work, until[0], f"tomotopy LDA (best {best[1]:.3f})", until[1])


def print_serving(dataset: Dataset, candidates: Candidates, model: TopicModel) -> None:
    rng, known = np.random.default_rng(0), np.flatnonzero(np.diff(dataset.backed.indptr))
    scorer = model.bind(candidates)
    print(f"\n| Over {len(candidates):,} candidates | Time |\n| --- | --- |")
    print(f"| Bind to the candidates | {seconds(partial(model.bind, candidates))[0] * 1e6:,.0f} us |")
    for size, count in ((1, 1_000), (10, 1_000), (5_000, 5)):
        draws = [rng.choice(known, size, replace=False).tolist() for _ in range(count)]
        members = [Histories.of([history_of(dataset, row) for row in rows]) for rows in draws]
        queries = [GroupQuery(each, np.zeros(0, np.int32), np.zeros(0)) for each in members]
        for work, score in (("Score", scorer.group), ("The topic feature for", scorer.lifts.log_lift)):
            (taken,) = seconds(lambda queries=queries, score=score: [score(query) for query in queries])
            print(f"| {work} a group of {size:,} | {taken / count * 1e6:,.0f} us |")


def main() -> None:
    warnings.filterwarnings("ignore", "The training result may differ")  # tomotopy, on two threads
    holdout = hold_out(platform())
    dataset, candidates = holdout.dataset, open_candidates(holdout.dataset)
    # Pledges are in time order, so the new 1% are the latest.
    before = dataset.where(np.arange(len(dataset.pledges)) < 0.99 * len(dataset.pledges))
    counts = (dataset.backer_count, len(dataset.projects), len(dataset.members))
    maps = RowMaps(*(np.arange(count, dtype=np.int32) for count in counts))
    fit = partial(fit_topics, dataset, candidates, TopicParams(), threads=2)
    model = fit_topics(before, open_candidates(before), TopicParams(), threads=2)
    warm, cold = seconds(partial(fit, previous=(model, maps)), fit, rounds=1, warm_up=False)
    print(f"\nPeak memory after the fits, the platform included: {peak_gigabytes():.2f} GB")
    refitting = Ratio("Refit after 1% new pledges, 2 threads", warm, "our cold fit, with tuning", cold)
    print_ratios(f"Topic model: K {TOPICS}, synthetic pledges", [*sweep_ratios(holdout), refitting])
    print_serving(before, open_candidates(before), model)


if __name__ == "__main__":
    main()
