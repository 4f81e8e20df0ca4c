"""Cholesky with diagonal pivoting, for semidefinite matrices and low-rank approximations."""

import functools
import numbers
import operator
from typing import NamedTuple

import numpy as np

from cholsolve.algorithms import pivoted as algorithm
from cholsolve.dispatch import cut_offs
from cholsolve.dispatch.call import Call
from cholsolve.dispatch.failures import Failure
from cholsolve.dispatch.operation import operation
from cholsolve.dispatch.signature import Array, Signature
from cholsolve.errors import NotPositiveDefiniteError
from cholsolve.runtime.plan import Plan, Scalar
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table

_INDEFINITE = Failure(
    NotPositiveDefiniteError,
    "is not positive semidefinite: pivot {pivot} was sought on a diagonal with a negative, NaN or "
    "infinite entry",
)


class PivotedResult(NamedTuple):
    factor: Array
    piv: Array
    rank: Array


_SIGNATURES = {
    upper: Signature(
        f"a(n,n) -> factor({axes}), piv(n):int32, rank():int32", PivotedResult, failure=_INDEFINITE
    )
    for upper, axes in ((False, "n,r"), (True, "r,n"))
}


def _most_columns(max_rank: int | None) -> int | None:
    if max_rank is None:
        return None
    try:
        most = operator.index(max_rank)  # torch.compile's symbolic integers are not Integral.
    except TypeError:
        most = -1
    if most < 0:
        raise ValueError(f"max_rank must be a whole number from 0 up, or None, not {max_rank!r}")
    return most


def _signature(upper: bool, max_rank: int | None, **_: object) -> Signature:
    signature, most = _SIGNATURES[bool(upper)], _most_columns(max_rank)
    return signature if most is None else signature.with_most_columns(most)


# Checked shapes are remembered by the signature's identity. torch.compile cannot trace a cache.
_same_signature = functools.lru_cache(maxsize=256)(_signature)


@operation(_signature)
def cholesky_pivoted(
    a: Array,
    *,
    upper: bool = False,
    max_rank: int | None = None,
    tol: float | None = None,
    check: bool = True,
) -> PivotedResult:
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
            is below -sqrt(eps) times the largest of A.

    Example:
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
    call = Call(_same_signature(upper, _most_columns(max_rank)), a)
    scalars = [np.float64(-1 if tol is None else tol)]
    work = call.work(call.sizes["r"])
    result: PivotedResult = call.run(_plan, upper, work=work, check=check, scalars=scalars)
    return result


def _plan(
    plan: Plan,
    table: Table,
    a: View,
    f: View,
    piv: View,
    rank: View,
    info: View | None,
    tol: Scalar,
    upper: bool,
) -> None:
    # The transpose of A is its conjugate, whose factor is the transpose of F^H.
    algorithm.cholesky_pivoted(plan, f.T if upper else f, piv, rank, a.T if upper else a, info, tol)
