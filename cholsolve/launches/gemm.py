"""The kernels for D = alpha A B + beta C."""

from dataclasses import dataclass

from cholsolve.launches.arguments import entries, integers, typed
from cholsolve.runtime import Argument, Grid, Kernel, Stream, View
from cholsolve.tuning.config import Config, Tiled

_FP16_RUN = 1024  # The longest K that gemm_fp16 sums accurately in every dtype.


def gemm(
    stream: Stream, config: Config, d: View, a: View, b: View, c: View | None, *scalars: Argument
) -> None:
    """`scalars` are alpha, beta and uplo: 1 for the lower triangle of D, -1 the upper, 0 all.

    If `d` has several matrices for each of `a`, they get the sums over that many parts of K.
    """
    kernel = config.instantiate(d.dtype, *(a.row_major, b.T.row_major)[: config.layouts])
    splits = integers(d.count // a.count) if isinstance(config, Tiled) else []
    stream.launch(kernel, entries(d), a, b, c, d, *scalars, *splits)


@dataclass(frozen=True)
class SplitRows:
    """Rows of single-precision numbers, each as two FP16 terms times its row's power of two."""

    terms: View
    scales: View  # One column of float32.

    def __getitem__(self, rows: slice) -> "SplitRows":
        return SplitRows(self.terms[rows, :], self.scales[rows, :])


def split_fp16(stream: Stream, split: SplitRows, a: View) -> None:
    """`a` has a multiple of 4 columns."""
    stream.launch(typed("split_fp16", a.dtype), Grid(a.count, a.rows), a, split.terms, split.scales)


def subtract_fp16(stream: Stream, d: View, c: View, a: SplitRows, b: SplitRows) -> None:
    """The lower triangle of D = C - A B^H. The terms are stored the other way round from D."""
    transposed = abs(a.terms.col_stride) < abs(a.terms.row_stride)
    if transposed:
        d, c, a, b = d.T, c.T, b, a
    kernel = Kernel("gemm_fp16", (d.dtype.name, str(transposed).lower()))
    for k in range(0, a.terms.cols, _FP16_RUN):
        left, right = (rows.terms[:, k : k + _FP16_RUN] for rows in (a, b))
        stream.launch(kernel, entries(d), left, a.scales, right, b.scales, d if k else c, d)


def sum_parts(stream: Stream, d: View, parts: View, c: View | None, *scalars: Argument) -> None:
    """D = alpha S + beta C, where S adds up each matrix's run of `parts`."""
    splits = parts.count // d.count
    sharers = min(32, 1 << ((splits - 1) // 16).bit_length())  # A thread loads 16 parts at once.
    grid = Grid(d.count * sharers, d.rows, d.cols)
    kernel = typed("sum_parts", d.dtype)
    stream.launch(kernel, grid, parts, c, d, *scalars, *integers(splits, sharers))
