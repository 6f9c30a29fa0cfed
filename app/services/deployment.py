"""What every use case needs: the settings, the database and the clock."""

from dataclasses import dataclass
from typing import Self

from app.domain.values import Clock, Micros, micros_at, system_clock
from app.settings import Settings
from app.store.database import Database
from app.store.schema import migrate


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
