"""What a released version stored must open, whole, in every later one.

Each archive in `released/` is a small synthetic data folder, with the replies that its version gave.
A release that changes a format adds its own: `python -m tests.store.test_released`.
"""

import json
import shutil
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from sqlalchemy import MetaData, text

from app.data.synthetic import PlatformSize
from app.services.doctor import examine
from app.serving import view
from app.settings import Settings
from app.store.sql.database import Database
from app.store.sql.schema import stored_version, upgrade
from tests.harness import START, Service, ids
from tests.processes import Product
from tests.servers import wait_until

ARCHIVES = Path(__file__).with_name("released")
FIRST = ARCHIVES / "0.1.0.tar.xz"


def holds(reply, released):
    """A later version may add fields."""
    if isinstance(released, dict):
        return all(holds(reply[name], value) for name, value in released.items())
    if isinstance(released, list):
        return len(reply) == len(released) and all(map(holds, reply, released))
    return reply == released


def replies(service):
    listed = service.list_for("b1", model="personalrank")
    records = [service.get(*record) for record in (("projects", "p1"), ("pledges", "x1"), ("groups", "g1"))]
    return [listed["snapshot"], ids(listed), records, service.get("backers", "b2", "data")]


def unpack(archive, settings):
    """The data folder with its snapshot pinned, and on PostgreSQL a database of the same schema and rows."""
    shutil.unpack_archive(archive, settings.data_dir)
    with closing(Database(Settings(data_dir=settings.data_dir))) as file, file.writing() as source:
        source.execute(text("UPDATE head SET pinned = true"))
        if settings.database_url:
            with closing(Database(settings)) as database, database.writing() as target:
                upgrade(database, target, stored_version(source))
                (layout := MetaData()).reflect(source, only=lambda name, _: not name.endswith("_version"))
                for table in layout.tables.values():
                    target.execute(table.delete())
                    if rows := source.execute(table.select()).mappings().all():
                        target.execute(table.insert(), rows)
    return json.loads((settings.data_dir / "replies.json").read_text())


def folders(settings):
    return [path.name for path in (settings.data_dir / "snapshots").iterdir()]


@pytest.mark.parametrize("archive", sorted(ARCHIVES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_released_deployment_serves_while_its_snapshot_is_refitted(archive, settings):
    _, listed, *records = unpack(archive, settings)
    with Service(settings) as service:
        assert holds(replies(service)[2:], records)
        assert service.get("overview")["snapshot_fault"] == "outdated"
        finding = next(finding for finding in examine(settings) if finding.subject == "snapshot")
        assert finding.level == "warning" and "outdated" in finding.detail
        meanwhile = service.list_for("b1", limit=100)
        assert meanwhile["items"][0]["source"] == "default"

        service.task()
        job, snapshots = service.get("refits")["items"][0], service.get("snapshots")
        assert (job["trigger"], job["state"], snapshots["pinned"]) == ("upgrade", "succeeded", False)
        assert [item["id"] for item in snapshots["items"]] == folders(settings) == [snapshots["active"]]
        assert replies(service)[:2] == [snapshots["active"], listed]
        assert service.get("overview")["snapshot_fault"] is None
        assert sorted(ids(meanwhile)) == sorted(ids(service.list_for("b1", limit=100)))
        for model in ("default", "crowdrec"):
            assert service.list_for("b1", model=model)["items"][0]["source"] == model


def test_a_large_platform_is_served_from_its_running_campaigns_until_train(tmp_path, monkeypatch):
    unpack(FIRST, settings := Settings(data_dir=tmp_path))
    with Service(settings) as service:

        def held_and_listed():
            lists = [sorted(ids(service.list_for(f"b{number}", limit=100))) for number in range(1, 20)]
            return len(service.updater.view.backer_store.backed.changes), lists

        everyone, lists = held_and_listed()
        monkeypatch.setattr(view, "MOST_INTERIM_PLEDGES", 10)
        service.restart()
        fewer, same_lists = held_and_listed()
        assert 0 < fewer < everyone and same_lists == lists
        assert [service.train().snapshot_id] == folders(settings) == [service.list_for("b1")["snapshot"]]


def test_a_scrub_that_comes_first_removes_the_outdated_snapshot_and_asks_for_its_refit(tmp_path):
    unpack(FIRST, settings := Settings(data_dir=tmp_path, clock=START))
    with Service(settings) as service:
        service.delete("backers", "b1")
        service.task()
        assert not folders(settings)
        service.task()
        assert folders(settings) == [service.list_for("b2")["snapshot"]]


def test_serve_upgrades_under_the_manual_clock_and_runs_the_released_example(tmp_path):
    unpack(FIRST, Settings(data_dir=tmp_path / "data"))
    with Product(tmp_path, clock=START) as product:
        server = product.start("serve").ready()
        wait_until(lambda: server.client.get("/v1/trending").json()["snapshot"], 240)
        wait_until(lambda: '"upgrade"' in server.output())
        assert "refused" not in server.output()
        example = [sys.executable, ARCHIVES / "integration-0.1.0.py", server.url]
        done = subprocess.run(example, env=product.environment({}), capture_output=True, text=True)
    assert "Refit: succeeded" in done.stdout and "Conversions: 1" in done.stdout, done.stderr
    assert done.returncode == 0


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        with Service(Settings(data_dir=folder)) as service:
            service.load_synthetic(PlatformSize(60, 20, 12, 200, 4))
            Path(folder, "replies.json").write_text(json.dumps(replies(service)))
        shutil.rmtree(Path(folder, "files"))
        shutil.make_archive(str(ARCHIVES / version("crowdrec")), "xztar", folder)
