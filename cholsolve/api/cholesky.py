"""The Cholesky factorization, and the functions of its factor."""

from cholsolve.algorithms import cholesky as algorithm
from cholsolve.api.results import CholeskyResult
from cholsolve.api.types import A, Operand
from cholsolve.dispatch import Call, Signature
from cholsolve.dispatch.failures import NOT_POSITIVE, not_positive
from cholsolve.dispatch.operation import operation


@operation(Signature("a(n,n) -> factor(n,n)", failure=NOT_POSITIVE, in_place="a"))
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
    return Call(a, out=out).plan(algorithm.cholesky, upper=upper, check=check)


@operation(Signature("a(n,n) -> factor(n,n), info():int32", CholeskyResult, in_place="a"))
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
    return Call(a, out=out).plan(algorithm.cholesky, upper=upper)


@operation(Signature("factor(n,n), b(n,k?) -> x(n,k?)", in_place="b"))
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
    return Call(factor, b, out=out).plan(algorithm.cho_solve, upper=upper)


@operation(Signature("factor(n,n) -> inverse(n,n)"))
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
    return Call(factor).plan(algorithm.cho_inverse, upper=upper)


@operation(Signature("factor(n,n) -> logdet():real"))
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
    call = Call(factor)
    return call.plan(algorithm.logdet, dtype=call.dtype)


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
    return Call(factor, v).plan(algorithm.cho_update, upper=upper, downdate=downdate, check=check)
