"""The Hermitian eigenproblem."""

from typing import Any, NamedTuple

from cholsolve.algorithms import eigh as algorithm
from cholsolve.api.call import Call
from cholsolve.api.eigensolvers import refusing_second_matrix, solve_eigenproblem
from cholsolve.api.failures import NOT_CONVERGED
from cholsolve.api.hand_off import hand_off
from cholsolve.api.operation import Describe, operation
from cholsolve.api.signature import Array, Signature

_refuse_b = refusing_second_matrix(
    "for a positive definite b and both triangles of a, take l = cholesky(b); "
    "c = solve_triangular(l, a, upper=False); "
    "c = solve_triangular(l, c, upper=False, trans='C', left=False); "
    "w, y = eigh(c); v = solve_triangular(l, y, upper=False, trans='C')"
)


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


def reads_upper(uplo: str) -> bool:
    if not isinstance(uplo, str) or uplo.upper() not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {uplo!r}")
    return uplo.upper() == "U"


def either_triangle(signature: Signature) -> Describe:
    return lambda UPLO, **_: (reads_upper(UPLO), signature)[1]


_EIGH = Signature("a(n,n) -> w(n):real, v(n,n)", EighResult, failure=NOT_CONVERGED)


@operation(either_triangle(_EIGH), refuse=_refuse_b)
def eigh(a: Array, UPLO: str = "L", *, check: bool = True) -> EighResult:
    """Decompose Hermitian matrices: A = V diag(w) V^H.

    Above order 512 the work is handed to cuSOLVER, and the call synchronizes.

    Args:
        a: Shape (..., n, n). Only one triangle is read.
        UPLO: "L" reads the lower triangle, and "U" the upper.
        check: Synchronize, and raise if a matrix fails. If False, its results are NaN.

    Returns:
        (eigenvalues, eigenvectors), of shapes (..., n) and (..., n, n). The eigenvalues are real
        and ascending. The columns of V are orthonormal, and unique only up to sign or phase.

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or does not converge.

    Example:
        >>> w, v = cholsolve.eigh([[2, 1], [1, 2]])
        >>> w
        array([1., 3.])
        >>> (v * w) @ v.T
        array([[2., 1.],
               [1., 2.]])
    """
    result: EighResult = _decompose(_EIGH, a, reads_upper(UPLO), check)
    return result


_EIGVALSH = Signature("a(n,n) -> w(n):real", failure=NOT_CONVERGED)


@operation(either_triangle(_EIGVALSH), refuse=_refuse_b)
def eigvalsh(a: Array, UPLO: str = "L", *, check: bool = True) -> Array:
    """Compute w of A = V diag(w) V^H for Hermitian matrices, without the work for V.

    Above order 512 the work is handed to cuSOLVER, and the call synchronizes.

    Args:
        a: Shape (..., n, n). Only one triangle is read.
        UPLO: "L" reads the lower triangle, and "U" the upper.
        check: Synchronize, and raise if a matrix fails. If False, its eigenvalues are NaN.

    Returns:
        The eigenvalues, real and ascending, of shape (..., n).

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or does not converge.

    Example:
        >>> cholsolve.eigvalsh([[2, 1], [1, 2]])
        array([1., 3.])
    """
    return _decompose(_EIGVALSH, a, reads_upper(UPLO), check)


def _decompose(signature: Signature, a: Array, upper: bool, check: bool) -> Any:
    call = Call(signature, a)
    if call.sizes["n"] <= algorithm.LARGEST_ORDER or 0 in call.batch:
        return solve_eigenproblem(call, algorithm.eigh, 10, check, adjoint=upper)

    def lower_triangle(xp: Any, a: Array) -> Array:
        a = xp.tril(a.swapaxes(1, 2).conj() if upper else a)
        return xp.where(xp.eye(a.shape[1], dtype=bool), a.real, a) if a.dtype.kind == "c" else a

    vectors = len(call.results) == 2
    return hand_off(call, lambda device, _, a: device.syev(a, vectors), check, lower_triangle)
