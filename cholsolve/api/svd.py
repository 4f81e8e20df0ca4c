"""The singular value decomposition."""

import math
from functools import partial
from typing import Any, NamedTuple

from cholsolve.algorithms import svd as algorithm
from cholsolve.dispatch.call import ELEMENT_WORK, Call
from cholsolve.dispatch.failures import Failure
from cholsolve.dispatch.operation import operation
from cholsolve.dispatch.options import flag
from cholsolve.dispatch.signature import Array, DType, Signature
from cholsolve.errors import LinAlgError
from cholsolve.launches.svd import Stored
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table
from cholsolve.vendor import svd as svd_hand_off

NO_SVD = Failure(LinAlgError, "holds NaN or Inf, or its singular values did not converge")


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


_FULL = Signature("a(m,n) -> u(m,m), s(minmn):real, vh(n,n)", SVDResult, failure=NO_SVD)
_REDUCED = Signature("a(m,n) -> u(m,minmn), s(minmn):real, vh(minmn,n)", SVDResult, failure=NO_SVD)
_VALUES = Signature("a(m,n) -> s(minmn):real", failure=NO_SVD)
_HERMITIAN = Signature("a(n,n) -> u(n,n), s(n):real, vh(n,n)", SVDResult, failure=NO_SVD)
_HERMITIAN_VALUES = Signature("a(n,n) -> s(n):real", failure=NO_SVD)


def _describe(full_matrices: bool, compute_uv: bool, hermitian: bool, **_: object) -> Signature:
    full, vectors = flag("full_matrices", full_matrices), flag("compute_uv", compute_uv)
    if flag("hermitian", hermitian):
        return _HERMITIAN if vectors else _HERMITIAN_VALUES
    return (_FULL if full else _REDUCED) if vectors else _VALUES


@operation(_describe)
def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    *,
    check: bool = True,
) -> Any:
    """Decompose A = U diag(S) V^H, with orthonormal columns in U and V at every rank.

    With k = min(m, n) above 128 the work is handed to cuSOLVER, which always synchronizes.

    Args:
        a: Shape (..., m, n).
        full_matrices: Make U and V square. If False, they have k columns.
        compute_uv: If False, return S alone.
        hermitian: A is Hermitian, and only its lower triangle is read.
        check: Synchronize, and raise if a matrix fails. If False, its results are NaN.

    Returns:
        (U, S, Vh), of shapes (..., m, m), (..., k) and (..., n, n), or without `full_matrices`
        (..., m, k), (..., k) and (..., k, n). S is real, not negative, and descends.

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or does not converge.

    Example:
        >>> a = np.array([[0, 2], [3, 0], [0, 0]])
        >>> u, s, vh = cholsolve.svd(a, full_matrices=False)
        >>> s
        array([3., 2.])
        >>> np.allclose((u * s) @ vh, a)
        True
    """
    signature = _describe(full_matrices, compute_uv, hermitian)
    return _decompose(Call(signature, a), flag("hermitian", hermitian), check)


_SVDVALS = Signature("x(m,n) -> s(minmn):real", failure=NO_SVD)


@operation(_SVDVALS)
def svdvals(x: Array, *, check: bool = True) -> Array:
    """Compute S of X = U diag(S) V^H, without the work for U and V.

    With min(m, n) above 128 the work is handed to cuSOLVER, which always synchronizes.

    Args:
        x: Shape (..., m, n).
        check: Synchronize, and raise if a matrix fails. If False, its singular values are NaN.

    Returns:
        The singular values, real and descending, of shape (..., min(m, n)).

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or does not converge.

    Example:
        >>> cholsolve.svdvals([[0, 2], [3, 0], [0, 0]])
        array([3., 2.])
    """
    return _decompose(Call(_SVDVALS, x), False, check)


def _decompose(call: Call, hermitian: bool, check: bool) -> Any:
    vectors = len(call.results) == 3
    if svd_hand_off.is_handed_off(call):
        solver = partial(svd_hand_off.svd, full=call.signature is _FULL, vectors=vectors)
        return svd_hand_off.one_by_one(call, solver, hermitian, check)
    build, empty = _plan if vectors else _plan_values, 0 in call.inputs[0].shape[-2:]
    return call.run(
        build, call.dtype, stored_as(hermitian), work=svd_work(call), check=check and not empty
    )


def stored_as(hermitian: bool) -> Stored:
    return Stored.HERMITIAN_LOWER if hermitian else Stored.GENERAL


def svd_work(call: Call) -> int:
    """The sweeps, and a product with each entry of the operands and results."""
    k = min((1, *call.inputs[0].shape)[-2:])
    shapes = [x.shape for x in call.inputs] + [shape for shape, _ in call.results]
    sweeps = call.work(100 * k + 19 * ELEMENT_WORK, math.prod(call.batch) * k * k)
    return sweeps + call.work(k, sum(map(math.prod, shapes)))


def _plan(
    plan: Plan,
    table: Table,
    a: View,
    u: View | None,
    s: View,
    vh: View | None,
    info: View | None,
    dtype: DType,
    stored: Stored,
) -> None:
    algorithm.svd(plan, table, dtype, algorithm.Factors(u, s, vh), a, stored, info)


def _plan_values(plan: Plan, table: Table, a: View, s: View, *rest: Any) -> None:
    _plan(plan, table, a, None, s, None, *rest)
