"""Fitting an audience's weights, and choosing between them and simpler models."""

from typing import Any

import numpy as np

from app.data.status import TRENDING_HALF_LIVES
from app.models.ranker.campaign_features import CAMPAIGN_FEATURES
from app.models.ranker.examples import IDEAL, LIMIT, MOST_RELEVANT, SAMPLE_SIZE, Examples, ndcg_of
from app.models.ranker.feature import Weights
from app.models.ranker.weights import prior_weights, walk_weights
from app.numerics.arrays import DAY, Doubles, Floats
from app.numerics.ranking_metrics import standard_error

LEAST_CASES = 30
L2_TO_PRIOR = 40.0  # as strong as about this many cases, for a feature of variance 1
CAMPAIGN_L2_TO_PRIOR = 80.0  # cases close in time share these features, so they say less about them
TRUST_WITH_BROWSING = 0.05  # most priors were set on pledges alone, and interactions change what each adds
NEWTON_STEPS = 12
# A simpler model takes over only when it leads by this many standard errors of the paired difference.
LEADS = {"fixed": 1.0, "personalrank": 2.0, "trending": 3.0}


def _log_softmax(features: Floats, offsets: Floats, weights: Doubles) -> Floats:
    scores = (features.reshape(-1, len(weights)) @ weights.astype(np.float32)).reshape(
        offsets.shape
    ) + offsets
    scores -= scores.max(axis=1, keepdims=True)
    return np.asarray(scores - np.log(np.exp(np.maximum(scores, -40.0)).sum(axis=1, keepdims=True)))


def learn(
    features: Floats,
    offsets: Floats,
    targets: Floats,
    prior: Doubles,
    least: Doubles,
    start: Doubles,
    trust: float = 1.0,
) -> Doubles:
    """Softmax regression with L2 to the prior and a lower bound on each weight, by projected Newton steps.

    `features` has shape (cases, sample, features). `trust` scales the L2.
    """
    flat, worth = features.reshape(-1, len(prior)), targets.sum(axis=1)
    penalties = trust * np.where(
        np.arange(len(prior)) < len(CAMPAIGN_FEATURES), CAMPAIGN_L2_TO_PRIOR, L2_TO_PRIOR
    )

    def loss_and_chances(weights: Doubles) -> tuple[float, Floats]:
        logs = _log_softmax(features, offsets, weights)
        loss = penalties @ (weights - prior) ** 2 / 2 - np.sum(targets * logs, dtype=np.float64)
        return float(loss), np.exp(np.maximum(logs, -40.0))

    weights, observed = start, targets.ravel() @ flat
    loss, chances = loss_and_chances(weights)
    for _ in range(NEWTON_STEPS):
        means = (chances[:, None] @ features)[:, 0].astype(np.float64)
        scaled = flat * np.sqrt(chances * worth[:, None]).reshape(-1, 1)
        gradient = worth @ means - observed + penalties * (weights - prior)
        hessian = scaled.T @ scaled - (means.T * worth) @ means + np.diag(penalties)
        free = (weights > least) | (gradient < 0)
        step = np.zeros_like(prior)
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        if step @ gradient < 0.2:
            break
        for length in 0.5 ** np.arange(6):
            tried = np.maximum(weights - length * step, least)
            if (found := loss_and_chances(tried))[0] < loss:
                weights, (loss, chances) = tried, found
                break
        else:
            break
    return weights


def _cross_validate(examples: Examples) -> tuple[Doubles, Doubles]:
    """The weights learned from all cases, and by how much they raise each case's NDCG over the priors'.

    That is by two-fold cross-validation over owners, on the cases' samples.
    """
    features, offsets, relevant = (
        np.array(examples.features),
        np.array(examples.offsets),
        np.array(examples.relevant),
    )
    kept = np.minimum(relevant, MOST_RELEVANT)
    # A case's targets sum to what its relevant candidates would add to NDCG if each were in first place.
    worth = np.minimum(relevant, LIMIT) / IDEAL[np.minimum(relevant, LIMIT)]
    is_relevant = np.arange(SAMPLE_SIZE) < kept[:, None]
    targets = (is_relevant * (worth / kept)[:, None]).astype(np.float32)

    prior, least = (
        examples.simpler[0].astype(np.float64),
        np.array([f.least for f in examples.learned]),
    )
    trust = TRUST_WITH_BROWSING if examples.with_browsing else 1.0
    weights = learn(features, offsets, targets, prior, least, prior, trust)

    folds, held_out = np.array(examples.owners) % 2, np.empty_like(offsets)
    for fold in (0, 1):
        train = folds != fold
        trained = learn(features[train], offsets[train], targets[train], prior, least, weights, trust)
        held_out[~train] = features[~train] @ trained.astype(np.float32)

    def on_samples(scores: Floats) -> Doubles:
        cases = zip(scores, np.exp(offsets) * ~is_relevant, kept.tolist(), strict=True)
        return np.array(
            [ndcg_of(row, others, np.arange(count, dtype=np.int32)) for row, others, count in cases]
        )

    return weights, on_samples(held_out) - on_samples(features @ examples.simpler[0])


def best_half_life(audiences: list[Examples]) -> float:
    """Of the trending list. A day's stands unless another leads it by a standard error."""
    rows = [ndcg[2:] for examples in audiences if examples.timed for ndcg in examples.ndcg]
    if len(rows) < LEAST_CASES:
        return DAY
    ndcg = np.array(rows)
    best = int(ndcg.mean(axis=0).argmax())
    lead = ndcg[:, best] - ndcg[:, TRENDING_HALF_LIVES.index(DAY)]
    return TRENDING_HALF_LIVES[best] if lead.mean() > standard_error(lead) else DAY


def choose(examples: Examples, half_life: float) -> tuple[Weights | None, dict[str, Any]]:
    """The weights to serve (None: trending), and the figures behind the choice."""
    audience, fixed = examples.audience, prior_weights(examples.audience, examples.timed)
    if len(examples) < LEAST_CASES:
        return fixed, {}
    vector, gain = _cross_validate(examples)
    of_priors, of_walk, *of_trending = np.array(examples.ndcg).T
    trending = of_trending[TRENDING_HALF_LIVES.index(half_life)]
    served = {"learned": of_priors + gain, "fixed": of_priors} | (
        {} if audience == "first_visits" else {"personalrank": of_walk}
    )
    ndcg = {name: np.where(examples.is_known, values, trending) for name, values in served.items()}
    ndcg["trending"], chosen = trending, "learned"
    for name in (name for name in LEADS if name in ndcg):
        lead = ndcg[name] - ndcg[chosen]
        if lead.mean() > LEADS[name] * standard_error(lead):
            chosen = name
    names = (feature.name for feature in examples.learned)
    weights = {
        "learned": fixed | dict(zip(names, vector.tolist(), strict=True)),
        "fixed": fixed,
        "personalrank": walk_weights(audience),
    }
    return weights.get(chosen), {
        "chosen": chosen,
        "cases": len(examples),
        "ndcg": {name: round(float(values.mean()), 5) for name, values in ndcg.items()},
        "standard_error": round(standard_error(ndcg[chosen]), 5),
    }
