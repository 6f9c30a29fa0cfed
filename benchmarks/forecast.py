"""What forecasting every open campaign adds to a slice, in CPU time, on a synthetic platform."""

import random
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from uuid import uuid4

from app.domain.records import Pledge
from app.models.forecast.fitting import fit_forecast
from app.services.access import Keyring
from app.services.deployment import Deployment
from app.services.ingest import put_records
from app.services.status import slice_if_idle
from app.serving.updater import ViewUpdater
from app.settings import Settings
from app.store.sql.extract import read_extract
from benchmarks.common import PAPER
from benchmarks.deployed import SEED, trained
from tests.processes import KEY

PLEDGES_A_SLICE, ROUNDS = (1, 100), 40


def cpu_ms(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return 1e3 * (time.process_time() - start)


def measure(deployment: Deployment) -> None:
    updater, draw = (
        ViewUpdater(deployment, Keyring(KEY, deployment.clock), lambda view: None),
        random.Random(SEED),
    )
    ids = updater.context().state.index.ids

    def one_slice(pledges: int) -> tuple[float, ...]:
        records = [
            Pledge(project_id=draw.choice(ids), backer_id=uuid4().hex, amount="25") for _ in range(pledges)
        ]
        with deployment.write() as write:
            put_records(write, [(uuid4().hex, record) for record in records])
        whole = cpu_ms(partial(slice_if_idle, deployment)) + cpu_ms(updater.refresh)
        forecasts = updater.context().state.columns.forecasts
        return whole, cpu_ms(lambda: forecasts.probability), cpu_ms(lambda: forecasts.lift(1.0))

    print(f"\n### Forecasts for {len(ids):,} open campaigns (synthetic; target: under 10% of a slice)\n")
    print("| Pledges in the slice | The slice | Every probability | Every impact too |\n|---|---|---|---|")
    for pledges in PLEDGES_A_SLICE:
        whole, chances, impacts = map(median, zip(*(one_slice(pledges) for _ in range(ROUNDS)), strict=True))
        added = (f"{cost:.2f} ms, {cost / whole:.1%}" for cost in (chances, chances + impacts))
        print(f"| {pledges} | {whole:.1f} ms | {' | '.join(added)} |")
    extract = deployment.read(read_extract)
    fitting = cpu_ms(lambda: fit_forecast(extract.funding(), deployment.clock()))
    print(f"\nFitting the forecast takes {fitting:,.0f} ms.")


if __name__ == "__main__":
    with trained(PAPER) as product:
        measure(Deployment.open(Settings(data_dir=product.settings["data_dir"])))
