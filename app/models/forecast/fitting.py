"""Fitting the forecast to a platform's campaigns, as far as they were known at one time."""

import numpy as np
from scipy.special import expit

from app.data.funding import Funding, FundingHistory, lengths_of, times_of
from app.data.status import REACHED
from app.models.forecast.comparison import EndedCampaigns
from app.models.forecast.features import Features, fit_platform, past_records, weight_vector
from app.models.forecast.model import LEAST_GROWTH, LEVELS, LOG_SCALES, ForecastModel, Growth, expected_growth
from app.numerics.arrays import DAY, Doubles, Rows, inverse_index

LEAST_ENDED, MOST_ENDED, MOST_RUNNING = 20, 2_500, 1_000
STAGES = np.array([0.0, 0.04, 0.08, 0.14, 0.2, 0.3, 0.42, 0.55, 0.7, 0.85, 0.97])
# A campaign's examples share one outcome, so together they count little more than once.
EXAMPLE_WEIGHT = 1 / 8
# Half-lives of a campaign's weight, in days and in later campaigns. The slower of the two applies.
LONG_RUN, RECENT = (180, 300), (45, 75)
L2_TO_DEFAULTS = {"constant": 0.5, "feature": 2.0, "change": 6.0, "category": 1.5, "location": 15.0}
L2_TO_LONG_RUN = {"constant": 2.0, "feature": 6.0, "change": 6.0, "category": 6.0, "location": 30.0}
L2_OF_GROWTH = {"constant": 0.5, "feature": 3.0, "change": 3.0, "category": 20.0, "location": 40.0}
CAUTION = 0.95  # scales the fitted weights: they are uncertain, which makes the best chances less extreme
NEWTON_STEPS = 30
DEFAULT_SHAPE_WORTH = 5  # campaigns
MOST_EXCEPTIONS = 0.05  # of an outcome's sums on the other side of the goal, for the goal to bound them


