"""The features of each audience, and their weights before any learning."""

from app.models.ranker.campaign_features import CAMPAIGN_FEATURES
from app.models.ranker.feature import Audience, Feature, Weights
from app.models.ranker.groups import CHOICE_FEATURES, CHOSEN, MEMBER_FEATURES, PEER_FEATURES
from app.models.ranker.history_features import HISTORY_FEATURES

FEATURES: dict[Audience, list[Feature]] = {
    "first_visits": [*CAMPAIGN_FEATURES],
    "backers": [*CAMPAIGN_FEATURES, *HISTORY_FEATURES],
    "next_pledges": [*CAMPAIGN_FEATURES, *HISTORY_FEATURES],
    "groups": [*CAMPAIGN_FEATURES, *MEMBER_FEATURES, *CHOICE_FEATURES, *PEER_FEATURES.values(), CHOSEN],
}


def prior_weights(audience: Audience, timed: bool) -> Weights:
    weights = {feature.name: max(feature.prior(audience), feature.least) for feature in FEATURES[audience]}
    if not timed:  # plain counts stand in for momentum; for groups, "chosen" does most of that
        weights["backers"] = 0.3 if audience == "groups" else 1.0
    return weights


def walk_weights(audience: Audience) -> Weights:
    """PersonalRank's order: the walk's lift times the popularity that it was divided by."""
    return {"peer_walk": 1.0, "chosen": 1.0} if audience == "groups" else {"walk": 1.0, "backers": 1.0}
