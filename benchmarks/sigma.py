"""Whether sigma's funding term predicts which campaigns get the next day's backers, beyond their momentum.

python -m benchmarks.sigma FOLDER 2013-01-01 2014-07-01

Campaigns launched from the first day on are used. Days before the second are fitted, and the rest are tested.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from app.data.funding import FundingHistory
from app.data.status import HALF_LIVES, StatusParams, sigma
from app.importer.run import import_paths
from app.numerics.arrays import DAY, Doubles, Mask, Offsets
from app.services.deployment import Deployment
from app.settings import Settings
from app.store.sql.extract import read_extract

BANDS = np.array([0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 1, 1.1, 1.5])  # of pledged/goal
REFERENCE_BAND, LONGEST_DAYS = 3, 90
FLOORS, REACHED_TERMS = (0.05, 0.25, 0.5), (1.0, 0.5, 0.0)


class Days:
    """Each campaign at each UTC midnight of its run, and the backers that it gained in the next day."""

    def __init__(self, history: FundingHistory, first: float, test_from: float) -> None:
        projects, rows = history.projects, history.traced(np.inf)
        rows = rows[projects.opens[rows] >= first]
        times = (np.ceil(projects.opens[rows, None] / DAY) + np.arange(LONGEST_DAYS)) * DAY
        kept = (times + DAY <= projects.closes[rows, None]).ravel()
        momenta = [history.at(rows, times, half_life).where(kept) for half_life in HALF_LIVES]
        now = momenta[0]
        age, left = (
            now.time - projects.opens[now.project_rows],
            projects.deadline[now.project_rows] - now.time,
        )
        self.funded, self.gained = now.funded, history.at(rows, times + DAY).backers[kept] - now.backers
        self.gained = np.maximum(self.gained, 0.0)
        self.day: Offsets = np.unique(now.time, return_inverse=True)[1]
        self.is_test: Mask = now.time >= test_from
        self.momentum = [
            np.log(one.momentum + least) for one, least in zip(momenta, (0.3, 0.3, 0.1), strict=True)
        ]
        self.timing = [np.log1p(now.backers), *np.exp(-np.array([left / 2, age / 2, age * 2]) / DAY)]

    def log_shares(self, scores: Doubles) -> Doubles:
        return np.asarray(scores - np.log(np.bincount(self.day, np.exp(scores)))[self.day])

    def fit(self, columns: list[Doubles]) -> tuple[Doubles, Doubles]:
        """A softmax over each day's campaigns: its weights, and each day's test log-likelihood."""
        features, chosen = np.transpose(columns), self.gained * ~self.is_test
        weights, totals = np.zeros(len(columns)), np.bincount(self.day, chosen)[self.day]
        for _ in range(40):
            shares = np.exp(self.log_shares(features @ weights))
            centred = (
                features - np.transpose([np.bincount(self.day, shares * one) for one in columns])[self.day]
            )
            hessian = (centred.T * (shares * totals)) @ centred + 1e-3 * np.eye(len(weights))
            step = np.linalg.solve(hessian, centred.T @ chosen)
            weights += step / max(np.abs(step).max() / 0.5, 1.0)
            if np.abs(step).max() < 1e-3:
                break
        return weights, np.bincount(
            self.day, self.gained * self.is_test * self.log_shares(features @ weights)
        )

    def gain(self, ours: Doubles, theirs: Doubles) -> str:
        """In thousandths of a nat for each backer, with a 95% interval over weeks."""
        weeks, backers = np.arange(len(ours)) // 7, np.bincount(self.day, self.gained * self.is_test)
        gains, backers = np.bincount(weeks, ours - theirs), np.bincount(weeks, backers)
        mean = gains.sum() / backers.sum()
        margin = 1.96 * np.linalg.norm(gains - mean * backers) / backers.sum()
        return f"{1e3 * mean:+.1f} ± {1e3 * margin:.1f}"


def main(folder: str, first: str, test_from: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        deployment = Deployment.open(Settings(data_dir=Path(scratch)))
        import_paths(deployment, [Path(folder)])
        history = deployment.read(read_extract).funding()
    days = Days(history, *(np.datetime64(day, "D").astype(int) * DAY for day in (first, test_from)))
    bands = np.delete(
        np.eye(len(BANDS))[np.searchsorted(BANDS, days.funded, "right") - 1].T, REFERENCE_BAND, 0
    )
    print(f"{len(days.day):,} campaign days, {days.gained @ days.is_test:,.0f} test backers")
    for name, known in (
        ("momentum", days.momentum),
        ("momentum, backers and timing", days.momentum + days.timing),
    ):
        base, (weights, free) = days.fit(known)[1], days.fit([*known, *bands])
        print(f"\nBeyond {name}, which gain {days.gain(base, days.fit([0 * days.funded])[1])} on chance:")
        factors = np.exp(np.insert(weights[len(known) :], REFERENCE_BAND, 0.0))
        print(f"  a free shape gains {days.gain(free, base)}; factors by pledged/goal:")
        print(
            "   ",
            ", ".join(f"from {band:g}: {factor:.2f}" for band, factor in zip(BANDS, factors, strict=True)),
        )
        for floor in FLOORS:
            for reached in REACHED_TERMS:
                params = replace(StatusParams(), floor=floor, reached_funding=reached)
                weights, found = days.fit([*known, np.log(sigma(days.funded, 0 * days.funded, params))])
                gain = days.gain(found, base)
                print(f"  floor {floor:<4} reached {reached:<3}: power {weights[-1]:+.2f}, gain {gain}")


if __name__ == "__main__":
    main(*sys.argv[1:])
