"""The features of each audience, and their weights before any learning."""

from app.models.ranker.browsing_features import BROWSING_FEATURES
from app.models.ranker.campaign_features import CAMPAIGN_FEATURES
from app.models.ranker.feature import GROUP_AUDIENCES, Audience, Feature, Weights
from app.models.ranker.groups import CHOICE_USES, CHOSEN, MEMBER, MEMBER_FEATURES, TOPICS
from app.models.ranker.history_features import HISTORY_FEATURES

_OF_ANY_GROUP = [*CAMPAIGN_FEATURES, CHOSEN, TOPICS, *MEMBER_FEATURES]
FEATURES: dict[Audience, list[Feature]] = {
    "first_visits": [*CAMPAIGN_FEATURES, *BROWSING_FEATURES],
    "backers": [*CAMPAIGN_FEATURES, *HISTORY_FEATURES, *BROWSING_FEATURES],
    "next_pledges": [*CAMPAIGN_FEATURES, *HISTORY_FEATURES, *BROWSING_FEATURES],
    "groups": [*_OF_ANY_GROUP, *(feature for use in CHOICE_USES for feature in use.values())],
    "unseen_groups": _OF_ANY_GROUP,
}
BROWSING_PRIORS = {feature.name: feature.prior("backers") for feature in BROWSING_FEATURES}


def prior_weights(audience: Audience, timed: bool) -> Weights:
    weights = {feature.name: max(feature.prior(audience), feature.least) for feature in FEATURES[audience]}
    if not timed:  # plain counts stand in for momentum; for groups, "chosen" does most of that
        weights["backers"] = 0.3 if audience in GROUP_AUDIENCES else 1.0
    return weights


def for_members(weights: Weights) -> Weights:
    """The backers' weights as a group's, which then scores each member as a backer."""
    of_history = {feature.name for feature in HISTORY_FEATURES}
    return {
        MEMBER * (name in of_history) + name: weight
        for name, weight in weights.items()
        if name not in BROWSING_PRIORS
    }


def walk_weights(audience: Audience) -> Weights:
    """PersonalRank's order: the walk's lift times the popularity that it was divided by."""
    if audience == "groups":
        return {"peer_walk": 1.0, "chosen": 1.0}
    weights = {"walk": 1.0, "backers": 1.0}
    return for_members(weights) if audience == "unseen_groups" else weights | BROWSING_PRIORS
