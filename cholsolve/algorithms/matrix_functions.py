"""Functions of Hermitian matrices, through their eigenpairs."""

import numpy as np

from cholsolve.algorithms.chunks import chunks, scratch_for
from cholsolve.algorithms.eigh import chunking, eigh
from cholsolve.algorithms.gemm import product
from cholsolve.launches import matrix_functions as kernels
from cholsolve.launches.cholesky import mirror
from cholsolve.runtime import Plan, Scalar, View
from cholsolve.tuning.table import Table


def matrix_function(
    plan: Plan,
    table: Table,
    f: View,
    w: View | None,
    v: View | None,
    a: View,
    info: View | None,
    p: Scalar,
    function: str,
    upper: bool,
) -> None:
    """F = V function(w) V^H. The eigenpairs are scratch, unless they are wanted too."""
    if not (n := a.rows):
        return
    (table, most), real = chunking(table, f.dtype, a, 1), np.finfo(f.dtype).dtype
    for source, result, *pair, status in chunks(plan, f.dtype, [a], [f, w, v, info], most):
        values = pair[0] or scratch_for(plan, "eigenvalues", result, n, 1, real)
        vectors = pair[1] or scratch_for(plan, "eigenvectors", result, n, n)
        eigh(plan, table, f.dtype, values, vectors, source, None, upper)
        from_eigenpairs(plan, table, result, values, vectors, status, p, function)


def from_eigenpairs(
    plan: Plan, table: Table, f: View, w: View, v: View, info: View | None, p: Scalar, function: str
) -> None:
    table, n = table.for_batch(f.count), v.rows
    for values, vectors, result, status in chunks(plan, [w.dtype, v.dtype], [w, v], [f, info]):
        mapped = scratch_for(plan, "function values", values, n, 1)
        scaled = scratch_for(plan, "factor", vectors, n, n)  # With which `eigh` has finished.
        with plan.phase("function"):
            kernels.function_values(plan.main, mapped, values, status, function, p)
            kernels.scale_columns(plan.main, scaled, vectors, mapped)
        product(plan, table, result, scaled, vectors.H, f.dtype.type(1), None)
        mirror(plan.main, result)
