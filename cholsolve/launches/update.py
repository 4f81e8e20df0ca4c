"""The kernel that updates and downdates a factor."""

from typing import Any

import numpy as np

from cholsolve.launches.arguments import batch, ceil_div, integers, matrices
from cholsolve.launches.support import fresh_board
from cholsolve.runtime.compiler import Kernel
from cholsolve.runtime.plan import Lane, Pointer
from cholsolve.runtime.view import View

VECTORS = 4  # That one launch takes.


def update_kernel(dtype: np.dtype[Any]) -> Kernel:
    return Kernel("update", (dtype.name, str(VECTORS)))


def update(lane: Lane, new: View, old: View, v: View, downdate: bool, last: bool) -> None:
    length = ceil_div(new.rows, 32)
    board = rotations = None
    if length > 1:
        size = new.count * new.rows * VECTORS * 3 * new.dtype.itemsize
        board, rotations = (
            fresh_board(lane, new.count),
            Pointer(lane.plan.scratch("rotations", size), 0),
        )
    lane.launch(
        update_kernel(new.dtype),
        new.count * length,
        *matrices(old),
        *matrices(v),
        *matrices(new),
        board,
        rotations,
        batch(new),
        *integers(new.rows, v.cols, downdate, last),
    )
