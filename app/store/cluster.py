"""Running shards on a Ray cluster. Every node needs the same version of CrowdRec installed."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import ray
from ray.exceptions import RayError, RayTaskError

from app.domain.errors import UnavailableError
from app.numerics.parallel import Result, Shard, Shared, in_order


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except RayTaskError as error:
        raise error.cause from error
    except (RayError, ConnectionError) as error:
        raise UnavailableError(f"the Ray cluster is unavailable: {str(error).splitlines()[0]}") from error


class Cluster:
    def __init__(self, address: str) -> None:
        with _translated():
            ray.init(address, ignore_reinit_error=True, log_to_driver=False, logging_level=logging.ERROR)

    def map(
        self, function: Callable[[Shared, Shard], Result], shared: Shared, shards: Iterable[Shard]
    ) -> Iterator[Result]:
        with _translated():
            # Stored once, and mapped by the tasks of each node.
            task, stored = ray.remote(function).options(scheduling_strategy="SPREAD"), ray.put(shared)
            started = (task.remote(stored, shard).future() for shard in shards)
            yield from in_order(started, 2 * int(ray.cluster_resources().get("CPU", 1)))
