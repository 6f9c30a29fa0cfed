"""How campaigns with a goal and a deadline stood at any past moment, and how they ended."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from app.data.dataset import Dataset, Projects, backing_keys
from app.data.pledge_arrays import canonical_order
from app.data.status import HALF_LIVES, REACHED, WEEKLY
from app.numerics.arrays import DAY, Doubles, Mask, Rows, inverse_index

ASSUMED_LENGTH = 30 * DAY  # of a campaign with no launch time
MOST_UNTIMED = 0.2  # the part of a campaign's money that may lack a timed pledge, for its curve to be known


@dataclass(frozen=True)
class Withdrawn:
    """Canceled and refunded pledges, which counted for a time. A failed campaign may have no others."""

    project_row: Rows = field(default_factory=lambda: np.empty(0, np.int32))
    time: Doubles = field(default_factory=lambda: np.empty(0))
    until: Doubles = field(default_factory=lambda: np.empty(0))
    amount: Doubles = field(default_factory=lambda: np.empty(0))
    weight: Doubles = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True)
class Funding:
    """Some campaigns, each at some moment. A campaign may repeat."""

    project_rows: Rows
    time: Doubles
    funded: Doubles  # pledged/goal
    backers: Doubles  # weighted
    momentum: Doubles  # with a half-life of a week

    def __len__(self) -> int:
        return len(self.project_rows)

    def where(self, keep: Mask | Rows) -> "Funding":
        return Funding(*(getattr(self, one.name)[keep] for one in fields(self)))


def has_target(projects: Projects, rows: Rows | slice) -> Mask:
    """Whether each has both a goal and a deadline."""
    return np.asarray((projects.goal[rows] > 0) & np.isfinite(projects.deadline[rows]))


def lengths_of(projects: Projects, rows: Rows) -> Doubles:
    """Seconds from the launch to the announced deadline."""
    length = projects.deadline[rows] - projects.opens[rows]
    return np.where(np.isfinite(length), np.maximum(length, 1.0), ASSUMED_LENGTH)


def stages_of(projects: Projects, rows: Rows, times: Doubles) -> Doubles:
    """The share of each campaign's time that has passed."""
    return np.clip(1.0 - (projects.deadline[rows] - times) / lengths_of(projects, rows), 0.0, 1.0)


def times_of(projects: Projects, rows: Rows, stages: Doubles) -> Doubles:
    """When each campaign reaches each stage; shape (rows, stages)."""
    return projects.deadline[rows, None] - np.outer(lengths_of(projects, rows), 1.0 - stages)


