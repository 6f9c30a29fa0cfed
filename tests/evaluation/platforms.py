"""Small platforms for the tests of methods and protocols."""

import numpy as np

from app.data.candidates import candidates_of
from app.data.dataset import Dataset, Members, Pledges, Projects, Rewards
from app.data.splits import open_rows
from app.evaluation.baselines.fit_context import FitContext
from app.evaluation.options import Options
from app.evaluation.plan import make_plan
from app.evaluation.results import run_plan
from app.models.registry import ModelParams
from app.numerics.arrays import DAY, UNKNOWN, offsets_of
from app.numerics.parallel import Threads

START = 19_000 * DAY  # 2022-01-08


def rows(values):
    return np.array(values, np.int32)


def platform(pledges, backers, projects, members=()):
    """From (backer, group, project, time) for each pledge. No project has metadata or a schedule."""
    backer, group, project, time = np.array(pledges, float).reshape(-1, 4).T
    unknown, nobody = np.full(projects, UNKNOWN, np.int32), np.full(backers, UNKNOWN, np.int32)
    sizes = [len(one) for one in members]
    return Dataset(
        Projects(
            *(unknown.copy() for _ in range(3)), *(np.full(projects, x) for x in (np.nan, -np.inf, np.inf))
        ),
        Rewards(rows([]), np.empty(0)),
        Pledges(
            *map(rows, (backer, group, project, [UNKNOWN] * len(time))),
            time,
            *np.ones((2, len(time)), np.float32),
        ),
        Members(
            offsets_of(np.repeat(rows(range(len(sizes))), sizes), len(sizes)),
            rows([row for one in members for row in sorted(one)]),
        ),
        nobody,
        nobody.copy(),
        np.zeros(backers, bool),
    )


def noise(seed, backers=900, projects=80, pledges=4_500, groups=150, days=5):
    """Every field of every record is drawn on its own, so nothing predicts anything."""
    random, choices = np.random.default_rng(seed), 5 * groups
    columns = (
        np.append(random.integers(backers, size=pledges), [UNKNOWN] * choices),
        np.append([UNKNOWN] * pledges, random.integers(max(groups, 1), size=choices)),
        random.integers(projects, size=pledges + choices),
        START + random.random(pledges + choices) * days * DAY,
    )
    members = [random.choice(backers, 3, replace=False) for _ in range(groups)]
    data = platform(np.transpose(columns), backers, projects, members)
    for codes in (
        data.projects.category,
        data.projects.creator,
        data.projects.location,
        data.backer_location,
    ):
        codes[:] = random.integers(UNKNOWN, 8, len(codes))
    data.projects.goal[:] = random.integers(10, 400, projects)
    data.backer_social[:] = random.random(backers) < 0.5
    data.pledges.reward_row[:] = data.pledges.project_row
    tiers = Rewards(rows(range(projects)), random.integers(1, 120, projects).astype(float))
    return Dataset(**{**vars(data), "rewards": tiers})


def run(data, runner=None, logged=None, **options):
    return run_plan(make_plan(data, ModelParams(), Options(**options), logged), runner or Threads(1))


def context_of(data, now=START + 5 * DAY):
    params = ModelParams()
    return FitContext(data, candidates_of(data, open_rows(data, now), now, params.status), params)
