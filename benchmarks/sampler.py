"""The topic model on a generated platform of the paper's size: sweeps, refits and group scores."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import tomotopy

from app.data.candidates import Candidates, candidates_of
from app.data.dataset import Dataset, RowMaps
from app.data.history import GroupQuery
from app.data.splits import history_of
from app.data.status import StatusParams
from app.models.crowdrec.model import TopicModel, TopicParams, fit_topics
from app.models.crowdrec.sampler import Chain
from app.models.crowdrec.tokens import Tokens
from app.models.priors import gamma_of_backings
from app.numerics.arrays import UNKNOWN, Rows
from app.numerics.parallel import silent
from benchmarks.common import NOW, Ratio, open_candidates, peak_gigabytes, platform, print_ratios, seconds

PARAMS = TopicParams()
HELD_OUT = 20_000
BURN_IN = 30  # tomotopy's sweeps get quicker as its counts thin out, and ours start from a fitted state
SWEEPS = 3  # in one timing, which spreads tomotopy's cost of starting its threads


@dataclass(frozen=True)
class Holdout:
    """A platform without one backing of each of some backers."""

    dataset: Dataset
    backer_rows: Rows
    project_rows: Rows

    def all_candidates(self) -> Candidates:
        """Every project as an open candidate, so that a backer's chances sum to 1 over them."""
        rows = np.arange(len(self.dataset.projects), dtype=np.int32)
        return replace(
            candidates_of(self.dataset, rows, NOW, StatusParams()), is_open=np.ones(len(rows), bool)
        )

    def likelihoods(self, model: TopicModel, candidates: Candidates) -> np.ndarray:
        """log P(v | b) of each held-out backing, for a model fitted with `all_candidates`."""
        scorer = replace(model, params=replace(PARAMS, status_weight=0)).bind(
            model.with_static_psi(candidates)
        )
        held = zip(self.backer_rows.tolist(), self.project_rows, strict=True)
        return np.array(
            [scorer.backer(history_of(self.dataset, row))[project] for row, project in held], float
        )


def hold_out(dataset: Dataset) -> Holdout:
    rng, backed = np.random.default_rng(0), dataset.backed
    lengths = np.diff(backed.indptr)
    rows = rng.choice(np.flatnonzero(lengths >= 3), HELD_OUT, replace=False)
    held = np.full(dataset.backer_count + 1, UNKNOWN)  # the last is for pledges with no backer
    held[rows] = backed.project_rows[backed.indptr[rows] + rng.integers(lengths[rows])]
    keep = held[dataset.pledges.backer_row] != dataset.pledges.project_row
    return Holdout(dataset.where(keep), rows, held[rows])


def lda_of(tokens: Tokens) -> tomotopy.LDAModel:
    """The same tokens and K: a group is a document, and a project is a word."""
    lda = tomotopy.LDAModel(k=PARAMS.topics, alpha=1 / PARAMS.topics, eta=PARAMS.eta, seed=0)
    lda.optim_interval = 0
    order = np.argsort(tokens.groups, kind="stable")
    for words in np.split(tokens.project_rows[order], np.flatnonzero(np.diff(tokens.groups[order])) + 1):
        lda.add_doc([str(word) for word in words.tolist()])
    lda.train(BURN_IN, workers=2)
    return lda


def sweep_ratios(dataset: Dataset, model: TopicModel) -> list[Ratio]:
    tokens, lda = model.tokens, lda_of(model.tokens)
    gamma = partial(gamma_of_backings, model.priors, dataset, tokens.indptr, tokens.project_rows)
    chain, ratios = Chain(tokens, gamma, model.sigma, PARAMS, silent), []
    for threads in (1, 2):
        ours, theirs = seconds(
            lambda threads=threads: [chain.sweep(threads) for _ in range(SWEEPS)],
            partial(lda.train, SWEEPS, workers=threads),
        )
        rates = [SWEEPS * len(tokens) / taken / 1e6 for taken in (ours, theirs)]
        work = f"Gibbs sweep, {threads} thread{'s' * (threads > 1)} ({rates[0]:.1f}M tokens/s)"
        ratios.append(Ratio(work, ours / SWEEPS, f"tomotopy LDA ({rates[1]:.1f}M)", theirs / SWEEPS, 2))
    return ratios


def print_likelihoods(holdout: Holdout, fits: dict[str, Callable[[Candidates], TopicModel]]) -> None:
    """Each fit beside the first, with the standard error of the paired difference."""
    candidates = holdout.all_candidates()
    found = {name: holdout.likelihoods(fit(candidates), candidates) for name, fit in fits.items()}
    print("\n| Fit | Held-out log-likelihood | Against the first |\n| --- | --- | --- |")
    for name, values in found.items():
        gaps = values - next(iter(found.values()))
        print(f"| {name} | {values.mean():.3f} | {gaps.mean():+.3f} +- {gaps.std() / HELD_OUT**0.5:.3f} |")


def print_serving(dataset: Dataset, candidates: Candidates, model: TopicModel) -> None:
    rng, known = np.random.default_rng(0), np.flatnonzero(np.diff(dataset.backed.indptr))
    scorer = model.bind(candidates)
    print(f"\n| Over {len(candidates):,} candidates | Time |\n| --- | --- |")
    print(f"| Bind to the candidates | {seconds(partial(model.bind, candidates))[0] * 1e6:,.0f} us |")
    for size, count in ((1, 1_000), (10, 1_000), (5_000, 5)):
        draws = [rng.choice(known, size, replace=False).tolist() for _ in range(count)]
        queries = [
            GroupQuery([history_of(dataset, row) for row in rows], known[:0], np.zeros(0)) for rows in draws
        ]
        (taken,) = seconds(lambda queries=queries: [scorer.group(query) for query in queries])
        print(f"| Score a group of {size:,} | {taken / count * 1e6:,.0f} us |")


def main() -> None:
    warnings.filterwarnings("ignore", "The training result may differ")  # tomotopy, on two threads
    holdout = hold_out(platform())
    dataset, candidates = holdout.dataset, open_candidates(holdout.dataset)
    # Pledges are in time order, so the new 1% are the latest.
    before = dataset.where(np.arange(len(dataset.pledges)) < 0.99 * len(dataset.pledges))
    counts = (dataset.backer_count, len(dataset.projects), len(dataset.members))
    maps = RowMaps(*(np.arange(count, dtype=np.int32) for count in counts))
    fit = partial(fit_topics, dataset, params=PARAMS, threads=2)
    refit = partial(fit, previous=(fit_topics(before, open_candidates(before), PARAMS, threads=2), maps))

    warm, cold = seconds(partial(refit, candidates), partial(fit, candidates))
    model, peak = fit(candidates), peak_gigabytes()
    refitting = Ratio("Refit after 1% new pledges, 2 threads", warm, "our cold fit", cold, 5)
    title = f"Topic model: K {PARAMS.topics}, {len(model.tokens):,} synthetic tokens"
    print_ratios(title, [*sweep_ratios(dataset, model), refitting])
    print(f"\nPeak memory after the fits, the platform included: {peak:.2f} GB")
    serial = partial(fit, threads=1)
    reseeded = partial(serial, params=replace(PARAMS, seed=1))
    print_likelihoods(
        holdout,
        {"Cold, 1 thread": serial, "Another seed": reseeded, "Cold, 2 threads": fit, "Refit": refit},
    )
    print_serving(dataset, candidates, model)


if __name__ == "__main__":
    main()
