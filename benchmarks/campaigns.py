"""The CPU time of the dashboard's table and funding curve, on a large synthetic platform."""

import gc
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from threading import Lock
from typing import Any

from pydantic import BaseModel

from app.api.routes.campaigns import Search, get_status_history, search_campaigns
from app.data.synthetic import PlatformSize
from app.domain.records import Pledge
from app.services.ingest import put_records
from app.services.status import slice_if_idle
from app.serving.updater import ViewUpdater
from benchmarks.common import print_table
from benchmarks.deployed import generated
from benchmarks.large import updater_of

SIZE = PlatformSize(100_000, 150_000, 100_000, 300_000, 100)
CURVE_PLEDGES, ROUNDS = 30_000, 9
QUERIES: dict[str, dict[str, Any]] = {
    "The first page": {},
    "The last page": {"offset": SIZE.open_projects - 10},
    "Least likely to succeed": {"order": "probability", "direction": "ascending"},
    "A search for `e`": {"q": "e"},
    "A search for `paper lantern game`": {"q": "paper lantern game"},
    "Ended campaigns": {"phase": "ended"},
    "A search among the ended": {"phase": "ended", "q": "lantern"},
}


def cost(answer: Callable[[], BaseModel], between: Callable[[], None] = lambda: None) -> list[str]:
    """The first request, and the median of the later ones."""
    taken = []
    for _ in range(1 + ROUNDS):
        start = time.thread_time()
        answer().model_dump_json()
        taken.append(1e3 * (time.thread_time() - start))
        between()
    return [f"{taken[0]:,.1f} ms", f"{median(taken[1:]):,.1f} ms"]


def measure(updater: ViewUpdater) -> None:
    deployment, catalogue = updater.deployment, updater.view.catalogue
    project_id, now = catalogue.state.index.ids[0], deployment.clock()
    with deployment.write() as write:
        made = (
            {"backer_id": f"fan{n}", "amount": 5 + n % 200, "created_at": now - n}
            for n in range(CURVE_PLEDGES)
        )
        pledges = (Pledge.model_validate({"project_id": project_id, **fields}) for fields in made)
        put_records(write, [(f"curve{n}", pledge) for n, pledge in enumerate(pledges)])
    slice_if_idle(deployment)
    updater.refresh()
    gc.freeze()  # as the server does

    def rebuild() -> None:
        """As happens between two of the dashboard's polls."""
        catalogue.renew(lambda: catalogue.state.candidates.now + 3, Lock())

    rows = [["Request", "The first", "Later ones"]]
    for name, query in QUERIES.items():
        rows.append([name, *cost(partial(search_campaigns, updater, Search(limit=10, **query)), rebuild)])
    curve = cost(partial(get_status_history, updater, project_id))
    rows.append([f"A funding curve of {CURVE_PLEDGES:,} pledges", *curve])
    print_table(f"{SIZE.open_projects:,} open campaigns of {SIZE.projects:,} (synthetic)", rows)


if __name__ == "__main__":
    with generated(SIZE) as product:
        product.run("import", "files")
        measure(updater_of(product))
