"""The kernels that solve L X = B, with L lower triangular."""

import numpy as np

from cholsolve.launches.arguments import integers, zeroed_flags
from cholsolve.runtime import Grid, Stream, View, ceil_div
from cholsolve.tuning.config import Config
from cholsolve.tuning.trsm import TrsmBlock, TrsmThread, TrsmTile, TrsmVector

_LONGEST_TAIL = 4  # As in kernels/trsm/tail.cuh.


def trsm(
    stream: Stream, config: Config, x: View, l: View, b: View, unit: bool, triangular: bool = False
) -> None:
    """With `triangular`, B is lower triangular and is `x`, which lets whole tiles be skipped."""
    if isinstance(config, TrsmTile):
        if tail := _tail(config, x.rows):  # It needs the tiles of zeros too.
            head, triangular = slice(x.rows - tail), False
            x, l, b = x[head, :], l[head, head], b[head, :]
        runs = x.count * ceil_div(x.cols, config.rows)
        grid, flags = _dataflow(stream, runs, ceil_div(x.rows, config.cols))
        # The first tile, in the order in which the kernel reads a flipped matrix.
        back = slice(config.cols - 1, None, -1)
        flipped = integers(l.row_stride < 0, l[back, back].packed, x[back, :].T.packed)
        kernel = config.instantiate(x.dtype, x.T.row_major, l.row_major)
        options = integers(unit, triangular, tail)
        stream.launch(kernel, grid, l, b.T, x.T, flags, *options, *flipped)
    elif isinstance(config, TrsmVector):
        grid, flags = _dataflow(stream, x.count * x.cols, ceil_div(x.rows, config.rows))
        kernel = config.instantiate(x.dtype, l.row_major)
        stream.launch(kernel, grid, l, b, x, flags, np.int32(unit))
    elif isinstance(config, TrsmBlock):
        grid = Grid(ceil_div(x.count * x.cols, config.columns(x.rows)))
        stream.launch(config.instantiate(x.dtype), grid, l, b, x, np.int32(unit))
    else:
        grid = Grid(x.count, cols=x.cols if isinstance(config, TrsmThread) else 1)
        stream.launch(config.instantiate(x.dtype), grid, l, b, x, np.int32(unit))


def _tail(config: TrsmTile, n: int) -> int:
    """The few unknowns past whole strips, in any dtype, if one tile holds all the others."""
    tail = n % 32
    return tail if tail <= _LONGEST_TAIL and 0 < n - tail <= config.cols else 0


def _dataflow(stream: Stream, runs: int, length: int) -> tuple[Grid, View | None]:
    """For runs of `length` blocks, in which each waits for the one before."""
    return Grid(runs * length), zeroed_flags(stream, runs) if length > 1 else None
