"""Positive definite systems."""

from cholsolve.algorithms.cholesky import cholesky
from cholsolve.algorithms.chunks import CHUNK, chunks, distinct, scratch_like
from cholsolve.algorithms.triangular import solve_triangular
from cholsolve.launches.solve import factor_and_solve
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
    if fused is None and distinct(a).count <= CHUNK:
        _factor_then_solve(plan, table, x, a, b, info)
        return
    for matrix, source, target, status in chunks(plan, x.dtype, [a, b], [x, info]):
        if fused is None:
            _factor_then_solve(plan, table, target, matrix, source, status)
        else:
            with plan.phase("factor and solve"):
                factor_and_solve(plan.main, fused, target, matrix, source, status)


def _factor_then_solve(
    plan: Plan, table: Table, x: View, a: View, b: View, info: View | None
) -> None:
    """For at most one chunk of distinct matrices. One that is broadcast is factored once."""
    factor = scratch_like(plan, "factor", distinct(a), x.dtype)
    cholesky(plan, table, factor, distinct(a), None)
    factor = factor.broadcast(x.shape[:-2])
    if info is not None:
        for lower, status in chunks(plan, x.dtype, [factor], [info]):
            find_pivot(plan.main, status, lower, nan=True)
    cho_solve(plan, table, x, factor, b)
