"""From the arms' totals to their differences from the baseline, and what to conclude."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from app.domain.experiments import CONTROL
from app.numerics.sequential import Comparison, Sample, compare, sample_ratio_p

ALPHA = 0.05  # for the whole experiment: every arm, measure and look
MISMATCH_P = 0.001
LEAST_LIFT = 0.1  # that an experiment waits to find or rule out
LEAST_PLEDGERS = 20  # from whom to project a wait

SHARE = None
Measure = str | None
"""A currency, or SHARE for the share who pledged."""

Code = Literal["winner", "mixed", "no_difference", "wait", "inconclusive", "sample_ratio_mismatch"]


class ArmSamples(NamedTuple):
    weight: float
    units: int
    converted: int
    money: Mapping[str, Sample]  # by currency, capped

    def sample(self, measure: Measure) -> Sample:
        if measure is None:
            return Sample(self.units, self.converted, self.converted)
        return self.money.get(measure) or Sample(self.units, 0.0, 0.0)


class Verdict(BaseModel):
    code: Code
    message: str
    winner: str | None = Field(None, description="The arm's name, with the code `winner`.")
    days_left: int | None = Field(None, description="With `wait`: a projection from the pace so far.")


class SampleRatio(BaseModel):
    p_value: float = Field(
        description="Tests the arms' sizes against their weights. Valid however often you look."
    )
    mismatch: bool = Field(description=f"It is under {MISMATCH_P}, so the figures cannot be trusted.")


Comparisons = dict[Measure, Comparison]


class Analysis(NamedTuple):
    baseline: str
    comparisons: dict[str, Comparisons]  # for each other arm
    sample_ratio: SampleRatio
    verdict: Verdict


def analyse(arms: Mapping[str, ArmSamples], currencies: Sequence[str], days: float | None) -> Analysis:
    """`currencies` has the most used first. `days` is how long it has run, or None once it has stopped."""
    baseline = next(name for name in (CONTROL, "default", *arms) if name in arms)
    # Bonferroni: equal parts for the arms, and of each, half for the share and half for all money.
    half = ALPHA / max(len(arms) - 1, 1) / 2
    alphas: dict[Measure, float] = {SHARE: half, **{name: half / len(currencies) for name in currencies}}
    comparisons = {
        name: {
            measure: found
            for measure, alpha in alphas.items()
            if (found := compare(arm.sample(measure), arms[baseline].sample(measure), alpha))
        }
        for name, arm in arms.items()
        if name != baseline
    }
    p_value = sample_ratio_p([arm.units for arm in arms.values()], [arm.weight for arm in arms.values()])
    ratio, main = SampleRatio(p_value=p_value, mismatch=p_value < MISMATCH_P), [SHARE, *currencies[:1]]
    if ratio.mismatch:
        message = (
            "The arms' sizes do not match their weights, so no figure can be trusted. "
            "Check that every arm's backers ask for their arm or a list at the same point."
        )
        verdict = Verdict(code="sample_ratio_mismatch", message=message)
    else:
        pledgers = sum(arm.converted for arm in arms.values())
        verdict = _decided(baseline, comparisons, main) or _undecided(comparisons, main, pledgers, days)
    return Analysis(baseline, comparisons, ratio, verdict)


def _better(found: Comparisons) -> list[Measure]:
    return [measure for measure, one in found.items() if one.interval()[0] > 0]


def _worse(found: Comparisons) -> list[Measure]:
    return [measure for measure, one in found.items() if one.interval()[1] < 0]


def _is_small(one: Comparison | None) -> bool:
    interval = one and one.lift_interval()
    return bool(interval and max(map(abs, interval)) < LEAST_LIFT)


def _is_settled(found: Comparisons, main: Sequence[Measure]) -> bool:
    return bool(_worse(found)) or all(_is_small(found.get(measure)) for measure in main)


def _in_words(found: Comparisons, measures: Iterable[Measure]) -> str:
    def one(measure: Measure) -> str:
        name = "the share who pledged" if measure is None else f"money for each backer in {measure}"
        interval = found[measure].lift_interval()
        size = (
            f" ({found[measure].lift:+.1%}, from {interval[0]:+.1%} to {interval[1]:+.1%})"
            if interval
            else ""
        )
        return name.removesuffix(" in ") + size

    return " and ".join(map(one, measures))


def _decided(
    baseline: str, comparisons: Mapping[str, Comparisons], main: Sequence[Measure]
) -> Verdict | None:
    def gain(name: str) -> list[float]:
        found = comparisons[name]
        return [found[measure].interval()[0] if measure in found else -math.inf for measure in reversed(main)]

    if ahead := [name for name, found in comparisons.items() if _better(found) and not _worse(found)]:
        better = _better(found := comparisons[winner := max(ahead, key=gain)])
        message = f"{winner} beats {baseline} on {_in_words(found, better)}."
        if better == [SHARE] and len(main) > 1:
            message += " No difference in money is shown yet."
        if others := [name for name in ahead if name != winner]:
            message += f" It is not shown to beat {' or '.join(others)}, also ahead of {baseline}."
        return Verdict(code="winner", message=message, winner=winner)
    if not comparisons or not all(_is_settled(found, main) for found in comparisons.values()):
        return None
    for name, found in comparisons.items():
        if better := _better(found):
            gains, losses = _in_words(found, better), _in_words(found, _worse(found))
            return Verdict(
                code="mixed", message=f"{name} beats {baseline} on {gains}, but loses on {losses}."
            )
    behind = [
        f"{name} loses to {baseline} on {_in_words(found, worse)}."
        for name, found in comparisons.items()
        if (worse := _worse(found))
    ]
    if len(behind) == len(comparisons):
        return Verdict(code="winner", message=" ".join([f"{baseline} wins.", *behind]), winner=baseline)
    message = f"No arm beats {baseline} by as much as {LEAST_LIFT:.0%}."
    return Verdict(code="no_difference", message=" ".join([message, *behind]))


def _undecided(
    comparisons: Mapping[str, Comparisons], main: Sequence[Measure], pledgers: int, days: float | None
) -> Verdict:
    if days is None:
        return Verdict(
            code="inconclusive", message="It stopped before any difference was shown or ruled out."
        )
    unsettled = [found for found in comparisons.values() if not _is_settled(found, main)]
    goals = ((lift, measure) for lift in (LEAST_LIFT, LEAST_LIFT / 2) for measure in main)
    for lift, measure in goals if pledgers >= LEAST_PLEDGERS else ():
        growths = [found[measure].growth_to_find(lift) for found in unsettled if measure in found]
        if (growth := max(growths, default=0.0)) > 1:
            left = max(math.ceil(days * (growth - 1)), 1)
            message = (
                f"No winner yet. At this pace, a true {lift:.0%} lift in "
                f"{'the share who pledged' if measure is None else 'money'} would show in about "
                f"{left:,} more day{'s' * (left > 1)}."
            )
            return Verdict(code="wait", message=message, days_left=left)
    return Verdict(code="wait", message="No winner yet, and too few pledges to say how long to wait.")
