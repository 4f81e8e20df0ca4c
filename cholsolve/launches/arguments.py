"""What the launches of every family share."""

import numpy as np

from cholsolve.runtime import DType, Grid, Kernel, Stream, View, Workspace, ceil_div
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


def zeroed_flags(stream: Stream, counters: int, purpose: str = "flags") -> View:
    """Flags (kernels/core/sync.cuh) with this many progress counters, for the next launch."""
    slot = stream.plan.scratch(purpose)
    stream.launch(Kernel("clear"), Grid(counters), Workspace(slot, 1, counters), np.int32(counters))
    return dense(slot, INDEX, (counters,))


def in_whole_runs(values: int) -> int:
    """Each array of mail has a multiple of kMailRun values (kernels/core/resident.cuh)."""
    return 4 * ceil_div(values, 4)


def cleared_mail(stream: Stream, values: int, dtype: DType, purpose: str = "flags") -> View:
    """Mail with two buffers of this many values. Their rounds take as much room again."""
    return zeroed_flags(stream, 4 * values * dtype.itemsize // INDEX.itemsize, purpose)
