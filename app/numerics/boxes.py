"""Many arrays as one argument. Each array that a kernel takes from Python costs it about 50 ns a call."""

from typing import Any

from numba import types
from numba.experimental import structref

from app.numerics.arrays import kernel
from app.numerics.intrinsics import borrowed


@structref.register
class _BoxType(types.StructRef):  # type: ignore[misc]
    pass


class Box(structref.StructRefProxy):  # type: ignore[misc]
    """Kernels read its `value`, and must return no part of it. Make one with `boxed`."""

    value: Any
    _numba_type_ = structref.StructRefProxy._type  # read at each call, and quicker than the property

    def __reduce__(self) -> tuple[Any, ...]:
        return boxed, (self.value,)


structref.define_proxy(Box, _BoxType, ["value"])


@kernel()
def _box(value: Any) -> Box:
    return Box(borrowed(value))


def boxed(value: tuple[Any, ...]) -> Box:
    box = _box(value)
    box.value = value  # which keeps the arrays alive
    return box
