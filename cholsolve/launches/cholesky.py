"""The Cholesky kernels, and those that read or change a factor."""

from dataclasses import replace

import numpy as np

from cholsolve.launches.arguments import diagonals, entries, integers, typed, zeroed_flags
from cholsolve.runtime import DType, Grid, Kernel, Scalar, Stream, View, Workspace, ceil_div
from cholsolve.tuning.cholesky import PotrfPanel
from cholsolve.tuning.config import Config

VECTORS = 4  # That one launch of `update` takes.


def potrf_small(stream: Stream, config: Config, factor: View, a: View, info: View | None) -> None:
    """Factor matrices that each fit a thread, a warp or a block."""
    stream.launch(config.instantiate(a.dtype), Grid(a.count), a, factor, info)


def potrf_panel(
    stream: Stream, config: PotrfPanel, factor: View, a: View, info: View | None, *, first: int = 0
) -> None:
    """Factor the leading `config.width` columns, and zero the rows that mirror them.

    `first` columns of the whole matrix come before this view.
    """
    cols = min(config.width or a.cols, a.cols)
    down, across = ceil_div(a.rows, config.rows), ceil_div(cols, config.cols)
    grid = Grid(a.count * (across * down - across * (across - 1) // 2))
    flags = zeroed_flags(stream, a.count * (2 * down - 1))
    sizes = integers(cols, first, max(1, min(a.count, config.group_tiles // down)))
    # By the strides even at order 1, since the kernel relies on that.
    kernel = config.instantiate(a.dtype, abs(factor.col_stride) <= abs(factor.row_stride))
    stream.launch(kernel, grid, a, factor, info, flags, *sizes)


def mend_failed(stream: Stream, factor: View, a: View, info: View) -> None:
    """With few threads, since they have work only if their matrix has failed."""
    threads = min(a.cols, ceil_div(a.rows * a.cols, 1024))
    grid = Grid(a.count, 1, threads)
    stream.launch(typed("mend_failed", a.dtype), grid, a, factor, info, *integers(threads))


def update_kernel(dtype: DType) -> Kernel:
    return Kernel("update", (dtype.name, str(VECTORS)))


def update(stream: Stream, new: View, old: View, v: View, downdate: bool, last: bool) -> None:
    flags = rotations = None
    if new.rows > 32:  # More than one warp.
        flags = zeroed_flags(stream, new.count)
        rotations = Workspace(stream.plan.scratch("rotations"), new.count, new.rows)
    arguments = old, v, new, flags, rotations, *integers(downdate, last)
    stream.launch(update_kernel(new.dtype), Grid(new.count, new.rows), *arguments)


def logdet(stream: Stream, result: View, factor: View) -> None:
    grid, lanes = diagonals(factor)
    stream.launch(typed("logdet", factor.dtype), grid, factor, result, lanes)


def mirror(stream: Stream, a: View) -> None:
    """Fill the upper triangle from the lower."""
    stream.launch(typed("mirror", a.dtype), entries(a), a)


def clear_mirror(stream: Stream, a: View) -> None:
    """Zero a rectangle of the upper triangle that has served as scratch."""
    a = a if a.row_major else a.T
    stream.launch(typed("clear_mirror", a.dtype), entries(a), a)


def _first_matrix(view: View) -> View:
    """Indices carry their own offsets, so the batch may have any number of axes."""
    return replace(view, axes=view.axes[-2:])


def gather_with_jitter(
    stream: Stream, work: View, jitter: View, a: View, indices: View, scale: Scalar
) -> None:
    head, count = (_first_matrix(a), indices, jitter), np.int32(work.count)
    grid, lanes = diagonals(work)
    stream.launch(typed("jitter_amount", a.dtype), grid, *head, count, lanes, scale)
    stream.launch(typed("jitter_gather", a.dtype), entries(work), *head, work, count)


def scatter(stream: Stream, factor: View, work: View, indices: View) -> None:
    arguments = _first_matrix(factor), indices, work, np.int32(work.count)
    stream.launch(typed("jitter_scatter", work.dtype), entries(work), *arguments)
