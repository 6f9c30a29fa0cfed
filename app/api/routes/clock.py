"""The manual clock."""

from pydantic import BaseModel

from app.api.dependencies import ADMIN, UpdaterDep
from app.api.routing import new_router
from app.api.schemas.requests import example
from app.settings import ClockTime

router = new_router("Clock")


class Clock(BaseModel):
    model_config = example(now="2098-01-09T08:00:00Z")

    now: ClockTime


@router.put("/v1/clock", dependencies=[ADMIN], responses={409: {}})
def move_clock(updater: UpdaterDep, body: Clock) -> Clock:
    """Move the clock of `CROWDREC_CLOCK` to a time no earlier. The real clock cannot be moved.

    When this answers, the server serves the active snapshot, and status as of that time and of every write.
    """
    updater.move_clock(body.now)
    return body
