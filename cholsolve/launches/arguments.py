"""What the launches of every family share."""

import numpy as np

from cholsolve.runtime import DType, Grid, Kernel, Stream, View, Workspace
from cholsolve.runtime.view import dense

INDEX = np.dtype(np.int32)  # Of pivots.
MAX_EXTENT = 2**30  # Of a matrix: kernels number rows and columns with an int.


def typed(name: str, dtype: DType) -> Kernel:
    """A kernel that has no configuration."""
    return Kernel(name, (dtype.name,))


def integers(*values: int) -> list[np.int32]:
    return [np.int32(value) for value in values]


def entries(view: View) -> Grid:
    return Grid(view.count, view.rows, view.cols)


def diagonals(view: View) -> tuple[Grid, np.int32]:
    """The grid, and the lanes for each matrix (kernels/core/diagonal.cuh)."""
    lanes = min(32, 1 << (view.rows // 4).bit_length())
    return Grid(view.count, lanes), np.int32(lanes)


def zeroed_flags(stream: Stream, counters: int) -> View:
    """Flags (kernels/core/sync.cuh) with this many progress counters, for the next launch."""
    slot = stream.plan.scratch("flags")
    stream.launch(Kernel("clear"), Grid(counters), Workspace(slot, 1, counters), np.int32(counters))
    return dense(slot, INDEX, (counters,))
