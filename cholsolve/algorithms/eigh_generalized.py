"""A v = w B v for Hermitian A and positive definite B = L L^H.

C = L^-1 A L^-H has the same eigenvalues, and its eigenvectors are L^H v.
"""

from cholsolve.algorithms.cholesky import cholesky
from cholsolve.algorithms.chunks import chunks, distinct, scratch_for, scratch_like
from cholsolve.algorithms.eigh import chunking, eigh
from cholsolve.algorithms.trsm import solve_triangular
from cholsolve.launches.cholesky import mirror
from cholsolve.launches.eigh import merge_info
from cholsolve.launches.util import copy
from cholsolve.runtime import DType, Plan, View
from cholsolve.tuning.table import Table


def reduce(plan: Plan, table: Table, c: View, l: View, a: View) -> None:
    """C = L^-1 A L^-H, from the lower triangle of A."""
    for source, lower, target in chunks(plan, c.dtype, [a, l], [c]):
        with plan.phase("reduce"):
            copy(plan.main, target, source)
            mirror(plan.main, target)
            solve_triangular(plan, table, target, lower, target, upper=False)
            solve_triangular(plan, table, target.T, lower.conj(), target.T, upper=False)


def eigh_generalized(
    plan: Plan,
    table: Table,
    dtype: DType,
    w: View,
    v: View | None,
    a: View,
    b: View,
    info: View | None,
    upper: bool,
) -> None:
    """`w` and `v` are dense. `info` is B's failed pivot, or -1 for any other failure."""
    if 0 in w.shape:
        return
    table, most = chunking(table, dtype, a, 2)
    if upper:  # The transposes are the conjugate problem.
        a, b = a.T, b.T
    for left, right, values, vectors, status in chunks(plan, dtype, [a, b], [w, v, info], most):
        batch, right = values.shape[:-2], distinct(right)
        l = scratch_like(plan, "factor of b", right, dtype)
        pivots = status and scratch_for(plan, "pivots of b", right, 1, 1, status.dtype)
        cholesky(plan, table, l, right, pivots)
        l, c = l.broadcast(batch), vectors or scratch_like(plan, "reduced", left, dtype)
        reduce(plan, table, c, l, left)
        # A failed pivot has made C NaN.
        eigh(plan, table, dtype, values, vectors, c.conj() if upper else c, status)
        if vectors is not None:
            solve_triangular(plan, table, vectors, l.T if upper else l.H, vectors, upper=True)
        if status is not None:
            merge_info(plan.main, status, pivots.broadcast(batch))
