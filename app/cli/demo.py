"""`serve --demo`: a synthetic platform in a temporary folder, and a client that keeps pledging on it."""

import os
import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from app.cli.console import open_deployment, progress_bar

if TYPE_CHECKING:
    from app.services.deployment import Deployment

REAL_STORES = ("CROWDREC_DATABASE_URL", "CROWDREC_REDIS_URL", "CROWDREC_SNAPSHOT_URL", "CROWDREC_RAY_ADDRESS")
VISITS_A_SECOND = 8
SHARES = {"click": 0.6, "view": 0.6, "follow": 0.25, "checkout": 0.2}  # of the visits
PLEDGING_SHARE = 0.15
SHELVES: dict[str, dict[str, Any]] = {
    "home": {
        "limit": 8,
        "max_per_creator": 1,
        "new_share": 0.1,
        "rules": [{"type": "boost", "factor": 2, "where": ["funded>=0.8", "funded<1"]}],
    },
    "needs-you": {"where": ["funded<1", "hours_left<=168"], "limit": 4, "funding_impact": 0.3},
}


@contextmanager
def platform() -> Iterator["Deployment"]:
    from app.domain.shelves import Shelf
    from app.exporter.generate import generate
    from app.importer.run import import_paths
    from app.services.training import train
    from app.store.sql.shelves import put_shelf

    with tempfile.TemporaryDirectory(prefix="crowdrec-demo-") as folder:
        # In the environment, so that the worker cannot reach real data either.
        for name in [name for name in os.environ if name.upper() in (*REAL_STORES, "CROWDREC_DATA_DIR")]:
            del os.environ[name]
        os.environ["CROWDREC_DATA_DIR"] = folder
        deployment, files = open_deployment(), Path(folder, "files")
        print("Making a synthetic platform. The first run also compiles the kernels.", flush=True)
        with progress_bar() as progress:
            generate(files, "demo", deployment.settings.seed, deployment.clock(), progress=progress)
            import_paths(deployment, [files], progress=progress)
            train(deployment, progress)
        with deployment.write() as write:
            for name, shelf in SHELVES.items():
                put_shelf(write, name, Shelf(**shelf).definition())
        yield deployment


def introduce(url: str, generated_key: str | None) -> None:
    key = generated_key or "$CROWDREC_API_KEY"
    address = f"{url}/v1/backers/b1/recommendations?limit=3&reasons=true"
    print(f"\nThe data is synthetic, and goes when you press Ctrl-C.\n\n  Key: {key}\n")
    print(f'  curl -H "Authorization: Bearer {key}" "{address}"\n', flush=True)


def keep_pledging(url: str, key: str) -> None:
    """Backers and newcomers visit. Some open a project from their list, and some of those back it."""
    import httpx

    from app.data.synthetic import SIZES

    rng, backers = random.Random(0), SIZES["demo"].backers
    queries = [{}, *({"shelf": name} for name in SHELVES)]
    with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, trust_env=False) as client:
        for visit in count():
            time.sleep(rng.expovariate(VISITS_A_SECOND))
            backer_id = f"b{rng.randint(2, backers + backers // 10)}"
            with suppress(httpx.HTTPError):
                url, query = f"/v1/backers/{backer_id}/recommendations", rng.choice(queries)
                listed = client.get(url, params=query).raise_for_status().json()
                if listed.get("arm") == "control":  # the imagined platform's own ranking
                    listed = client.get("/v1/trending").raise_for_status().json()
                if listed["items"]:
                    client.post("/v1/events", json={"events": _visit(rng, f"live{visit}", backer_id, listed)})


def _visit(rng: random.Random, pledge_id: str, backer_id: str, listed: Any) -> list[dict[str, Any]]:
    def event(name: str, project_id: str, **more: Any) -> dict[str, Any]:
        about = {"backer_id": backer_id, "project_id": project_id, "list_id": listed["list_id"]}
        return {"type": name, "data": about | more}

    shown, interest = [item["project_id"] for item in listed["items"]], rng.random()
    events, picked = [event("interaction", one, kind="impression") for one in shown], rng.choice(shown)
    events += [event("interaction", picked, kind=kind) for kind, share in SHARES.items() if interest < share]
    if interest < PLEDGING_SHARE:
        events.append(event("pledge", picked, id=pledge_id, amount=rng.choice((10, 25, 25, 50, 100))))
    return events
