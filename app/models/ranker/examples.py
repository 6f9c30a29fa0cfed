"""Training examples: the features of a few candidates of each case, and how simpler models ranked it."""

from dataclasses import dataclass, field

import numpy as np

from app.models.ranker.feature import Audience, in_order
from app.models.ranker.weights import BROWSING_PRIORS, FEATURES, prior_weights, walk_weights
from app.numerics.arrays import Doubles, Floats, Mask, Rows, kernel

LIMIT = 10
SAMPLE_SIZE, MOST_RELEVANT, RANDOM = 112, 16, 32  # the rest of a sample are the best under the priors
DISCOUNTS = 1 / np.log2(np.arange(LIMIT) + 2)
IDEAL = np.append(1.0, np.cumsum(DISCOUNTS))
NO_CANDIDATE = -50.0  # the offset of a sample's padding


@kernel()
def ndcg_of(scores: Floats, others: Floats, relevant: Rows) -> float:
    """NDCG@10, with no credit for ties. `others` is how many irrelevant candidates each score stands for."""
    gain = 0.0
    for index in relevant:
        score, ahead = scores[index], np.float32(0)
        for other in range(len(scores)):
            ahead += others[other] * (scores[other] >= score)
        for other in relevant:
            ahead += scores[other] > score or (scores[other] == score and other < index)
        gain += DISCOUNTS[int(ahead)] if ahead < LIMIT else 0.0
    return float(gain / IDEAL[min(len(relevant), LIMIT)])


@dataclass
class Examples:
    """One audience's cases. In each sample the relevant candidates come first."""

    audience: Audience
    timed: bool
    with_browsing: bool = False  # without, those features are left out, and keep their priors
    owners: list[int] = field(default_factory=list)
    features: list[Floats] = field(default_factory=list)  # (sample, features)
    offsets: list[Floats] = field(default_factory=list)  # the log of how many candidates an entry stands for
    relevant: list[int] = field(default_factory=list)  # how many there are, of which MOST_RELEVANT are kept
    is_known: list[bool] = field(default_factory=list)  # False: the default would leave it to trending
    ndcg: list[Doubles] = field(default_factory=list)  # of the priors, the walk, and each trending list

    def __post_init__(self) -> None:
        simpler = prior_weights(self.audience, self.timed), walk_weights(self.audience)
        self.learned = [
            one for one in FEATURES[self.audience] if self.with_browsing or one.name not in BROWSING_PRIORS
        ]
        self.simpler = np.array([in_order(self.learned, weights) for weights in simpler], np.float32)

    def __len__(self) -> int:
        return len(self.owners)

    def add(
        self,
        owner: int,
        features: Floats,
        known: bool,
        psi: Doubles,
        eligible: Mask,
        relevant: Rows,
        random: np.random.Generator,
    ) -> None:
        """`features` has shape (features, candidates), and `psi` a row for each trending list."""
        scores, others = (
            np.vstack((self.simpler @ features, psi), dtype=np.float32),
            eligible.astype(np.float32),
        )
        others[relevant] = 0.0
        self.ndcg.append(np.array([ndcg_of(row, others, relevant) for row in scores]))

        kept = (
            relevant
            if len(relevant) <= MOST_RELEVANT
            else random.choice(relevant, MOST_RELEVANT, replace=False)
        )
        rest, room, stands_for = np.flatnonzero(others), SAMPLE_SIZE - len(kept), 1.0
        if len(rest) > room:
            rest, hardest = rest[np.argpartition(-scores[0, rest], room - RANDOM)], room - RANDOM
            stands_for = (len(rest) - hardest) / RANDOM
            rest[hardest:room] = rest[
                hardest + ((np.arange(RANDOM) + random.random()) * stands_for).astype(int)
            ]
        picked = np.concatenate((kept, rest[:room]))
        sample, offsets = (
            np.zeros((SAMPLE_SIZE, len(features)), np.float32),
            np.full(SAMPLE_SIZE, NO_CANDIDATE, np.float32),
        )
        sample[: len(picked)] = features[:, picked].T - features[:, picked[0]]
        offsets[: len(picked)] = (np.arange(len(picked)) >= SAMPLE_SIZE - RANDOM) * np.log(stands_for)
        self.owners.append(owner)
        self.features.append(sample)
        self.offsets.append(offsets)
        self.relevant.append(len(relevant))
        self.is_known.append(known)
