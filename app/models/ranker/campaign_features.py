"""The signals that are the same for everyone: a campaign's live status, and its traits at the last fit."""

from dataclasses import dataclass

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Dataset
from app.data.status import HALF_LIVES
from app.numerics.arrays import DAY, Doubles, Floats, inverse_index

LEAST_MOMENTUM = np.array([[0.3], [0.3], [0.1]])  # backers added under the logarithm, for each half-life
LAUNCH_CREDIT = 0.5  # the part of the mean momentum that a campaign is credited with before its launch
LEAST_SHARE = 0.05  # of the mean, added under the logarithm of a share
LAUNCH_SPANS = np.array([[0.5], [2.0]]) * DAY
ENDING_SPAN = 2 * DAY
RECENCY_HALF_LIFE = 30 * DAY
VISIT = 0.25 * DAY  # pledges closer together than this are one visit
# Absences at which `unseen_shares` is known: none, the mean age of each momentum, and a season.
ABSENCES = np.array([0.01 * DAY, *HALF_LIVES / np.log(2), 90 * DAY])


@dataclass(frozen=True)
class CampaignStats:
    """One entry for each fitted position."""

    fitted_at: float | None
    backers: Doubles
    first_backed: Doubles  # -inf: never, or at no known time
    recency: Doubles  # log of its share of this month's backers over its share of all of them
    focus: Doubles  # the same for today's backers who picked few campaigns, against all of today's
    regulars: Doubles  # the same for this week's backers who had pledged before, as those who get lists have


def _log_lift(part: Doubles, whole: Doubles, pseudo: float) -> Doubles:
    rate = (part.sum() + 1e-9) / (whole.sum() + 1e-9)
    return np.asarray(np.log((part / rate + pseudo) / (whole + pseudo)))


def fit_campaign_stats(dataset: Dataset, candidates: Candidates) -> CampaignStats:
    backed, (owners, rows, times, weights) = dataset.backed, dataset.backings(candidates.project_rows)
    timed = ~np.isnan(times) & (owners >= 0)
    owners, times, weights = owners[timed], times[timed], weights[timed]
    indices = inverse_index(len(dataset.projects), candidates.project_rows)[rows[timed]]

    def sums(parts: Doubles | float) -> Doubles:
        return np.bincount(indices, weights * parts, len(candidates)).astype(np.float64)

    first = np.full(len(candidates), np.inf)
    np.minimum.at(first, indices, times)
    ages = np.maximum(candidates.now - times, 0.0)
    today, this_week = np.exp2(-ages / DAY), np.exp2(-ages / (7 * DAY))
    joined = np.full(len(backed), np.inf)
    np.fmin.at(joined, backed.owner_rows(), backed.times)
    return CampaignStats(
        float(candidates.now),
        candidates.backers.copy(),
        np.where(first < np.inf, first, -np.inf),
        _log_lift(sums(np.exp2(-ages / RECENCY_HALF_LIFE)), sums(1.0), 1.0),
        _log_lift(sums(today / (np.bincount(owners, today)[owners] + 1.0)), sums(today), 0.3),
        _log_lift(sums(this_week * (times > joined[owners] + VISIT)), sums(this_week), 2.0),
    )


def padded(fitted: Doubles, candidates: Candidates, value: float = 0.0) -> Doubles:
    """Over a board's positions, with `value` at those newer than the fit."""
    return np.concatenate((fitted, np.full(len(candidates) - len(fitted), value)))


def log_share(counts: Doubles) -> Doubles:
    return np.asarray(np.log(counts * (len(counts) / max(counts.sum(), 1.0)) + LEAST_SHARE))


def ages_of(stats: CampaignStats, candidates: Candidates) -> Doubles:
    """Seconds since launch. With no launch time, the first pledge or the last fit stands in for it."""
    opens = candidates.projects.opens[candidates.project_rows]
    seen = padded(stats.first_backed, candidates, -np.inf if stats.fitted_at is None else stats.fitted_at)
    return np.maximum(candidates.now - np.where(opens > -np.inf, opens, seen), 0.0)


def campaign_features(stats: CampaignStats, candidates: Candidates) -> Floats:
    """In the order of `weights.STATUS`; shape (signals, positions)."""
    ages = ages_of(stats, candidates)
    typical = (candidates.momentum * candidates.is_open).sum(axis=1, keepdims=True) / max(
        candidates.is_open.sum(), 1
    )
    # Momentum looks back past the launch of a new campaign, which could not be backed then.
    credit = LAUNCH_CREDIT * typical * np.exp2(-ages / HALF_LIVES[:, None])
    left = np.maximum(candidates.projects.closes[candidates.project_rows] - candidates.now, 0.0)
    features = (
        *np.log(candidates.momentum + credit + LEAST_MOMENTUM),
        log_share(candidates.weighted_backers),
        np.log(np.maximum(candidates.sigma, 1e-3)),
        np.exp(-left / ENDING_SPAN),
        padded(stats.recency, candidates),
        padded(stats.focus, candidates),
        padded(stats.regulars, candidates),
        *np.exp(-ages / LAUNCH_SPANS),
    )
    return np.array(features, np.float32)


def unseen_shares(stats: CampaignStats, candidates: Candidates) -> Doubles:
    """The part of each campaign's support that came during each of `ABSENCES`; shape (absences, positions).

    A backer has already passed over what was popular at their last visit.
    """
    ages = ages_of(stats, candidates)
    season = ABSENCES[-1] / np.maximum(ages, 1.0)
    shares = np.array(
        [
            np.zeros(len(candidates)),
            *(candidates.momentum + 0.5) / (candidates.weighted_backers + 1.0),
            season,
        ]
    )
    return np.where(ages < ABSENCES[:, None], 1.0, np.minimum(shares, 1.0))
