"""What every use case needs: the settings, the database and the clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

from app.domain.errors import InvalidError
from app.domain.values import Clock, Micros, micros_at, system_clock
from app.numerics.parallel import Runner, Threads
from app.settings import Settings
from app.store.sql.database import Database
from app.store.sql.head import read_head
from app.store.sql.schema import migrate

# These bring in numba or redis, which commands that only move records should not wait for.
if TYPE_CHECKING:
    from app.data.status import StatusParams
    from app.models.registry import ModelParams
    from app.store.redis import RedisStore
    from app.store.snapshots.store import SnapshotStore


@contextmanager
def _extra(setting: str, name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InvalidError(
            f"{setting} needs {error.name}: install CrowdRec with its [{name}] extra"
        ) from None


@dataclass(frozen=True)
class Deployment:
    settings: Settings
    database: Database
    clock: Clock

    @classmethod
    def open(cls, settings: Settings, clock: Clock = system_clock) -> Self:
        """Connect, and bring the schema up to date."""
        database = Database(settings)
        migrate(database)
        return cls(settings, database, clock)

    def now(self) -> Micros:
        return micros_at(self.clock())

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
        with self.database.reading() as connection:
            return RedisStore(self.settings.redis_url.get_secret_value(), read_head(connection).database_id)

    def runner(self) -> Runner:
        if self.settings.ray_address is None:
            return Threads()
        with _extra("CROWDREC_RAY_ADDRESS", "ray"):
            from app.store.cluster import Cluster
        return Cluster(self.settings.ray_address)

    def status_params(self) -> "StatusParams":
        from app.data.status import StatusParams

        chosen = self.settings
        return StatusParams(
            chosen.sigma_floor,
            chosen.sigma_sold_out_penalty,
            chosen.sigma_neutral_funding,
            chosen.sigma_share,
        )

    def model_params(self) -> "ModelParams":
        from app.models.registry import ModelParams

        return ModelParams(
            damping=self.settings.damping, seed=self.settings.seed, status=self.status_params()
        )
