"""Whether Redis can hold the slices, and whether it does."""

from contextlib import closing, suppress

from app.domain.errors import UnavailableError
from app.services.deployment import Deployment
from app.store.sql.head import read_head


def refuse_redis_cluster(deployment: Deployment) -> None:
    """At a start. A cluster will never work, whereas any other failure may pass."""
    with suppress(UnavailableError):
        if redis_store := deployment.redis_store():
            with closing(redis_store):
                redis_store.ping()


def check_redis(deployment: Deployment) -> None:
    """Raises if it is down or refuses writes. A running worker's writes decide: its rights may differ."""
    if (redis_store := deployment.redis_store()) is None:
        return
    with deployment.database.reading() as connection:
        stored, working = read_head(connection).slice_version, deployment.is_leased(connection, "status")
    with closing(redis_store):
        if not working:
            redis_store.ping()
        elif (behind := stored - redis_store.version()) > 1:  # the newest may be on its way
            raise UnavailableError(f"Redis is {behind:,} slices behind: the worker's log has the cause")
