"""Small all-or-nothing platforms, as arrays and as events."""

from dataclasses import replace

import numpy as np

from app.data.dataset import Projects
from app.data.funding import FundingHistory, Withdrawn
from app.domain.values import micros_at, to_iso
from app.numerics.arrays import DAY, UNKNOWN
from tests.evaluation.platforms import platform
from tests.harness import START, event

LENGTH = 30 * DAY


def campaigns(count=400, days=400, seed=0, surge=lambda ages: 0.4, end=START):
    """Launched over `days` up to `end`. A part of each one's pledges, `surge`, comes in its last tenth."""
    random = np.random.default_rng(seed)
    opens = np.round(end - random.random(count) * days * DAY)
    goals = random.choice([300.0, 600.0, 1200.0], count)
    rates = goals / 40 * random.lognormal(-0.5, 1.0, count).clip(0, 4)
    early, late = random.poisson(rates), random.poisson(rates * surge((end - opens) / DAY))
    rows = np.repeat(np.tile(np.arange(count), 2), np.append(early, late))
    stages = np.append(random.random(early.sum()), 0.9 + 0.1 * random.random(late.sum()))
    times = np.round(opens[rows] + stages * LENGTH)
    data = platform(np.transpose([range(len(rows)), [UNKNOWN] * len(rows), rows, times]), len(rows), count)
    data.pledges.amount[:] = random.integers(20, 61, len(rows))
    outcomes = (np.bincount(rows, data.pledges.amount, count) >= goals).astype(float)
    codes = (random.integers(most, size=count, dtype=np.int32) for most in (4, count // 2, 3))
    closes = opens + LENGTH
    times = {"opens": opens, "closes": closes, "deadline": closes.copy()}
    return replace(data, projects=Projects(*codes, goal=goals, outcome=outcomes, **times))


def history_of(data, withdrawn=None):
    return FundingHistory(data, withdrawn or Withdrawn())


def events_of(data, now=START, refunds=False):
    """What a platform would have sent by then. With `refunds`, it refunds failed campaigns as they end."""
    projects, pledges = data.projects, data.pledges
    states = np.where(projects.closes > now, "live", np.where(projects.outcome, "successful", "failed"))

    def iso(seconds):
        return to_iso(micros_at(seconds))

    for row, state in enumerate(states.tolist()):
        names = {name: f"{name}{getattr(projects, name)[row]}" for name in ("category", "location")}
        times = {"launched_at": iso(projects.opens[row]), "deadline": iso(projects.deadline[row])}
        more = {"creator_id": f"c{projects.creator[row]}", "goal": str(projects.goal[row]), "state": state}
        yield event("project", id=f"p{row:04}", **names, **times, **more)
    for at in np.flatnonzero(pledges.time <= now).tolist():
        row = pledges.project_row[at]
        pledge = {"amount": str(pledges.amount[at]), "created_at": iso(pledges.time[at])}
        if refunds and states[row] == "failed":
            pledge |= {"state": ("refunded", "canceled")[at % 2], "updated_at": iso(projects.closes[row])}
        yield event("pledge", id=at, project_id=f"p{row:04}", backer_id=at, **pledge)