class FundingHistory:
    """Each change to a campaign's money and backers while it ran. The dataset's `closes` are historical."""

    def __init__(self, dataset: Dataset, withdrawn: Withdrawn) -> None:
        self.projects = projects = dataset.projects
        self._reported, targeted = dataset.reported, has_target(projects, slice(None))
        counted = targeted[dataset.pledges.project_row] & (dataset.pledges.weight > 0)
        pledges = dataset.pledges if counted.all() else dataset.pledges.where(counted)
        self._untimed = self._sums(pledges.project_row, pledges.amount * np.isnan(pledges.time))
        # A backer weighs what their first pledge did, because their later ones were not known then.
        keys = backing_keys(pledges.backer_row, pledges.group_row, pledges.project_row)
        order = canonical_order(keys, pledges.time)
        keys, weights = keys[order], pledges.weight.copy()
        weights[order[1:][keys[1:] == keys[:-1]]] = 0.0
        del keys, order  # these arrays set a refit's peak memory

        gone = withdrawn
        rows = np.concatenate((pledges.project_row, gone.project_row, gone.project_row))
        times = np.concatenate((pledges.time, gone.time, np.maximum(gone.until, gone.time)))
        # Refunds that follow a failure or a stop are often dated at that very moment.
        kept, leaving = times <= projects.closes[rows], slice(len(rows) - len(gone.time), None)
        kept[leaving] = times[leaving] < projects.closes[gone.project_row]
        self._rows, self._times = rows[kept], times[kept]
        del rows, times
        self._made_at = np.concatenate((pledges.time, gone.time, gone.time))[kept]
        self._amounts = np.concatenate((pledges.amount, gone.amount, -gone.amount))[kept]
        self._weights = np.concatenate((weights, gone.weight, -gone.weight))[kept]

        self._raised = np.maximum(self._sums(self._rows, self._amounts), 0.0)
        self._returned = self._sums(
            gone.project_row, gone.amount * (gone.until >= projects.closes[gone.project_row])
        )
        self._ran = targeted & (projects.opens < projects.closes)
        # An export says "live" of campaigns that ran on after it was made. How they ended is not known.
        last_pledge = np.fmax.reduce(dataset.pledges.time, initial=-np.inf)
        self._is_cut_off = np.isnan(projects.outcome) & (projects.closes > last_pledge)
        self.final_backers = np.maximum(self._sums(self._rows, self._weights), 0.0)
        self.final_funded = self._raised / projects.goal
        # The platform's verdict allows for what a sum does not show, such as payments that clear late.
        reached = self.final_funded >= REACHED
        self.succeeded: Mask = np.where(np.isnan(projects.outcome), reached, projects.outcome > 0)

    def _sums(self, rows: Rows, values: Any) -> Doubles:
        return np.bincount(rows, values, len(self.projects)).astype(np.float64)

    def ended(self, now: float) -> Rows:
        """The campaigns that had closed by then, the latest first."""
        rows = np.flatnonzero(self._ran & ~self._is_cut_off & (self.projects.closes <= now)).astype(np.int32)
        return rows[np.argsort(-self.projects.closes[rows], kind="stable")]

    def traced(self, now: float) -> Rows:
        """Campaigns launched by then whose timed pledges account for their money, by latest deadline."""
        projects, reported = self.projects, self._reported
        has_closed, missing = projects.closes <= now, self._untimed.copy()
        raised = self._sums(self._rows, self._amounts * (self._times <= now))
        if reported:
            missing += np.where(has_closed, reported.pledged - self._returned, reported.before(now).pledged)
        is_traced = missing <= MOST_UNTIMED * (raised + missing) + 1e-6
        is_traced &= ~(has_closed & self.succeeded & (raised <= 0))
        first = projects.deadline[self._ran & is_traced & (raised > 0)].min(initial=np.inf)
        is_known = self._ran & (projects.opens <= now) & ~(has_closed & self._is_cut_off)
        rows = np.flatnonzero(is_known & (projects.deadline >= first)).astype(np.int32)
        rows = rows[np.argsort(-projects.deadline[rows], kind="stable")]
        # Being traced can depend on the outcome: an export may lack the pledges of failed campaigns, and one
        # that raised nothing lacks none. So the same share is kept of each kind.
        keep, has_money = is_traced[rows], (raised + missing)[rows] > 0
        kinds = [
            kind & has_closed[rows]
            for kind in (
                self.succeeded[rows],
                ~self.succeeded[rows] & has_money,
                ~self.succeeded[rows] & ~has_money,
            )
        ]
        least = min((keep[kind].mean() for kind in kinds if kind.any()), default=1.0)
        for kind in kinds:
            places = np.flatnonzero(kind & keep)
            step = least * kind.sum() / max(len(places), 1)
            keep[places] = np.diff(np.floor(step * np.arange(len(places) + 1) + 0.5)) > 0
        return rows[keep]

    def at(self, rows: Rows, times: Doubles, half_life: float = HALF_LIVES[WEEKLY]) -> Funding:
        """`rows` are distinct, and `times`, of shape (rows, moments), ascend along each. In that order."""
        indices = inverse_index(len(self.projects), rows)[self._rows]
        events = np.flatnonzero(indices >= 0)
        events = events[self._times[events] <= times[indices[events], -1]]
        indices, happened = indices[events], self._times[events]
        cells = indices.astype(np.int64) * times.shape[1]  # of the first moment that each change counts at
        for column in times.T[:-1]:
            cells += happened > column[indices]

        def added(values: Doubles) -> Doubles:
            return np.bincount(cells, values, times.size).astype(np.float64).reshape(times.shape)

        weights = self._weights[events]
        momentum = added(weights * np.exp2((self._made_at[events] - times.ravel()[cells]) / half_life))
        for moment, gap in enumerate(np.diff(times).T):
            momentum[:, moment + 1] += momentum[:, moment] * np.exp2(-gap / half_life)
        funded = added(self._amounts[events]).cumsum(axis=1) / self.projects.goal[rows, None]
        sums = (np.maximum(one, 0.0).ravel() for one in (funded, added(weights).cumsum(axis=1), momentum))
        return Funding(np.repeat(rows, times.shape[1]), times.ravel(), *sums)
