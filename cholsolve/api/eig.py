"""The general eigenproblem."""

from typing import Any, NamedTuple

from cholsolve.algorithms import eig as algorithm
from cholsolve.api.eigensolvers import refuse_matrix, solve_eigenproblem
from cholsolve.dispatch.call import Call
from cholsolve.dispatch.failures import NOT_CONVERGED
from cholsolve.dispatch.operation import operation
from cholsolve.dispatch.signature import Array, Signature
from cholsolve.vendor.eigensolvers import geev
from cholsolve.vendor.hand_off import CHUNK_BYTES, hand_off


def _refuse_b(a: object = None, b: object = None, *_: object, **__: object) -> None:
    refuse_matrix(
        b,
        "this function takes one matrix: the generalized problem A v = w B v is not supported. "
        "To reduce it, for a well-conditioned b, take w, v = eig(solve(b, a))",
    )


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


_EIG = Signature("a(n,n) -> w(n):complex, v(n,n):complex", EigResult, failure=NOT_CONVERGED)


@operation(_EIG, refuse=_refuse_b)
def eig(a: Array, *, check: bool = True) -> EigResult:
    """Decompose any square matrices: A V = V diag(w).

    Above order 128 the work is handed to cuSOLVER, and the call synchronizes.

    Args:
        a: Shape (..., n, n).
        check: Synchronize, and raise if a matrix fails. If False, its results are NaN.

    Returns:
        (eigenvalues, eigenvectors), both always complex, of shapes (..., n) and (..., n, n). The
        eigenvalues are in no particular order. Each column of V has norm 1, and its largest entry
        is real. For real A, conjugate pairs are exact and adjacent, positive imaginary part first.

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or does not converge.

    Example:
        >>> a = np.array([[1, -2], [2, 1]])
        >>> w, v = cholsolve.eig(a)
        >>> w
        array([1.+2.j, 1.-2.j])
        >>> np.allclose(a @ v, v * w)
        True
    """
    result: EigResult = _decompose(Call(_EIG, a), check)
    return result


_EIGVALS = Signature("a(n,n) -> w(n):complex", failure=NOT_CONVERGED)


@operation(_EIGVALS, refuse=_refuse_b)
def eigvals(a: Array, *, check: bool = True) -> Array:
    """Compute w of A V = V diag(w) for any square matrices, without the work for V.

    Above order 128 the work is handed to cuSOLVER, and the call synchronizes.

    Args:
        a: Shape (..., n, n).
        check: Synchronize, and raise if a matrix fails. If False, its eigenvalues are NaN.

    Returns:
        The eigenvalues, always complex and in no particular order, of shape (..., n).

    Raises:
        LinAlgError: With `check`, if a matrix holds NaN or Inf, or does not converge.

    Example:
        >>> cholsolve.eigvals([[1, -2], [2, 1]])
        array([1.+2.j, 1.-2.j])
    """
    return _decompose(Call(_EIGVALS, a), check)


def _decompose(call: Call, check: bool) -> Any:
    if not call.is_handed_off("eig"):
        return solve_eigenproblem(call, algorithm.eig, 100, check)
    vectors = len(call.results) == 2
    size = CHUNK_BYTES // 4  # Unpacking the vectors of real matrices takes a dozen copies.
    return hand_off(call, lambda _, xp, a: geev(xp, a, vectors), check, chunk_bytes=size)
