"""The features that are the same for everyone: a campaign's status, age and recent activity."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Dataset
from app.data.interactions import ATTENTION
from app.data.status import HALF_LIVES
from app.models.ranker import activity
from app.models.ranker.feature import Feature
from app.models.ranker.track_record import TrackRecord, fit_track_record
from app.numerics.arrays import DAY, Doubles, Floats

LAUNCH_CREDIT = 0.5  # the part of the mean momentum that a campaign is credited with before its launch
LEAST_SHARE = 0.05  # of the mean, added under the logarithm of a share
COLD_BACKERS = 5.0  # with this many, what a campaign is about counts half as much as with none
MONTH = 30 * DAY


@dataclass(frozen=True)
class CampaignStats:
    """What a status lacks, as of the fit. One entry for each fitted candidate."""

    fitted_at: float | None
    backers: Doubles
    first_backed: Doubles  # -inf: never, or at no known time
    faded: Doubles  # its weighted backers, less their momentum with a half-life of a month
    track_record: TrackRecord = field(default_factory=TrackRecord)


def fit_campaign_stats(dataset: Dataset, candidates: Candidates) -> CampaignStats:
    _, rows, times, weights = dataset.backings(candidates.project_rows)
    indices, first = candidates.index_of[rows], np.full(len(candidates), np.inf)
    np.fmin.at(first, indices, times)
    left = np.nan_to_num(np.exp2(-np.maximum(candidates.now - times, 0.0) / MONTH))
    faded = np.bincount(indices, weights * (1.0 - left), len(candidates)).astype(np.float64)
    first[first == np.inf] = -np.inf
    # Its weight is learned beside those of text, and from the same cases.
    record = fit_track_record(dataset) if dataset.texts else TrackRecord()
    return CampaignStats(float(candidates.now), candidates.backers.copy(), first, faded, record)


def padded(fitted: Doubles, candidates: Candidates, value: float = 0.0) -> Doubles:
    """Over the candidates, with `value` for those newer than the fit."""
    return np.concatenate((fitted, np.full(len(candidates) - len(fitted), value)))


class Campaigns:
    """What campaign features are computed from. Each array's last axis is the candidates."""

    def __init__(self, stats: CampaignStats, candidates: Candidates) -> None:
        self.stats, self.candidates = stats, candidates
        projects, rows, now = candidates.projects, candidates.project_rows, candidates.now
        # With no launch time, the first pledge or the last fit stands in for it.
        seen = padded(stats.first_backed, candidates, -np.inf if stats.fitted_at is None else stats.fitted_at)
        self.ages = np.maximum(now - np.where((opens := projects.opens[rows]) > -np.inf, opens, seen), 0.0)
        self.time_left = np.maximum(projects.deadline[rows] - now, 0.0)
        self.activity = activity.activity(candidates.visits, candidates.index_of, len(rows), now)
        # Momentum looks back past the launch of a new campaign, which could not be backed then.
        typical = candidates.momentum @ candidates.is_open / max(candidates.is_open.sum(), 1)
        credit = LAUNCH_CREDIT * typical[:, None] * np.exp2(-self.ages / HALF_LIVES[:, None])
        self.momentum = candidates.momentum + credit
        self.monthly = np.maximum(candidates.weighted_backers - padded(stats.faded, candidates), 0.0)


def log_share(counts: Doubles) -> Doubles:
    return np.asarray(np.log(counts * (len(counts) / max(counts.sum(), 1.0)) + LEAST_SHARE))


def _log_activity(row: int, pseudo: float) -> Callable[[Campaigns], Floats]:
    return lambda of: np.log(of.activity[row] + np.float32(pseudo))


def _time_of_day(of: Campaigns) -> Floats:
    """How much more it was chosen at this hour than over the whole day, as by backers in one time zone."""
    hour, day = of.activity[activity.THIS_HOUR], of.activity[activity.EARLIER_DAYS]
    return np.asarray(np.log((hour * ((day.sum() + 1e-6) / (hour.sum() + 1e-6)) + 2) / (day + 2)))


def _backers(of: Campaigns) -> Doubles:
    return log_share(of.candidates.weighted_backers)


