"""Inverses that skip the zeros of a triangle: n^3/6 multiply-adds for each half of the work."""

from cholsolve.algorithms.cholesky import cholesky
from cholsolve.algorithms.chunks import chunks, scratch_like
from cholsolve.algorithms.gemm import product
from cholsolve.launches.arguments import ceil_div
from cholsolve.launches.support import identity, mirror
from cholsolve.launches.trsm import trsm
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table

# X^H X goes in this many bands of rows, each of which skips the zeros above it. More would waste
# less (3 / _BANDS of the work), but leave each launch too few tiles.
_BANDS = 16


def inv_lower(plan: Plan, table: Table, x: View, l: View, *, unit_diagonal: bool = False) -> None:
    """X = L^-1."""
    config = table.choose("trsm", x.dtype, n=x.rows, columns=x.cols, batch=x.count, gathered=0)
    for lower, target in chunks(plan, x.dtype, [l], [x]):
        with plan.phase("invert"):
            identity(plan.main, target)
            trsm(plan.main, config, target, lower, target, unit_diagonal, triangular=True)


def cho_inverse(plan: Plan, table: Table, inverse: View, l: View) -> None:
    """(L L^H)^-1 = X^H X, with X = L^-1. `l` may be `inverse`."""
    table, n = table.for_batch(inverse.count), inverse.rows
    tile = table.choose("trsm", inverse.dtype, n=n, columns=n, batch=inverse.count, gathered=0).rows
    height = tile * ceil_div(n or 1, _BANDS * tile)
    for lower, target in chunks(plan, inverse.dtype, [l], [inverse]):
        x = scratch_like(plan, "inverse factor", target, target.dtype)
        # X^H X inverts L L^H well only if X L - I is small, so solve that and not L X = I.
        back = slice(None, None, -1)
        inv_lower(plan, table, x.T[back, back], lower.T[back, back])
        for top in range(0, n, height):
            band, onward, leading = slice(top, top + height), slice(top, None), slice(top + height)
            one = target.dtype.type(1)
            product(
                plan, table, target[band, leading], x[onward, band].H, x[onward, leading], one, None
            )
        mirror(plan.main, target)


def inv(plan: Plan, table: Table, inverse: View, a: View, info: View | None) -> None:
    """A^-1, from the lower triangle of positive definite A."""
    cholesky(plan, table, inverse, a, info)
    cho_inverse(plan, table, inverse, inverse)
