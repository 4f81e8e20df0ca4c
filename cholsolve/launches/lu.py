"""The LU kernels, and those that apply or read their pivots. These count rows from `origin`."""

import numpy as np

from cholsolve.launches.arguments import (
    cleared_mail,
    diagonals,
    entries,
    integers,
    typed,
    zeroed_flags,
)
from cholsolve.launches.solve import gesv
from cholsolve.runtime import Grid, Kernel, Plan, Stream, View, Workspace, ceil_div
from cholsolve.tuning.config import Config
from cholsolve.tuning.lu import GetrsBlock, LuPanel, LuResident, LuTall


def getrf(
    stream: Stream, config: Config, lu: View, pivots: View, a: View, info: View | None, origin: int
) -> None:
    """For matrices that each take a thread or part of a warp."""
    arguments = a, lu, pivots, np.int32(origin), info, None, None
    stream.launch(config.instantiate(a.dtype), Grid(a.count), *arguments)


def getrf_det(stream: Stream, config: Config, values: View, logs: View | None, a: View) -> None:
    """The same kernel, writing only what `determinant` does."""
    arguments = a, None, None, np.int32(0), None, values, logs
    stream.launch(config.instantiate(a.dtype), Grid(a.count), *arguments)


def lu_panel(
    stream: Stream, config: LuPanel, lu: View, pivots: View, a: View | None, first: int = 0
) -> None:
    """Factor a panel with `first` rows above it. Without `a`, it is in `lu` already."""
    arguments = a, lu, pivots, np.int32(first), None, None, None, None
    stream.launch(config.instantiate(lu.dtype), Grid(lu.count), *arguments)


def lu_block(
    stream: Stream,
    config: LuPanel,
    lu: View,
    pivots: View,
    a: View,
    info: View | None,
    b: View | None = None,
    x: View | None = None,
    *,
    origin: int = 0,
    by_columns: View | None = None,
) -> None:
    """The same kernel on whole matrices. With `x` it also solves, for `b` or else the identity.
    `lu` has contiguous rows, and its copy `by_columns` contiguous columns."""
    arguments = a, lu, pivots, np.int32(origin), info, b, x, by_columns
    stream.launch(config.instantiate(lu.dtype), Grid(lu.count), *arguments)


def getrs(
    stream: Stream,
    config: Config,
    x: View,
    lu: View,
    pivots: View,
    b: View | None,
    trans: str,
    origin: int,
) -> None:
    """By a kernel of `gesv`, which then does not factor, or by `getrs_block`."""
    if isinstance(config, GetrsBlock):
        arguments = lu.op(trans), b, x, pivots, *integers(origin, trans != "N")
        stream.launch(config.instantiate(x.dtype), Grid(x.count, cols=x.cols), *arguments)
    else:
        gesv(stream, config, x, lu, b, None, pivots, trans, origin)


class ResidentPanels:
    """Launches `lu_resident`, one panel after another. Each goes on from the rounds that the one
    before has left, so its mail and counters are cleared only if it needs more of them."""

    _OFFER = 44  # Values of mail for each block: Offers::kValues in lu_resident.cu.

    def __init__(self, plan: Plan) -> None:
        self._plan, self._rounds, self._cleared_blocks = plan, 0, 0

    def fits(self, config: LuResident, rows: int) -> bool:
        return ceil_div(rows, config.rows) <= self._plan.resident_limit

    def launch(self, config: LuResident, lu: View, pivots: View, first: int) -> None:
        """In place, for as many matrices at a time as the card holds."""
        stream, limit = self._plan.main, self._plan.resident_limit
        # A panel that is spread leaves half the card to the other stream.
        slab = config.slab_for(lu.rows, max(1, limit // 2 // lu.count))
        kernel, blocks = config.instantiate(lu.dtype), ceil_div(lu.rows, slab)
        if (most := min(limit, lu.count * blocks)) > self._cleared_blocks:
            self._mail = cleared_mail(stream, most * self._OFFER, lu.dtype, "pivot rows")
            self._flags, self._cleared_blocks = zeroed_flags(stream, most, "panel flags"), most
        for start in range(0, lu.count, limit // blocks):
            grid = Grid(min(limit // blocks, lu.count - start) * blocks)
            numbers = integers(first, start, self._rounds, slab)
            stream.launch(kernel, grid, lu, pivots, self._mail, self._flags, *numbers)
            self._rounds += 2 * lu.cols


def lu_tall(stream: Stream, config: LuTall, lu: View, pivots: View, first: int) -> None:
    """In place, for a panel of any height on any card."""
    slabs = ceil_div(lu.rows, config.rows)
    partials = Workspace(stream.plan.scratch("partial results"), lu.count, slabs)
    counters = lu.count * (slabs + 1)
    grid, flags = Grid(counters * (lu.cols + 1)), zeroed_flags(stream, counters)
    stream.launch(config.instantiate(lu.dtype), grid, lu, pivots, partials, flags, np.int32(first))


def swap_rows(
    stream: Stream, lu: View, pivots: View, swaps: slice, cols: slice, but: slice, origin: int
) -> None:
    """Make some of the swaps in `cols`, except for the columns `but` among them."""
    part, skipped = lu[:, cols], but.stop - but.start
    numbers = integers(origin, swaps.start, swaps.stop, but.start - cols.start, skipped)
    grid = Grid(lu.count, cols=part.cols - skipped)
    stream.launch(typed("swap_rows", lu.dtype), grid, part, pivots, *numbers)


def trace_rows(stream: Stream, sources: View, pivots: View, origin: int, undo: bool) -> None:
    stream.launch(Kernel("trace_rows"), entries(sources), pivots, sources, *integers(origin, undo))


def gather_rows(stream: Stream, x: View, b: View | None, sources: View) -> None:
    stream.launch(typed("gather_rows", x.dtype), entries(x), b, sources, x)


def determinant(stream: Stream, values: View, logs: View | None, lu: View, pivots: View) -> None:
    """Write signs and logarithms, or without `logs` the determinants."""
    grid, lanes = diagonals(lu)
    stream.launch(typed("determinant", lu.dtype), grid, lu, pivots, values, logs, lanes)
