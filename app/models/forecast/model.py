"""The fitted forecast, and its answers for campaigns at any moment.

The chance of success is a logistic regression whose weights change with the stage. The sum at the deadline
is a mixture of the sums after success and after failure, weighted by that chance.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import expit, ndtri

from app.data.dataset import Projects
from app.data.funding import Funding, stages_of
from app.data.status import REACHED
from app.models.forecast.comparison import EndedCampaigns
from app.models.forecast.features import Features, Platform, steepness, weight_vector
from app.numerics.arrays import Doubles, Mask

DEFAULT_WEIGHTS = {"pace": 1.5, "reached": 5.0}
QUANTILES = 0.1, 0.5, 0.9
LEVELS = (np.arange(100) + 0.5) / 100  # at which the residuals' quantiles are kept
LOG_SCALES = -4.0, 1.0  # the least and the most
LEAST_GROWTH = 0.005  # of the goal; added under the logarithm
DEFAULT_PLEDGE = 0.01  # of the goal
PRIOR_PLEDGES = 20  # a campaign's own mean pledge counts as much as the usual one after this many
MOST_IMPACT = 20.0  # as a multiple of the mean


def impact_lift(impacts: Doubles, is_open: Mask, strength: float) -> Doubles:
    """The log of a factor for each campaign's odds of being backed; 0 at the open ones' mean impact.

    A list by odds times 1 + k impact has the most expected pledges plus k times campaigns funded. The cap
    keeps a tiny goal from outweighing what the backer wants.
    """
    if not (total := impacts @ is_open):
        return np.zeros(len(impacts))
    relative = np.minimum(impacts * (is_open.sum() / total), MOST_IMPACT)
    return np.asarray(np.log1p(strength * relative) - np.log1p(strength))


def expected_growth(funded: Doubles, stages: Doubles, succeeds: bool) -> Doubles:
    """The median of the money to come under the defaults, as a share of the goal, plus LEAST_GROWTH."""
    at_this_pace, gap = (funded + 0.02) * (1 - stages) / (stages + 0.2), np.maximum(1 - funded, 0)
    if succeeds:
        return np.asarray(gap + 0.3 * np.maximum(at_this_pace, 1 - stages) + LEAST_GROWTH)
    return np.asarray(0.4 * np.minimum(at_this_pace, gap) + LEAST_GROWTH)


@dataclass(frozen=True)
class Growth:
    """Given the outcome, the log of the money to come over `expected_growth`: location, scale and shape."""

    location: Doubles = field(default_factory=weight_vector)
    log_scale: Doubles = field(default_factory=weight_vector)
    residuals: Doubles = field(default_factory=partial(ndtri, LEVELS))
    is_bounded: bool = True  # by the goal; not where payments that clear late decide the outcome

    def sample(self, features: Features, funded: Doubles, succeeds: bool) -> Doubles:
        """Equally likely values of pledged/goal at the deadline; shape (campaigns, LEVELS)."""
        scale = np.exp(np.clip(features.dot(self.log_scale), *LOG_SCALES))
        logs = np.clip(features.dot(self.location)[:, None] + np.outer(scale, self.residuals), -20, 6)
        finals = (funded - LEAST_GROWTH)[:, None] + expected_growth(funded, features.stages, succeeds)[
            :, None
        ] * np.exp(logs)
        if self.is_bounded:
            finals = np.maximum(finals, 1.0) if succeeds else np.minimum(finals, 1.0)
        return np.asarray(np.maximum(finals, funded[:, None]))


@dataclass(frozen=True)
class ForecastModel:
    """With no arguments, the defaults."""

    learned_from: int = 0  # ended campaigns
    platform: Platform = field(default_factory=Platform)
    weights: Doubles = field(default_factory=partial(weight_vector, **DEFAULT_WEIGHTS))
    after_success: Growth = field(default_factory=Growth)
    after_failure: Growth = field(default_factory=Growth)
    usual_pledge: float | None = None
    ended: EndedCampaigns = field(default_factory=EndedCampaigns)

    def _features(self, projects: Projects, funding: Funding) -> Features:
        records = self.platform.records_of(projects.creator[funding.project_rows])
        return Features.of(projects, funding, self.platform, records)

    def probability(self, projects: Projects, funding: Funding) -> Doubles:
        """Every campaign must have a goal and a deadline, here and below."""
        return np.asarray(expit(self._features(projects, funding).dot(self.weights)))

    def impact(self, projects: Projects, funding: Funding, probability: Doubles) -> Doubles:
        """Proportional to how much one more pledge would raise each probability.

        That is the slope of the logistic curve, times the pledge as a share of the goal, times the steepness
        that grows as time runs out. The fitted weights are left out: they say what money tells of a
        campaign's appeal, which a recommended pledge does not change.
        """
        rows = funding.project_rows
        usual = DEFAULT_PLEDGE if self.usual_pledge is None else self.usual_pledge / projects.goal[rows]
        pledge = (funding.funded + PRIOR_PLEDGES * usual) / (funding.backers + PRIOR_PLEDGES)
        slope = probability * (1 - probability) * (funding.funded < REACHED)
        return np.asarray(
            slope * np.minimum(pledge, 1.0) * steepness(stages_of(projects, rows, funding.time))
        )

    def final_funded(self, projects: Projects, funding: Funding) -> Doubles:
        """The QUANTILES of pledged/goal at the deadline; shape (campaigns, 3)."""
        features = self._features(projects, funding)
        chance = expit(features.dot(self.weights))[:, None]
        values = np.hstack(
            (
                self.after_failure.sample(features, funding.funded, succeeds=False),
                self.after_success.sample(features, funding.funded, succeeds=True),
            )
        )
        order = np.argsort(values, axis=1)
        below = np.cumsum(np.where(order < len(LEVELS), 1 - chance, chance), axis=1) / len(LEVELS)
        places = (below[:, :, None] < QUANTILES).sum(axis=1)
        return np.take_along_axis(values, np.take_along_axis(order, places, axis=1), axis=1)
