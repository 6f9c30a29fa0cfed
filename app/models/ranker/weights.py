"""The signals that a score is a weighted sum of, and their weights before any learning."""

import numpy as np

from app.numerics.arrays import Doubles

# What a campaign's status says to anyone, with its fixed weight.
STATUS = {
    "momentum_6h": 0.3,
    "momentum_1d": 0.2,
    "momentum_7d": 0.2,
    "backers": 0.45,
    "sigma": 0.2,
    "ending": 0.3,
    "recency": 0.6,
    "focus": 0.4,
    "regulars": 0.45,
    "launch_hours": 0.7,
    "launch_days": 0.6,
}
# What a history says of a campaign.
TASTE = {
    "walk": 0.6,
    "steps": 1.1,
    "unseen": 0.5,
    "category": 0.2,
    "creator": 0.3,
    "place": 0.1,
    "home": 1.0,
}
# What the choices of other groups say, given a group's own.
PEERS = {"walk": 0.5, "steps": 0.7, "chosen": 0.7}

WALK, STEPS, UNSEEN, CATEGORY, CREATOR, PLACE, HOME = range(len(TASTE))
BACKERS, LAUNCH = list(STATUS).index("backers"), list(STATUS).index("launch_hours")

# A backer's weights are the first two blocks. A group's are all four, and its TASTE is that of its members.
OF_STATUS = slice(0, len(STATUS))
OF_TASTE = slice(OF_STATUS.stop, OF_STATUS.stop + len(TASTE))
OF_CHOICES = slice(OF_TASTE.stop, OF_TASTE.stop + len(TASTE))
OF_PEERS = slice(OF_CHOICES.stop, OF_CHOICES.stop + len(PEERS))

# Whatever the data says, a new campaign gains from its first backers and reaches the fans of its kin.
LEAST = {"momentum_1d": 0.05, "backers": 0.05, "category": 0.05, "creator": 0.1, "place": 0.02, "home": 0.1}


def fixed_weights(timed: bool, groups: bool) -> Doubles:
    status = np.array(list(STATUS.values()))
    if not timed:
        status[BACKERS] = 1.0  # plain counts stand in for momentum
    history = np.array(list(TASTE.values()))
    if not groups:
        return np.concatenate((status, history))
    status[BACKERS] *= 0.3  # "chosen" does most of its work
    return np.concatenate((status, 0.3 * history, 0.7 * history, list(PEERS.values())))


def least_weights(groups: bool) -> Doubles:
    return np.array([LEAST.get(name, 0.0) for name in (*STATUS, *TASTE, *([*TASTE, *PEERS] * groups))])


def walk_weights(groups: bool) -> Doubles:
    """PersonalRank's order: the walk's lift times the popularity that it was divided by."""
    weights = np.zeros_like(least_weights(groups))
    if groups:
        weights[OF_PEERS] = 1.0, 0.0, 1.0
    else:
        weights[[BACKERS, OF_TASTE.start + WALK]] = 1.0
    return weights
