"""The kernels for D = alpha A B + beta C."""

from cholsolve.launches.arguments import entries, integers, typed
from cholsolve.runtime.plan import Argument, Grid, Stream
from cholsolve.runtime.view import View
from cholsolve.tuning.config import Config, Tiled


def gemm(
    stream: Stream, config: Config, d: View, a: View, b: View, c: View | None, *scalars: Argument
) -> None:
    """`scalars` are alpha, beta and uplo: 1 for the lower triangle of D, -1 the upper, 0 all.

    If `d` has several matrices for each of `a`, they get the sums over that many parts of K.
    """
    kernel = config.instantiate(d.dtype, *(a.row_major, b.T.row_major)[: config.layouts])
    splits = integers(d.count // a.count) if isinstance(config, Tiled) else []
    stream.launch(kernel, entries(d), a, b, c, d, *scalars, *splits)


def sum_parts(stream: Stream, d: View, parts: View, c: View | None, *scalars: Argument) -> None:
    """D = alpha S + beta C, where S adds up each matrix's run of `parts`."""
    splits = parts.count // d.count
    sharers = min(32, 1 << ((splits - 1) // 16).bit_length())  # A thread loads 16 parts at once.
    grid = Grid(d.count * sharers, d.rows, d.cols)
    kernel = typed("sum_parts", d.dtype)
    stream.launch(kernel, grid, parts, c, d, *scalars, *integers(splits, sharers))
