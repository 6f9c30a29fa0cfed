"""A project's audience against the most recently active backers, in a next-day replay of real pledges.

python -m benchmarks.audience FOLDER 2020-12-03 2020-12-17
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from app.data.dataset import Dataset
from app.importer.run import import_paths
from app.models.audience import fit_audience
from app.models.ranker.examples import ndcg_of
from app.numerics.arrays import DAY, UNKNOWN
from app.services.deployment import Deployment
from app.settings import Settings
from app.store.sql.extract import read_extract

HALF_LIVES = (0.25, 1, 3, 7, 14, 30, 120)  # days


def cases_of_day(dataset: Dataset, now: float) -> Iterator[list[float]]:
    """For each open project that a known backer then backed: the audience's NDCG@10, and each half-life's."""
    times, projects = dataset.pledges.time, dataset.projects
    past, later = dataset.where(times < now), dataset.where((times >= now) & (times < now + DAY)).backed
    model, backed, owners = fit_audience(past, now, 0), past.backed, past.backed.owner_rows()
    decays = (np.exp2((backed.times - now) / (days * DAY)) for days in HALF_LIVES)
    peers = [np.bincount(owners, decay, len(backed)).astype(np.float32) for decay in decays]
    for row in np.unique(later.project_rows).tolist():
        creator = projects.creator[row]
        eligible = (np.diff(backed.indptr) > 0) & ((dataset.backer_creator != creator) | (creator == UNKNOWN))
        eligible[owners[backed.project_rows == row]] = False
        relevant = later.owner_rows()[later.project_rows == row]
        if len(relevant := relevant[eligible[relevant]]) and projects.is_open(row, now):
            eligible[relevant] = False
            served = model.scores([(backed, np.zeros(len(backed), bool))], projects, row, now)[1]
            yield [ndcg_of(scores, eligible.astype(np.float32), relevant) for scores in (served, *peers)]


def main(folder: str, first: str, last: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        deployment = Deployment.open(Settings(data_dir=Path(scratch)))
        import_paths(deployment, [Path(folder)])
        with deployment.database.reading() as connection:
            dataset = read_extract(connection).dataset
    days = np.arange(np.datetime64(first), np.datetime64(last) + 1).astype(int)
    cases = [list(cases_of_day(dataset, day * DAY)) for day in days.tolist()]
    sums = np.array([np.sum(day, axis=0) for day in cases if day])
    # One day's cases share their backers, so the interval comes from resampling days.
    resampled = sums[np.random.default_rng(0).integers(len(sums), size=(2_000, len(sums)))].sum(axis=1)
    means = sums.sum(axis=0) / (count := sum(map(len, cases)))
    print(f"{count:,} cases. NDCG@10 of the audience: {means[0]:.3f}")
    for at, half_life in enumerate(HALF_LIVES, start=1):
        low, high = np.quantile(resampled[:, 0] / resampled[:, at], [0.025, 0.975])
        print(f"{half_life:>5} days: {means[at]:.3f}, lift {means[0] / means[at]:.2f} ({low:.2f}-{high:.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
