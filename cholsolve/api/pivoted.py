"""Cholesky with diagonal pivoting, for semidefinite matrices and low-rank approximations."""

import numbers
import operator

from cholsolve.algorithms import pivoted as algorithm
from cholsolve.api.results import PivotedResult
from cholsolve.api.types import A, Operand
from cholsolve.dispatch import Call, Failure, Signature, cut_offs
from cholsolve.dispatch.operation import operation
from cholsolve.errors import NotPositiveDefiniteError

_INDEFINITE = Failure(
    NotPositiveDefiniteError,
    "is not positive semidefinite: pivot {pivot} was sought on a diagonal with a negative, NaN or "
    "infinite entry",
)
_SIGNATURES = {
    upper: Signature(
        f"a(n,n) -> factor({axes}), piv(n):int32, rank():int32", PivotedResult, failure=_INDEFINITE
    )
    for upper, axes in ((False, "n,r"), (True, "r,n"))
}


def _signature(upper: bool, max_rank: int | None, **_: object) -> Signature:
    if max_rank is None:
        return _SIGNATURES[upper]
    try:
        most = operator.index(max_rank)  # torch.compile's symbolic integers are not Integral.
    except TypeError:
        most = -1
    if most < 0:
        raise ValueError(f"max_rank must be a whole number from 0 up, or None, not {max_rank!r}")
    return _SIGNATURES[upper].with_most_columns(most)


@operation(_signature)
def cholesky_pivoted(
    a: Operand[A],
    *,
    upper: bool = False,
    max_rank: int | None = None,
    tol: float | None = None,
    check: bool = True,
) -> PivotedResult[A]:
    """Approximate positive semidefinite matrices: A ~ F F^H, taking the largest pivot first.

    To rank r it costs O(n r^2), and reads only the diagonal and r columns. So success does not
    prove that A is semidefinite.

    Args:
        a: Hermitian, of shape (..., n, n). Only one triangle is read.
        upper: Read the upper triangle and return F^H, in place of the lower one and F.
        max_rank: The most columns that F may have. F has r = min(max_rank, n), or by default n.
        tol: A matrix stops when no remaining diagonal entry is above this, and its later columns
            are zero. By default it is n eps times the largest diagonal entry of A.
        check: Synchronize, and raise if a matrix fails. If False, its factor is NaN, and its `piv`
            and `rank` are -1.

    Returns:
        (factor, piv, rank), of shapes (..., n, r), (..., n) and (...). F's rows are in A's order,
        and F[piv] is lower trapezoidal. `piv` is a 0-based int32 permutation, as LAPACK's pstrf
        chooses it, and `rank` the number of columns that were computed.

    Raises:
        NotPositiveDefiniteError: With `check`, if NaN or Inf is read, or a remaining diagonal entry
            is below -sqrt(eps) times the largest of A. `info` has the 1-based step.

    Examples:
        >>> factor, piv, rank = cholsolve.cholesky_pivoted([[1, 3], [3, 9]])
        >>> factor
        array([[1., 0.],
               [3., 0.]])
        >>> piv, int(rank)
        (array([1, 0], dtype=int32), 1)
    """
    tol = cut_offs.plain(tol)
    if tol is not None and not (isinstance(tol, numbers.Real) and float(tol) >= 0):
        raise ValueError(f"tol must be a number from 0 up, or None, not {tol!r}")
    scalars = {"tol": -1 if tol is None else tol}
    return Call(a).plan(algorithm.cholesky_pivoted, upper=upper, check=check, scalars=scalars)
