import pytest

from app.settings import Settings
from tests.importing import opened


@pytest.fixture(scope="package")
def shared_importer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    with opened(Settings(data_dir=folder / "data"), folder) as importer:
        yield importer


@pytest.fixture
def importer(shared_importer):
    """On SQLite, with no records. Reading files does not depend on the database."""
    shared_importer.clear()
    return shared_importer
