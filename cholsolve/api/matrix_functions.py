"""The square root, logarithm, exponential and powers of Hermitian matrices."""

import math
import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from cholsolve.algorithms import matrix_functions as algorithm
from cholsolve.api.eigh import eigh, either_triangle, reads_upper
from cholsolve.dispatch import cut_offs
from cholsolve.dispatch.call import ELEMENT_WORK, Call
from cholsolve.dispatch.failures import Failure
from cholsolve.dispatch.operation import operation
from cholsolve.dispatch.signature import Array, Signature
from cholsolve.errors import LinAlgError
from cholsolve.runtime.plan import Plan, Scalar
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table

_FAILURES = {
    function: Failure(LinAlgError, f"{problem}, or holds NaN or Inf")
    for function, problem in {
        "sqrt": "has a negative eigenvalue",
        "log": "has an eigenvalue that is not positive",
        "exp": "has an eigenvalue whose exponential overflows",
        "power": "has an eigenvalue whose power is not real or not finite",
    }.items()
}
_OF_MATRIX, _OF_EIGENPAIRS = (
    {function: Signature(text, failure=failure) for function, failure in _FAILURES.items()}
    for text in ("a(n,n) -> f(n,n)", "w(n), v(n,n) -> f(n,n)")
)


@operation(either_triangle(_OF_MATRIX["sqrt"]))
def sqrtmh(a: Array, UPLO: str = "L", *, check: bool = True) -> Array:
    """Compute the square root V sqrt(w) V^H of Hermitian A = V diag(w) V^H.

    An eigenvalue that is negative only by rounding counts as 0.
    Above order 512 the eigenproblem is handed to cuSOLVER, and the call synchronizes.

    Args:
        a: Positive semidefinite, of shape (..., n, n). Only one triangle is read.
        UPLO: "L" reads the lower triangle, and "U" the upper.
        check: Synchronize, and raise if a matrix fails. If False, its result is NaN.

    Returns:
        The result, exactly Hermitian, of shape (..., n, n).

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or has a negative eigenvalue.

    Example:
        >>> cholsolve.sqrtmh([[5, 4], [4, 5]])
        array([[2., 1.],
               [1., 2.]])
    """
    return _apply("sqrt", a, 0, UPLO, check)


@operation(either_triangle(_OF_MATRIX["log"]))
def logmh(a: Array, UPLO: str = "L", *, check: bool = True) -> Array:
    """Compute the logarithm V log(w) V^H of Hermitian A = V diag(w) V^H.

    Above order 512 the eigenproblem is handed to cuSOLVER, and the call synchronizes.

    Args:
        a: Positive definite, of shape (..., n, n). Only one triangle is read.
        UPLO: "L" reads the lower triangle, and "U" the upper.
        check: Synchronize, and raise if a matrix fails. If False, its result is NaN.

    Returns:
        The result, exactly Hermitian, of shape (..., n, n).

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or is not positive definite.

    Example:
        >>> cholsolve.logmh(np.diag([1, np.e]))
        array([[0., 0.],
               [0., 1.]])
    """
    return _apply("log", a, 0, UPLO, check)


@operation(either_triangle(_OF_MATRIX["exp"]))
def expmh(a: Array, UPLO: str = "L", *, check: bool = True) -> Array:
    """Compute the exponential V exp(w) V^H of Hermitian A = V diag(w) V^H.

    Above order 512 the eigenproblem is handed to cuSOLVER, and the call synchronizes.

    Args:
        a: Shape (..., n, n). Only one triangle is read.
        UPLO: "L" reads the lower triangle, and "U" the upper.
        check: Synchronize, and raise if a matrix fails. If False, its result is NaN.

    Returns:
        The result, exactly Hermitian, of shape (..., n, n).

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or its result overflows.

    Example:
        >>> cholsolve.expmh(np.log(2) * np.array([[0, 1], [1, 0]]))
        array([[1.25, 0.75],
               [0.75, 1.25]])
    """
    return _apply("exp", a, 0, UPLO, check)


@operation(either_triangle(_OF_MATRIX["power"]))
def powmh(a: Array, p: float, UPLO: str = "L", *, check: bool = True) -> Array:
    """Compute the power V w^p V^H of Hermitian A = V diag(w) V^H.

    For a positive fractional p, an eigenvalue that is negative only by rounding counts as 0.
    Above order 512 the eigenproblem is handed to cuSOLVER, and the call synchronizes.

    Args:
        a: Shape (..., n, n). Only one triangle is read.
        p: One real number. If it is not whole, A must be positive semidefinite. If it is negative,
            A must not be singular.
        UPLO: "L" reads the lower triangle, and "U" the upper.
        check: Synchronize, and raise if a matrix fails. If False, its result is NaN.

    Returns:
        The result, exactly Hermitian, of shape (..., n, n).

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or has no finite power p.

    Example:
        >>> cholsolve.powmh([[5, 4], [4, 5]], -0.5) * 3
        array([[ 2., -1.],
               [-1.,  2.]])
    """
    return _apply("power", a, p, UPLO, check)


def _apply(function: str, a: Array, p: float, uplo: str, check: bool) -> Array:
    upper, call = reads_upper(uplo), Call(_OF_MATRIX[function], a)
    scalars, n = [_exponent(p)], call.sizes["n"]
    if call.is_handed_off("eigh"):
        return from_eigenpairs(function, *eigh(a, uplo, check=False), p, check)
    work = call.work(11 * n + 19 * ELEMENT_WORK)
    return call.run(_plan, function, upper, work=work, check=check and n > 0, scalars=scalars)


def from_eigenpairs(function: str, w: Array, v: Array, p: float, check: bool) -> Array:
    """For the results of `eigh`. NaN among them is a failure."""
    call, scalars = Call(_OF_EIGENPAIRS[function], w, v), [_exponent(p)]
    n = call.sizes["n"]
    work = call.work(n)
    return call.run(_plan_pairs, function, work=work, check=check and n > 0, scalars=scalars)


def _exponent(p: Any) -> np.float64:
    if not isinstance(p := cut_offs.plain(p), numbers.Real):
        raise TypeError(f"p must be one real number on the host, not {type(p).__name__}")
    if not math.isfinite(p):
        raise ValueError(f"p must be finite, not {p}")
    return np.float64(float(p))


def _plan(
    plan: Plan,
    table: Table,
    a: View,
    f: View,
    info: View | None,
    p: Scalar,
    function: str,
    upper: bool,
) -> None:
    if 0 not in f.shape:
        algorithm.matrix_function(plan, table, f, a.H if upper else a, info, function, p)


def _plan_pairs(
    plan: Plan, table: Table, w: View, v: View, f: View, info: View | None, p: Scalar, function: str
) -> None:
    if 0 not in f.shape:
        real = replace(w, dtype=np.finfo(w.dtype).dtype)  # A host array arrives in V's dtype.
        algorithm.from_eigenpairs(plan, table, f, real, v, info, function, p)
