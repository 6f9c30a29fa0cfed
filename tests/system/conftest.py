import pytest

from tests.processes import Product


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """The demo's platform as of now, in the import layout."""
    folder = tmp_path_factory.mktemp("files")
    Product(folder).run("generate", "files")
    return folder / "files"
