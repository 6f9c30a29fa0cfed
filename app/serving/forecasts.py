"""The funding forecasts of one scoring state. Nothing is computed until it is asked for."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from app.data.candidates import Candidates
from app.data.funding import Funding, has_target
from app.data.status import WEEKLY
from app.domain.schedule import is_open_or_scheduled
from app.models.forecast.comparison import Comparison
from app.models.forecast.model import ForecastModel, impact_lift
from app.numerics.arrays import DAY, Doubles, Floats, Rows

MOST_LIFTS = 16  # kept, by strength
WANTED_SECONDS = 60.0  # after a request for every chance, for which a large catalogue keeps them ready

NoForecast = Literal["not_open", "no_goal", "no_deadline"]


class Forecast(NamedTuple):
    """Sums are in the campaign's currency."""

    probability: float
    goal: float
    pledged: list[float]  # at the deadline: the 10th, 50th and 90th percentiles
    needed: float
    needed_per_day: float
    similar: Comparison | None


class Forecasts:
    """Any thread may use it. `funded` is pledged/goal by candidate."""

    def __init__(self, model: ForecastModel, candidates: Candidates, funded: Doubles) -> None:
        self.model, self._candidates, self._funded = model, candidates, funded
        self._lifts: dict[float, Floats] = {}
        self._probability: Doubles | None = None
        self._wanted_until = -np.inf

    def _funding(self, indices: Rows) -> Funding:
        candidates = self._candidates
        status = (
            self._funded[indices],
            candidates.weighted_backers[indices],
            candidates.momentum[WEEKLY, indices],
        )
        return Funding(candidates.project_rows[indices], np.full(len(indices), candidates.now), *status)

    def probability_of(self, indices: Rows) -> Doubles:
        """For some candidates; NaN with no goal or no deadline."""
        if self._probability is not None:
            return self._probability[indices]
        projects, values = self._candidates.projects, np.full(len(indices), np.nan)
        if (targeted := has_target(projects, self._candidates.project_rows[indices])).any():
            values[targeted] = self.model.probability(projects, self._funding(indices[targeted]))
        return values

    def _of_all(self) -> Doubles:
        return self.probability_of(np.arange(len(self._candidates), dtype=np.int32))

    @property
    def probability(self) -> Doubles:
        """The same for all of them. It is shared, so do not change it."""
        self._wanted_until = self._candidates.now + WANTED_SECONDS
        if self._probability is None:
            self._probability = self._of_all()
        return self._probability

    def follow(self, earlier: "Forecasts", changed: Rows | None = None) -> None:
        """Compute every chance now if requests have lately asked for them, so that the next need not wait.

        With `changed`, the other candidates are as they were in the earlier state.
        """
        self._wanted_until, known = earlier._wanted_until, earlier._probability
        if self._candidates.now >= self._wanted_until:
            return
        if changed is None:
            self._probability = self._of_all()
        elif known is not None:
            values = np.append(known, np.full(len(self._candidates) - len(known), np.nan))
            values[changed] = self.probability_of(changed)
            self._probability = values

    @cached_property
    def _impact(self) -> Doubles:
        probability, values = self.probability, np.zeros(len(self._candidates))
        indices = np.flatnonzero(~np.isnan(probability)).astype(np.int32)
        funding = self._funding(indices)
        values[indices] = self.model.impact(self._candidates.projects, funding, probability[indices])
        return values

    def lift(self, strength: float) -> Floats:
        """By candidate, for a shelf's `funding_impact`. It is shared, so do not change it."""
        if (lift := self._lifts.get(strength)) is None:
            lift = impact_lift(self._impact, self._candidates.is_open, strength).astype(np.float32)
            self._lifts = dict([*self._lifts.items(), (strength, lift)][-MOST_LIFTS:])
        return lift

    def _why_none(self, row: int, now: float) -> NoForecast | None:
        projects = self._candidates.projects
        is_running = is_open_or_scheduled(projects.opens[row], projects.closes[row], now)
        if not is_running or self._candidates.index_of[row] < 0:
            return "not_open"
        if not projects.goal[row] > 0:
            return "no_goal"
        return None if np.isfinite(projects.deadline[row]) else "no_deadline"

    def of(self, project_rows: Sequence[int], now: float) -> list[Forecast | NoForecast]:
        projects, reasons = self._candidates.projects, [self._why_none(row, now) for row in project_rows]
        rows = np.array([row for row, why in zip(project_rows, reasons, strict=True) if not why], np.int32)
        funding, goals = self._funding(self._candidates.index_of[rows]), projects.goal[rows]
        needed = np.maximum(1 - funding.funded, 0) * goals
        days = (projects.deadline[rows] - np.maximum(projects.opens[rows], now)) / DAY
        columns = (
            self.model.probability(projects, funding),
            goals,
            self.model.final_funded(projects, funding) * goals[:, None],
            needed,
            needed / np.maximum(days, 1),
        )
        similar = self.model.ended.compare(projects, funding)
        forecasts = map(Forecast, *(column.tolist() for column in columns), similar)
        return [why or next(forecasts) for why in reasons]
