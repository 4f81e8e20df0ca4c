"""The LU kernels, and those that apply or read their pivots."""

from cholsolve.launches.arguments import (
    batch,
    ceil_div,
    instantiate,
    integers,
    matrices,
    pointer,
    small_grid,
)
from cholsolve.launches.relay import relay
from cholsolve.launches.support import TRACE_ROWS, for_diagonals, for_entries, typed
from cholsolve.runtime.plan import Lane
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Config


def getrf(
    lane: Lane,
    config: Config,
    a: View,
    *,
    lu: View | None = None,
    pivots: View | None = None,
    values: View | None = None,
    logarithms: View | None = None,
) -> None:
    """For a thread or a warp each. Writes `lu` and `pivots`, or else what `determinant` does."""
    lane.launch(
        instantiate(config, a.dtype),
        small_grid(config, a.count),
        *matrices(a),
        *matrices(lu),
        *map(pointer, (pivots, values, logarithms)),
        batch(a),
        *integers(a.rows),
    )


def lu_elements(rows: int, cols: int) -> int:
    """What `lu_block` keeps in shared memory."""
    return (rows | 1) * cols


def lu_panel(lane: Lane, config: Config, lu: View, pivots: View, a: View, first: int = 0) -> None:
    """Factor a panel with `first` rows above it. For `lu_tall`, `a` must be `lu`."""
    kernel, sizes = instantiate(config, a.dtype), integers(a.rows, a.cols, first)
    if config.kernel == "lu_block":
        views = *matrices(a), *matrices(lu), *matrices(pivots)
        lane.launch(kernel, a.count, *views, batch(a), *sizes)
    else:
        blocks, shared = relay(lane, config, lu, lambda slabs: 2 * (slabs + config.cols + 1))
        lane.launch(kernel, blocks, *matrices(lu), *matrices(pivots), *shared, batch(a), *sizes)


def swap_rows(lane: Lane, lu: View, pivots: View, first: int, width: int) -> None:
    """Make the swaps of the panel at column `first` in the other columns."""
    lane.launch(
        typed("swap_rows", lu.dtype),
        lu.count * ceil_div(lu.cols - width, 128),
        *matrices(lu),
        *matrices(pivots),
        batch(lu),
        *integers(lu.rows, first, width),
    )


def trace_rows(lane: Lane, sources: View, pivots: View, undo: bool) -> None:
    arguments = *matrices(pivots), *matrices(sources), batch(sources), *integers(sources.rows, undo)
    lane.launch(TRACE_ROWS, for_entries(sources), *arguments)


def gather_rows(lane: Lane, x: View, b: View | None, sources: View) -> None:
    arguments = *matrices(b), *matrices(sources), *matrices(x), batch(x), *integers(x.rows, x.cols)
    lane.launch(typed("gather_rows", x.dtype), for_entries(x), *arguments)


def determinant(lane: Lane, values: View, logarithms: View | None, lu: View, pivots: View) -> None:
    """Write signs and logarithms, or without `logarithms` the determinants."""
    blocks, lanes = for_diagonals(lu)
    lane.launch(
        typed("determinant", lu.dtype),
        blocks,
        *matrices(lu),
        *matrices(pivots),
        pointer(values),
        pointer(logarithms),
        batch(lu),
        *integers(lu.rows, lanes),
    )
