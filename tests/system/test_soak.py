"""Ninety simulated days with ten snapshot swaps."""

import gc
import random
import weakref

import psutil
from sqlalchemy import func, select

from app.settings import Settings
from app.store.sql import slices, tables
from app.workers.status import StatusJob
from tests.harness import DAY, Service, event

SLICES_A_DAY = 3
TABLES = ("changes", "rewrites", "slices", "statuses", "status_points", "snapshots")


def live_a_day(service, job, day, chance):
    """A fixed set of projects and pledges keeps changing, so what grows is not the platform's own data."""
    service.send(
        event("project", id=f"p{day % 40}.{n}", goal="100", deadline=service.time(7 * DAY)) for n in range(2)
    )
    for _ in range(SLICES_A_DAY):
        project = f"p{chance.randint(max(day - 6, 0), day) % 40}.{chance.randrange(2)}"
        pledges = [chance.randrange(200) for _ in range(5)]
        service.send(event("pledge", id=n, backer_id=n % 70, project_id=project, amount="1") for n in pledges)
        job.tick()
        service.now += DAY / SLICES_A_DAY
    assert service.list_for(chance.randrange(70))["items"]


def sizes(service, redis):
    gc.collect()
    with service.deployment.database.reading() as connection:
        rows = {
            name: connection.scalar(select(func.count()).select_from(getattr(tables, name)))
            for name in TABLES
        }
    files = list((service.deployment.settings.data_dir / "snapshots").glob("*/*"))
    return rows | {
        "snapshot files": len(files),
        "snapshot bytes": sum(file.stat().st_size for file in files),
        "redis bytes": sum(redis.client.memory_usage(key, samples=0) for key in redis.client.scan_iter()),
        "memory": psutil.Process().memory_info().rss,
    }


def test_memory_redis_tables_and_snapshots_level_off(tmp_path, postgres, redis_server, monkeypatch):
    monkeypatch.setattr(slices, "KEPT_SLICES", 100)  # reached before the first measurement
    settings = Settings(data_dir=tmp_path, database_url=postgres.new_database(), redis_url=redis_server.url)
    chance, views, measured = random.Random(0), [], {}
    with Service(settings) as service:
        job = StatusJob(service.deployment, service.deployment.redis_store())
        assert job.lease.acquire()
        for day in range(90):
            live_a_day(service, job, day, chance)
            if day % 9 == 8:
                views.append(weakref.ref(service.updater.view))
                job.tick()
                service.post("snapshots", service.train().snapshot_id, "activate")
            if day in (44, 89):
                measured[day] = sizes(service, redis_server)
    assert len(views) == 10 and not any(view() for view in views)
    middle, end = measured.values()
    assert end.pop("memory") < middle.pop("memory") + 20e6
    assert {name: (middle[name], size) for name, size in end.items() if size > 1.3 * middle[name] + 10} == {}