def fit_forecast(history: FundingHistory, now: float) -> ForecastModel:
    projects, traced, defaults = history.projects, history.traced(now), ForecastModel()
    # One that stopped early counts as ended only at its deadline, or recent campaigns would be mostly those.
    is_due = projects.deadline[traced] <= now
    ended, running = traced[is_due][:MOST_ENDED], traced[~is_due]
    if len(ended) < LEAST_ENDED:
        return defaults
    running = running[:: -(-len(running) // min(len(ended), MOST_RUNNING)) or 1]
    rows, platform = np.append(running, ended), fit_platform(history, ended, now)

    def features_of(funding: Funding) -> Features:
        return Features.of(projects, funding, platform, past_records(history, funding))

    examples = _examples(history, rows, now)
    features, campaign = features_of(examples), inverse_index(len(projects), rows)[examples.project_rows]
    matrix, has_ended = features.matrix(), campaign >= len(running)
    days = np.maximum(now - projects.deadline[examples.project_rows], 0) / DAY
    later = np.searchsorted(-projects.deadline[ended], -projects.deadline[examples.project_rows])
    long_run, recent = (
        EXAMPLE_WEIGHT * np.exp2(-np.minimum(days / in_days, later / in_campaigns))
        for in_days, in_campaigns in (LONG_RUN, RECENT)
    )
    outcomes = history.succeeded[rows].astype(float)
    weights = _logistic(
        matrix, outcomes[campaign], long_run * has_ended, defaults.weights, weight_vector(**L2_TO_DEFAULTS)
    )
    l2 = weight_vector(**L2_TO_LONG_RUN)
    lately = _logistic(matrix, outcomes[campaign], recent * has_ended, weights, l2)
    # An open campaign's present chance stands in for its outcome, so a turn shows before campaigns end.
    is_open = np.flatnonzero(projects.closes[rows] > now)
    present = history.at(rows[is_open], np.full((len(is_open), 1), now))
    outcomes[is_open] = expit(features_of(present).dot(lately))
    weights = _logistic(matrix, outcomes[campaign], recent, weights, l2)

    def growth(succeeds: bool) -> Growth:
        chosen = has_ended & (outcomes[campaign] == succeeds)
        final, funded = history.final_funded[examples.project_rows[chosen]], examples.funded[chosen]
        expected = expected_growth(funded, features.stages[chosen], succeeds)
        logs = np.log((np.maximum(final - funded, 0.0) + LEAST_GROWTH) / expected)
        exceptions = long_run[chosen] @ ((final >= REACHED) != succeeds)
        is_bounded = bool(exceptions <= MOST_EXCEPTIONS * long_run[chosen].sum())
        return _growth(matrix[chosen], logs, long_run[chosen], is_bounded)

    backed = ended[history.final_backers[ended] >= 1]
    means = history.final_funded[backed] * projects.goal[backed] / history.final_backers[backed]
    return ForecastModel(
        len(ended),
        platform,
        CAUTION * weights,
        growth(succeeds=True),
        growth(succeeds=False),
        float(np.median(means)) if len(means) else None,
        EndedCampaigns.of(history, ended),
    )


def _examples(history: FundingHistory, rows: Rows, now: float) -> Funding:
    """Each campaign at each of the STAGES that it had reached by then, while it was open."""
    projects = history.projects
    times = times_of(projects, rows, STAGES)
    # Exports often date pledges by the day. At whole days before now, every example lags as much as now does.
    daily = np.maximum(now - np.floor((now - times) / DAY) * DAY, times[:, :1])
    movable = (lengths_of(projects, rows)[:, None] >= 10 * DAY) & (STAGES > 0) & (STAGES < 0.9)
    examples = history.at(rows, np.where(movable, daily, times))
    return examples.where(examples.time < np.minimum(projects.closes[examples.project_rows], now))


def _logistic(matrix: Doubles, targets: Doubles, worth: Doubles, prior: Doubles, l2: Doubles) -> Doubles:
    """Weighted logistic regression with L2 to the prior, by damped Newton steps."""
    matters = worth > 1e-3 * EXAMPLE_WEIGHT
    matrix, targets, worth, weights = matrix[matters], targets[matters], worth[matters], prior
    for _ in range(NEWTON_STEPS):
        chances = expit(matrix @ weights)
        gradient = matrix.T @ (worth * (chances - targets)) + l2 * (weights - prior)
        scaled = matrix * np.sqrt(worth * chances * (1 - chances))[:, None]
        step = np.linalg.solve(scaled.T @ scaled + np.diag(l2), gradient)
        weights = weights - step / max(np.sqrt(np.average((matrix @ step) ** 2, weights=worth)), 1.0)
        if step @ gradient < 1e-3:
            break
    return weights


def _ridge(matrix: Doubles, targets: Doubles, worth: Doubles) -> Doubles:
    scaled = matrix * np.sqrt(worth)[:, None]
    normal = scaled.T @ scaled + np.diag(weight_vector(**L2_OF_GROWTH))
    return np.asarray(np.linalg.solve(normal, matrix.T @ (worth * targets)))


def _growth(matrix: Doubles, logs: Doubles, worth: Doubles, is_bounded: bool) -> Growth:
    """By turns, least squares for the location and a step of gamma regression for the absolute errors."""
    scale = np.ones(len(logs))
    for _ in range(2):
        location = _ridge(matrix, logs, worth / scale)
        errors = logs - matrix @ location
        log_scale = _ridge(matrix, np.log(scale) + np.minimum(np.abs(errors) / scale - 1, 3), worth)
        scale = np.exp(np.clip(matrix @ log_scale, *LOG_SCALES))
    residuals = np.append(errors / scale, Growth().residuals)
    worth = np.append(worth, np.full(len(LEVELS), DEFAULT_SHAPE_WORTH / len(LEVELS)))
    shape = np.quantile(residuals, LEVELS, weights=worth, method="inverted_cdf")
    return Growth(location, log_scale, shape, is_bounded)
