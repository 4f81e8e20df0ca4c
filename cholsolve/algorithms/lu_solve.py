"""Solutions from LU factors. A right-hand side of None is the identity."""

from cholsolve.algorithms.chunks import chunks, distinct, scratch_for
from cholsolve.algorithms.triangular import solve_triangular
from cholsolve.launches.arguments import INDEX
from cholsolve.launches.lu import gather_rows, trace_rows
from cholsolve.launches.support import copy
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


def lu_solve(
    plan: Plan, table: Table, x: View, lu: View, pivots: View, b: View | None, trans: str = "N"
) -> None:
    """Solve op(A) X = B, where P A = L U."""
    if x.rows == 0 or x.cols == 0:
        return
    if trans == "N":
        # X = U^-1 L^-1 P B
        for source, swaps, target in chunks(plan, [x.dtype, INDEX], [b, pivots], [x]):
            _permute(plan, target, source, swaps, undo=False)
        solve_triangular(plan, table, x, lu, x, upper=False, unit_diagonal=True)
        solve_triangular(plan, table, x, lu, x, upper=True)
        return
    # X = P^T op(L)^-1 op(U)^-1 B
    assert b is not None
    solve_triangular(plan, table, x, lu.op(trans), b, upper=False)
    solve_triangular(plan, table, x, lu.op(trans), x, upper=True, unit_diagonal=True)
    for swaps, target in chunks(plan, INDEX, [pivots], [x]):
        solved = scratch_for(plan, "unpermuted", target, x.rows, x.cols)
        copy(plan.main, solved, target)
        _permute(plan, target, solved, swaps, undo=True)


def _permute(plan: Plan, x: View, b: View | None, pivots: View, undo: bool) -> None:
    sources = scratch_for(plan, "sources", distinct(pivots), x.rows, 1)
    with plan.phase("permute"):
        trace_rows(plan.main, sources, distinct(pivots), undo)
        gather_rows(plan.main, x, b, sources.broadcast(x.shape[:-2]))
