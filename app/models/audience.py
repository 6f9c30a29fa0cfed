"""The backers most likely to back a project: a rough shortlist, ranked by weights learned at each refit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import Literal

import numpy as np

from app.data.dataset import Dataset, Edges, Projects
from app.data.text.index import TextIndex
from app.data.visits import VISIT_GAP
from app.models.audience_features import FEATURES, Affinity, audience_features, rough_scores
from app.models.ranker.feature import Weights
from app.models.ranker.learning import LEAST_CASES, learn
from app.models.ranker.training_windows import is_timed
from app.numerics.arrays import DAY, Floats, Mask, Rows, spans

Source = Literal["walk", "priors"]

SHORTLIST = 1_000
GAP_QUANTILE, LEAST_GAPS = 0.75, 30
POOL = 3_000  # backers, from whom the time scale is measured and a window's rivals are drawn
MOST_WINDOWS, WINDOW_PLEDGES = 6, 1_000_000  # each window costs a pass over the pledges
MOST_CASES, CASE_PLEDGES = 120, 100_000_000  # and so does each case, if a faster one
WINDOW_SHARE = 0.04  # of the pledges
SAMPLE_SIZE, MOST_RELEVANT = 64, 8


def _prior_weights(timed: bool) -> Weights:
    return {feature.name: feature.prior if timed else feature.untimed_prior for feature in FEATURES}


@dataclass(frozen=True)
class AudienceModel:
    """With no arguments, what serves before any training. It holds nothing by backer."""

    time_scale: float = 7 * DAY  # three in four returns to the platform come within it
    weights: Weights = field(default_factory=lambda: _prior_weights(True))

    def scores(
        self,
        parts: Sequence[tuple[Edges, Mask]],
        projects: Projects,
        project_row: int,
        now: float,
        texts: TextIndex | None = None,
    ) -> tuple[Source, Floats]:
        """For the backers of all parts in turn. The hidden ones, and the project's own, score 0.

        The shortlist's scores sum to 1. The rest follow it in their rough order.
        """
        affinity = Affinity.of(parts, projects, project_row, texts)
        rough = [rough_scores(edges, affinity.rough, project_row, now, self.time_scale) for edges, _ in parts]
        for theirs, (_, hidden) in zip(rough, parts, strict=True):
            theirs[hidden] = 0.0
        scores, starts = np.concatenate(rough), np.cumsum([0, *map(len, rough)])
        if len(listed := _largest(scores, SHORTLIST)):
            owners = np.split(listed, np.searchsorted(listed, starts[1:-1]))
            features = [
                audience_features(edges, rows - start, affinity, now, self.time_scale)
                for (edges, _), rows, start in zip(parts, owners, starts, strict=False)
            ]
            logits = np.concatenate(features) @ [self.weights.get(feature.name, 0.0) for feature in FEATURES]
            chances = np.exp(np.maximum(logits - logits.max(), -40.0))
            chances /= chances.sum()
            scores *= np.float32(chances.min() / scores[listed].min() / 2)
            scores[listed] = chances
        return "walk" if affinity.has_walk else "priors", scores


def _largest(scores: Floats, count: int) -> Rows:
    """The ascending indices of the largest positive scores. Among equals the first are taken."""
    sample = scores[:: max(len(scores) // (32 * count), 1)]  # its count-th largest is a bound for theirs
    floor = np.sort(sample)[-count] if len(sample) >= count else 0.0
    above = np.flatnonzero(scores >= floor if floor else scores > 0)
    if len(above) > count:
        above = above[scores[above] >= np.partition(scores[above], -count)[-count]]
    return np.sort(above[np.argsort(-scores[above], kind="stable")[:count]]).astype(np.int32)


def history_sums(histories: Edges, weights: Floats, project_row: int) -> Floats:
    """Each history's plain sum of weights, or 0 where it holds the project itself."""
    owners, rows, count = histories.owner_rows(), histories.project_rows, len(histories)
    sums = np.bincount(owners, weights[rows], count).astype(np.float32)
    sums[owners[rows == project_row]] = 0.0
    return sums


def _some(histories: Edges, least_size: int, random: np.random.Generator) -> tuple[Rows, Edges, float]:
    """A sample of the backers with that many projects, their histories, and how many each stands for."""
    sizes = np.diff(histories.indptr)
    everyone = np.flatnonzero(sizes >= least_size).astype(np.int32)
    rows = np.sort(random.choice(everyone, min(POOL, len(everyone)), replace=False))
    edges, indptr = spans(histories.indptr, rows), np.append(0, np.cumsum(sizes[rows]))
    theirs = Edges(indptr, histories.project_rows[edges], histories.times[edges])
    return rows, theirs, len(everyone) / max(len(rows), 1)


