"""Cholesky with diagonal pivoting, from the lower triangle."""

from cholsolve.algorithms.chunks import chunks
from cholsolve.launches.pivoted import pstrf
from cholsolve.runtime.plan import Plan, Scalar
from cholsolve.runtime.view import View

# Blocks agree on each pivot through global memory, which pays only if it saves several passes over
# a block's 32 rows at a time.
_SHARED_FROM_ORDER, _SLAB = 256, 64


def cholesky_pivoted(
    plan: Plan, f: View, piv: View, rank: View, a: View, info: View | None, tol: Scalar
) -> None:
    """A = F F^H, to at most as many columns as F has. `piv`, `rank` and `info` are dense."""
    peers = 1
    if a.rows >= _SHARED_FROM_ORDER and a.count:
        peers = max(1, min(plan.resident_limit // a.count, a.rows // _SLAB))
    for source, factor, order, found, status in chunks(plan, f.dtype, [a], [f, piv, rank, info]):
        with plan.phase("pivoted cholesky"):
            pstrf(plan.main, factor, order, found, source, status, tol, peers)
