"""Matrix products."""

import numpy as np

from cholsolve.algorithms.chunks import chunks, scratch_for
from cholsolve.launches.gemm import gemm, sum_slices
from cholsolve.runtime.plan import Argument, Plan, Stream
from cholsolve.runtime.view import DType, View, ceil_div
from cholsolve.tuning.config import Config, Tiled
from cholsolve.tuning.table import Table

_BLOCKS = 512  # Enough for a few on each multiprocessor of any card.


def max_k(config: Config, dtype: DType) -> int:
    """The longest sum that one launch makes as accurately as BLAS does.

    A kernel adds up 128 partial sums at most. Adding up launches is the next level.
    """
    if not isinstance(config, Tiled):
        return 128
    return 128 * (64 // dtype.itemsize if config.engine == "guarded_tf32" else config.slice_k)


def product(
    plan: Plan, table: Table, d: View, a: View, b: View, alpha: Argument, beta: Argument
) -> None:
    """D = alpha A B + beta D. Without `beta`, D is not read."""
    config = _choose(table, d, a)
    for left, right, *old, new in chunks(plan, d.dtype, [a, b] if beta is None else [a, b, d], [d]):
        with plan.phase("gemm"):
            _gemm(plan.main, config, new, left, right, old[0] if old else None, alpha, beta, uplo=0)


def add_product_split_k(plan: Plan, table: Table, d: View, c: View, a: View, b: View) -> None:
    """D = C + A B for one chunk. If D has too few tiles to fill a card, blocks share K."""
    config, one = _choose(table, d, a), d.dtype.type(1)
    rows, cols = (config.rows, config.cols) if isinstance(config, Tiled) else (1, 1)
    tiles = table.batch * ceil_div(d.rows, rows) * ceil_div(d.cols, cols)
    # Slices at least 8 times as long as D is high keep the partial sums far smaller than B.
    slices = min(_BLOCKS // tiles, a.cols // max(256, 8 * d.rows))
    if slices < 2:
        _gemm(plan.main, config, d, a, b, c, one, one, uplo=0)
        return
    slice_k = 64 * ceil_div(a.cols, 64 * slices)
    whole, rest = divmod(a.cols, slice_k)
    parts = scratch_for(plan, "partial sums", d, (whole + bool(rest)) * d.rows, d.cols)
    left, right = a.T.stacked(whole, slice_k).T, b.stacked(whole, slice_k)
    product(plan, table, parts.stacked(whole, d.rows), left, right, one, None)
    if rest:
        product(plan, table, parts[-d.rows :, :], a[:, -rest:], b[-rest:, :], one, None)
    sum_slices(plan.main, d, c, parts)


def subtract_product(
    stream: Stream, table: Table, d: View, c: View, a: View, b: View, *, lower: bool = False
) -> None:
    """D = C - A B, for one chunk. With `lower`, the upper triangle of D is left undefined."""
    one = d.dtype.type(1)
    _gemm(stream, _choose(table, d, a), d, a, b, c, -one, one, uplo=int(lower))


def _choose(table: Table, d: View, a: View) -> Config:
    m, n, k = d.rows, d.cols, a.cols
    measures = {"longest": max(m, n, k), "narrowest": min(m, n), "entries": m * n, "batch": d.count}
    return table.choose("gemm", d.dtype, **measures)


def _gemm(
    stream: Stream,
    config: Config,
    d: View,
    a: View,
    b: View,
    c: View | None,
    alpha: Argument,
    beta: Argument,
    uplo: int,
) -> None:
    # The kernels move packs only along positive strides, and results only along rows.
    back = slice(None, None, -1)
    if not d.row_major:
        d, a, b, c, uplo = d.T, b.T, a.T, c and c.T, -uplo
    if a.col_stride < 0 and b.row_stride < 0:
        a, b = a[:, back], b[back, :]
    if not uplo and d.row_stride < 0:
        d, a, c = d[back, :], a[back, :], c and c[back, :]
    if not uplo and d.col_stride < 0:
        d, b, c = d[:, back], b[:, back], c and c[:, back]

    beta = d.dtype.type(0) if beta is None else beta
    slice_k = max_k(config, d.dtype)
    for k in range(0, a.cols or 1, slice_k):
        part = slice(k, k + slice_k)
        gemm(stream, config, d, a[:, part], b[part, :], c, alpha, beta, np.int32(uplo))
        c, beta = d, d.dtype.type(1)
