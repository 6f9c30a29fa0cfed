"""Fitting CrowdRec, and the fitted model."""

from dataclasses import dataclass, replace

import numpy as np

from app.data.candidates import Candidates, funding_of
from app.data.dataset import Dataset, RowMaps
from app.data.status import sigma
from app.models.crowdrec.estimates import Estimates, Schedule, estimate, gamma_of_tokens
from app.models.crowdrec.lifts import Fit, TopicLifts
from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.scorer import TopicScorer
from app.models.crowdrec.scores import Columns
from app.models.crowdrec.tokens import Tokens, carry_state, seed_topics, tokens_of
from app.models.crowdrec.tuning import FIT_GRID, SCORING_GRID, TRIAL, Tuning, tune
from app.models.crowdrec.validation import sample_of
from app.models.priors import Priors, fit_priors
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Rows
from app.numerics.memory import evict
from app.numerics.parallel import Progress, silent

__all__ = ["TopicModel", "TopicParams", "choose_settings", "fit_topics", "quick_fit"]

LEAST_SIGMA = 1e-9  # a sigma of 0 would make a project's only token impossible
DRAWS, LEAST_SWEEPS, MOST_SWEEPS = 50_000_000, 24, 100  # a cold fit makes so many draws, within those sweeps
MOST_NEW = 0.25  # the share of tokens that a warm fit may start at random
QUICK_PLEDGES, SEEDED_TRIAL = 500_000, Schedule(8, 16)
TYPICAL = 20
LEAST_FOLLOWERS = 5.0  # a project with fewer is typical of no topic: naming it would point at its backers


@dataclass(frozen=True)
class TopicModel:
    params: TopicParams  # as chosen, with `tune` off
    tuning: Tuning | None  # None: the settings were given, or there was too little to validate on
    priors: Priors
    tokens: Tokens
    estimates: Estimates
    lifts: Floats  # (topics, the fit's candidates)
    typical: Rows  # (topics, TYPICAL) project rows, open or not, the most typical first; padded with UNKNOWN
    sigma: Doubles  # (projects,) at the fit
    trace: list[float]  # after each sweep, the mean of log P(v | k, b) with each token left out of its own
    is_warm: bool

    def _fit(self) -> Fit:
        return Fit(self.params, self.tokens, self.estimates, self.lifts, self.typical)

    def bind(self, candidates: Candidates) -> TopicScorer:
        return TopicScorer(self._fit(), candidates, Columns.of(self.priors, candidates))

    def bind_lifts(self, candidates: Candidates) -> TopicLifts:
        """The topics alone, for another model's feature and reasons."""
        return TopicLifts(self._fit(), candidates)

    def forget(self, backer_rows: Rows) -> "TopicModel":
        """The model without these backers' tokens. The other tables are sums over backers."""
        tokens = self.tokens.without(backer_rows)
        return self if len(tokens) == len(self.tokens) else replace(self, tokens=tokens)

    def settings(self) -> dict[str, float]:
        """The values in use of those that tuning chooses."""
        values = {name: getattr(self.params, name) for name in FIT_GRID | SCORING_GRID}
        return values | {"topics": len(self.lifts)}

    def topic_shares(self) -> Doubles:
        """The part of all tokens that each topic holds; shape (topics,). All 0 when there are none."""
        return np.asarray(self.estimates.topic_tokens / max(self.estimates.topic_tokens.sum(), 1))

    def with_static_psi(self, candidates: Candidates) -> Candidates:
        """The candidates with the fit's own psi (Eq. 5.9c) in place of the live one, for ablations."""
        counts = np.bincount(self.tokens.project_rows, minlength=len(candidates.projects))
        psi = np.fmax(counts[candidates.project_rows] + candidates.sigma, LEAST_SIGMA)
        return replace(candidates, given_psi=psi / psi.sum())


def _sigmas(dataset: Dataset, candidates: Candidates) -> Doubles:
    sigmas = sigma(*funding_of(dataset), candidates.params)
    sigmas[candidates.project_rows] = candidates.sigma
    return np.fmax(sigmas, LEAST_SIGMA)


