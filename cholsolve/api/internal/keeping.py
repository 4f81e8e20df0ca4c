"""Operations that also return what their backward pass needs."""

from typing import Any

from cholsolve.algorithms import solve
from cholsolve.api import matrix_functions
from cholsolve.api.lstsq import PINV, prepare_pinv
from cholsolve.api.svd import NO_SVD
from cholsolve.dispatch import Array, Call, Signature
from cholsolve.dispatch.failures import NOT_POSITIVE, SINGULAR
from cholsolve.dispatch.operation import operation

_SOLVE = "a(n,n), b(n,k?) -> x(n,k?), "


@operation(Signature(_SOLVE + "factor(n,n)", failure=NOT_POSITIVE, factors=1))
def solve_by_cholesky(a: Array, b: Array, *, upper: bool, check: bool) -> Any:
    return Call(a, b).plan(solve.by_cholesky, upper=upper, check=check)


@operation(Signature(_SOLVE + "lu(n,n), piv(n):pivots", failure=SINGULAR, factors=2))
def solve_by_lu(a: Array, b: Array, *, check: bool) -> Any:
    return Call(a, b).plan(solve.by_lu, check=check)


_WITH_EIGENPAIRS = {
    function: Signature("a(n,n) -> f(n,n), w(n):real, v(n,n)", failure=failure)
    for function, failure in matrix_functions.FAILURES.items()
}


@operation(lambda function, **_: _WITH_EIGENPAIRS[function or "exp"])
def function_and_eigenpairs(a: Array, *, function: str, p: float, UPLO: str, check: bool) -> Any:
    return matrix_functions.prepare(Call(a), function, p, UPLO, check)


_WITH_WEIGHTS = {
    hermitian: Signature(f"{text}, weights(n):real", failure=NO_SVD, factors=1)
    for hermitian, text in PINV.items()
}


@operation(lambda hermitian, **_: _WITH_WEIGHTS[bool(hermitian)])
def pinv_with_weights(a: Array, *, hermitian: bool, check: bool) -> Any:
    """With the default cut-off. Its solutions have the least |diag(weights) Z|."""
    return prepare_pinv(Call(a), None, hermitian, check)