def _track_record(of: Campaigns) -> Doubles:
    """It stands in for a campaign's own backers, and fades as they come."""
    candidates = of.candidates
    usual = of.stats.track_record.of(candidates.projects, candidates.project_rows)
    return usual * (COLD_BACKERS / (COLD_BACKERS + candidates.backers))


def _attention(name: str) -> Callable[[Campaigns], Doubles]:
    row = list(ATTENTION).index(name)
    return lambda of: (
        0 * of.candidates.sigma if (counts := of.candidates.attention) is None else np.log1p(2 * counts[row])
    )


def _sigma(of: Campaigns) -> Doubles:
    return np.asarray(np.log(np.maximum(of.candidates.sigma, 1e-3)))


_BY_VISITS = (0.15, 0.2, 0.1), (0.05, 0.0, 0.0), (0.1, 0.1, 0.05), (0.3, 0.1, 0.05), (0.3, 0.3, 0.15)
_BY_PLEDGES = (0.0, 0.0, 0.15), (0.1, -0.1, 0.1)

CAMPAIGN_FEATURES: dict[Feature, Callable[[Campaigns], Any]] = {
    Feature("momentum_6h", "momentum", (0.1, 0.1, 0.0)): lambda of: np.log(of.momentum[0] + 0.3),
    Feature("momentum_1d", "momentum", (0.2, 0.05, 0.05), 0.05): lambda of: np.log(of.momentum[1] + 0.3),
    Feature("momentum_7d", "momentum", (0.35, 0.35, 0.4)): lambda of: np.log(of.momentum[2] + 0.1),
    Feature("momentum_30d", "momentum", (-0.4, -0.15, -0.15)): lambda of: np.log(of.monthly + 1),
    Feature("backers", "momentum", (0.05, 0.2, 0.25), 0.05): _backers,
    Feature("sigma", "momentum", (0.2, 0.2, 0.2), 0.0): _sigma,
    Feature("ending", "momentum", (0.3, 0.3, 0.3)): lambda of: np.exp(-of.time_left / (2 * DAY)),
    Feature("launch_hours", "new", (0.5, 0.7, 0.55), 0.0): lambda of: np.exp(-of.ages / (DAY / 2)),
    Feature("launch_days", "new", (0.65, 0.65, 0.6), 0.0): lambda of: np.exp(-of.ages / (2 * DAY)),
    **{
        Feature(f"visits_{half_life}", "momentum", priors): _log_activity(activity.VISITS + at, 0.02)
        for at, (half_life, priors) in enumerate(zip(activity.VISIT_HALF_LIVES, _BY_VISITS, strict=True))
    },
    **{
        Feature(f"pledges_{half_life}", "momentum", priors): _log_activity(activity.PLEDGES + at, 0.3)
        for at, (half_life, priors) in enumerate(zip(activity.PLEDGE_HALF_LIVES, _BY_PLEDGES, strict=True))
    },
    Feature("returning_visits", "momentum", (-0.1, 0.0, 0.0)): _log_activity(activity.RETURNING, 0.02),
    Feature("time_of_day", "momentum", (0.4, 0.25, 0.2), 0.0): _time_of_day,
    Feature("track_record", "momentum", (0.1, 0.5, 0.3), 0.0): _track_record,
    Feature("views_1h", "attention", (0.4, 0.4, 0.4), 0.0): _attention("views_1h"),
    Feature("views_1d", "attention", (0.15, 0.15, 0.15), 0.05): _attention("views_1d"),
    Feature("views_7d", "attention", (0.0, 0.0, 0.0)): _attention("views_7d"),
    Feature("intents_1d", "attention", (0.15, 0.15, 0.15), 0.0): _attention("intents_1d"),
    Feature("intents_7d", "attention", (0.1, 0.1, 0.1)): _attention("intents_7d"),
}


def campaign_features(of: Campaigns) -> Floats:
    """Shape (features, candidates)."""
    values = np.empty((len(CAMPAIGN_FEATURES), len(of.candidates)), np.float32)
    for row, compute in zip(values, CAMPAIGN_FEATURES.values(), strict=True):
        row[:] = compute(of)  # one conversion of them all would hold the GIL for long
    return values
