"""Whether arrays share memory, on the host or on a device."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The exact question is NP-hard. Layouts that NumPy cannot settle in this many steps count as
# overlapping; no ordinary slice comes near.
_MAX_WORK = 100_000


def address(array: Any) -> int:
    result: int = array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr
    return result


def same_view(x: Any, y: Any) -> bool:
    """Whether the two name the same elements in the same order, leading axes of length 1 aside."""
    return x is y or (address(x), x.dtype, _steps(x)) == (address(y), y.dtype, _steps(y))


def overlaps(x: Any, y: Any) -> bool:
    (x_low, x_high), (y_low, y_high) = _bounds(x), _bounds(y)
    return x_low < y_high and y_low < x_high and _share(_outline(x), _outline(y))


def overlaps_itself(array: Any) -> bool:
    reach = array.dtype.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            break
        reach += stride * (extent - 1)
    else:
        return False
    # Two elements that collide first differ along some axis, and can be moved to start it.
    outline = _outline(array)
    while outline.ndim and outline.size:
        if _share(outline[:1], outline[1:]):
            return True
        outline = outline[0, ...]
    return False


def _steps(array: Any) -> list[tuple[int, int, int]]:
    axes = enumerate(zip(array.shape[::-1], array.strides[::-1], strict=True))
    return [(axis, extent, stride) for axis, (extent, stride) in axes if extent != 1]


def _bounds(array: Any) -> tuple[int, int]:
    low = high = address(array)
    for extent, stride in zip(array.shape, array.strides, strict=True):
        if extent == 0:
            return 0, 0
        if stride < 0:
            low += stride * (extent - 1)
        else:
            high += stride * (extent - 1)
    return low, high + array.dtype.itemsize


def _outline(array: Any) -> NDArray[Any]:
    """A NumPy array at the same addresses. Its elements must never be read."""
    interface = {
        "version": 3,
        "data": (address(array), True),
        "shape": array.shape,
        "strides": array.strides,
        "typestr": array.dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _share(x: NDArray[Any], y: NDArray[Any]) -> bool:
    try:
        return np.shares_memory(x, y, max_work=_MAX_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
