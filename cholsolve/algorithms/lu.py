"""LU with partial pivoting, and the determinant. Pivots are columns of integers."""

from cholsolve.algorithms.chunks import chunks, scratch_for
from cholsolve.algorithms.gemm import subtract_product
from cholsolve.algorithms.panels import halve, panel_config
from cholsolve.algorithms.triangular import solve_triangular
from cholsolve.launches import lu as kernels
from cholsolve.launches.arguments import INDEX
from cholsolve.launches.support import copy
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


def lu_factor(plan: Plan, table: Table, lu: View, pivots: View, a: View) -> None:
    """P A = L U. `lu` and `pivots` are dense."""
    table, n = table.for_batch(a.count), a.rows
    small = table.find("getrf", lu.dtype, n=n)
    block = table.choose("lu", lu.dtype, longest=n, elements=kernels.lu_elements(n, n))
    for source, target, swaps in chunks(plan, lu.dtype, [a], [lu, pivots]) if n else ():
        with plan.phase("factor"):
            if small:
                kernels.getrf(plan.main, small, source, lu=target, pivots=swaps)
            elif block.kernel == "lu_block":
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
                kernels.getrf(plan.main, small, source, values=value, logarithms=logarithm)
        else:
            factors = factors_in_scratch(plan, table, source, value)
            kernels.determinant(plan.main, value, logarithm, *factors)
