"""The small kernels that serve the others."""

from typing import Any

import numpy as np

from cholsolve.launches.arguments import batch, ceil_div, integers, matrices, pointer
from cholsolve.runtime.compiler import Kernel
from cholsolve.runtime.plan import Lane, Pointer
from cholsolve.runtime.view import View

_WARPS = 8
_THREADS = 32 * _WARPS
_CLEAR = Kernel("clear", (str(_WARPS),))


def _typed(name: str, dtype: np.dtype[Any]) -> Kernel:
    return Kernel(name, (dtype.name, str(_WARPS)))


def support_kernels(dtype: np.dtype[Any]) -> list[Kernel]:
    return [_CLEAR, _typed("convert", dtype), _typed("zero_pivot", dtype)]


def fresh_board(lane: Lane, chains: int) -> Pointer:
    """A zeroed Board (kernels/core/sync.cuh) for the lane's next launch."""
    words = 1 + chains
    board = Pointer(lane.plan.scratch(f"board {lane.number}", 4 * words), 0)
    lane.launch(_CLEAR, ceil_div(words, _THREADS), board, np.uint32(words))
    return board


def convert(lane: Lane, target: View, source: View) -> None:
    """Copy `source` to `target`, changing the dtype. Either may be misaligned."""
    size = source.dtype.itemsize
    in_words = size >= 4 and source.aligned(4) and target.aligned(4)
    lane.launch(
        _typed("convert", target.dtype),
        ceil_div(target.count * target.rows * target.cols, _THREADS),
        *matrices(source, in_bytes=True),
        *matrices(target, in_bytes=True),
        batch(target),
        *integers(target.rows, target.cols, ord(source.dtype.kind), size, in_words),
    )


def zero_pivot(lane: Lane, info: View, a: View) -> None:
    """Set `info` to the 1-based index of the first zero on each diagonal, or to 0."""
    kernel, blocks = _typed("zero_pivot", a.dtype), ceil_div(a.count, _WARPS)
    lane.launch(kernel, blocks, *matrices(a), pointer(info), batch(a), *integers(a.rows))
