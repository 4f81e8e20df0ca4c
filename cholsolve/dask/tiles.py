"""The tile graphs for one matrix. Only the tiles of one triangle are ever named."""

from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.task_spec import List

from cholsolve.dask import tile_tasks as tasks
from cholsolve.dask.graph import Graph, chunk
from cholsolve.dask.operands import rechunked, runs, square_tiles, starts
from cholsolve.dispatch import Shape

# An update takes several tiles' products as one, of a depth between these. Each update rounds the
# tile once more and costs the scheduler a task, while a deep one holds many tiles and starts late.
_SHALLOW, _DEEP = 128, 16384


def _depth(columns: int) -> int:
    return max(_SHALLOW, min(columns // 8, _DEEP))


def cholesky(a: da.Array, dtype: np.dtype[Any], upper: bool, checked: Shape | None) -> da.Array:
    """`checked` is the shape of a failure's `info`, or None for no check.

    Each diagonal tile depends on those before it, so the first bad pivot is the one that raises.
    """
    a = square_tiles(a)
    graph, sizes = Graph("cholesky", [a], dtype, upper, checked), a.chunks[0]
    like = meta_from_array(a, dtype=dtype)
    rows: list[list[object]] = [[] for _ in sizes]  # Of L, or the columns of U.
    for j, first in enumerate(starts(sizes)):
        deep = list(runs(range(j), sizes, _depth(len(a))))
        for i in range(j, len(sizes)):
            at = (j, i) if upper else (i, j)

            # A_ij -= sum_k L_ik L_jk^H, or A_ji -= sum_k U_kj^H U_ki
            tile = chunk(a, *at)
            for run in deep:
                ours, theirs = (List(*(rows[row][k] for k in run)) for row in (i, j))
                update: tuple[Any, ...]
                if i == j:
                    update = (tasks.subtract_gram, tile, ours, upper)
                elif upper:
                    update = (tasks.subtract_product, tile, theirs, ours, "C", "N")
                else:
                    update = (tasks.subtract_product, tile, ours, theirs, "N", "C")
                tile = graph.add("update", (*at, run[0]), *update, dtype)

            if i == j:  # L_jj = chol(A_jj)
                tile = graph.add("factor", at, tasks.factor, tile, dtype, upper, first, checked)
            else:  # L_ij = A_ij L_jj^-H, or U_ji = U_jj^-H A_ji
                options = {"upper": upper, "trans": "C", "left": upper}
                tile = graph.add("factor", at, tasks.solve, rows[j][j], tile, **options)
                graph.add("factor", at[::-1], tasks.zeros, like, (sizes[at[1]], sizes[at[0]]))
            rows[i].append(tile)
    return graph.array("factor", a.chunks, dtype)


def solve_triangular(
    a: da.Array,
    b: da.Array,
    dtype: np.dtype[Any],
    *,
    upper: bool,
    trans: str,
    unit_diagonal: bool = False,
    left: bool = True,
    checked: Shape | None = None,
) -> da.Array:
    """Substitution by tiles, for each chunk of right-hand sides. `checked` is as for `cholesky`."""
    options: dict[str, Any] = {
        "upper": upper,
        "trans": trans,
        "unit_diagonal": unit_diagonal,
        "left": left,
    }
    if b.ndim == 1:
        matrix = b[:, None] if left else b[None]
        x = solve_triangular(a, matrix, dtype, checked=checked, **options)
        vector: da.Array = x[:, 0] if left else x[0]
        return vector

    a = square_tiles(a)
    sizes, axis = a.chunks[0], b.ndim - 1 - left
    b = rechunked(b, {axis: sizes})
    graph, count = Graph("solve_triangular", [a, b], dtype, options, checked), len(sizes)

    # Apart from the substitution, which may run backwards and meet the last zero first.
    verdict = None
    if checked is not None:
        zeros = [graph.add("pivot", [i], tasks.first_zero, chunk(a, i, i)) for i in range(count)]
        verdict = graph.add("check", (), tasks.check_pivots, List(*zeros), starts(sizes), checked)

    order = range(count)[:: 1 if (upper == (trans != "N")) == left else -1]
    # With few right-hand sides a task takes one large tile, and so can run where that tile is.
    depth = _depth(min(len(a), 8 * b.size // len(a)))
    along_rows = (trans == "N") == left
    for others in np.ndindex(b.numblocks[:axis] + b.numblocks[axis + 1 :]):
        solved: dict[int, object] = {}
        for done, i in enumerate(order):
            at = (*others[:axis], i, *others[axis:])

            # B_i -= sum_k op(A)_ik X_k, or B_i -= sum_k X_k op(A)_ki
            tile = chunk(b, *at)
            for run in runs(order[:done], sizes, depth):
                of_a = List(*(chunk(a, i, k) if along_rows else chunk(a, k, i) for k in run))
                of_x = List(*(solved[k] for k in run))
                terms = (of_a, of_x, trans, "N") if left else (of_x, of_a, "N", trans)
                tile = graph.add(
                    "update", (*at, run[0]), tasks.subtract_product, tile, *terms, dtype
                )

            # X_i = op(A_ii)^-1 B_i, or B_i op(A_ii)^-1
            solved[i] = graph.add("x", at, tasks.solve, chunk(a, i, i), tile, verdict, **options)
    return graph.array("x", b.chunks, dtype)


def cho_solve(factor: da.Array, b: da.Array, dtype: np.dtype[Any], upper: bool) -> da.Array:
    factor = square_tiles(factor)
    for trans in "CN" if upper else "NC":
        b = solve_triangular(factor, b, dtype, upper=upper, trans=trans)
    return b


def solve(
    a: da.Array,
    b: da.Array,
    dtype: np.dtype[Any],
    assume_a: str,
    upper: bool,
    checked: Shape | None,
) -> da.Array | None:
    if assume_a != "pos":
        return None
    # A real matrix has a real factor, whatever the right-hand side.
    of_factor = dtype if a.dtype.kind == "c" else np.finfo(dtype).dtype
    return cho_solve(cholesky(a, of_factor, upper, checked), b, dtype, upper)


def cho_logdet(factor: da.Array, real: np.dtype[Any]) -> da.Array:
    factor = square_tiles(factor)
    graph = Graph("cho_logdet", [factor])
    diagonals = [
        graph.add("diagonal", [i], tasks.diagonal, chunk(factor, i, i))
        for i in range(factor.numblocks[0])
    ]
    graph.add("sum", (), tasks.logdet, List(*diagonals), real)
    return graph.array("sum", (), real)
