"""Array types, CSR helpers, and the decorator that compiles kernels."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from app.numerics.kernel_cache import cache_on_disk

Rows = NDArray[np.int32]
Offsets = NDArray[np.int64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]

UNKNOWN = -1
DAY = 86_400.0

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile on first call, serial and without the GIL, caching on disk where a folder is writable."""

    def compile_lazily(function: Function) -> Function:
        dispatcher = numba.njit(**{"nogil": True, "error_model": "numpy", **options})(function)
        cache_on_disk(dispatcher, function)
        return cast(Function, dispatcher)

    return compile_lazily


def offsets_of(sorted_rows: NDArray[np.integer], count: int) -> Offsets:
    """The CSR `indptr` of `count` rows, given the row of each entry; shape (count + 1,)."""
    return np.concatenate(([0], np.cumsum(np.bincount(sorted_rows, minlength=count)))).astype(np.int64)


def owners_of(indptr: NDArray[np.integer]) -> Offsets:
    """The reverse: the row of each CSR entry."""
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


def joined(rows: Sequence[Rows]) -> tuple[Offsets, Rows]:
    """One or more rows in CSR form: `indptr`, and the rows concatenated."""
    return np.cumsum([0, *map(len, rows)]), np.concatenate(rows)


def inverse_index(projects: int, column_rows: Rows) -> Rows:
    """The index of each project row in `column_rows`, or UNKNOWN."""
    index_of = np.full(projects, UNKNOWN, np.int32)
    index_of[column_rows] = np.arange(len(column_rows))
    return index_of


@kernel()
def stable_order(keys: Rows, indptr: Offsets) -> Rows:
    """A stable argsort in linear time, given `offsets_of(keys, ...)`."""
    order, filled = np.empty(len(keys), np.int32), indptr.copy()
    for at in range(len(keys)):
        order[filled[keys[at]]] = at
        filled[keys[at]] += 1
    return order


@kernel()
def spans(indptr: Offsets, owner_rows: Rows) -> Rows:
    """The indices of the CSR entries of these rows: `indptr[row]` up to `indptr[row + 1]`, for each."""
    count = 0
    for row in owner_rows:
        count += indptr[row + 1] - indptr[row]
    indices, count = np.empty(count, np.int32), 0
    for row in owner_rows:
        for index in range(indptr[row], indptr[row + 1]):
            indices[count] = index
            count += 1
    return indices
