"""Small platforms for the topic model's tests."""

from dataclasses import fields

import numpy as np

from app.data.candidates import candidates_of
from app.data.dataset import Dataset, Members, Pledges, Projects, Rewards, RowMaps
from app.data.history import GroupQuery, History
from app.data.splits import history_of, open_rows
from app.data.status import StatusParams
from app.models.crowdrec.model import TopicParams, fit_topics

NOW = 1_800_000_000.0
BLOCKS, BLOCK_PROJECTS, BLOCK_BACKERS = 4, 15, 150


def rows(*values):
    return np.array(values, np.int32)


def dataset_of(pledges, projects, backers, groups=()):
    """`pledges` are (backer, project) or (backer, project, group). Projects are open and have no metadata."""
    backer, project, group = np.array([(*one, -1)[:3] for one in pledges], np.int32).reshape(-1, 3).T.copy()
    count = len(backer)
    return Dataset(
        Projects(
            *np.full((3, projects), -1, np.int32),
            np.full(projects, np.nan),
            np.full(projects, -np.inf),
            np.full(projects, np.inf),
        ),
        Rewards(rows(), np.zeros(0)),
        Pledges(
            backer,
            group,
            project,
            np.full(count, -1, np.int32),
            np.full(count, NOW),
            *np.ones((2, count), np.float32),
        ),
        Members(np.cumsum([0, *map(len, groups)]), rows(*(member for one in groups for member in one))),
        np.full(backers, -1, np.int32),
        np.full(backers, -1, np.int32),
        np.zeros(backers, bool),
    )


def planted():
    """Backer b backs six projects of block b // BLOCK_BACKERS, and one in four also backs one anywhere."""
    rng, projects, backers = np.random.default_rng(0), BLOCKS * BLOCK_PROJECTS, BLOCKS * BLOCK_BACKERS
    pledges = [
        (backer, backer // BLOCK_BACKERS * BLOCK_PROJECTS + project)
        for backer in range(backers)
        for project in rng.choice(BLOCK_PROJECTS, 6, replace=False)
    ]
    strays = [(backer, rng.integers(projects)) for backer in range(0, backers, 4)]
    return dataset_of(pledges + strays, projects, backers)


def candidates_for(dataset, project_rows=None):
    project_rows = open_rows(dataset, NOW) if project_rows is None else project_rows
    return candidates_of(dataset, project_rows, NOW, StatusParams())


def fit(dataset, previous=None, threads=1, **settings):
    return fit_topics(
        dataset,
        candidates_for(dataset),
        TopicParams(**{"tune": False, **settings}),
        previous=previous,
        threads=threads,
    )


def same_rows(dataset):
    counts = (dataset.backer_count, len(dataset.projects), len(dataset.members))
    return RowMaps(*(np.arange(count, dtype=np.int32) for count in counts))


def newcomer(*project_rows, location=-1):
    return History(-1, rows(*sorted(project_rows)), np.zeros(len(project_rows)), location)


def query(members, choices=(), aggregation="product"):
    return GroupQuery(list(members), rows(*choices), np.zeros(len(choices)), aggregation)


def histories(dataset, backer_rows):
    return [history_of(dataset, int(row)) for row in backer_rows]


def same_fields(one, other):
    return all(np.array_equal(getattr(one, field.name), getattr(other, field.name)) for field in fields(one))
