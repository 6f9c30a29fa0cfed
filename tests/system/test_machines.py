"""Past one machine: snapshots in an object store, and shards on a Ray cluster."""

import json
import os
import resource
from contextlib import closing
from functools import partial

import duckdb
import numpy as np
import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.domain.errors import UnavailableError
from app.services.deployment import Deployment
from app.services.snapshots import stored_snapshots
from app.services.training import train
from app.settings import Settings
from app.store.snapshots.array_files import check_tree, save_tree
from app.store.sql import jobs
from tests.conftest import required
from tests.harness import Service, event
from tests.processes import Product
from tests.servers import ObjectStore, RayCluster, free_port, wait_until

EVALUATION = [
    "--protocol",
    "replay",
    "--folds",
    "2",
    "--tasks",
    "backers",
    "--methods",
    "personalrank,trending",
]


@pytest.fixture(scope="module")
def object_store():
    with required(ObjectStore) as store:
        yield store


@pytest.fixture
def store(object_store, monkeypatch):
    for name, value in object_store.environment.items():
        monkeypatch.setenv(name, value)
    return object_store


def test_the_stores_faults_are_named(store, tmp_path, monkeypatch):
    closed = f"127.0.0.1:{free_port()}"
    faults = [
        (store.url, {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "the secret key is wrong"),
        (store.url, {"AWS_ACCESS_KEY_ID": "unknown-secret"}, "does not know the access key"),
        ("s3://absent/crowdrec", {}, "the bucket does not exist"),
        (
            store.url,
            {"AWS_ENDPOINT_URL": f"http://me:a-secret@{closed}"},
            f"{closed} cannot be reached (Connection refused",
        ),
    ]
    for url, changed, cause in faults:
        with monkeypatch.context() as patch:
            for name, value in changed.items():
                patch.setenv(name, value)
            deployment = Deployment.open(Settings(data_dir=tmp_path / "data", snapshot_url=url))
            with closing(deployment.database) as database:
                for use in (
                    deployment.snapshot_store.load,
                    deployment.snapshot_store.check,
                    lambda _, it=deployment: train(it),
                ):
                    with pytest.raises(UnavailableError) as failure:  # and so not DamagedError
                        use("20270101T000000-abcdef")
                    assert cause in str(failure.value) and "-secret" not in str(failure.value)
                with database.reading() as connection:
                    assert jobs.list_jobs(connection)[0].detail == str(failure.value)

    with Product(tmp_path, snapshot_url="s3://absent/crowdrec") as product:
        assert "the bucket does not exist" in product.run("train", status=1).stderr
        deployment = Deployment.open(Settings(data_dir=tmp_path / "data"))
        with closing(deployment.database), deployment.database.writing() as connection:
            jobs.queue_job(connection, "command", deployment.now())
        worker = product.start("worker")
        wait_until(lambda: "the bucket does not exist" in worker.output(), 60, "the cause in the log")


def test_running_out_of_file_descriptors_is_not_damage(tmp_path):
    save_tree(np.arange(3), tmp_path / "snapshot")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(lowest_free := os.dup(0))
    with pytest.raises(UnavailableError, match="Too many open files"):
        resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
        try:
            check_tree(tmp_path / "snapshot", "checksums")
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def without_timings(figures):
    if isinstance(figures, dict):
        return {name: without_timings(part) for name, part in figures.items() if "seconds" not in name}
    return [without_timings(part) for part in figures] if isinstance(figures, list) else figures


def test_a_ray_cluster_gives_the_local_walk_export_and_evaluation(tmp_path, files, monkeypatch):
    with required(RayCluster) as cluster:
        for name, value in cluster.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("CROWDREC_DATA_DIR", "data")
        results = []

        def here(*arguments):
            assert CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False).exit_code == 0

        def rows(name):
            return duckdb.sql(f"SELECT * EXCLUDE list_id FROM '{name}' WHERE source != 'trending'").fetchall()

        on_ray = partial(Product(tmp_path).run, ray_address=cluster.address)
        here("import", files)
        for run in (here, on_ray):
            run("train")
        for run in (here, on_ray):
            run("export", "out.parquet", "--model", "personalrank", "--limit", 100)
            run("export", "groups.parquet", "--groups", "--model", "personalrank")
            run("evaluate", *EVALUATION, "--json", "out.json")
            figures = without_timings(json.loads((tmp_path / "out.json").read_text()))
            results.append((rows("out.parquet"), rows("groups.parquet"), figures))
    local, remote = (
        np.load(path) for path in (tmp_path / "data" / "snapshots").glob("*/models.walk.values.npy")
    )
    assert local.any() and np.array_equal(local, remote)
    assert all(results[0]) and results[0] == results[1]


# Last, since SeaweedFS holds up writes for its first 15 s, and this test stops it.
def test_replicas_with_no_shared_disk_serve_prune_and_scrub_snapshots(store, tmp_path, postgres):
    shared = {"database_url": postgres.new_database(), "snapshot_url": store.url, "keep_snapshots": 2}
    trainer, replica = (Service(Settings(data_dir=tmp_path / name, **shared)) for name in "ab")

    def stored():
        return {
            entry["path"]: bytes(store.bucket.get(entry["path"]).bytes())
            for entry in store.bucket.list().collect()
        }

    with trainer, replica:
        trainer.send(event("project", id=n) for n in range(5))
        trainer.send(
            event("pledge", project_id=(n + k) % 5, backer_id=f"backer{n}.") for n in range(9) for k in (0, 1)
        )
        snapshots = [trainer.train().snapshot_id for _ in range(3)]
        replica.updater.adopt()
        ours, theirs = (service.list_for("backer1.", model="personalrank") for service in (trainer, replica))
        assert (theirs["snapshot"], theirs["items"]) == (snapshots[2], ours["items"])
        assert {path.partition("/")[0] for path in stored()} == {*snapshots[1:], "not-a-snapshot"}
        assert not list(tmp_path.rglob("*.npy"))

        assert any(b"backer2." in content for content in stored().values())
        trainer.delete("backers", "backer2.")
        trainer.now += 60
        trainer.task()
        assert not any(b"backer2." in content for content in stored().values())

        store.stop()
        with pytest.raises(UnavailableError, match=r"snapshot store.*cannot be reached"):
            trainer.train()
        assert replica.list_for("backer1.", model="personalrank")["items"] == ours["items"]
        before = stored_snapshots(trainer.deployment)[1]
        trainer.delete("backers", "backer3.")
        trainer.now += 60
        with pytest.raises(UnavailableError):
            trainer.task()  # a scrub drops the snapshots that it takes for damaged
        assert stored_snapshots(trainer.deployment)[1] == before
