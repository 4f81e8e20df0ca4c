"""Linear systems, by LU or by Cholesky."""

from cholsolve.algorithms.cholesky import cho_inverse, cho_solve, cholesky
from cholsolve.algorithms.chunks import CHUNK, chunks, distinct, scratch_like
from cholsolve.algorithms.lu import lu_factor, lu_solve, one_block, room_for_factors
from cholsolve.algorithms.trsm import find_zero_pivots
from cholsolve.launches.lu import lu_block
from cholsolve.launches.solve import gesv, posv
from cholsolve.launches.util import find_pivot
from cholsolve.runtime import Plan, View
from cholsolve.tuning.lu import BLOCK_COLUMNS, GesvWarp
from cholsolve.tuning.table import Table


def solve(
    plan: Plan,
    table: Table,
    x: View,
    a: View,
    b: View | None,
    info: View | None,
    positive: bool,
    upper: bool = False,
) -> None:
    """Solve A X = B, from one triangle of A if `positive`. If not, `b` may be None for I."""
    a = a.H if upper and positive else a  # The upper triangle of A is the lower one of A^H.
    operation, launch, in_steps = ("posv", posv, by_cholesky) if positive else ("gesv", gesv, by_lu)
    fused = table.find(operation, x.dtype, n=x.rows, columns=x.cols) if x.rows and x.cols else None
    if isinstance(fused, GesvWarp) and 0 < fused.repeats < x.count - distinct(a).count:
        fused = None
    table = table.for_batch(x.count)
    # The steps take one chunk of distinct matrices, so one that is broadcast is factored once.
    if fused is None and distinct(a).count <= CHUNK:
        in_steps(plan, table, x, a, b, info)
        return
    for matrix, source, target, status in chunks(plan, x.dtype, [a, b], [x, info]):
        if fused is None:
            in_steps(plan, table, target, matrix, source, status)
        else:
            with plan.phase("factor and solve"):
                launch(plan.main, fused, target, matrix, source, status)


def inv(
    plan: Plan, table: Table, inverse: View, a: View, info: View | None, positive: bool, upper: bool
) -> None:
    if positive:
        cholesky(plan, table, inverse, a, info, upper)
        cho_inverse(plan, table, inverse, inverse, upper)
    else:
        solve(plan, table, inverse, a, None, info, positive=False)


def by_cholesky(
    plan: Plan,
    table: Table,
    x: View,
    a: View,
    b: View | None,
    info: View | None,
    factor: View | None = None,
    upper: bool = False,
) -> None:
    """The factor is scratch, unless it is wanted."""
    assert b is not None
    factor = factor or scratch_like(plan, "factor", distinct(a), x.dtype).broadcast(x.shape[:-2])
    cholesky(plan, table, distinct(factor), distinct(a, factor), None, upper)
    if info is not None:
        for lower, status in chunks(plan, factor.dtype, [factor], [info]):
            find_pivot(plan.main, status, lower, nan=True)
    cho_solve(plan, table, x, factor, b, upper)


def by_lu(
    plan: Plan,
    table: Table,
    x: View,
    a: View,
    b: View | None,
    info: View | None,
    lu: View | None = None,
    piv: View | None = None,
) -> None:
    """The factors are scratch, unless they are wanted."""
    if not (lu and piv):
        room = room_for_factors(plan, table, distinct(a), x.dtype)
        lu, piv = (view.broadcast(x.shape[:-2]) for view in room)
    n, shared = x.rows, distinct(lu).count < x.count
    block = one_block(table.for_batch(x.count), x.dtype, n)
    if block and not shared and 0 < x.cols <= BLOCK_COLUMNS:
        for matrix, source, *results, status in chunks(plan, x.dtype, [a, b], [lu, piv, x, info]):
            factors, swaps, target = results
            with plan.phase("factor and solve"):
                lu_block(plan.main, block, factors, swaps, matrix, status, source, target)
        return
    lu_factor(
        plan, table, distinct(lu), distinct(piv, lu), distinct(a, lu), None if shared else info
    )
    if shared and info is not None:
        find_zero_pivots(plan, info, lu[:n, :n], x)
    lu_solve(plan, table, x, lu[:n, :n], piv, b)
