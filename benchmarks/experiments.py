"""Experiments on simulated populations, each looked at daily; and the time to count a million exposures.

Name `false_winners`, `power` or `counting` for one part. It counts on SQLite, or in the empty database that
CROWDREC_DATABASE_URL names.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from app.domain.experiments import Design
from app.domain.records import Pledge
from app.services.deployment import Deployment
from app.services.experiment_results import Results
from app.services.experiments import SAVE_BATCH, start_experiment
from app.settings import Settings
from app.store.sql.experiments import Exposure, add_exposures
from app.store.sql.records import put_pledges
from benchmarks.population import Population, lognormal, pareto, simulate

RUNS, POWER_RUNS = 1_000, 300
EXPOSURES, PLEDGES = 1_000_000, 50_000

NO_EFFECT = {
    "Two arms": Population(40_000),
    "Three arms, three currencies": Population(40_000, weights=(1, 1, 1), currencies=("EUR", "USD", "GBP")),
    "Pareto amounts": Population(40_000, amounts=pareto),
    "Pareto amounts, weights 9 to 1": Population(40_000, weights=(9, 1), amounts=pareto),
    "400 backers, weights 1 to 9": Population(400, weights=(1, 9), amounts=pareto),
    "180 days": Population(40_000, days=180),
}
EFFECTS = {
    "10% more pledge, from 2%": Population(380_000, 0.02, rate_lift=0.1),
    "10% more pledge, from 5%": Population(150_000, rate_lift=0.1),
    "10% more pledge, from 20%": Population(30_000, 0.2, rate_lift=0.1),
    "10% more pledge, from 5%; Pareto amounts": Population(150_000, amounts=pareto, rate_lift=0.1),
    "10% more pledge, from 5%; three arms": Population(230_000, weights=(1, 1, 1), rate_lift=0.1),
    "10% larger amounts, 5% pledge": Population(360_000, amount_lift=0.1),
    "No effect, but one arm loses 5% of its exposures": Population(60_000, lost=0.05),
}


def _table(populations: dict[str, Population], runs: int, won: str, *headings: str) -> None:
    print("\n| Population | Backers |", " | ".join(headings), "| A mismatch |\n|---|---|---|---|---|")
    for name, population in populations.items():
        tally = simulate(population, runs)
        shares = " | ".join(f"{share:.1%}" for share in (getattr(tally, won), tally.missed, tally.mismatch))
        print(f"| {name} | {population.backers:,} | {shares} |", flush=True)


def false_winners() -> None:
    _table(NO_EFFECT, RUNS, "winner", "A winner", "An interval without 0")


def power() -> None:
    _table(EFFECTS, POWER_RUNS, "second_won", "The arm wins", "An interval without the truth")


def _since(began: float, cpu: float) -> str:
    return f"{time.perf_counter() - began:.2f} s ({time.process_time() - cpu:.2f} s of this process's CPU)"


def counting() -> None:
    with tempfile.TemporaryDirectory() as folder:
        deployment, names = Deployment.open(Settings(data_dir=Path(folder))), ("control", "default")
        with deployment.write() as write:
            row = start_experiment(write, None, dict.fromkeys(names, 1), Design())
        began, cpu = time.perf_counter(), time.process_time()
        for first in range(0, EXPOSURES, size := 50 * SAVE_BATCH):
            with deployment.database.writing() as connection:
                numbers = range(first, first + size)
                add_exposures(
                    connection, [Exposure(row.id, f"b{n}", names[n % 2], row.started_at + n) for n in numbers]
                )
        print(f"\nStored {EXPOSURES:,} exposures in {_since(began, cpu)}")
        rng = np.random.default_rng(0)
        drawn = zip(
            rng.integers(EXPOSURES, size=PLEDGES).tolist(), lognormal(rng, PLEDGES).tolist(), strict=True
        )
        pledges = [
            Pledge(project_id="p", backer_id=f"b{n}", amount=f"{amount:.2f}", currency="EUR")
            for n, amount in drawn
        ]
        with deployment.write() as write:
            put_pledges(write, [pledge.row(f"x{n}") for n, pledge in enumerate(pledges)])
        began, cpu = time.perf_counter(), time.process_time()
        result = Results(deployment).of(row.id)
        print(f"Counted them and {sum(arm.pledges for arm in result.arms):,} pledges in {_since(began, cpu)}")
        deployment.database.close()


PARTS = {part.__name__: part for part in (false_winners, power, counting)}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
