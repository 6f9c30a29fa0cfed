"""Redis: the hash of sigmas and the stream of slices. Both are copies of what SQL holds."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import redis
from redis.exceptions import AskError, ClusterCrossSlotError, ClusterDownError

from app.domain.errors import InvalidError, UnavailableError
from app.domain.status import Slice, Status, changes_from, to_json

SIGMA = "crowdrec:sigma"
SLICES = "crowdrec:slices"
MARK = "crowdrec:mark"  # which slice the other two keys reflect, and how many sigmas that left
KEPT_ENTRIES = 120
LONGEST_BLOCK = 0.5
TIMEOUT = 1.0


class ClusterModeError(InvalidError):
    """The three keys change in one transaction, which a cluster allows only within one slot."""


def _is_from_cluster(error: redis.RedisError) -> bool:
    kinds = AskError, ClusterCrossSlotError, ClusterDownError
    return isinstance(error, kinds) or "not allowed in cluster mode" in str(error)


class RedisStore:
    def __init__(self, url: str, database_id: str) -> None:
        self._database_id = database_id
        self.is_suspect = False  # Redis may hold slices that SQL has lost, under versions that it uses again
        options = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT, "retry": None, "protocol": 2}
        try:
            self._client: Any = redis.Redis.from_url(url, decode_responses=True, **options)
        except ValueError as error:
            raise InvalidError(f"CROWDREC_REDIS_URL: {error}") from None

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            # After a failover the address leads to the new primary, but only for a new connection.
            self._client.connection_pool.disconnect()
            if _is_from_cluster(error):
                advice = "this Redis is in cluster mode; use one that is not, or unset it"
                raise ClusterModeError(f"CROWDREC_REDIS_URL: {advice}") from error
            raise UnavailableError(f"Redis is unavailable: {error}") from error

    def push(self, latest: Slice, read_all: Callable[[], tuple[Slice, Mapping[str, Status]]]) -> None:
        """Add a slice. Where Redis does not hold exactly the one before it, replace everything."""
        with self._translated(), self._client.pipeline() as pipeline:
            pipeline.watch(MARK, SIGMA)
            mark, size = pipeline.hgetall(MARK), pipeline.hlen(SIGMA)
            changes: Mapping[str, Status | None] = latest.changes
            follows = mark == self._mark(latest.version - 1, size) and not self.is_suspect
            if not follows:
                (latest, changes), size = read_all(), 0
            elif changes:
                size -= sum(value is not None for value in pipeline.hmget(SIGMA, list(changes)))
            sigmas = {project_id: f"{status.sigma:.15f}" for project_id, status in changes.items() if status}
            pipeline.multi()
            if not follows:
                pipeline.delete(SIGMA, SLICES)
            if closed := changes.keys() - sigmas.keys():
                pipeline.hdel(SIGMA, *closed)
            if sigmas:
                pipeline.hset(SIGMA, mapping=sigmas)
            entry = {"database": self._database_id, "version": latest.version, "as_of": latest.as_of}
            entry["changes"] = to_json(latest.changes)
            pipeline.xadd(SLICES, entry, id=f"{latest.version}-0", maxlen=KEPT_ENTRIES, approximate=False)
            pipeline.hset(MARK, mapping=self._mark(latest.version, size + len(sigmas)))
            pipeline.execute()
        self.is_suspect = False

    def _mark(self, version: int, size: int) -> dict[str, str]:
        return {"database": self._database_id, "version": str(version), "open": str(size)}

    def read_after(self, version: int, wait: float) -> list[Slice]:
        """Waits for newer slices. They may not follow on from `version`: the caller must check."""
        block = max(1, int(min(wait, LONGEST_BLOCK) * 1000))
        with self._translated():
            streams = self._client.xread({SLICES: f"{version}-0"}, block=block)
        return [
            Slice(int(entry["version"]), int(entry["as_of"]), changes_from(entry["changes"]))
            for _, entries in streams
            for _, entry in entries
            if entry.get("database") == self._database_id
        ]

    def version(self) -> int:
        """Of the last slice of this database that Redis took; 0 if it has none."""
        with self._translated():
            mark = self._client.hgetall(MARK)
        return int(mark.get("version", 0)) if mark.get("database") == self._database_id else 0

    def ping(self) -> None:
        """Raises unless Redis takes writes. It judges these as it queues them, and they change nothing."""
        with self._translated(), self._client.pipeline() as pipeline:
            pipeline.hdel(SIGMA, "").hdel(MARK, "").xadd(SLICES, {"": ""}, id="0-1", nomkstream=True)
            pipeline.execute(raise_on_error=False)  # once it runs, XADD finds its id too low

    def close(self) -> None:
        self._client.close()
