"""What every use case needs: the settings, the database and the clock."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

from app.domain.values import Clock, Micros, micros_at, system_clock
from app.models.parallel import Runner, Threads
from app.settings import Settings
from app.store.database import Database
from app.store.head import read_head
from app.store.schema import migrate

# These bring in numba or redis, which commands that only move records should not wait for.
if TYPE_CHECKING:
    from app.models.status import StatusParams
    from app.models.suite import ModelParams
    from app.store.bus import Bus
    from app.store.snapshots import Shelf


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
    def shelf(self) -> "Shelf":
        from app.store.snapshots import Shelf

        return Shelf(self.settings)

    def bus(self) -> "Bus | None":
        from app.store.bus import Bus

        if self.settings.redis_url is None:
            return None
        with self.database.reading() as connection:
            return Bus(self.settings.redis_url.get_secret_value(), read_head(connection).database_id)

    def runner(self) -> Runner:
        return Threads()

    def status_params(self) -> "StatusParams":
        from app.models.status import StatusParams

        chosen = self.settings
        return StatusParams(
            chosen.sigma_floor, chosen.sigma_sold_out_penalty, chosen.sigma_neutral_funding, chosen.sigma_share
        )

    def model_params(self) -> "ModelParams":
        from app.models.suite import ModelParams

        return ModelParams(damping=self.settings.damping, seed=self.settings.seed, status=self.status_params())
