"""What every use case needs: the settings, the database and the clock."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeVarTuple

from app.domain.errors import InvalidError
from app.domain.values import Clock, Micros, micros_at, system_clock
from app.numerics.parallel import Result, Runner, Threads
from app.settings import Settings
from app.store.sql.database import Connection, Database
from app.store.sql.head import Head, read_head
from app.store.sql.leases import Lease, LeaseName, is_held
from app.store.sql.manual_clock import ManualClock
from app.store.sql.schema import migrate
from app.store.sql.writes import Write, begin_write

# These bring in numba or redis, which commands that only move records should not wait for.
if TYPE_CHECKING:
    from app.data.status import StatusParams
    from app.models.registry import ModelParams
    from app.store.redis import RedisStore
    from app.store.snapshots.store import SnapshotStore

Arguments = TypeVarTuple("Arguments")


@contextmanager
def _extra(setting: str, name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"install CrowdRec with its [{name}] extra"
        raise InvalidError(f"{setting} needs {error.name}: {advice}") from None


class Deployment:
    def __init__(self, settings: Settings, real_clock: Clock = system_clock) -> None:
        """It reads nothing yet, and migrates nothing."""
        self.settings, self.database, self._real_clock = settings, Database(settings), real_clock
        self.manual_clock = None if settings.clock is None else ManualClock(settings.clock)
        self.clock: Clock = self.manual_clock or real_clock

    @classmethod
    def open(cls, settings: Settings, real_clock: Clock = system_clock) -> Self:
        """Connect, and bring the schema up to date."""
        deployment = cls(settings, real_clock)
        migrate(deployment.database)
        deployment.read_clock()
        return deployment

    def now(self) -> Micros:
        return self.manual_clock.now if self.manual_clock else micros_at(self.clock())

    def read_clock(self) -> Micros:
        """Like `now`, but first asks SQL whether another process has moved the manual clock."""
        if self.manual_clock:
            with self.database.reading(patient=False) as connection:
                self.manual_clock.follow(read_head(connection))
        return self.now()

    def preview_time(self, connection: Connection, head: Head, now: Micros | None = None) -> Micros | None:
        """The manual clock's time, or `now`, if stored records are later than it; see preview.py.

        It also brings the clock up to `head`.
        """
        if clock := self.manual_clock:
            clock.follow(head)
            return now if clock.is_before_records(connection, head, now := now or clock.now) else None
        return None

    def read(self, query: Callable[[Connection, *Arguments], Result], *arguments: *Arguments) -> Result:
        """Run one query function in a transaction of its own."""
        with self.database.reading() as connection:
            return query(connection, *arguments)

    def write(self) -> AbstractContextManager[Write]:
        return begin_write(self.database, self.read_clock())

    def lease(self, name: LeaseName) -> Lease:
        """On the real clock: a dead process must lose it, and a move of the manual clock must not end it."""
        return Lease(self.database, self._real_clock, name)

    def is_leased(self, connection: Connection, name: LeaseName) -> bool:
        return is_held(connection, name, micros_at(self._real_clock()))

    @cached_property
    def snapshot_store(self) -> "SnapshotStore":
        from app.store.snapshots.store import SnapshotStore

        root, url = self.settings.data_dir / "snapshots", self.settings.snapshot_url
        if url is None:
            return SnapshotStore(root)
        with _extra("CROWDREC_SNAPSHOT_URL", "s3"):
            from app.store.snapshots.s3 import S3SnapshotStore
        return S3SnapshotStore(root, url.get_secret_value())

    def redis_store(self) -> "RedisStore | None":
        from app.store.redis import RedisStore

        if self.settings.redis_url is None:
            return None
        return RedisStore(self.settings.redis_url.get_secret_value(), self.read(read_head).database_id)

    def runner(self) -> Runner:
        if self.settings.ray_address is None:
            return Threads()
        with _extra("CROWDREC_RAY_ADDRESS", "ray"):
            from app.store.cluster import Cluster
        return Cluster(self.settings.ray_address)

    def status_params(self) -> "StatusParams":
        from app.data.status import StatusParams

        names = "floor", "sold_out_penalty", "neutral_funding", "share", "reached_funding"
        return StatusParams(*(getattr(self.settings, f"sigma_{name}") for name in names))

    def model_params(self) -> "ModelParams":
        from app.models.crowdrec.params import TopicParams
        from app.models.registry import ModelParams

        seed = self.settings.seed
        return ModelParams(self.settings.damping, seed, self.status_params(), TopicParams(seed=seed))
