"""Positive definite systems."""

from cholsolve.algorithms.cholesky import cholesky
from cholsolve.algorithms.chunks import chunks, distinct, scratch_like
from cholsolve.algorithms.triangular import solve_triangular
from cholsolve.launches.posv import posv
from cholsolve.launches.support import find_pivot
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


def cho_solve(plan: Plan, table: Table, x: View, l: View, b: View) -> None:
    """Solve L L^H X = B. `b` may be `x`."""
    solve_triangular(plan, table, x, l, b, upper=False)
    solve_triangular(plan, table, x, l.H, x, upper=True)


def solve(plan: Plan, table: Table, x: View, a: View, b: View, info: View | None) -> None:
    """Solve A X = B from the lower triangle of A."""
    fused = table.find("posv", x.dtype, n=x.rows, columns=x.cols) if x.rows and x.cols else None
    table = table.for_batch(x.count)
    for matrix, source, target, status in chunks(plan, x.dtype, [a, b], [x, info]):
        if fused is not None:
            with plan.phase("factor and solve"):
                posv(plan.main, fused, target, matrix, source, status)
            continue
        # A matrix that is broadcast is factored once.
        factor = scratch_like(plan, "factor", distinct(matrix), x.dtype)
        cholesky(plan, table, factor, distinct(matrix), None)
        factor = factor.broadcast(target.shape[:-2])
        if status is not None:
            find_pivot(plan.main, status, factor, nan=True)
        cho_solve(plan, table, target, factor, source)
