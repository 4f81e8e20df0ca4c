"""The Cholesky factorization, and the functions of its factor."""

from cholsolve.algorithms import cholesky as algorithm
from cholsolve.api.results import CholeskyResult
from cholsolve.api.types import A, Operand
from cholsolve.dispatch.call import Call
from cholsolve.dispatch.failures import NOT_POSITIVE, not_positive
from cholsolve.dispatch.operation import operation
from cholsolve.dispatch.signature import DType, Signature
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table

_CHOLESKY = Signature("a(n,n) -> factor(n,n)", failure=NOT_POSITIVE, in_place="a")


@operation(_CHOLESKY)
def cholesky(a: Operand[A], *, upper: bool = False, out: A | None = None, check: bool = True) -> A:
    """Factor Hermitian positive definite matrices: A = L L^H, or A = U^H U.

    Args:
        a: Shape (..., n, n). Only one triangle is read.
        upper: Read the upper triangle and return U, in place of the lower one and L.
        out: Receives the factor. It may be `a`, which a failure then destroys.
        check: Synchronize, and raise if a matrix fails. If False, the diagonal of a failed factor
            is NaN from its bad pivot on.

    Returns:
        The factor, of shape (..., n, n), with zeros in the other triangle.

    Raises:
        NotPositiveDefiniteError: With `check`, if a pivot is not finite and positive.

    Note:
        The other triangle may hold anything, and the diagonal's imaginary part is ignored. A NaN or
        Inf that is read at (i, j) makes pivot max(i, j) + 1 fail, unless an earlier one has.

    Examples:
        >>> cholsolve.cholesky([[4, 2], [2, 10]])
        array([[2., 0.],
               [1., 3.]])
    """
    return Call(_CHOLESKY, a, out=out).plan(plan_factor, upper=upper, check=check)


CHOLESKY_EX = Signature("a(n,n) -> factor(n,n), info():int32", CholeskyResult, in_place="a")


@operation(CHOLESKY_EX)
def cholesky_ex(a: Operand[A], *, upper: bool = False, out: A | None = None) -> CholeskyResult[A]:
    """Factor A = L L^H or U^H U, with a status for each matrix. Never synchronizes.

    Args:
        a: Hermitian, of shape (..., n, n). Only one triangle is read.
        upper: Read the upper triangle and return U, in place of the lower one and L.
        out: Receives the factor. It may be `a`, which a failure then destroys.

    Returns:
        (factor, info), of shapes (..., n, n) and (...). The int32 `info` is 0, or for a matrix that
        failed the 1-based index of its first pivot that is not finite and positive. The diagonal of
        its factor is NaN from there on.

    Examples:
        >>> cholsolve.cholesky_ex([[[4, 2], [2, 10]], [[1, 3], [3, 9]]]).info
        array([0, 2], dtype=int32)
    """
    return Call(CHOLESKY_EX, a, out=out).plan(plan_factor, upper=upper)


def plan_factor(
    plan: Plan, table: Table, a: View, factor: View, info: View | None, upper: bool
) -> None:
    if upper:  # A^T = U^T (U^T)^H
        a, factor = a.T, factor.T
    algorithm.cholesky(plan, table, factor, a, info)


_CHO_SOLVE = Signature("factor(n,n), b(n,k?) -> x(n,k?)", in_place="b")


@operation(_CHO_SOLVE)
def cho_solve(factor: Operand[A], b: Operand[A], *, upper: bool = False, out: A | None = None) -> A:
    """Solve A X = B, given the factor of A = L L^H or U^H U. Never synchronizes.

    Args:
        factor: Shape (..., n, n), as from `cholesky`, and not SciPy's pair. Only one triangle is
            read.
        b: Shape (..., n, k), or one vector (n,). Its batch axes broadcast with those of `factor`.
        upper: The factor is U, and not L.
        out: Receives X. It may be `b`.

    Returns:
        X, of shape (..., n, k) or (..., n). A factor that failed, with NaN or a zero on its
        diagonal, gives NaN.

    Examples:
        >>> factor = cholsolve.cholesky([[4, 2], [2, 10]])
        >>> cholsolve.cho_solve(factor, [6, 12])
        array([1., 1.])
    """
    return Call(_CHO_SOLVE, factor, b, out=out).plan(_plan_solve, upper=upper)


