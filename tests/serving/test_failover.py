"""A PostgreSQL that loses writes in a failover, or freezes."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import text

from app.domain.errors import UnavailableError
from app.settings import Settings
from app.store.sql import postgres_backend
from app.store.sql.database import Database
from app.store.sql.leases import Lease, LeaseLostError
from app.workers.status import StatusJob
from tests.conftest import required
from tests.harness import Service, ids
from tests.servers import Postgres, sql, wait_until


@pytest.fixture
def short_silence(monkeypatch):
    monkeypatch.setitem(postgres_backend.DEFAULTS, "connect_timeout", 2)  # the least that libpq takes
    monkeypatch.setattr(postgres_backend, "timeout_from_conninfo", lambda _: 0.3)


def trending(service):
    return set(ids(service.get("trending", limit=100)))


def test_replicas_follow_a_standby_that_lacks_some_writes(tmp_path, redis_server):
    with required(Postgres) as primary, Postgres(standby_of=primary) as standby:
        url = f"postgresql://crowdrec@/postgres?host=127.0.0.1:{primary.port}&host=127.0.0.1:{standby.port}"
        settings = Settings(
            data_dir=tmp_path, database_url=url, redis_url=redis_server.url, slice_seconds=0.05
        )
        with Service(settings) as writer, Service(settings) as reader:
            job = StatusJob(writer.deployment, writer.deployment.redis_store())
            writer.put("projects", "kept", goal="100")
            assert job.lease.acquire()
            job.tick()
            ((index,),) = sql(primary.url(), "SELECT pg_current_wal_lsn()")
            wait_until(lambda: sql(standby.url(), f"SELECT pg_last_wal_replay_lsn() >= '{index}'")[0][0])
            standby.stop()

            writer.put("projects", "lost", goal="100")
            writer.pledge("b1", "kept", amount="70")
            key = {"Authorization": f"Bearer {writer.post('keys', scope='read')['key']}"}
            writer.post("experiments", arms={"default": 1, "crowdrec": 1})
            job.tick()
            reader.updater.refresh()
            assert trending(reader) == {"kept", "lost"} and reader.call("GET", "/v1/trending", headers=key)
            primary.stop()
            standby.start()

            assert writer.get("projects", "kept") and writer.call("PUT", "/v1/projects/new0", 503, json={})
            sql(standby.url(), "SELECT pg_promote()")
            new = set()
            for number in range(6):  # past the revision that the reader has seen
                writer.put("projects", f"new{number}", goal="100")
                new.add(f"new{number}")
                assert trending(writer) == {"kept", *new}

            reader.updater.start()
            try:
                wait_until(lambda: trending(reader) == {"kept", *new})
                rebuilt = reader.updater.view
                time.sleep(0.2)  # Redis still offers the lost slice, which would follow on
                for service in (writer, reader):
                    service.call("GET", "/v1/trending", 401, headers=key)
                    assert not service.updater.experiment.is_running
                    assert service.updater.view.catalogue.statuses["kept"].pledged == "0"
                writer.pledge("b2", "kept", amount="5")
                writer.now += 10
                assert job.lease.acquire()
                job.tick()
                wait_until(lambda: reader.updater.view.catalogue.statuses["kept"].pledged == "5")
                assert reader.updater.view is rebuilt
            finally:
                reader.updater.stop()


def test_a_revision_that_goes_back_on_the_same_server_rebuilds_the_view(either_service):
    service = either_service
    for project_id in ("kept", "lost"):
        service.put("projects", project_id)
    with service.deployment.database.writing() as connection:
        connection.execute(text("DELETE FROM projects WHERE id = 'lost'"))
        connection.execute(text("UPDATE head SET revision = revision - 1"))
    service.put("projects", "new")
    assert trending(service) == {"kept", "new"}


def test_a_connection_that_died_in_the_pool_is_replaced_unseen(postgres):
    with closing(Database(Settings(database_url=postgres.url()))) as database:
        for _ in range(2):
            with database.reading() as connection:
                assert connection.scalar(text("SHOW transaction_isolation")) == "repeatable read"
                pid = connection.scalar(text("SELECT pg_backend_pid()"))
            assert sql(postgres.url(), f"SELECT pg_terminate_backend({pid}, 5000)") == [(True,)]


@pytest.mark.usefixtures("short_silence")
def test_a_frozen_server_gives_writes_a_503_until_it_thaws(postgres, pgbouncer, tmp_path):
    def put(service):
        return service.client.put("/v1/backers/b1", json={}, timeout=20).status_code

    direct, pooled = (
        Service(Settings(data_dir=tmp_path, database_url=server.new_database()))
        for server in (postgres, pgbouncer)
    )
    midway = Database(Settings(database_url=postgres.url()))
    with direct, pooled, closing(midway), ThreadPoolExecutor(12) as pool:
        with (
            pytest.raises(UnavailableError, match="does not answer"),
            midway.reading() as connection,
            postgres.frozen(),
        ):
            statuses = pool.map(put, [direct, pooled] * 6)
            try:
                connection.execute(text("SELECT 1"))
            finally:
                statuses = set(statuses)
        assert statuses == {503}
        assert (put(direct), put(pooled)) == (200, 200)


@pytest.mark.usefixtures("short_silence")
def test_a_long_statement_is_not_taken_for_a_frozen_server(postgres, pgbouncer):
    # The pooler's one connection is taken, so it cannot even be asked.
    for url, kind in ((postgres.url(), "writing"), (pgbouncer.new_database(), "reading")):
        with (
            closing(Database(Settings(database_url=url))) as database,
            getattr(database, kind)() as connection,
        ):
            assert connection.scalar(text("SELECT 1 FROM pg_sleep(1.2)")) == 1


def test_a_lease_ends_with_its_server(tmp_path):
    """What a refit or a slice read before a failover must not be published after it."""
    with (
        required(Postgres) as server,
        Service(Settings(data_dir=tmp_path, database_url=server.url())) as service,
    ):
        lease = Lease(service.deployment.database, service.deployment.clock, "refit")
        assert lease.acquire()
        server.stop()
        server.start()
        with pytest.raises(LeaseLostError), service.deployment.database.writing() as connection:
            lease.confirm(connection)
