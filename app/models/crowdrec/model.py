"""Fitting CrowdRec, and the fitted model."""

from dataclasses import dataclass, replace

import numpy as np

from app.models.arrays import UNKNOWN, Doubles, Floats, Rows
from app.models.board import funding_of
from app.models.crowdrec.estimates import Estimates, estimate
from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.sampler import Chain
from app.models.crowdrec.scorer import TopicScorer
from app.models.crowdrec.tokens import Tokens, carry_state, tokens_of
from app.models.dataset import Dataset, RowMaps
from app.models.parallel import Progress, silent
from app.models.priors import Priors, fit_priors, gamma_of_backings
from app.models.scoring import Board
from app.models.status import StatusParams, sigma

__all__ = ["TopicModel", "TopicParams", "fit_topics"]

LEAST_SIGMA = 1e-9  # a sigma of 0 would make a project's only token impossible
SETTLED = 0.03  # with a smaller part of its tokens new, a chain is back at its level after one sweep


@dataclass(frozen=True)
class TopicModel:
    params: TopicParams
    priors: Priors
    tokens: Tokens
    estimates: Estimates
    sigma: Doubles  # (projects,) at the fit
    candidate_rows: Rows  # the positions of the fit's board
    trace: list[float]  # after each sweep, the mean of log P(v | k, b) with each token left out of its own

    def bind(self, board: Board) -> TopicScorer:
        return TopicScorer(self.params, self.priors, self.tokens, self.estimates, board)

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
        project_rows = np.repeat(np.arange(len(fit.psi)), np.diff(fit.project_starts))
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

    def with_static_psi(self, board: Board) -> Board:
        """The board with the fit's own psi (Eq. 5.9c) in place of the live one, for ablations."""
        rows, psi = board.project_rows, board.sigma / (len(self.tokens) + self.sigma.sum())
        fitted = rows < len(self.sigma)
        psi[fitted] = self.estimates.psi[rows[fitted]]
        return replace(board, psi=np.maximum(psi, np.finfo(np.float32).tiny))


def _gamma(priors: Priors, dataset: Dataset, tokens: Tokens, params: TopicParams) -> Floats:
    if not params.user_priors:
        return np.full(len(tokens), 1 / len(dataset.projects), np.float32)
    repeats = tokens.repeats()
    starts = tokens.starts - np.searchsorted(np.flatnonzero(repeats), tokens.starts)
    gamma = gamma_of_backings(priors, dataset, starts, tokens.project_rows[~repeats])
    return gamma[np.cumsum(~repeats, dtype=np.int32) - 1]


def _run(chain: Chain, sweeps: int, tolerance: float, threads: int, progress: Progress) -> list[float]:
    trace: list[float] = []
    while len(trace) < sweeps and (len(trace) < 2 or trace[-1] - trace[-2] >= tolerance):
        progress("topics: sweeps", len(trace) / sweeps)
        trace.append(chain.sweep(threads))
    return trace


def fit_topics(
    dataset: Dataset,
    board: Board,
    params: TopicParams,
    *,
    previous: tuple[TopicModel, RowMaps] | None = None,
    threads: int = 1,
    progress: Progress = silent,
) -> TopicModel:
    """Fit the model, starting from the groups and the state of `previous` if there is one.

    A seed gives one fit on one thread, and one fit on any greater number of threads.
    """
    progress("topics: groups", 0.0)
    sigmas = sigma(*funding_of(dataset), StatusParams())
    sigmas[board.project_rows] = board.sigma
    sigmas = np.fmax(sigmas, LEAST_SIGMA)
    earlier = (previous[0].tokens, previous[1]) if previous else None
    tokens, priors, trace = tokens_of(dataset, params, earlier), fit_priors(dataset), []
    topics = params.topics_for(len(tokens))
    if previous and len(previous[0].estimates.room) == topics:
        carry_state(tokens, previous[0].tokens, previous[1])
    if len(tokens):
        chain = Chain(tokens, _gamma(priors, dataset, tokens, params), sigmas, params, progress)
        sweeps = 1 if np.count_nonzero(tokens.topics < 0) < SETTLED * len(tokens) else params.max_sweeps
        trace = _run(chain, sweeps, params.tolerance, threads, progress)
        chain.save(tokens)
        del chain  # its tables are as large as those of the estimates
    progress("topics: sweeps", 1.0)
    estimates = estimate(tokens, topics, sigmas, board.project_rows, params.eta)
    return TopicModel(params, priors, tokens, estimates, sigmas, board.project_rows.copy(), trace)