def _typical(estimates: Estimates) -> Rows:
    """By m[k, v] P(k | v): backed often within the topic, and seldom outside it."""
    rows = np.flatnonzero(estimates.project_followers >= LEAST_FOLLOWERS)
    typical, count = np.full((len(estimates.room), TYPICAL), UNKNOWN, np.int32), min(TYPICAL, len(rows))
    relevance = (estimates.project_topics[rows] ** 2 / estimates.project_followers[rows, None]).T
    for out, values in zip(typical, relevance, strict=True):
        best = np.argpartition(-values, count - 1)[:count] if count else rows
        best = best[np.lexsort((best, -values[best]))]
        out[:count] = np.where(values[best] > 0, rows[best], UNKNOWN)
    return typical


def _fit(
    dataset: Dataset,
    candidates: Candidates,
    params: TopicParams,
    tokens: Tokens,
    schedule: Schedule,
    threads: int,
    progress: Progress,
) -> TopicModel:
    priors, sigmas = fit_priors(dataset), _sigmas(dataset, candidates)
    gamma = gamma_of_tokens(priors, dataset, tokens, params)
    estimates, trace = estimate(dataset, tokens, gamma, sigmas, params, schedule, threads, progress)
    tables = estimates, estimates.lifts(candidates.project_rows), _typical(estimates)
    return TopicModel(params, None, priors, tokens, *tables, sigmas, trace, False)


def choose_settings(
    dataset: Dataset,
    candidates: Candidates,
    params: TopicParams,
    earlier: TopicModel | None,
    progress: Progress,
) -> tuple[TopicParams, Tuning | None]:
    """With `tune` off. The choice of `earlier` is kept unless much has changed."""
    tuning = None
    if params.tune and earlier and earlier.tuning and earlier.tuning.still_holds(dataset, params):
        params, tuning = earlier.params, earlier.tuning
    elif params.tune:
        params, tuning = tune(dataset, candidates, _sigmas(dataset, candidates), params, progress)
    return replace(params, tune=False), tuning


def fit_topics(
    dataset: Dataset,
    candidates: Candidates,
    params: TopicParams,
    *,
    previous: tuple[TopicModel, RowMaps] | None = None,
    threads: int = 1,
    progress: Progress = silent,
) -> TopicModel:
    """Choose the settings and fit, keeping the choice and the chain of `previous` unless much has changed.

    A seed and a number of threads give one fit.
    """
    progress("topics: groups", 0.0)
    params, tuning = choose_settings(dataset, candidates, params, previous[0] if previous else None, progress)
    tokens, is_warm = tokens_of(dataset, params), False
    sweeps = min(max(DRAWS // max(len(tokens), 1), LEAST_SWEEPS), MOST_SWEEPS)
    count = params.topics_for(len(tokens), len(dataset.projects))
    if previous and previous[0].params == params and count == len(previous[0].lifts):
        carry_state(tokens, previous[0].tokens, previous[1])
        evict(previous[0])
        is_warm = bool(np.count_nonzero(tokens.topics < 0) < MOST_NEW * len(tokens))
        if not is_warm:  # topics made for much less data would hold the new tokens back
            tokens.topics[:], tokens.personal[:] = UNKNOWN, 0
    if not is_warm and sweeps < MOST_SWEEPS:
        seed_topics(tokens, count)
    schedule = Schedule(sweeps // 10, sweeps * 2 // 5) if is_warm else Schedule(sweeps // 2, sweeps)
    model = _fit(dataset, candidates, params, tokens, schedule, threads, progress)
    progress("topics: sweeps", 1.0)
    return replace(model, tuning=tuning, is_warm=is_warm)


def quick_fit(
    dataset: Dataset,
    candidates: Candidates,
    params: TopicParams,
    *,
    threads: int = 1,
    progress: Progress = silent,
) -> TopicModel:
    """A short cold fit with the given settings, on a sample if the data is large.

    It is for learning another model's weights on a training split. It scores backers outside the sample too.
    """
    sample, params = sample_of(dataset, QUICK_PLEDGES, params.seed), replace(params, tune=False)
    tokens, schedule = tokens_of(sample, params), TRIAL if sample is dataset else SEEDED_TRIAL
    if sample is not dataset:
        seed_topics(tokens, params.topics_for(len(tokens), len(dataset.projects)))
    return _fit(sample, candidates, params, tokens, schedule, threads, progress)
