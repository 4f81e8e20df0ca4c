"""What the kernels for tall panels share (kernels/core/relay.cuh)."""

from collections.abc import Callable

from cholsolve.launches.arguments import ceil_div, matrices
from cholsolve.launches.support import fresh_board
from cholsolve.runtime.plan import Argument, Lane
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Config


def relay(
    lane: Lane, config: Config, panel: View, notes_for: Callable[[int], int]
) -> tuple[int, tuple[Argument, ...]]:
    """The blocks, and the arguments for the notes and the board.

    `notes_for` gives the elements of notes that a matrix with so many slabs needs.
    """
    slabs = ceil_div(panel.rows, config.rows)
    notes = lane.plan.scratch_view("notes", (*panel.shape[:-2], 1, notes_for(slabs)), panel.dtype)
    chains = panel.count * (slabs + 1)
    return chains * (panel.cols + 1), (*matrices(notes), fresh_board(lane, chains))
