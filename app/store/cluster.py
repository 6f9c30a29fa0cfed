"""Running shards on a Ray cluster. Every node needs the same version of CrowdRec installed."""

import ctypes
import logging
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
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


Packed = tuple[bytes, list[NDArray[np.uint8]]]
"""A pickle, and the memory of its arrays."""


def _packed(shared: object) -> Packed:
    buffers: list[pickle.PickleBuffer] = []
    data = pickle.dumps(shared, protocol=5, buffer_callback=buffers.append)
    return data, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]


def _as_writable(array: NDArray[np.uint8]) -> Any:
    """The same memory. Ray marks it read-only, and numba would compile every kernel again for such arrays."""
    memory: Any = (ctypes.c_uint8 * len(array)).from_address(array.ctypes.data)
    memory.owner = array  # keeps it mapped
    return memory


def _run(function: Callable[[Any, Shard], Result], packed: Packed, shard: Shard) -> Result:
    return function(pickle.loads(packed[0], buffers=map(_as_writable, packed[1])), shard)


class Cluster:
    def __init__(self, address: str) -> None:
        with _translated():
            ray.init(address, ignore_reinit_error=True, log_to_driver=False, logging_level=logging.ERROR)

    def map(
        self, function: Callable[[Shared, Shard], Result], shared: Shared, shards: Iterable[Shard]
    ) -> Iterator[Result]:
        with _translated():
            # Stored once, and mapped by the tasks of each node.
            task: Any = ray.remote(_run).options(scheduling_strategy="SPREAD")
            stored = ray.put(_packed(shared))
            started = (task.remote(function, stored, shard).future() for shard in shards)
            yield from in_order(started, 2 * int(ray.cluster_resources().get("CPU", 1)))
