"""Operations in the form that PyTorch's own operators need."""

from typing import Any

from cholsolve.algorithms import lu as algorithm
from cholsolve.algorithms import solve
from cholsolve.algorithms.cholesky import cholesky
from cholsolve.algorithms.chunks import chunks
from cholsolve.algorithms.singular import lstsq
from cholsolve.dispatch import Array, Call, Signature
from cholsolve.dispatch.operation import operation
from cholsolve.launches.cholesky import mend_failed
from cholsolve.runtime import Plan, View
from cholsolve.tuning.table import Table


@operation(Signature("a(n,n) -> factor(n,n), info():int32"))
def cholesky_mended(a: Array, *, upper: bool, out: Array | None = None) -> Any:
    """A backward pass solves with a failed factor too, where NaN would spoil a zero cotangent."""
    return Call(a, out=out).plan(_plan_mended, upper=upper)


def _plan_mended(plan: Plan, table: Table, a: View, factor: View, info: View, upper: bool) -> None:
    cholesky(plan, table, factor, a, info, upper)
    a, factor = (a.T, factor.T) if upper else (a, factor)
    for source, target, status in chunks(plan, factor.dtype, [a], [factor, info]):
        mend_failed(plan.main, target, source, status)


@operation(Signature("a(n,n) -> lu(n,n), piv(n):pivots, info():int32"))
def lu_factor_ex(a: Array) -> Any:
    return Call(a).plan(algorithm.lu_factor)


@operation(Signature("a(n,n) -> lu(n,n), piv(n):int32, info():int32"))
def lu_factor_from_1(a: Array, *, out: Array | None = None) -> Any:
    """The kernels count these pivots from 1, which saves a launch to add that."""
    return Call(a, out=out).plan(algorithm.lu_factor, origin=1)


@operation(Signature("lu(n,n), piv(n):int32, b(n,k) -> x(n,k)"))
def lu_solve_from_1(
    lu: Array, piv: Array, b: Array, *, trans: str, out: Array | None = None
) -> Any:
    return Call(lu, piv, b, out=out).plan(algorithm.lu_solve, trans=trans, origin=1)


@operation(Signature("a(n,n) -> inverse(n,n), info():int32"))
def inv_ex(a: Array, *, out: Array | None = None) -> Any:
    return Call(a, out=out).plan(solve.inv, positive=False, upper=False)


@operation(Signature("adjoint(n,m), b(m,k) -> x(n,k), rank():int32"))
def wide_gels(adjoint: Array, b: Array) -> Any:
    """The solution of least norm for full row rank, by a QR of A^H, as in LAPACK."""
    return Call(adjoint, b).plan(lstsq.solve_wide)
