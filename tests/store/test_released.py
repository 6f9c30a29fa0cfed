"""What a released version stored must open, whole, in every later one.

Each archive in `released/` is a small synthetic data folder, with the replies that its version gave.
A version that changes a format adds its own: `python -m tests.store.test_released`.
"""

import json
import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from app.data.synthetic import PlatformSize
from app.settings import Settings
from tests.harness import Service, ids

ARCHIVES = Path(__file__).with_name("released")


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


@pytest.mark.parametrize("archive", sorted(ARCHIVES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_released_data_folder_serves_as_it_did_and_can_be_refitted(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    with Service(Settings(data_dir=tmp_path)) as service:
        assert holds(replies(service), json.loads((tmp_path / "replies.json").read_text()))
        for model in ("default", "crowdrec"):
            assert service.list_for("b1", model=model)["items"][0]["source"] == model
        assert service.train().state == "succeeded"


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        with Service(Settings(data_dir=folder)) as service:
            service.load_synthetic(PlatformSize(60, 20, 12, 200, 4))
            Path(folder, "replies.json").write_text(json.dumps(replies(service)))
        shutil.rmtree(Path(folder, "files"))
        shutil.make_archive(str(ARCHIVES / version("crowdrec")), "xztar", folder)