def _time_scale(histories: Edges, random: np.random.Generator) -> float:
    some = _some(histories, 2, random)[1]
    owners = some.owner_rows()
    gaps = np.diff(some.times[np.lexsort((some.times, owners))])[np.diff(owners) == 0]
    gaps = gaps[gaps >= VISIT_GAP]
    return float(np.quantile(gaps, GAP_QUANTILE)) if len(gaps) >= LEAST_GAPS else AudienceModel.time_scale


def _windows(
    dataset: Dataset, now: float, timed: bool, count: int, random: np.random.Generator
) -> Iterator[tuple[float, Mask, Mask]]:
    """Each one's start, and masks of the pledges before it and in it. With no times they are random."""
    times = dataset.pledges.time
    if timed and len(known := times[times <= now]):
        bounds = np.unique(np.quantile(known, 1 - WINDOW_SHARE * np.arange(count + 1), method="lower"))
        for start, stop in pairwise(bounds):
            yield float(start), ~(times > start), (times > start) & (times <= stop)
    else:
        folds = random.integers(round(1 / WINDOW_SHARE), size=len(times))
        for fold in range(count):
            yield now, folds != fold, folds == fold


def _cases(
    past: Edges,
    later: Edges,
    projects: Projects,
    texts: TextIndex | None,
    now: float,
    time_scale: float,
    random: np.random.Generator,
) -> Iterator[tuple[Floats, Floats, Floats, Rows]]:
    """For one project after another: its next backers' and some rivals' features, offsets, targets and rows.

    Rivals are drawn by their rough scores, and an offset is the log of how many backers one stands for.
    """
    pool, theirs, each = _some(past, 1, random)
    owners, parts = later.owner_rows(), [(past, np.zeros(len(past), bool))]
    is_known = past.indptr[owners + 1] > past.indptr[owners]
    for row in random.permutation(np.unique(later.project_rows[is_known])).tolist():
        backers = random.permutation(owners[is_known & (later.project_rows == row)])
        relevant = [one for one in backers[:SAMPLE_SIZE] if row not in past.row(one)[0]][:MOST_RELEVANT]
        if not relevant:
            continue
        affinity = Affinity.of(parts, projects, row, texts)
        chances = rough_scores(theirs, affinity.rough + 1e-2, row, now, time_scale).astype(np.float64)
        chances[np.isin(pool, backers)] = 0.0
        if not chances.any():
            continue
        drawn = random.choice(len(pool), SAMPLE_SIZE - len(relevant), p=(chances := chances / chances.sum()))
        offsets, targets = np.zeros((2, SAMPLE_SIZE), np.float32)
        offsets[len(relevant) :] = np.log(each / (len(drawn) * chances[drawn]))
        targets[: len(relevant)] = 1 / len(relevant)
        sample = np.append(relevant, pool[drawn])
        yield audience_features(past, sample, affinity, now, time_scale), offsets, targets, sample


def fit_audience(dataset: Dataset, now: float, seed: int, texts: TextIndex | None = None) -> AudienceModel:
    """Softmax regression over backers, on who backed each project in the latest windows of pledges."""
    random, timed, size = np.random.default_rng(seed), is_timed(dataset), max(len(dataset.pledges), 1)
    time_scale, weights = _time_scale(dataset.backed, random), _prior_weights(timed)
    count = min(max(WINDOW_PLEDGES // size, 1), MOST_WINDOWS)
    most = max(min(CASE_PLEDGES // size, MOST_CASES), LEAST_CASES) // count
    cases = [
        case
        for start, before, within in _windows(dataset, now, timed, count, random)
        for past, later in [(dataset.where(before).backed, dataset.where(within).backed)]
        for case in islice(_cases(past, later, dataset.projects, texts, start, time_scale, random), most)
    ]
    if len(cases) >= LEAST_CASES:
        prior, least = np.array([*weights.values()]), np.array([feature.least for feature in FEATURES])
        features, offsets, targets, rows = map(np.array, zip(*cases, strict=True))
        # Cases that a few backers decide say less than their number: scale to the effective sample size.
        targets *= min(len(cases) / np.sum(np.bincount(rows.ravel(), targets.ravel()) ** 2), 1.0)
        weights = dict(
            zip(weights, learn(features, offsets, targets, prior, least, prior).tolist(), strict=True)
        )
    return AudienceModel(time_scale, weights)
