"""Triangular solves and inverses."""

from cholsolve.algorithms import trsm as algorithm
from cholsolve.api.types import A, Operand
from cholsolve.dispatch import Call, Options, Signature, transposes
from cholsolve.dispatch.failures import SINGULAR
from cholsolve.dispatch.operation import operation


def _by_unit_diagonal(text: str, in_place: str | None = None) -> dict[bool, Signature]:
    """With a unit diagonal nothing can fail."""
    failures = {False: SINGULAR, True: None}
    return {unit: Signature(text, failure=f, in_place=in_place) for unit, f in failures.items()}


_LEFT = _by_unit_diagonal("a(n,n), b(n,k?) -> x(n,k?)", "b")
_RIGHT = _by_unit_diagonal("a(n,n), b(k?,n) -> x(k?,n)", "b")


def _solve_signature(trans: str, unit_diagonal: bool, left: bool, **_: object) -> Signature:
    transposes("trans", trans)
    return (_LEFT if left else _RIGHT)[unit_diagonal]


@operation(_solve_signature)
def solve_triangular(
    a: Operand[A],
    b: Operand[A],
    *,
    upper: bool,
    trans: str = "N",
    unit_diagonal: bool = False,
    left: bool = True,
    out: A | None = None,
    check: bool = True,
) -> A:
    """Solve op(A) X = B or X op(A) = B, for triangular A.

    Args:
        a: Shape (..., n, n). Only one triangle is read.
        b: Shape (..., n, k), or (..., k, n) if not `left`, or one vector (n,). Its batch axes
            broadcast with those of `a`.
        upper: A is upper triangular, and not lower. It has no default, because SciPy assumes the
            upper triangle and `cholesky` returns the lower.
        trans: op(A) is A for "N", its transpose for "T" and its conjugate transpose for "C".
        unit_diagonal: Take the diagonal of A as ones, and do not read it.
        left: A stands on the left of X, and not on its right.
        out: Receives X. It may be `b`.
        check: Synchronize, and raise if a matrix fails. If False, a failed solution holds NaN.

    Returns:
        X, of shape (..., n, k), (..., k, n) or (..., n).

    Raises:
        LinAlgError: With `check`, if a diagonal has a zero.

    Examples:
        >>> cholsolve.solve_triangular([[2, 0], [1, 3]], [2, 4], upper=False)
        array([1., 1.])
    """
    call = Call(a, b, out=out)
    rows = not left and "k?" in call.sizes  # A vector reaches the plan as a column already.
    how: Options = {"upper": upper, "trans": trans, "unit": unit_diagonal, "left": left}
    return call.plan(algorithm.solve_on_either_side, rows=rows, check=check, **how)


_INVERSES = _by_unit_diagonal("a(n,n) -> inverse(n,n)")


@operation(lambda unit_diagonal, **_: _INVERSES[unit_diagonal])
def inv_triangular(
    a: Operand[A], *, upper: bool, unit_diagonal: bool = False, check: bool = True
) -> A:
    """Compute A^-1, for triangular A.

    Args:
        a: Shape (..., n, n). Only one triangle is read.
        upper: A is upper triangular, and not lower. It has no default.
        unit_diagonal: Take the diagonal of A as ones, and do not read it.
        check: Synchronize, and raise if a matrix fails. If False, a failed inverse holds NaN.

    Returns:
        The inverse, of shape (..., n, n), with zeros in the other triangle if A is finite and not
        singular.

    Raises:
        LinAlgError: With `check`, if a diagonal has a zero.

    Examples:
        >>> cholsolve.inv_triangular([[2, 0], [1, 4]], upper=False)
        array([[ 0.5  ,  0.   ],
               [-0.125,  0.25 ]])
    """
    return Call(a).plan(algorithm.inv_triangular, upper=upper, unit=unit_diagonal, check=check)
