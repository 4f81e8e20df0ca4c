"""LU with partial pivoting, its solves and the determinant. Pivots are columns of integers."""

from cholsolve.algorithms.chunks import chunks, distinct, scratch_for
from cholsolve.algorithms.gemm import subtract_product
from cholsolve.algorithms.panels import halve, panel_config
from cholsolve.algorithms.trsm import solve_triangular
from cholsolve.launches import lu as kernels
from cholsolve.launches.arguments import INDEX
from cholsolve.launches.util import copy
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.lu import LuBlock
from cholsolve.tuning.table import Table


def lu_factor(plan: Plan, table: Table, lu: View, pivots: View, a: View) -> None:
    """P A = L U. `lu` and `pivots` are dense."""
    table, n = table.for_batch(a.count), a.rows
    small = table.find("getrf", lu.dtype, n=n)
    block = table.choose("lu", lu.dtype, longest=n, elements=kernels.lu_elements(n, n))
    for source, target, swaps in chunks(plan, lu.dtype, [a], [lu, pivots]) if n else ():
        with plan.phase("factor"):
            if small:
                kernels.getrf(plan.main, small, target, swaps, source)
            elif isinstance(block, LuBlock):
                kernels.lu_panel(plan.main, block, target, swaps, source)
            else:
                copy(plan.main, target, source)
                _recursive(plan, table, target, swaps, 0, n)


def _recursive(plan: Plan, table: Table, lu: View, pivots: View, first: int, end: int) -> None:
    """Factor the columns from `first` to `end`, which are up to date, by halving them."""
    config, width = panel_config(table, "lu", lu.dtype, lu.rows - first, kernels.lu_elements)
    if end - first <= width:
        panel = lu[first:, first:end]
        with plan.phase("panel"):
            kernels.lu_panel(plan.main, config, panel, pivots[first:end, :], panel, first)
            kernels.swap_rows(plan.main, lu, pivots, first, end - first)
        return
    middle = first + halve(end - first, width)
    left, right, below = slice(first, middle), slice(middle, end), slice(middle, None)

    # U12 = L11^-1 A12;  A22 -= L21 U12
    _recursive(plan, table, lu, pivots, first, middle)
    u, rest = lu[left, right], lu[below, right]
    solve_triangular(plan, table, u, lu[left, left], u, upper=False, unit_diagonal=True)
    with plan.phase("update"):
        subtract_product(plan.main, table, rest, rest, lu[below, left], u)
    _recursive(plan, table, lu, pivots, middle, end)


def factors_in_scratch(plan: Plan, table: Table, a: View, like: View) -> tuple[View, View]:
    """The factors and pivots of at most one chunk, in the dtype of `like`."""
    lu = scratch_for(plan, "factor", a, a.rows, a.rows, like.dtype)
    pivots = scratch_for(plan, "pivots", a, a.rows, 1, INDEX)
    lu_factor(plan, table, lu, pivots, a)
    return lu, pivots


def determinant(plan: Plan, table: Table, values: View, logarithms: View | None, a: View) -> None:
    """The sign and log |det A|, or without `logarithms` det A."""
    table = table.for_batch(a.count)
    small = table.find("getrf", values.dtype, n=a.rows) if a.rows else None
    for source, value, logarithm in chunks(plan, values.dtype, [a], [values, logarithms]):
        if small:
            with plan.phase("factor"):
                kernels.getrf_det(plan.main, small, value, logarithm, source)
        else:
            factors = factors_in_scratch(plan, table, source, value)
            kernels.determinant(plan.main, value, logarithm, *factors)


def lu_solve(
    plan: Plan, table: Table, x: View, lu: View, pivots: View, b: View | None, trans: str = "N"
) -> None:
    """Solve op(A) X = B, where P A = L U. A `b` of None is the identity."""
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
        kernels.trace_rows(plan.main, sources, distinct(pivots), undo)
        kernels.gather_rows(plan.main, x, b, sources.broadcast(x.shape[:-2]))
