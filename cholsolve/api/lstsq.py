"""Least squares, the pseudo-inverse and the rank: an SVD with a cut-off."""

import math
import numbers
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from cholsolve.algorithms import lstsq as algorithm
from cholsolve.api import svd_hand_off
from cholsolve.api.call import Call
from cholsolve.api.failures import Failure
from cholsolve.api.operation import operation
from cholsolve.api.options import choose, flag
from cholsolve.api.signature import Array, DType, Signature
from cholsolve.api.svd import NO_SVD, stored_as, svd_work
from cholsolve.errors import LinAlgError
from cholsolve.launches.svd import Stored
from cholsolve.runtime.plan import Plan, Scalar
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table

# A larger cut-off in single precision would drop a real column of a tall design.
_MOST_SINGLE_EPS = 100
_NO_ATOL = np.float64(0)


def _tolerance(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(
            f"{name} must be one real number on the host, for the whole batch, not "
            f"{type(value).__name__}"
        )
    if math.isnan(value):
        raise ValueError(f"{name} must not be NaN")
    return max(float(value), 0)


def _refuse_both(**tolerances: object) -> None:
    if all(value is not None for value in tolerances.values()):
        raise ValueError(f"give {' or '.join(tolerances)}, not both")


def _eps(call: Call) -> float:
    return float(np.finfo(call.dtype).eps)


def _cut_off(call: Call, name: str, given: object) -> float:
    if given is not None:
        return _tolerance(name, given)
    longest: int = max(call.inputs[0].shape[-2:])
    return _eps(call) * (min(longest, _MOST_SINGLE_EPS) if call.dtype.char in "fF" else longest)


_PINV = {
    False: Signature("a(m,n) -> x(n,m)", failure=NO_SVD),
    True: Signature("a(n,n) -> x(n,n)", failure=NO_SVD),
}


@operation(lambda hermitian, **_: _PINV[flag("hermitian", hermitian)])
def pinv(
    a: Array,
    rcond: float | None = None,
    hermitian: bool = False,
    *,
    rtol: float | None = None,
    check: bool = True,
) -> Array:
    """Compute the pseudo-inverse V diag(1/S) U^H, over the singular values above a cut-off.

    With min(m, n) above 128 the work is handed to CuPy, which always synchronizes.

    Args:
        a: Shape (..., m, n), of any rank.
        rcond: The cut-off, as a multiple of each matrix's largest singular value. By default it is
            max(m, n) eps, but in single precision at most 100 eps.
        hermitian: A is Hermitian, and only its lower triangle is read.
        rtol: Another name for `rcond`.
        check: Synchronize, and raise if a matrix fails. If False, its result is NaN.

    Returns:
        The pseudo-inverse, of shape (..., n, m).

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or does not converge.

    Example:
        >>> cholsolve.pinv([[1, 1], [1, 1]])
        array([[0.25, 0.25],
               [0.25, 0.25]])
    """
    _refuse_both(rcond=rcond, rtol=rtol)
    hermitian = flag("hermitian", hermitian)
    call = Call(_PINV[hermitian], a)
    cut_off = _cut_off(call, "rcond", rcond) if rtol is None else _tolerance("rtol", rtol)
    if svd_hand_off.is_handed_off(call):
        solver = partial(svd_hand_off.pinv, rtol=cut_off)
        return svd_hand_off.one_by_one(call, solver, hermitian, check)
    return call.run(
        _plan_pinv,
        stored_as(hermitian),
        work=svd_work(call),
        check=check and 0 not in call.inputs[0].shape[-2:],
        scalars=[np.float64(cut_off)],
    )


def _plan_pinv(
    plan: Plan, table: Table, a: View, x: View, info: View | None, rtol: Scalar, stored: Stored
) -> None:
    if 0 not in x.shape:
        algorithm.pinv(plan, table, x, a, stored, (rtol, _NO_ATOL), info)


_RANK = {
    False: Signature("A(m,n?) -> rank():int64", failure=NO_SVD),
    True: Signature("A(n,n) -> rank():int64", failure=NO_SVD),
}


@operation(lambda hermitian, **_: _RANK[flag("hermitian", hermitian)])
def matrix_rank(
    A: Array,
    tol: float | None = None,
    hermitian: bool = False,
    *,
    rtol: float | None = None,
    check: bool = True,
) -> Array:
    """Count the singular values above a cut-off.

    With min(m, n) above 128 the work is handed to CuPy, which always synchronizes.

    Args:
        A: Shape (..., m, n), or one vector.
        tol: The cut-off itself, in place of `rtol`.
        hermitian: A is Hermitian, and only its lower triangle is read.
        rtol: The cut-off as a multiple of each matrix's largest singular value. By default it is
            max(m, n) eps.
        check: Synchronize, and raise if a matrix fails. If False, its rank is -1.

    Returns:
        The ranks, int64, of shape (...).

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or does not converge.

    Example:
        >>> cholsolve.matrix_rank([[[1, 2], [2, 4]], [[1, 2], [3, 4]]])
        array([1, 2])
    """
    _refuse_both(tol=tol, rtol=rtol)
    hermitian = flag("hermitian", hermitian)
    call = Call(_RANK[hermitian], A)
    shape = call.inputs[0].shape
    if tol is not None:
        relative, absolute = 0.0, _tolerance("tol", tol)
    elif rtol is not None:
        relative, absolute = _tolerance("rtol", rtol), 0.0
    else:
        relative, absolute = max(shape[-2:]) * _eps(call) if len(shape) > 1 else 0.0, 0.0
    if svd_hand_off.is_handed_off(call):
        solver = partial(svd_hand_off.matrix_rank, rtol=relative, atol=absolute)
        return svd_hand_off.one_by_one(call, solver, hermitian, check)
    scalars = [np.float64(relative), np.float64(absolute)]
    options = call.dtype, stored_as(hermitian)
    return call.run(_plan_rank, *options, work=svd_work(call), check=check, scalars=scalars)


def _plan_rank(
    plan: Plan,
    table: Table,
    a: View,
    rank: View,
    info: View | None,
    rtol: Scalar,
    atol: Scalar,
    dtype: DType,
    stored: Stored,
) -> None:
    algorithm.matrix_rank(plan, table, dtype, rank, a, stored, (rtol, atol), info)


class LstsqResult(NamedTuple):
    x: Array
    residuals: Array
    rank: Array
    s: Array


_DEFICIENT = Failure(
    LinAlgError,
    "holds NaN or Inf, or lacks the full rank that method='qr' needs: diagonal entry {pivot} of R "
    "is not above the cut-off",
)
_LSTSQ = "a(m,n), b(m,k?) -> x(n,k?), residuals(columns):real, rank():int32, s({}):real"
_METHODS = {
    "svd": Signature(_LSTSQ.format("minmn"), LstsqResult, failure=NO_SVD),
    "qr": Signature(_LSTSQ.format("0"), LstsqResult, failure=_DEFICIENT),
}


@operation(lambda method, **_: choose("method", method, _METHODS))
def lstsq(
    a: Array, b: Array, rcond: float | None = None, *, method: str = "svd", check: bool = True
) -> LstsqResult:
    """Find the X that minimises |B - A X|, and among several the one of least norm.

    With "svd" and min(m, n) above 128 the work is handed to CuPy, which always synchronizes.

    Args:
        a: Shape (..., m, n).
        b: Shape (..., m, k), or one vector of shape (m,). Its batch axes broadcast with those of
            `a`.
        rcond: Singular values up to this multiple of a matrix's largest count as zero. By default
            it is max(m, n) eps, but in single precision at most 100 eps. Zero or less means eps/2.
        method: "svd" takes any shape and rank. "qr" is quicker, but needs m >= n and full rank,
            and applies `rcond` to the diagonal of R.
        check: Synchronize, and raise if a matrix fails. If False, its rank is -1 and its other
            results are NaN.

    Returns:
        (x, residuals, rank, s). `x` has shape (..., n, k), or (..., n) for a vector. `residuals`
        has the squared norm of each column of B - A X, at any rank, in shape (..., k) or (..., 1).
        `rank` is int32, of shape (...). `s` has the singular values, in shape (..., min(m, n)),
        and with "qr" is empty.

    Raises:
        LinAlgError: With `check`, if A holds NaN or Inf or does not converge, or with "qr" if a
            diagonal entry of R is not above the cut-off.

    Example:
        >>> x, residuals, rank, s = cholsolve.lstsq([[1, 0], [1, 1], [1, 2]], [1, 2, 6])
        >>> x, residuals
        (array([0.5, 2.5]), array([1.5]))
    """
    call, by_qr = Call(choose("method", method, _METHODS), a, b), method == "qr"
    cut_off = _cut_off(call, "rcond", rcond) or _eps(call) / 2  # As in LAPACK.
    if by_qr and call.sizes["m"] < call.sizes["n"]:
        raise ValueError(
            f"a has shape {call.inputs[0].shape}, but method='qr' needs at least as many rows as "
            "columns: use method='svd'"
        )
    if not by_qr and svd_hand_off.is_handed_off(call):
        solver = partial(svd_hand_off.lstsq, rtol=cut_off)
        return cast(LstsqResult, svd_hand_off.one_by_one(call, solver, False, check))
    n, elements = call.sizes["n"], sum(math.prod(x.shape) for x in call.inputs)
    work = call.work(n, elements) + call.work(call.sizes["m"]) if by_qr else svd_work(call)
    result = call.run(_plan_lstsq, by_qr, work=work, check=check, scalars=[np.float64(cut_off)])
    return cast(LstsqResult, result)


def _plan_lstsq(
    plan: Plan,
    table: Table,
    a: View,
    b: View,
    x: View,
    residuals: View,
    rank: View,
    s: View,
    info: View | None,
    rtol: Scalar,
    by_qr: bool,
) -> None:
    solution = algorithm.Solution(x, residuals, rank, s)
    algorithm.lstsq(plan, table, solution, a, b, (rtol, _NO_ATOL), info, by_qr=by_qr)
