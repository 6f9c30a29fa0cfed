"""An experiment's results, as the API gives them."""

import threading
import time
from decimal import Decimal
from typing import NamedTuple

from pydantic import BaseModel, Field

from app.domain.durations import DAY
from app.domain.experiments import Design, Unit
from app.domain.values import Micros, StoredTime, money_text
from app.numerics.sequential import Comparison, Sample, wilson_interval
from app.services.deployment import Deployment
from app.services.experiments import find_experiment
from app.services.verdicts import SHARE, ArmSamples, Comparisons, SampleRatio, Verdict, analyse
from app.store.sql.experiments import ExperimentRow, list_experiments
from app.store.sql.outcomes import ArmOutcome, Outcomes, read_outcomes

SLOW_SECONDS, SLOW_OLD_SECONDS = 1.0, 0.05  # an old one stopped over a day ago, and now rarely changes
REUSE_FACTOR = 20  # slow results are reused for this many times as long as they took


class Difference(BaseModel):
    """From the baseline arm. All intervals hold jointly with 95% confidence, however often you look."""

    estimate: float
    interval: tuple[float, float]
    lift: float | None = Field(description="Relative: 0.1 is 10% more than the baseline.")
    lift_interval: tuple[float, float] | None = Field(description="Null while the baseline's value may be 0.")


class ArmMoney(BaseModel):
    currency: str | None
    total: str = Field(description="Exact.")
    per_backer: float | None = Field(description="`total` over `backers`.")
    cap: float = Field(
        description="The 99th percentile of a pledger's total in this currency, over all arms."
    )
    capped_per_backer: float | None = Field(
        description="`per_backer`, with each backer's total limited to `cap`."
    )
    difference: Difference | None = Field(description="From the baseline arm, in `capped_per_backer`.")


class Arm(BaseModel):
    name: str
    model: str | None = Field(description="A model or `control`; null where the shelf decides.")
    shelf: str | None = Field(description="Served in place of the tested one.")
    weight: float
    backers: int = Field(description="How many were served, visitors included; or how many groups.")
    untimed_backers: int = Field(
        description="Those of them whom 0.1.0 served. Only their pledges with this arm's list ids count."
    )
    converted: int = Field(
        description="How many made an active pledge between their first list and the experiment's stop."
    )
    pledges: int
    rate: float | None = Field(description="`converted` over `backers`.")
    interval: tuple[float, float] | None = Field(
        description="The rate's 95% Wilson interval. To compare arms, use `difference`."
    )
    difference: Difference | None = Field(
        description="From the baseline arm, in `rate`. Null for the baseline, and until someone pledges."
    )
    money: list[ArmMoney] = Field(description="The same currencies in every arm, the most used first.")


class Experiment(BaseModel):
    id: str
    name: str | None
    started_at: StoredTime
    stopped_at: StoredTime | None
    unit: Unit
    shelves: list[str]
    baseline: str = Field(description="The arm that the others are compared with.")
    as_of: StoredTime = Field(description="When these figures were counted.")
    verdict: Verdict
    sample_ratio: SampleRatio
    arms: list[Arm] = Field(description="By name.")


def _difference(found: Comparison | None, bound: float) -> Difference | None:
    if found is None:
        return None
    low, high = found.interval()
    interval = max(low, -bound), min(high, bound)
    return Difference(
        estimate=found.difference, interval=interval, lift=found.lift, lift_interval=found.lift_interval()
    )


def _money(arm: ArmOutcome, currency: str, cap: float, found: Comparisons) -> ArmMoney:
    money = arm.money[currency]
    return ArmMoney(
        currency=currency or None,
        total=money_text(money.total),
        per_backer=float(money.total / Decimal(arm.units)) if arm.units else None,
        cap=cap,
        capped_per_backer=money.capped / arm.units if arm.units else None,
        difference=_difference(found.get(currency), cap),
    )


def _samples(arm: ArmOutcome, weight: float) -> ArmSamples:
    money = {name: Sample(arm.units, one.capped, one.capped_squares) for name, one in arm.money.items()}
    return ArmSamples(weight, arm.units, arm.converted, money)


def _experiment(row: ExperimentRow, design: Design, outcomes: Outcomes, now: Micros) -> Experiment:
    currencies = sorted(outcomes.pledgers, key=lambda name: (-outcomes.pledgers[name], name))
    samples = {name: _samples(outcomes.arms[name], weight) for name, weight in row.arms.items()}
    analysis = analyse(
        samples, currencies, max(now - row.started_at, 0) / DAY if row.stopped_at is None else None
    )
    arms = []
    for name, weight in sorted(row.arms.items()):
        arm, found = outcomes.arms[name], analysis.comparisons.get(name, {})
        arms.append(
            Arm(
                name=name,
                model=design.model_of(name),
                shelf=design.shelf_of(name),
                weight=weight,
                backers=arm.units,
                untimed_backers=arm.untimed,
                converted=arm.converted,
                pledges=arm.pledges,
                rate=arm.converted / arm.units if arm.units else None,
                interval=wilson_interval(arm.converted, arm.units) if arm.units else None,
                difference=_difference(found.get(SHARE), 1.0),
                money=[_money(arm, currency, outcomes.caps[currency], found) for currency in currencies],
            )
        )
    about = {"unit": design.unit, "shelves": design.shelves, "as_of": now, "arms": arms}
    return Experiment.model_validate(row._asdict() | analysis._asdict() | about)


class _Kept(NamedTuple):
    row: ExperimentRow
    result: Experiment
    until: float


class Results:
    """However many dashboards poll, a large experiment takes a twentieth of one connection's time."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment, self._counting = deployment, threading.Lock()
        self._kept: dict[str, _Kept] = {}

    def of(self, experiment_id: str) -> Experiment:
        return self._of(self._deployment.read(find_experiment, experiment_id))

    def of_all(self) -> list[Experiment]:
        return list(map(self._of, self._deployment.read(list_experiments)))

    def _of(self, row: ExperimentRow) -> Experiment:
        with self._counting:
            kept, began = self._kept.get(row.id), time.monotonic()
            if kept and kept.row == row and began < kept.until:
                return kept.result
            outcomes = self._deployment.read(read_outcomes, row)
            result, took = (
                _experiment(row, row.parsed_design(), outcomes, self._deployment.now()),
                time.monotonic() - began,
            )
            # Under a manual clock, a test or a replay expects the figures of the moment.
            is_old = row.stopped_at is not None and row.stopped_at < result.as_of - DAY
            if took > (SLOW_OLD_SECONDS if is_old else SLOW_SECONDS) and not self._deployment.manual_clock:
                self._kept[row.id] = _Kept(row, result, began + took * REUSE_FACTOR)
            return result
