"""What the panel kernels of LU and QR share."""

from cholsolve.launches.arguments import zeroed_flags
from cholsolve.runtime.plan import Grid, Stream, Workspace
from cholsolve.runtime.view import View, ceil_div
from cholsolve.tuning.config import Tall


def pitch(rows: int) -> int:
    """Between columns in shared memory: odd, so that neither rows nor columns conflict in banks."""
    return rows | 1


def multi_block(stream: Stream, config: Tall, panel: View) -> tuple[Grid, Workspace, View]:
    """The grid, the partial results and the flags for kernels/core/multi_block.cuh."""
    slabs = ceil_div(panel.rows, config.rows)
    partials = Workspace(stream.plan.scratch("partial results"), panel.count, slabs)
    counters = panel.count * (slabs + 1)
    return Grid(counters * (panel.cols + 1)), partials, zeroed_flags(stream, counters)
