"""Changing arrays that others still read, without copying them to append."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

SPARE = 1_024  # entries


class Buffers:
    """Keeps room after each named array. One thread at a time may use it."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[NDArray[Any], NDArray[Any]]] = {}  # a buffer, and its latest prefix

    def updated(
        self,
        name: str,
        array: NDArray[Any],
        size: int,
        indices: Sequence[int] | NDArray[np.integer] = (),
        values: ArrayLike = (),
        missing: Any = 0,
    ) -> NDArray[Any]:
        """`array` with `size` entries on its last axis, and `values` at `indices`. It stays as it is.

        It is copied only if an entry changes, if the room is used up, or if it did not come from here.
        """
        (buffer, latest), length = self._held.get(name, (array, None)), array.shape[-1]
        at, new = np.asarray(indices, np.intp), np.asarray(values, array.dtype)
        changes = len(at) and at.min() < length
        if changes:
            changes = array[..., at[at < length]].tobytes() != new[..., at < length].tobytes()
        if changes or latest is not array or size > buffer.shape[-1]:
            buffer = np.empty((*array.shape[:-1], size + SPARE), array.dtype)
            buffer[..., :length] = array
        buffer[..., length:size] = missing
        if len(at):
            buffer[..., at] = new
        self._held[name] = buffer, (latest := buffer[..., :size])
        return latest
