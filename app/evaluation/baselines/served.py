"""The served models as evaluation methods, and ablations of CrowdRec."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from app.data.candidates import Candidates, funding_of
from app.data.history import GroupQuery, History
from app.evaluation.baselines.fit_context import FitContext, served_models, served_scorers
from app.evaluation.baselines.non_personalised import TunedTrending
from app.models.audience import history_sums
from app.models.crowdrec.model import LEAST_SIGMA, TopicModel, fit_topics
from app.models.scorer import Scorer
from app.numerics.arrays import Floats

MIN_STATUS = 1e-3  # the betas must be positive

Status = Callable[[FitContext], Candidates]


@dataclass(frozen=True)
class Served:
    """A served model, and its way of ranking backers for a project."""

    scorer: Scorer
    audience: Callable[[int], Floats]
    fallback: Scorer | None = None  # answers where the model does not

    @property
    def floor(self) -> float:
        return self.scorer.floor

    def backer(self, history: History) -> Floats | None:
        scores = self.scorer.backer(history)
        return self.fallback.backer(history) if scores is None and self.fallback else scores

    def group(self, query: GroupQuery) -> Floats | None:
        scores = self.scorer.group(query)
        return self.fallback.group(query) if scores is None and self.fallback else scores


def _audience(context: FitContext, index: int) -> Floats:
    candidates, backed = context.candidates, context.past.backed
    parts, row = [(backed, np.zeros(len(backed), bool))], int(candidates.project_rows[index])
    models = context.cached(served_models)
    return models.audience.scores(
        parts, candidates.projects, row, candidates.now, models.ranker.fitted.text.index
    )[1]


def _walk_audience(context: FitContext, index: int) -> Floats:
    column = context.cached(served_models).walk.column(index)
    return history_sums(context.past.backed, column, int(context.candidates.project_rows[index]))


def default(context: FitContext) -> Served:
    """Where trending validated better, the default gives no answer and so leaves the list to it."""
    scorers = context.live(served_scorers)
    return Served(scorers["default"], partial(_audience, context), scorers.fallback("default"))


def personalrank(context: FitContext) -> Served:
    scorer = context.live(served_scorers)["personalrank"]
    return Served(scorer, partial(_walk_audience, context))


def trending(context: FitContext) -> Served:
    """Its audience is the backers with the most recent pledges."""
    return Served(context.live(served_scorers)["trending"], TunedTrending(context).audience)


def crowdrec(context: FitContext) -> Scorer:
    return context.live(served_scorers)["crowdrec"]


def static_status(context: FitContext) -> Scorer:
    topics = context.cached(served_models).topics
    return topics.bind(topics.with_static_psi(context.candidates))


def _refit(context: FitContext, status: Status, **changes: Any) -> TopicModel:
    """With the settings of the served model, but for `changes`."""
    params = replace(context.cached(served_models).topics.params, **changes)
    return fit_topics(context.past, status(context), params)


def _refitted(context: FitContext, status: Status, **changes: Any) -> Scorer:
    """Fitted once in a fold, and bound at each moment."""
    return context.cached(_refit, status=status, **changes).bind(status(context))


def _served_status(context: FitContext) -> Candidates:
    return context.live(served_scorers).candidates


def _without_status(context: FitContext) -> Candidates:
    """A lift times the fit's own psi is the topic's ratio alone."""
    return context.cached(served_models).topics.with_static_psi(context.candidates)


def no_status(context: FitContext) -> Scorer:
    betas = dict.fromkeys(("group_status", "personal_status", "scoring_status"), MIN_STATUS)
    return _refitted(context, _without_status, status_weight=0.0, **betas)


def no_priors(context: FitContext) -> Scorer:
    return _refitted(context, _served_status, user_priors=False)


def with_printed_sigma(context: FitContext) -> Candidates:
    """With sigma of Eq. 5.16: the sold-out share times pledged/goal, and 0 where either is undefined."""
    candidates = _served_status(context)
    funded, sold_out = funding_of(context.past)
    sigmas = np.fmax(funded * sold_out, LEAST_SIGMA)[candidates.project_rows]
    return replace(candidates, sigma=sigmas)


def printed_sigma(context: FitContext) -> Scorer:
    return _refitted(context, with_printed_sigma)
