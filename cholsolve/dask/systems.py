"""Cholesky, solves and inverses. One matrix goes to a tile graph, and a batch chunk by chunk."""

from typing import Any

import dask.array as da
import numpy as np

import cholsolve
from cholsolve.api import rules
from cholsolve.api.call import Array
from cholsolve.api.habits import reads_habits
from cholsolve.api.rules import Shape
from cholsolve.dask import tiles
from cholsolve.dask.batches import Output, map_batches
from cholsolve.dask.operands import as_dask


@reads_habits
def cholesky(a: Array, *, upper: bool = False, out: None = None, check: bool = True) -> da.Array:
    """`cholsolve.cholesky`, lazily. One matrix is factored by tiles, from one triangle of them."""
    (a,), dtype = as_dask(out, a=a)
    n, upper, check = rules.require_square("a", a.shape), bool(upper), bool(check)
    if _is_tiled(a):
        return tiles.cholesky(a, dtype, upper, _checked((), check))
    factor, report = Output((n, n), dtype), rules.raise_if_not_positive
    return map_batches(cholsolve.cholesky, [a], [factor], report, upper=upper, check=check)[0]


@reads_habits
def cho_solve(factor: Array, b: Array, *, upper: bool = False, out: None = None) -> da.Array:
    """`cholsolve.cho_solve`, lazily. One factor is used by tiles."""
    rules.refuse_scipy_pair("cho_solve(c, b, upper=not lower)", factor)
    (factor, b), dtype = as_dask(out, factor=factor, b=b)
    rules.solution_shape("factor", factor.shape, b.shape)
    if _is_tiled(factor):
        return tiles.cho_solve(factor, b, dtype, bool(upper))
    x = Output(b.shape[-2:], dtype)
    return map_batches(cholsolve.cho_solve, [factor, b], [x], upper=bool(upper))[0]


def cho_logdet(factor: Array) -> da.Array:
    """`cholsolve.cho_logdet`, lazily. Of one factor, only the diagonal tiles are read."""
    rules.refuse_scipy_pair("cho_logdet(c)", factor)
    (factor,), dtype = as_dask(factor=factor)
    rules.require_square("factor", factor.shape)
    real = np.finfo(dtype).dtype
    if _is_tiled(factor):
        return tiles.cho_logdet(factor, real)
    return map_batches(cholsolve.cho_logdet, [factor], [Output((), real)])[0]


@reads_habits
def solve_triangular(
    a: Array,
    b: Array,
    *,
    upper: bool,
    trans: str = "N",
    unit_diagonal: bool = False,
    left: bool = True,
    out: None = None,
    check: bool = True,
) -> da.Array:
    """`cholsolve.solve_triangular`, lazily. One matrix is used by tiles."""
    rules.require_trans("trans", trans)
    (a, b), dtype = as_dask(out, a=a, b=b)
    batch, _ = rules.solution_shape("a", a.shape, b.shape, left=left)
    check = bool(check) and not unit_diagonal
    options: dict[str, Any] = {
        "upper": bool(upper),
        "trans": trans,
        "unit_diagonal": bool(unit_diagonal),
        "left": bool(left),
    }
    if _is_tiled(a):
        return tiles.solve_triangular(a, b, dtype, checked=_checked(batch, check), **options)
    x, report = Output(b.shape[-2:], dtype), rules.raise_if_singular
    return map_batches(cholsolve.solve_triangular, [a, b], [x], report, check=check, **options)[0]


@reads_habits
def solve(
    a: Array, b: Array, *, assume_a: str = "gen", upper: bool = False, check: bool = True
) -> da.Array:
    """`cholsolve.solve`, lazily.

    With "pos", one matrix is factored and used by tiles. With "gen" it must fit one worker.
    """
    report, upper, check = rules.raiser_for(assume_a), bool(upper), bool(check)
    (a, b), dtype = as_dask(a=a, b=b)
    batch, _ = rules.solution_shape("a", a.shape, b.shape)
    if assume_a == "pos" and _is_tiled(a):
        # A real matrix has a real factor, whatever the right-hand side.
        of_factor = dtype if a.dtype.kind == "c" else np.finfo(dtype).dtype
        factor = tiles.cholesky(a, of_factor, upper, _checked(batch, check))
        return tiles.cho_solve(factor, b, dtype, upper)
    x = Output(b.shape[-2:], dtype)
    return map_batches(
        cholsolve.solve, [a, b], [x], report, assume_a=assume_a, upper=upper, check=check
    )[0]


@reads_habits
def inv(a: Array, *, assume_a: str = "gen", upper: bool = False, check: bool = True) -> da.Array:
    """`cholsolve.inv`, lazily. Each matrix must fit one worker."""
    report, upper, check = rules.raiser_for(assume_a), bool(upper), bool(check)
    (a,), dtype = as_dask(a=a)
    n = rules.require_square("a", a.shape)
    inverse = Output((n, n), dtype)
    return map_batches(
        cholsolve.inv, [a], [inverse], report, assume_a=assume_a, upper=upper, check=check
    )[0]


def _is_tiled(a: da.Array) -> bool:
    return bool(a.ndim == 2 and a.size > 0)


def _checked(batch: Shape, check: bool) -> Shape | None:
    return batch if check else None
