import os
import shutil
from contextlib import closing

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from app.numerics.memory import collect_rarely
from app.services.open_files import raise_open_file_limit
from app.settings import Settings
from app.store.sql.database import Database
from app.store.sql.schema import migrate
from tests.harness import Service
from tests.servers import MissingServerError, PgBouncer, Postgres, Redis

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


def pytest_configure():
    raise_open_file_limit()  # a finished test's snapshots stay mapped until a collection
    # A developer's own deployment must never be what a test writes to.
    for name in [name for name in os.environ if name.startswith("CROWDREC_")]:
        del os.environ[name]


# One worker compiles the kernels in the first file, while the next files need few. The longest then follow.
FIRST = ("api/test_lists", "importer/", "store/", "numerics/", "system/", "dashboard/", "cli/", "services/")


def pytest_collection_modifyitems(items):
    def place(item):
        return next(
            (at for at, start in enumerate(FIRST) if item.nodeid.startswith(f"tests/{start}")), len(FIRST)
        )

    items.sort(key=place)


def pytest_collection_finish():
    collect_rarely()


def required(server):
    try:
        return server()
    except MissingServerError as missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))


@pytest.fixture(scope="session")
def postgres():
    with required(Postgres) as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    with required(lambda: PgBouncer(postgres)) as server:
        yield server


@pytest.fixture
def redis_server():
    with required(Redis) as server:
        yield server


def migrated(settings):
    with closing(Database(settings)) as database:
        migrate(database)


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    """A data folder with the schema, which is quicker to copy than to migrate."""
    migrated(Settings(data_dir=(folder := tmp_path_factory.mktemp("template") / "data")))
    return folder


@pytest.fixture(scope="session")
def postgres_template(postgres, tmp_path_factory):
    migrated(
        Settings(data_dir=tmp_path_factory.mktemp("template"), database_url=(url := postgres.new_database()))
    )
    return url.rpartition("/")[2]


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    """For an empty deployment, on each database in turn. It has the schema only where a fixture opens it."""
    fixture, url = request.getfixturevalue, None
    is_opened = {"database", "either_service"} & set(request.fixturenames)
    if request.param == "postgresql":
        url = fixture("postgres").new_database(
            f"TEMPLATE {fixture('postgres_template')}" if is_opened else ""
        )
    elif is_opened:
        shutil.copytree(fixture("sqlite_template"), tmp_path / "data")
    return Settings(data_dir=tmp_path / "data", database_url=url, api_key="test-admin-key")


@pytest.fixture
def database(settings):
    with closing(Database(settings)) as database:
        yield database


@pytest.fixture
def service(sqlite_template, tmp_path):
    """An empty deployment on SQLite."""
    shutil.copytree(sqlite_template, tmp_path / "data")
    with Service(Settings(data_dir=tmp_path / "data")) as service:
        yield service


@pytest.fixture
def either_service(settings):
    """The same on each database in turn."""
    with Service(settings) as service:
        yield service


@pytest.fixture(scope="session")
def synthetic_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic") / "data"
    with Service(Settings(data_dir=folder)) as service:
        service.load_synthetic()
    return folder


@pytest.fixture
def trained(synthetic_folder, tmp_path):
    """A copy of the demo's platform, with a snapshot: projects p1..., backers b1..., groups g1..."""
    shutil.copytree(synthetic_folder, tmp_path / "data")
    with Service(Settings(data_dir=tmp_path / "data")) as service:
        yield service
