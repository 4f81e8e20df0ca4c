"""The Hermitian eigenproblem."""

from typing import Any, NamedTuple

from cholsolve.algorithms import eigh as algorithm
from cholsolve.api import pencils
from cholsolve.api.eigensolvers import refuse_matrix, solve_eigenproblem
from cholsolve.dispatch.call import Call
from cholsolve.dispatch.failures import NOT_CONVERGED
from cholsolve.dispatch.operation import Describe, operation
from cholsolve.dispatch.signature import Array, Signature
from cholsolve.vendor.eigensolvers import syev
from cholsolve.vendor.hand_off import hand_off


def _refuse_b(a: object = None, UPLO: object = None, *_: object, **__: object) -> None:
    refuse_matrix(
        UPLO,
        "the second argument is UPLO, not a matrix. For the generalized problem A v = w B v, "
        "take w, v = eigh(a, b=b)",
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


_PENCIL = Signature("a(n,n), b(n,n) -> w(n):real, v(n,n)", EighResult, failure=pencils.FAILURE)
_PENCIL_VALUES = Signature("a(n,n), b(n,n) -> w(n):real", failure=pencils.FAILURE)


@operation(either_triangle(_PENCIL))
def eigh_generalized(a: Array, b: Array, UPLO: str = "L", *, check: bool = True) -> EighResult:
    """What `eigh` stands for when it is given `b`."""
    result: EighResult = pencils.decompose(Call(_PENCIL, a, b), reads_upper(UPLO), check, eigh)
    return result


@operation(either_triangle(_PENCIL_VALUES))
def eigvalsh_generalized(a: Array, b: Array, UPLO: str = "L", *, check: bool = True) -> Array:
    """What `eigvalsh` stands for when it is given `b`."""
    return pencils.decompose(Call(_PENCIL_VALUES, a, b), reads_upper(UPLO), check, eigvalsh)


_EIGH = Signature("a(n,n) -> w(n):real, v(n,n)", EighResult, failure=NOT_CONVERGED)


@operation(either_triangle(_EIGH), refuse=_refuse_b, extended=eigh_generalized)
def eigh(a: Array, UPLO: str = "L", *, b: Array | None = None, check: bool = True) -> EighResult:
    """Decompose Hermitian matrices: A = V diag(w) V^H.

    With `b`, solve the generalized problem A V = B V diag(w), where V^H B V = I.
    Above order 512 the work is handed to cuSOLVER, and the call synchronizes.

    Args:
        a: Shape (..., n, n). Only one triangle is read.
        UPLO: "L" reads the lower triangle, and "U" the upper.
        b: Positive definite, of shape (..., n, n), and read as `a` is. Batches broadcast.
        check: Synchronize, and raise if a matrix fails. If False, its results are NaN.

    Returns:
        (eigenvalues, eigenvectors), of shapes (..., n) and (..., n, n). The eigenvalues are real
        and ascending. The columns of V are unique only up to sign or phase, and without `b` they
        are orthonormal.

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or does not converge.
        NotPositiveDefiniteError: With `check`, if a `b` is not positive definite.

    Example:
        >>> w, v = cholsolve.eigh([[2, 1], [1, 2]])
        >>> w
        array([1., 3.])
        >>> (v * w) @ v.T
        array([[2., 1.],
               [1., 2.]])
    """
    if b is not None:
        return eigh_generalized(a, b, UPLO, check=check)
    result: EighResult = _decompose(_EIGH, a, reads_upper(UPLO), check)
    return result


_EIGVALSH = Signature("a(n,n) -> w(n):real", failure=NOT_CONVERGED)


@operation(either_triangle(_EIGVALSH), refuse=_refuse_b, extended=eigvalsh_generalized)
def eigvalsh(a: Array, UPLO: str = "L", *, b: Array | None = None, check: bool = True) -> Array:
    """Compute w of A = V diag(w) V^H for Hermitian matrices, without the work for V.

    With `b`, compute w of the generalized problem A V = B V diag(w).
    Above order 512 the work is handed to cuSOLVER, and the call synchronizes.

    Args:
        a: Shape (..., n, n). Only one triangle is read.
        UPLO: "L" reads the lower triangle, and "U" the upper.
        b: Positive definite, of shape (..., n, n), and read as `a` is. Batches broadcast.
        check: Synchronize, and raise if a matrix fails. If False, its eigenvalues are NaN.

    Returns:
        The eigenvalues, real and ascending, of shape (..., n).

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or does not converge.
        NotPositiveDefiniteError: With `check`, if a `b` is not positive definite.

    Example:
        >>> cholsolve.eigvalsh([[2, 1], [1, 2]])
        array([1., 3.])
        >>> cholsolve.eigvalsh([[2, 1], [1, 2]], b=[[4, 0], [0, 4]])
        array([0.25, 0.75])
    """
    if b is not None:
        return eigvalsh_generalized(a, b, UPLO, check=check)
    return _decompose(_EIGVALSH, a, reads_upper(UPLO), check)


def _decompose(signature: Signature, a: Array, upper: bool, check: bool) -> Any:
    call = Call(signature, a)
    if not call.is_handed_off("eigh"):
        return solve_eigenproblem(call, algorithm.eigh, 10, check, adjoint=upper)

    def lower_triangle(xp: Any, a: Array) -> Array:
        a = xp.tril(a.swapaxes(1, 2) if upper else a)
        if a.dtype.kind == "c":
            xp.copyto(a.imag, 0, where=xp.eye(a.shape[1], dtype=bool))
            if upper:
                xp.conjugate(a, out=a)
        return a

    vectors = len(call.results) == 2
    return hand_off(call, lambda _, xp, a: syev(xp, a, vectors), check, lower_triangle)
