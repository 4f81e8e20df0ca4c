"""`pinv` of one wide matrix whose rank must not depend on its columns' units.

Its transpose is tall, but has those units in its rows, which a tree of QRs would mix. So the rule
of `algorithms/singular/column_units.py` takes two trees: one for the rank, and one for the
least norm.
"""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

import cholsolve
from cholsolve.dask import column_units, tall
from cholsolve.dask.tile_tasks import joined
from cholsolve.dispatch import OPERATIONS, Array, Outputs, cut_offs

_ONLY_ZEROS = 1e-12  # A cut-off below every other singular value of D V.


def pinv(outputs: Outputs, a: da.Array, **options: Any) -> list[da.Array] | None:
    """Of any other matrix, that of `tall`."""
    given = options["rtol"] if options["rcond"] is None else options["rcond"]
    if not (cut_offs.ignores_units(given, outputs.dtype) and tall.is_tall(a.T)):
        return tall.pinv(outputs, a, **options)
    rows, rtol = tall.by_rows(a.T), cut_offs.cut_off(a.shape, outputs.dtype)
    double, height = np.result_type(outputs.dtype, np.float64), len(a)

    def mapped(task: Callable[..., Array], dtype: Any, cols: int, *operands: Any) -> da.Array:
        meta = np.empty_like(meta_from_array(rows), dtype)
        result: da.Array = da.map_blocks(task, *operands, chunks=(rows.chunks[0], cols), meta=meta)
        return result

    # A^T = D V S U^H;  M = pinv(D V)^H, over the columns that are kept;  X^T = U S^+ M^H
    norms = mapped(_row_norms, np.float64, 1, rows)
    d = mapped(column_units.scales, np.float64, 1, norms, norms.max())
    scaled = mapped(_divided, outputs.dtype, height, rows, d)
    v, s, uh = _tall(tall.svd, scaled, full_matrices=False, check=options["check"])
    w = mapped(_weighed, double, height, v, d, s, rtol)
    m = _tall(tall.pinv, w, rtol=_ONLY_ZEROS, check=False)[0].T.conj()
    growth = (abs(m * d) ** 2).sum(axis=0, split_every=16) ** 0.5
    return [mapped(_solved, outputs.dtype, height, m, v, d, growth, s, uh, rtol)]


def _tall(route: Callable[..., Any], a: da.Array, **options: Any) -> Any:
    operation = OPERATIONS[route.__name__]
    options = operation.defaults | options
    return route(operation.describe(**options).outputs(a), a, **options)


# The tasks.


def _row_norms(rows: Array) -> Array:
    sizes = abs(joined([rows], 0).astype(np.result_type(rows.dtype, np.float64)))
    return (sizes * sizes).sum(axis=1, keepdims=True) ** 0.5


def _divided(rows: Array, d: Array) -> Array:
    with np.errstate(invalid="ignore"):  # The SVD reports NaN and Inf.
        return (rows / d).astype(rows.dtype)


def _kept(s: Array, rtol: float) -> Array:
    return s > rtol * s[0].astype(np.float64)


def _weighed(v: Array, d: Array, s: Array, rtol: float) -> Array:
    return v * d * _kept(s, rtol)


def _solved(m: Array, v: Array, d: Array, growth: Array, s: Array, uh: Array, rtol: float) -> Array:
    """Some rows of X."""
    kept = _kept(s, rtol)
    m = m if column_units.keeps_the_residual(growth, s, int(kept.sum())) else v / d
    left = (m * (kept / np.where(kept, s, 1))).conj().astype(v.dtype)
    return cholsolve.gemm(left, uh.conj())
