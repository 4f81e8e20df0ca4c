"""Cholesky with diagonal pivoting, from the lower triangle."""

from cholsolve.algorithms.chunks import chunks
from cholsolve.launches.pivoted import pstrf
from cholsolve.runtime import Plan, Scalar, View
from cholsolve.tuning.pivoted import SharedFrom
from cholsolve.tuning.table import Table

_SLAB = 64  # The fewest rows of a block that shares a matrix.


def cholesky_pivoted(
    plan: Plan,
    table: Table,
    factor: View,
    piv: View,
    rank: View,
    a: View,
    info: View | None,
    tol: Scalar,
    upper: bool,
) -> None:
    """A = F F^H, to at most as many columns as F has. `piv`, `rank` and `info` are dense."""
    # The transpose of A is its conjugate, whose factor is the transpose of F^H.
    a, f = (a.T, factor.T) if upper else (a, factor)
    peers = 1
    if a.rows >= table.choose_as(SharedFrom, f.dtype).at and a.count:
        peers = max(1, min(plan.resident_limit // a.count, a.rows // _SLAB))
    for source, target, order, found, status in chunks(plan, f.dtype, [a], [f, piv, rank, info]):
        with plan.phase("pivoted cholesky"):
            pstrf(plan.main, target, order, found, source, status, tol, peers)
