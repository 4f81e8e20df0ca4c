"""The LU kernels, and those that apply or read their pivots."""

import numpy as np

from cholsolve.launches.arguments import diagonals, entries, integers, typed
from cholsolve.launches.panels import multi_block, pitch
from cholsolve.runtime.compiler import Kernel
from cholsolve.runtime.plan import Grid, Stream
from cholsolve.runtime.view import View
from cholsolve.tuning.config import Config, Tall


def getrf(stream: Stream, config: Config, lu: View, pivots: View, a: View) -> None:
    """For matrices that each take a thread or part of a warp."""
    stream.launch(config.instantiate(a.dtype), Grid(a.count), a, lu, pivots, None, None)


def getrf_det(stream: Stream, config: Config, values: View, logs: View | None, a: View) -> None:
    """The same kernel, writing only what `determinant` does."""
    stream.launch(config.instantiate(a.dtype), Grid(a.count), a, None, None, values, logs)


def lu_elements(rows: int, cols: int) -> int:
    """What `lu_block` keeps in shared memory."""
    return pitch(rows) * cols


def lu_panel(
    stream: Stream, config: Config, lu: View, pivots: View, a: View, first: int = 0
) -> None:
    """Factor a panel with `first` rows above it. For a tall one, `a` must be `lu`."""
    kernel = config.instantiate(a.dtype)
    if isinstance(config, Tall):
        grid, partials, flags = multi_block(stream, config, lu)
        stream.launch(kernel, grid, lu, pivots, partials, flags, np.int32(first))
    else:
        stream.launch(kernel, Grid(a.count), a, lu, pivots, *integers(pitch(a.rows), first))


def swap_rows(stream: Stream, lu: View, pivots: View, first: int, width: int) -> None:
    """Make the swaps of the panel at column `first` in the other columns."""
    grid = Grid(lu.count, cols=lu.cols - width)
    stream.launch(typed("swap_rows", lu.dtype), grid, lu, pivots, *integers(first, width))


def trace_rows(stream: Stream, sources: View, pivots: View, undo: bool) -> None:
    stream.launch(Kernel("trace_rows"), entries(sources), pivots, sources, np.int32(undo))


def gather_rows(stream: Stream, x: View, b: View | None, sources: View) -> None:
    stream.launch(typed("gather_rows", x.dtype), entries(x), b, sources, x)


def determinant(stream: Stream, values: View, logs: View | None, lu: View, pivots: View) -> None:
    """Write signs and logarithms, or without `logs` the determinants."""
    grid, lanes = diagonals(lu)
    stream.launch(typed("determinant", lu.dtype), grid, lu, pivots, values, logs, lanes)
