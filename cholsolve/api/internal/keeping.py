"""Operations that also return what their backward pass needs."""

from typing import Any

from cholsolve.algorithms import cholesky, lu
from cholsolve.algorithms.chunks import chunks
from cholsolve.algorithms.trsm import find_zero_pivots
from cholsolve.api import matrix_functions
from cholsolve.api.lstsq import PINV, pinv_route
from cholsolve.api.svd import NO_SVD
from cholsolve.dispatch.call import Call
from cholsolve.dispatch.failures import NOT_POSITIVE, SINGULAR
from cholsolve.dispatch.operation import operation
from cholsolve.dispatch.signature import Array, Shape, Signature
from cholsolve.launches.util import find_pivot
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table

_SOLVE = "a(n,n), b(n,k?) -> x(n,k?), "


@operation(Signature(_SOLVE + "factor(n,n)", failure=NOT_POSITIVE, factors=1))
def solve_by_cholesky(a: Array, b: Array, *, upper: bool, check: bool) -> Any:
    call = Call(a, b)
    return call.plan(_plan_by_cholesky, own=call.shape[:-2], upper=upper, check=check)


def _plan_by_cholesky(
    plan: Plan,
    table: Table,
    a: View,
    b: View,
    x: View,
    factor: View,
    info: View | None,
    own: Shape,
    upper: bool,
) -> None:
    cholesky.cholesky(plan, table, factor.unbroadcast(own), a.unbroadcast(own), None, upper)
    if info is not None:
        for source, status in chunks(plan, factor.dtype, [factor], [info]):
            find_pivot(plan.main, status, source, nan=True)
    cholesky.cho_solve(plan, table, x, factor, b, upper)


@operation(Signature(_SOLVE + "factors(n,n), piv(n):pivots", failure=SINGULAR, factors=2))
def solve_by_lu(a: Array, b: Array, *, check: bool) -> Any:
    call = Call(a, b)
    return call.plan(_plan_by_lu, own=call.shape[:-2], check=check)


def _plan_by_lu(
    plan: Plan,
    table: Table,
    a: View,
    b: View,
    x: View,
    factors: View,
    piv: View,
    info: View | None,
    own: Shape,
) -> None:
    lu.lu_factor(plan, table, *(view.unbroadcast(own) for view in (factors, piv, a)))
    if info is not None:
        find_zero_pivots(plan, info, factors, x)
    lu.lu_solve(plan, table, x, factors, piv, b)


_WITH_EIGENPAIRS = {
    function: Signature("a(n,n) -> f(n,n), w(n):real, v(n,n)", failure=failure)
    for function, failure in matrix_functions.FAILURES.items()
}


@operation(lambda function, **_: _WITH_EIGENPAIRS[function or "exp"])
def function_and_eigenpairs(a: Array, *, function: str, p: float, UPLO: str, check: bool) -> Any:
    return matrix_functions.route(Call(a), function, p, UPLO, check)


_WITH_WEIGHTS = {
    hermitian: Signature(f"{text}, weights(n):real", failure=NO_SVD, factors=1)
    for hermitian, text in PINV.items()
}


@operation(lambda hermitian, **_: _WITH_WEIGHTS[bool(hermitian)])
def pinv_with_weights(a: Array, *, hermitian: bool, check: bool) -> Any:
    """With the default cut-off. Its solutions have the least |diag(weights) Z|."""
    return pinv_route(Call(a), None, hermitian, check)
