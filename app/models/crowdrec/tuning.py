"""Choosing the topic model's settings for one deployment, by coordinate search on validation data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Dataset
from app.models.crowdrec.estimates import Schedule, estimate, gamma_of_tokens
from app.models.crowdrec.lifts import Fit
from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.scorer import TopicScorer
from app.models.crowdrec.scores import Columns
from app.models.crowdrec.tokens import tokens_of
from app.models.crowdrec.validation import Validation, sample_of, validation_of
from app.models.priors import fit_priors
from app.numerics.arrays import Doubles, Floats, Mask, Rows, kernel
from app.numerics.parallel import Progress
from app.numerics.ranking_metrics import standard_error

SAMPLE_PLEDGES = 120_000
TRIAL = Schedule(15, 30)
MOST_CHANGE = 1.5  # the choice stands until the pledges or the groups' choices grow or shrink by this factor
# A step must gain so many standard errors of the paired difference. A new fit's chain adds noise of its own.
SCORING_ERRORS, FIT_ERRORS = 1.0, 2.0

Grid = dict[str, tuple[Any, ...]]
FIT_GRID: Grid = {
    "topics": (16, 32, 64, 128, 256),
    "group_status": (0.03, 0.1, 0.3, 1.0),
    "eta": (0.01, 0.05, 0.25),
    "alpha": (5.0, 50.0, 500.0),
    "rho_personal": (0.05, 0.5, 5.0),
    "rho_group": (2.0, 20.0),
    "personal_status": (0.5, 5.0),
}
SCORING_GRID: Grid = {
    "folding_alpha": (0.0003, 0.03, 3.0),
    "choice_weight": (0.1, 1.0, 5.0, 25.0),
    "daily_share": (0.0, 0.4, 0.75),
    "scoring_status": (0.003, 0.03, 0.3, 3.0),
    "status_weight": (-0.6, -0.3, 0.0, 0.4),
    "member_exponent": (-0.5, 0.0, 1.0),
}


@dataclass(frozen=True)
class Tuning:
    """One search: where it started, on how much data, and what it found."""

    start: TopicParams
    pledges: int
    choices: int  # of stored groups
    cases: int
    stored_cases: int  # the others are co-backer groups
    ndcg_before: float  # over the whole list, on the cases that made the choice
    ndcg_after: float

    def still_holds(self, dataset: Dataset, start: TopicParams) -> bool:
        # The added counts keep a handful of records from looking like a change.
        then = np.array([self.pledges, self.choices]) + 100
        ratios = (np.array([len(dataset.pledges), len(dataset.chosen.project_rows)]) + 100) / then
        return start == self.start and bool((np.maximum(ratios, 1 / ratios) < MOST_CHANGE).all())


@kernel()
def _ndcg(scores: Floats, rivals: Mask, wanted: Rows) -> float:
    """With no cut-off, which is less noisy than at 10. Ties earn no credit."""
    gain = ideal = 0.0
    for place, index in enumerate(wanted):
        own, ahead = scores[index], 0
        for rival in range(len(scores)):
            ahead += rivals[rival] & (scores[rival] >= own)
        for other in wanted:
            ahead += (scores[other] > own) | (scores[other] == own) & (other < index)
        gain, ideal = gain + 1 / np.log2(ahead + 2), ideal + 1 / np.log2(place + 2)
    return gain / ideal


class _Search:
    def __init__(self, validation: Validation, sigma: Doubles, start: TopicParams) -> None:
        self._validation, self._sigma, priors = validation, sigma, fit_priors(validation.training)
        self._columns = [Columns.of(priors, candidates) for candidates, _ in validation.windows]
        self._tokens = tokens_of(validation.training, start)
        self._gamma = gamma_of_tokens(priors, validation.training, self._tokens, start)
        self.best = self._fitted(replace(start, topics=start.topics_for(len(self._tokens), len(sigma))))
        self.ndcgs = self._ndcgs(self.best)

    def _fitted(self, params: TopicParams) -> Fit:
        tokens = replace(
            self._tokens, topics=self._tokens.topics.copy(), personal=self._tokens.personal.copy()
        )
        estimates = estimate(self._validation.training, tokens, self._gamma, self._sigma, params, TRIAL)[0]
        rows = self._validation.windows[0][0].project_rows
        return Fit(params, tokens, estimates, estimates.lifts(rows), np.empty((0, 0), np.int32))

    def _ndcgs(self, fit: Fit) -> Doubles:
        found = []
        for (candidates, cases), columns in zip(self._validation.windows, self._columns, strict=True):
            scorer = TopicScorer(fit, candidates, columns)
            for query, rivals, wanted in cases:
                scores = scorer.scores(query, private=False)
                found.append(0.0 if scores is None else _ndcg(scores, rivals, wanted))
        return np.array(found)

    def _improves(self, name: str, value: Any) -> bool:
        params = replace(self.best.params, **{name: value})
        if params.topics_for(len(self._tokens), len(self._sigma)) != params.topics:
            return False
        fit = self._fitted(params) if name in FIT_GRID else self.best._replace(params=params)
        gains = (ndcgs := self._ndcgs(fit)) - self.ndcgs
        least = (FIT_ERRORS if name in FIT_GRID else SCORING_ERRORS) * standard_error(gains)
        if is_better := bool(gains.mean() > least):
            self.best, self.ndcgs = fit, ndcgs
        return is_better

    def climb(self, name: str, values: tuple[Any, ...]) -> None:
        """Step up through `values`, or else down. Where each needs a fit, stop at one that is no better."""
        start = getattr(self.best.params, name)
        for steps in ([one for one in values if one > start], [one for one in values[::-1] if one < start]):
            for value in steps:
                if not self._improves(name, value) and name in FIT_GRID:
                    break
            if getattr(self.best.params, name) != start:
                return


def tune(
    dataset: Dataset, candidates: Candidates, sigma: Doubles, start: TopicParams, progress: Progress
) -> tuple[TopicParams, Tuning | None]:
    """The chosen settings; or `start`, with no `Tuning`, when too little can be held out."""
    sample = sample_of(dataset, SAMPLE_PLEDGES, start.seed).compacted()
    validation = validation_of(sample, candidates, start)
    if validation is None:
        return start, None
    search = _Search(validation, sigma, start)
    before, steps = search.ndcgs, [*SCORING_GRID.items(), *FIT_GRID.items()]
    for done, step in enumerate(steps):
        progress("topics: tuning", done / len(steps))
        search.climb(*step)
    # More data can tell more topics apart.
    topics = search.best.params.topics * (len(dataset.pledges) / len(sample.pledges)) ** 0.5
    chosen = replace(search.best.params, topics=min(round(topics), max(*FIT_GRID["topics"], start.topics)))
    sizes = len(dataset.pledges), len(dataset.chosen.project_rows), len(before), validation.stored_cases
    return chosen, Tuning(start, *sizes, float(before.mean()), float(search.ndcgs.mean()))
