"""Fitting the weights to lessons, and choosing between them and simpler models."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.models.ranker.training_windows import TrainingWindow
from app.models.ranker.weights import STATUS, fixed_weights, least_weights, walk_weights
from app.numerics.arrays import Doubles, Floats, Offsets
from app.numerics.ranking_metrics import dcg, ndcg, ranks_of, standard_error

LIMIT = 10
LEAST_CASES = 30
HARDEST, SAMPLED = 96, 96  # positions that stand for the rest in the loss: the best so far, and a sample
L2_TO_PRIOR = 60.0  # toward the fixed weights: as strong as about this many cases, for a signal of variance 1
CAMPAIGN_L2_TO_PRIOR = 160.0  # the cases of one day share their status, so they say less about its weights
NEWTON_STEPS = 12
# A simpler model takes over only when it leads by this many standard errors of the paired difference.
LEADS = {"fixed": 1.0, "personalrank": 2.0, "trending": 3.0}


@dataclass(frozen=True)
class Examples:
    """Some positions of each case, case after case."""

    indptr: Offsets  # (cases,)
    features: Floats  # (entries, signals)
    offsets: Floats  # the log of how many positions an entry stands for
    targets: Floats  # what an entry would add to the case's NDCG in first place


def scores_of(window: TrainingWindow, weights: Doubles) -> Floats:
    """Shape (cases, positions)."""
    personal = slice(len(STATUS), len(STATUS) + len(window.personal))
    narrow = weights.astype(np.float32)
    shared = np.delete(narrow, personal) @ window.shared
    return np.asarray(shared + np.tensordot(narrow[personal], window.personal, 1))


def examples_of(
    windows: list[TrainingWindow], weights: Doubles, half: int | None, random: np.random.Generator
) -> Examples:
    """From the cases whose row has the parity `half`, or from all."""
    features, offsets, targets = [], [], []
    for window in windows:
        for at, (case, scores) in enumerate(zip(window.cases, scores_of(window, weights), strict=True)):
            if half not in (None, case.row % 2):
                continue
            unwanted = case.eligible.copy()
            unwanted[case.wanted] = False
            others, stands_for = np.flatnonzero(unwanted), 1.0
            if len(others) > HARDEST + SAMPLED:
                hardest, rest = np.split(others[np.argpartition(-scores[others], HARDEST)], [HARDEST])
                others = np.concatenate((hardest, random.choice(rest, SAMPLED, replace=False)))
                stands_for = len(rest) / SAMPLED
            picked = np.concatenate((case.wanted, others), dtype=np.int64)
            shared, places = window.shared[:, picked], np.arange(len(picked)) - len(case.wanted)
            features.append(
                np.vstack((shared[: len(STATUS)], window.personal[:, at, picked], shared[len(STATUS) :])).T
            )
            offsets.append((places >= HARDEST) * np.log(stands_for))
            ideal = dcg(np.arange(1.0, len(case.wanted) + 1), LIMIT)
            targets.append((places < 0) * min(1.0, LIMIT / len(case.wanted)) / ideal)
    indptr = np.cumsum([0, *map(len, targets)])[:-1]
    return Examples(
        indptr, *(np.concatenate(parts, dtype=np.float32) for parts in (features, offsets, targets))
    )


def learn(examples: Examples, prior: Doubles, least: Doubles) -> Doubles:
    """Softmax regression with a pull toward `prior` and a bound on each weight, by projected Newton steps."""
    indptr, features, targets = examples.indptr, examples.features, examples.targets
    sizes, worth = np.diff(indptr, append=len(targets)), np.add.reduceat(targets, indptr)
    penalties = np.where(np.arange(len(prior)) < len(STATUS), CAMPAIGN_L2_TO_PRIOR, L2_TO_PRIOR)

    def loss_and_chances(weights: Doubles) -> tuple[float, Floats]:
        scores = features @ weights.astype(np.float32) + examples.offsets
        scores -= np.repeat(np.maximum.reduceat(scores, indptr), sizes)
        scores -= np.repeat(np.log(np.add.reduceat(np.exp(scores), indptr)), sizes)
        misses = -np.sum(targets * scores, dtype=np.float64)
        return float(misses + penalties @ (weights - prior) ** 2 / 2), np.exp(np.maximum(scores, -40.0))

    weights = prior
    loss, chances = loss_and_chances(weights)
    for _ in range(NEWTON_STEPS):
        weighted = features * (chances * np.repeat(worth, sizes))[:, None]
        means = np.add.reduceat(weighted, indptr).astype(np.float64)
        gradient = means.sum(axis=0) - targets @ features + penalties * (weights - prior)
        hessian = weighted.T @ features - (means.T / worth) @ means + np.diag(penalties)
        free = (weights > least) | (gradient < 0)
        step = np.zeros_like(prior)
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        if step @ gradient < 0.05:
            break
        for length in 0.5 ** np.arange(6):
            tried = np.maximum(weights - length * step, least)
            if (found := loss_and_chances(tried))[0] < loss:
                weights, (loss, chances) = tried, found
                break
        else:
            break
    return weights


def _marks(windows: list[TrainingWindow], weights: Doubles | None) -> Doubles:
    """The NDCG of each case, as it would have been served."""
    marks = []
    for window in windows:
        scores = None if weights is None else scores_of(window, weights)
        for at, case in enumerate(window.cases):
            listed = scores[at] if scores is not None and window.known[at] else window.psi
            marks.append(ndcg(ranks_of(listed, -np.inf, case.eligible, case.wanted), LIMIT))
    return np.array(marks)


def choose(
    windows: list[TrainingWindow], timed: bool, groups: bool, random: np.random.Generator
) -> tuple[Doubles | None, dict[str, Any]]:
    """The weights to serve (None: trending), and the figures behind the choice."""
    fixed, least = fixed_weights(timed, groups), least_weights(groups)
    halves = np.array([case.row % 2 for window in windows for case in window.cases], np.int64)
    if len(halves) < LEAST_CASES:
        return fixed, {}
    candidates = {"fixed": fixed, "personalrank": walk_weights(groups), "trending": None}
    marks = {name: _marks(windows, weights) for name, weights in candidates.items()}
    favourite = "fixed"
    if 0 < halves.sum() < len(halves):
        # Each half of the owners is marked with weights that the other half taught.
        trained = [learn(examples_of(windows, fixed, half, random), fixed, least) for half in (0, 1)]
        favourite = "learned"
        marks = {favourite: np.where(halves, *(_marks(windows, weights) for weights in trained)), **marks}
        candidates[favourite] = learn(examples_of(windows, fixed, None, random), fixed, least)

    chosen = favourite
    for name, errors in LEADS.items():
        lead = marks[name] - marks[chosen]
        if lead.mean() > errors * standard_error(lead):
            chosen = name
    return candidates[chosen], {
        "chosen": chosen,
        "cases": len(halves),
        "ndcg": {name: round(float(values.mean()), 5) for name, values in marks.items()},
        "standard_error": round(standard_error(marks[chosen]), 5),
    }