def _plan_solve(plan: Plan, table: Table, factor: View, b: View, x: View, upper: bool) -> None:
    algorithm.cho_solve(plan, table, x, factor.H if upper else factor, b)


_CHO_INVERSE = Signature("factor(n,n) -> inverse(n,n)")


@operation(_CHO_INVERSE)
def cho_inverse(factor: Operand[A], *, upper: bool = False) -> A:
    """Compute A^-1, given the factor of A = L L^H or U^H U. Never synchronizes.

    Args:
        factor: Shape (..., n, n), as from `cholesky`. Only one triangle is read.
        upper: The factor is U, and not L.

    Returns:
        The whole inverse, exactly Hermitian, of shape (..., n, n). A factor that failed gives NaN.

    Examples:
        >>> 36 * cholsolve.cho_inverse([[2, 0], [1, 3]])
        array([[10., -2.],
               [-2.,  4.]])
    """
    return Call(_CHO_INVERSE, factor).plan(_plan_inverse, upper=upper)


def _plan_inverse(plan: Plan, table: Table, factor: View, inverse: View, upper: bool) -> None:
    if upper:  # The inverse of the transpose is the transpose of the inverse.
        factor, inverse = factor.T, inverse.T
    algorithm.cho_inverse(plan, table, inverse, factor)


_CHO_LOGDET = Signature("factor(n,n) -> logdet():real")


@operation(_CHO_LOGDET)
def cho_logdet(factor: Operand[A]) -> A:
    """Compute log det A = 2 sum(log |L[i, i]|), given a Cholesky factor of A. Never synchronizes.

    Args:
        factor: L or U, of shape (..., n, n). Only the diagonal is read.

    Returns:
        A real array of shape (...). A factor that failed gives NaN.

    Examples:
        >>> print(np.exp(cholsolve.cho_logdet([[2, 0], [1, 3]])).round(3))
        36.0
    """
    call = Call(_CHO_LOGDET, factor)
    return call.plan(_plan_logdet, dtype=call.dtype)


def _plan_logdet(plan: Plan, table: Table, factor: View, logdet: View, dtype: DType) -> None:
    algorithm.logdet(plan, logdet, factor, dtype)


_UPDATES = {
    downdate: Signature("factor(n,n), v(n,k?) -> new(n,n)", failure=not_positive(when))
    for downdate, when in ((False, " after the update"), (True, " after the downdate"))
}


@operation(lambda downdate, **_: _UPDATES[downdate])
def cho_update(
    factor: Operand[A],
    v: Operand[A],
    *,
    upper: bool = False,
    downdate: bool = False,
    check: bool = True,
) -> A:
    """Compute the Cholesky factor of A + V V^H or A - V V^H from that of A, in O(k n^2).

    Args:
        factor: Shape (..., n, n). Its diagonal is taken as real. It is never changed.
        v: Shape (..., n, k), or one vector (n,). Its batch axes broadcast with those of `factor`.
        upper: Both factors are U, and not L.
        downdate: Subtract V V^H.
        check: Synchronize, and raise if a matrix fails. If False, a failed factor holds NaN.

    Returns:
        The new factor, of shape (..., n, n).

    Raises:
        NotPositiveDefiniteError: With `check`, if the new matrix is not positive definite.

    Note:
        The old diagonal may hold zeros if the update fills them. With k = 0 the result is a copy.

    Examples:
        >>> cholsolve.cho_update([[2, 0], [1, 3]], [0, 4])
        array([[2., 0.],
               [1., 5.]])
    """
    call = Call(_UPDATES[downdate], factor, v)
    return call.plan(_plan_update, upper=upper, downdate=downdate, check=check)


def _plan_update(
    plan: Plan,
    table: Table,
    factor: View,
    v: View,
    new: View,
    info: View | None,
    upper: bool,
    downdate: bool,
) -> None:
    if upper:  # U^T is the lower factor of conj(A).
        factor, new, v = factor.T, new.T, v.conj()
    algorithm.cho_update(plan, new, factor, v, info, downdate)
