"""Whether arrays share memory, on the host or on a device."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from cholsolve.dispatch.plans import Layout
from cholsolve.dispatch.signature import Signature

# The exact question is NP-hard. Layouts that NumPy cannot settle in this many steps count as
# overlapping; no ordinary slice comes near.
_MAX_WORK = 100_000
_ANYWHERE = 2**56  # An address with room on both sides.


class Separation:
    """That `out` shares no memory with an operand, unless it is exactly the one that it may be."""

    def __init__(self, signature: Signature, operands: Sequence[Layout], out: Layout) -> None:
        self._out, self._may_be, (low, high) = out, signature.in_place, _reach(out)
        self._operands = []
        for name, layout in zip(signature.names, operands, strict=True):
            alike = (layout.dtype, _steps(layout)) == (out.dtype, _steps(out))
            first, last = _reach(layout)
            # The distances from the operand to `out` at which their ranges of bytes meet.
            near = range(first - high + 1, last - low) if first < last and low < high else range(0)
            self._operands.append((name, layout, near, alike and name == self._may_be))

    def require(self, addresses: Sequence[int]) -> None:
        """Those of the operands, and then that of `out`."""
        start = addresses[len(self._operands)]
        for (name, layout, near, in_place), at in zip(self._operands, addresses, strict=False):
            suspect = start - at in near and not (in_place and start == at)
            if suspect and overlaps(at_address(layout, at), at_address(self._out, start)):
                allowed = f"; it may only be exactly {self._may_be}" if self._may_be else ""
                raise ValueError(f"out overlaps {name}{allowed}")


def at_address(layout: Layout, address: int = _ANYWHERE) -> NDArray[Any]:
    """A NumPy array whose elements must never be read."""
    interface = {
        "version": 3,
        "data": (address, True),
        "shape": layout.shape,
        "strides": layout.strides,
        "typestr": layout.dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def overlaps(x: NDArray[Any], y: NDArray[Any]) -> bool:
    try:
        return np.shares_memory(x, y, max_work=_MAX_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def overlaps_itself(array: NDArray[Any]) -> bool:
    # Two elements that collide first differ along some axis, and can be moved to start it.
    while array.ndim and array.size:
        if overlaps(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


def _steps(layout: Layout) -> list[tuple[int, int, int]]:
    """Equal for the same elements in the same order, leading axes of length 1 aside."""
    axes = enumerate(zip(layout.shape[::-1], layout.strides[::-1], strict=True))
    return [(axis, extent, stride) for axis, (extent, stride) in axes if extent != 1]


def _reach(layout: Layout) -> tuple[int, int]:
    """The range of its bytes, from its address."""
    low, high = byte_bounds(at_address(layout))
    return (0, 0) if 0 in layout.shape else (low - _ANYWHERE, high - _ANYWHERE)
