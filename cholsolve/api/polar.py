"""The polar decomposition."""

from cholsolve.algorithms.singular import polar as algorithm
from cholsolve.api.results import PolarResult
from cholsolve.api.svd import NO_SVD, plan_with_svd
from cholsolve.api.types import A, Operand
from cholsolve.dispatch import Call, Signature, choose
from cholsolve.dispatch.operation import operation

_SIDES = {
    "right": Signature("a(m,n) -> u(m,n), p(n,n)", PolarResult, failure=NO_SVD),
    "left": Signature("a(m,n) -> u(m,n), p(m,m)", PolarResult, failure=NO_SVD),
}


@operation(lambda side, **_: choose("side", side, _SIDES))
def polar(a: Operand[A], side: str = "right", *, check: bool = True) -> PolarResult[A]:
    """Decompose A = U P, where U is the nearest matrix to A with orthonormal columns or rows.

    Where `eigh` of order min(m, n) is handed to cuSOLVER, the call synchronizes.

    Args:
        a: Shape (..., m, n), of any rank.
        side: "right" gives A = U P, and "left" gives A = P U.
        check: Synchronize, and raise if a matrix fails. If False, its results are NaN.

    Returns:
        (u, p). `u` has A's shape, with orthonormal columns if m >= n, and otherwise orthonormal
        rows. `p` is exactly Hermitian, and positive semidefinite but for rounding. Its shape is
        (..., n, n), or on the left (..., m, m).

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or does not converge.

    Note:
        U is unique only at full rank. It may be a reflection, so take a rotation from `svd`.

    Examples:
        >>> u, p = cholsolve.polar([[0, 2], [3, 0]])
        >>> u
        array([[0., 1.],
               [1., 0.]])
        >>> p
        array([[3., 0.],
               [0., 2.]])
    """
    call = Call(a)
    check = check and 0 not in call.shape[-2:]
    return plan_with_svd(call, algorithm.polar, left=side == "left", check=check)
