"""Matrix products."""

import numpy as np

from cholsolve.algorithms.chunks import chunks
from cholsolve.algorithms.int8 import int8_product
from cholsolve.launches.gemm import gemm, sum_parts
from cholsolve.launches.int8 import tile_side
from cholsolve.runtime import Argument, Plan, Scalar, Stream, View, ceil_div
from cholsolve.tuning.config import Config, Tiled
from cholsolve.tuning.gemm import EdgesApart, GemmInt8, GemmThread, ShortestPart, SplitToFill
from cholsolve.tuning.table import Table

_THREAD_RUN = 1024  # The longest K for gemm_thread, whose loads have no pipeline.


def product(
    plan: Plan, table: Table, d: View, a: View, b: View, alpha: Argument, beta: Argument
) -> None:
    """D = alpha A B + beta D. Without `beta`, D is not read."""
    table, zero = table.for_batch(d.count), d.dtype.type(0)
    for left, right, old, new in chunks(plan, d.dtype, [a, b, None if beta is None else d], [d]):
        with plan.phase("gemm"):
            _split_k(plan, table, new, left, right, old, alpha, zero if beta is None else beta)


def add_product(
    plan: Plan, table: Table, d: View, c: View, a: View, b: View, *, room: int = 0
) -> None:
    """D = C + A B, for one chunk. A `room` limits the elements of scratch for each matrix."""
    one = d.dtype.type(1)
    _split_k(plan, table, d, a, b, c, one, one, room=room)


def subtract_product(
    stream: Stream, table: Table, d: View, c: View, a: View, b: View, *, lower: bool = False
) -> None:
    """D = C - A B, for one chunk. With `lower`, the upper triangle of D is left undefined.

    K is never split, so its only scratch is the digits of a product on INT8.
    """
    config, one = _choose(table, d, a), d.dtype.type(1)
    if isinstance(config, GemmInt8):
        with stream.plan.on(stream):
            int8_product(stream.plan, config, d, a, b, c, -one, one, lower=lower)
        return
    d, a, b, old, uplo = _oriented(d, a, b, c, int(lower))
    gemm(stream, config, d, a, b, old, -one, one, uplo)


def is_on_int8(table: Table, d: View, a: View) -> bool:
    """Whether `subtract_product` would be."""
    return isinstance(_choose(table, d, a), GemmInt8)


def _split_k(
    plan: Plan,
    table: Table,
    d: View,
    a: View,
    b: View,
    c: View | None,
    *scalars: Argument,
    room: int = 0,
) -> None:
    """D = alpha A B + beta C. If D has too few tiles to fill a card, blocks share K.

    The split follows from the whole batch, so that every chunk rounds alike.
    """
    if 0 in d.shape:
        return
    shortest = table.choose_as(ShortestPart, d.dtype).at
    # Parts this long keep their sums within a quarter of the larger operand.
    most = max(1, a.cols // max(shortest, 4 * min(d.rows, d.cols)))
    most = min(most, max(1, room // (d.rows * d.cols))) if room else most
    config = _choose(table, d, a, most)

    def splits_for(rows: int, cols: int, blocks: int) -> int:
        if most == 1:
            return 1
        tiles = table.batch * ceil_div(d.rows, rows) * ceil_div(d.cols, cols)
        return max(1, min(most, table.choose_as(SplitToFill, d.dtype).at * blocks // tiles))

    if isinstance(config, GemmInt8):
        side = tile_side(d.dtype)
        int8_product(plan, config, d, a, b, c, *scalars, splits=splits_for(side, side, 1))
        return
    d, a, b, c, uplo = _oriented(d, a, b, c, 0)
    splits = splits_for(config.rows, config.cols, config.blocks) if isinstance(config, Tiled) else 1
    if splits == 1:
        for piece, rows, cols in _pieces(table, config, d, a):
            operands = a[rows, :], b[:, cols], c and c[rows, cols]
            gemm(plan.main, piece, d[rows, cols], *operands, *scalars, uplo)
        return
    parts = plan.scratch_view("partial sums", (d.count * splits, d.rows, d.cols), d.dtype)
    gemm(plan.main, config, parts, a, b, None, d.dtype.type(1), d.dtype.type(0), uplo)
    sum_parts(plan.main, d, parts, c, *scalars)


def _pieces(table: Table, config: Config, d: View, a: View) -> list[tuple[Config, slice, slice]]:
    """The rows and columns of D for each launch. A tile costs the same however little of it is
    used, so in a large batch a thin edge past the last whole tile takes a thread for each entry."""
    m, n = d.rows, d.cols
    whole = [(config, slice(m), slice(n))]
    if not isinstance(config, Tiled) or a.cols > _THREAD_RUN or max(m, n) <= 32:
        return whole
    if table.for_batch(d.count).batch * m * n < table.choose_as(EdgesApart, d.dtype).at:
        return whole
    # Without its edges, D may suit a smaller tile.
    tile = _choose(table, d[: _without_edge(m, 32, 4), : _without_edge(n, 32, 4)], a)
    if not isinstance(tile, Tiled):
        return whole
    top = _without_edge(m, tile.rows, max(2, tile.rows // 32))
    left = _without_edge(n, tile.cols, max(2, tile.cols // 32))
    if (top, left) == (m, n):
        return whole
    thread = table.only(GemmThread).choose("gemm", d.dtype, longest=1)
    pieces = [(_choose(table, d[:top, :left], a), slice(top), slice(left))]
    pieces += [(thread, slice(top, m), slice(n))] * (top < m)
    return pieces + [(thread, slice(top), slice(left, n))] * (left < n)


def _without_edge(side: int, tile: int, widest: int) -> int:
    """Past a few tiles, one more adds too little to repay reading an operand twice."""
    tiles, edge = divmod(side, tile)
    return side - edge if 1 <= tiles <= 4 and edge <= widest else side


def _choose(table: Table, d: View, a: View, splits: int = 1) -> Config:
    m, n, k = d.rows, d.cols, a.cols
    sizes = {"longest": max(m, n, k), "entries": m * n * splits, "batch": d.count}
    config = table.choose("gemm", d.dtype, narrowest=min(m, n), **sizes)
    if isinstance(config, GemmInt8) and k < min(m, n):  # A short K repays slicing no better.
        return table.choose("gemm", d.dtype, narrowest=k, **sizes)
    return config


def _oriented(
    d: View, a: View, b: View, c: View | None, uplo: int
) -> tuple[View, View, View, View | None, np.int32]:
    """The same product. The kernels move packs only along positive strides, and results only along
    rows."""
    back = slice(None, None, -1)
    if not d.row_major:
        d, a, b, c, uplo = d.T, b.T, a.T, c and c.T, -uplo
    if a.col_stride < 0 and b.row_stride < 0:
        a, b = a[:, back], b[back, :]
    if not uplo and d.row_stride < 0:
        d, a, c = d[back, :], a[back, :], c and c[back, :]
    if not uplo and d.col_stride < 0:
        d, b, c = d[:, back], b[:, back], c and c[:, back]
    return d, a, b, c, np.int32(uplo)


def product_of_transposes(
    plan: Plan,
    table: Table,
    a: View,
    b: View,
    c: View,
    alpha: Scalar,
    beta: Scalar,
    ops: tuple[str, str],
    vector: bool,
    reads_out: bool,
) -> None:
    b = b.T if vector and ops[1] != "N" else b  # So that op(b) is a column.
    product(plan, table, c, a.op(ops[0]), b.op(ops[1]), alpha, beta if reads_out else None)
