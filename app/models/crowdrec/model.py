"""Fitting CrowdRec, and the fitted model."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from app.data.candidates import Candidates, funding_of
from app.data.dataset import Dataset, RowMaps
from app.data.status import sigma
from app.models.crowdrec.estimates import Estimates, estimate
from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.sampler import Chain
from app.models.crowdrec.scorer import TopicScorer
from app.models.crowdrec.tokens import Tokens, carry_state, tokens_of
from app.models.priors import Priors, fit_priors, gamma_of_backings
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Rows
from app.numerics.parallel import Progress, Result, silent

__all__ = ["TopicModel", "TopicParams", "fit_topics"]

LEAST_SIGMA = 1e-9  # a sigma of 0 would make a project's only token impossible
MOST_DRIFT = 0.1  # warm fits keep old groups and topics, and past this they fall measurably behind a cold one


@dataclass(frozen=True)
class TopicModel:
    params: TopicParams
    priors: Priors
    tokens: Tokens
    estimates: Estimates
    sigma: Doubles  # (projects,) at the fit
    candidate_rows: Rows  # the project rows of the fit's candidates
    trace: list[float]  # after each sweep, the mean of log P(v | k, b) with each token left out of its own
    drift: float | None  # the share of tokens that warm fits added since the last cold one; None: cold

    def bind(self, candidates: Candidates) -> TopicScorer:
        return TopicScorer(self.params, self.priors, self.tokens, self.estimates, candidates)

    def forget(self, backer_rows: Rows) -> "TopicModel":
        """The model without these backers' tokens, which are taken out of the shared counts too."""
        tokens = self.tokens.without(backer_rows)
        if len(tokens) == len(self.tokens):
            return self
        topics = len(self.estimates.room)
        estimates = estimate(tokens, topics, self.sigma, self.candidate_rows, self.params.eta)
        return replace(self, tokens=tokens, estimates=estimates)

    def top_projects(self, count: int) -> Rows:
        """Each topic's likeliest project rows, open or not; shape (topics, count), padded with UNKNOWN."""
        fit = self.estimates
        project_rows = np.repeat(np.arange(len(fit.psi)), np.diff(fit.project_indptr))
        top = np.full((len(fit.room), count), UNKNOWN, np.int32)
        by_topic = np.argsort(fit.project_topics, kind="stable")
        stops = np.cumsum(np.bincount(fit.project_topics, minlength=len(top)))
        for row, cells in zip(top, np.split(by_topic, stops[:-1]), strict=True):
            best = cells[np.argsort(-fit.project_followers[cells], kind="stable")[:count]]
            row[: len(best)] = project_rows[best]
        return top

    def topic_shares(self) -> Doubles:
        """The part of all tokens that each topic holds; shape (topics,). All 0 when there are none."""
        return self.estimates.topic_tokens / max(len(self.tokens), 1)

    def with_static_psi(self, candidates: Candidates) -> Candidates:
        """The candidates with the fit's own psi (Eq. 5.9c) in place of the live one, for ablations."""
        rows, psi = candidates.project_rows, candidates.sigma / (len(self.tokens) + self.sigma.sum())
        fitted = rows < len(self.sigma)
        psi[fitted] = self.estimates.psi[rows[fitted]]
        return replace(candidates, given_psi=np.maximum(psi, np.finfo(np.float32).tiny))


def _sigmas(dataset: Dataset, candidates: Candidates) -> Doubles:
    sigmas = sigma(*funding_of(dataset), candidates.params)
    sigmas[candidates.project_rows] = candidates.sigma
    return np.fmax(sigmas, LEAST_SIGMA)


def _gamma(priors: Priors, dataset: Dataset, tokens: Tokens, params: TopicParams) -> Floats:
    if not params.user_priors:
        return np.full(len(tokens), 1 / len(dataset.projects), np.float32)
    distinct = ~tokens.repeats()
    before = np.zeros(len(tokens) + 1, np.int64)
    np.cumsum(distinct, out=before[1:])
    gamma = gamma_of_backings(priors, dataset, before[tokens.indptr], tokens.project_rows[distinct])
    return gamma[before[1:] - 1]


def _starting_tokens(
    dataset: Dataset, params: TopicParams, previous: tuple[TopicModel, RowMaps] | None
) -> tuple[Tokens, float | None]:
    """The tokens, with the state of the previous fit if that is still a good start, and their drift."""
    if previous and previous[0].params == params:
        model, maps = previous
        tokens = tokens_of(dataset, params, (model.tokens, maps))
        if len(tokens) and params.topics_for(len(tokens)) == len(model.estimates.room):
            carry_state(tokens, model.tokens, maps)
            drift = (model.drift or 0.0) + int(np.count_nonzero(tokens.topics < 0)) / len(tokens)
            if drift <= MOST_DRIFT:
                return tokens, drift
    return tokens_of(dataset, params), None


def fit_topics(
    dataset: Dataset,
    candidates: Candidates,
    params: TopicParams,
    *,
    previous: tuple[TopicModel, RowMaps] | None = None,
    threads: int = 1,
    progress: Progress = silent,
) -> TopicModel:
    """Fit the model, starting from the groups and the state of `previous` unless too much has changed.

    A seed gives one fit on one thread, and one fit on any greater number of threads.
    """
    progress("topics: groups", 0.0)
    trace: list[float] = []
    with ThreadPoolExecutor(1) as pool:

        def submit(work: Callable[[], Result]) -> Callable[[], Result]:
            return pool.submit(work).result if threads > 1 else cache(work)

        sigmas, priors = submit(lambda: _sigmas(dataset, candidates)), submit(lambda: fit_priors(dataset))
        tokens, drift = _starting_tokens(dataset, params, previous)
        if len(tokens):
            gamma = submit(lambda: _gamma(priors(), dataset, tokens, params))
            chain = Chain(tokens, gamma, sigmas(), params, progress)
            # A warm chain is back at its level after one sweep.
            sweeps = params.max_sweeps if drift is None else 1
            while len(trace) < sweeps and (len(trace) < 2 or trace[-1] - trace[-2] >= params.tolerance):
                progress("topics: sweeps", len(trace) / sweeps)
                trace.append(chain.sweep(threads))
            chain.save(tokens)
            del chain  # its tables are as large as those of the estimates
    progress("topics: sweeps", 1.0)
    rows = candidates.project_rows.copy()
    estimates = estimate(tokens, params.topics_for(len(tokens)), sigmas(), rows, params.eta)
    return TopicModel(params, priors(), tokens, estimates, sigmas(), rows, trace, drift)
