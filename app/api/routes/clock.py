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
    """For tests: move the manual clock forward. The server must have been started with `CROWDREC_CLOCK`.

    When this returns, lists reflect the new time, every earlier write and the active snapshot.
    """
    updater.move_clock(body.now)
    return body
