"""Visits and their replay, against slow, obvious versions."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from app.data.candidates import candidates_of
from app.data.replay import Replay
from app.data.status import StatusParams
from app.data.synthetic import PlatformSize, generate_platform
from app.data.visits import (
    LEAST_WEIGHT,
    MOST_EARLIER,
    MOST_PLEDGES,
    VISIT_GAP,
    PledgeLog,
    recent_momentum,
    visits_of,
)
from app.numerics.arrays import DAY

NOW = 1_800_000_000.0


def random_pledges(seed, count=1_500, backers=60, projects=90):
    """Owner, project, time and weight, with ties, repeats, light pledges and a few long histories."""
    random = np.random.default_rng(seed)
    times = NOW - random.integers(0, 400, count) * 600.0
    times[random.random(count) < 0.05] = np.nan
    owners = (backers * random.random(count) ** 3).astype(np.int32)
    weights = random.choice(np.float32([1, 1, 0.5, 0.01]), count)
    return owners, random.integers(projects, size=count, dtype=np.int32), times, weights


def slow_visits(pledges):
    """Oldest first: time, weights by project, the new ones, the earlier projects, and the history's size."""
    owners, projects, times, weights = pledges
    ordered = sorted(
        zip(owners, np.nan_to_num(times, nan=-np.inf), projects, weights, strict=True), key=lambda p: p[:3]
    )
    found = []
    for owner, theirs in groupby(ordered, key=lambda pledge: pledge[0]):
        runs, history = [], []
        for pledge in theirs:
            if not runs or runs[-1][-1][1] == -np.inf or pledge[1] - runs[-1][-1][1] >= VISIT_GAP:
                runs.append([])
            runs[-1].append(pledge)
        for run in runs:
            chosen, new, before = {}, set(), list(history)
            for _, time, project, weight in run:
                if weight >= LEAST_WEIGHT and time > -np.inf and project not in chosen:
                    chosen[project] = weight
                    new |= {project} - set(history)
                history.append(project)
            if new:
                earlier = [project for project in dict.fromkeys(reversed(before)) if project not in chosen]
                found.append((run[-1][1], owner, chosen, new, set(earlier[:MOST_EARLIER]), len(set(history))))
    return [(time, *rest) for time, _, *rest in sorted(found, key=lambda visit: visit[:2])]


@pytest.mark.parametrize("seed", range(3))
def test_visits_match_their_definition(seed):
    pledges = random_pledges(seed)
    visits, expected = visits_of(PledgeLog.of(*pledges), 500), slow_visits(pledges)[-500:]
    assert visits.stop == len(expected) > 300
    linked = np.repeat(np.arange(len(visits.link_indptr) - 1), np.diff(visits.link_indptr))
    for number, (time, chosen, new, earlier, size) in enumerate(expected):
        entries = slice(*visits.indptr[number : number + 2])
        assert (visits.times[number], visits.history_sizes[number]) == (time, size)
        assert dict(zip(visits.project_rows[entries], visits.weights[entries], strict=True)) == chosen
        assert set(visits.project_rows[entries][visits.is_new[entries]]) == new
        assert set(linked[visits.links == 2 * number]) == earlier
        assert set(linked[visits.links == 2 * number + 1]) == set(chosen)


def test_fast_momentum_counts_new_backers_before_the_stop():
    pledges, cut = random_pledges(0), NOW - DAY
    expected = np.zeros(90)
    for time, chosen, new, *_ in slow_visits(pledges):
        for project in new if time < cut else ():
            expected[project] += chosen[project] * 0.5 ** ((cut - time) / 3600)
    visits = visits_of(PledgeLog.of(*pledges)).before(cut)
    found = recent_momentum(visits, np.arange(90, dtype=np.int32), 90, cut, np.array([3600.0]))
    assert found[0] == pytest.approx(expected, abs=1e-4)


def test_renewals_and_shared_ids_make_no_visits():
    def count(projects):
        times = NOW - np.arange(len(projects)) * DAY
        zeros, ones = np.zeros(len(times), np.int32), np.ones(len(times), np.float32)
        return visits_of(PledgeLog.of(zeros, np.int32(projects), times, ones)).stop

    assert count([7] * 12) == 1
    assert (count(range(MOST_PLEDGES)), count(range(MOST_PLEDGES + 1))) == (MOST_PLEDGES, 0)


def test_a_replayed_case_is_what_the_earlier_pledges_imply():
    dataset, params = generate_platform(PlatformSize(300, 40, 25, 2_000, 10), 1, NOW), StatusParams()
    hours = (
        NOW - (NOW - dataset.pledges.time) // DAY * DAY - dataset.pledges.backer_row
    )  # so there are baskets
    dataset = replace(dataset, pledges=replace(dataset.pledges, time=hours))
    replay = Replay(dataset, NOW + DAY, 250, params)
    split = replay.split(replay.start_times[replay.order[0]], NOW + DAY)
    cases = list(replay.cases(split, replay.order.tolist(), np.random.default_rng(0)))
    assert {case.kind for case in cases} == {"first", "returning", "next"}
    for case in cases:
        ours, start = case.candidates, replay.start_times[case.visit]
        past = dataset.where(dataset.pledges.time < start)
        expected = candidates_of(past, ours.project_rows, ours.now, params)
        for part in ("sigma", "backers", "weighted_backers", "momentum", "psi"):
            theirs = getattr(expected, part) * (part == "sigma" or expected.is_open)
            assert getattr(ours, part) == pytest.approx(theirs, abs=1e-5)
        assert ours.visits.stop == expected.visits.stop
        before, history = set(past.backed.row(case.history.backer_row)[0]), set(case.history.project_rows)
        assert before <= history and len(history - before) <= (case.kind == "next")
        assert (case.kind == "first") <= (not history)
        assert case.eligible[case.relevant].all() and not history & set(ours.project_rows[case.eligible])
