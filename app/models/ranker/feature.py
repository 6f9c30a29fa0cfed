"""What a ranking feature is. A score is a weighted sum of features, with weights for each audience."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from app.models.scorer import ReasonKind
from app.numerics.arrays import Doubles

Audience = Literal["first_visits", "backers", "next_pledges", "groups", "unseen_groups"]
"""People with no history; returning backers; backers who pledged within this visit; groups with choices of
their own; and groups with none, stored or not."""
AUDIENCES: tuple[Audience, ...] = get_args(Audience)
GROUP_AUDIENCES = AUDIENCES[3:]

Weights = dict[str, float]
"""By feature name."""


class Feature(NamedTuple):
    name: str
    reason: ReasonKind
    priors: tuple[float, float, float]  # for the first three audiences; learning is regularised toward them
    least: float = -np.inf  # whatever the data says

    def prior(self, audience: Audience) -> float:
        return self.priors[AUDIENCES.index("backers" if audience in GROUP_AUDIENCES else audience)]

    def scaled(self, prefix: str, factor: float) -> "Feature":
        """The same feature of another history, such as a group's own choices."""
        first, returning, within_visit = (factor * prior for prior in self.priors)
        return Feature(prefix + self.name, self.reason, (first, returning, within_visit), self.least)


def in_order(features: Sequence[Feature], weights: Mapping[str, float]) -> Doubles:
    """A feature that was declared after the weights were fitted has none."""
    return np.array([weights.get(feature.name, 0.0) for feature in features])
