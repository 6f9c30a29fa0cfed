import time

import pytest

from app.data.synthetic import PlatformSize
from app.exporter.generate import generate


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A small platform as of now, in the import layout."""
    folder = tmp_path_factory.mktemp("files")
    generate(folder / "files", PlatformSize(500, 400, 100, 1_200, 20), 0, time.time())
    return folder / "files"
