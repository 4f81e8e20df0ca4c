"""Linear systems and inverses, by LU or by Cholesky."""

from cholsolve.algorithms import solve as algorithm
from cholsolve.api.results import SolveResult
from cholsolve.api.types import A, Operand
from cholsolve.dispatch import Call, Describe, Signature, choose
from cholsolve.dispatch.failures import NOT_POSITIVE, SINGULAR
from cholsolve.dispatch.operation import operation


def by_assumption(text: str, result_type: type | None = None) -> Describe:
    signatures = {
        "gen": Signature(text, result_type, failure=SINGULAR),
        "pos": Signature(text, result_type, failure=NOT_POSITIVE),
    }
    return lambda assume_a, **_: choose("assume_a", assume_a, signatures)


@operation(by_assumption("a(n,n), b(n,k?) -> x(n,k?)"))
def solve(
    a: Operand[A], b: Operand[A], *, assume_a: str = "gen", upper: bool = False, check: bool = True
) -> A:
    """Solve A X = B.

    Args:
        a: Shape (..., n, n).
        b: Shape (..., n, k), or one vector (n,). Its batch axes broadcast with those of `a`. A
            batch of vectors is `b[..., None]`.
        assume_a: "gen" for any matrix, by LU with partial pivoting. "pos" for a Hermitian positive
            definite one, by Cholesky, which reads only one triangle.
        upper: With "pos", read the upper triangle, and not the lower.
        check: Synchronize, and raise if a matrix fails. If False, a failed solution holds NaN.

    Returns:
        X, of shape (..., n, k) or (..., n).

    Raises:
        LinAlgError: With `check` and "gen", if a pivot is exactly zero.
        NotPositiveDefiniteError: With `check` and "pos", if a pivot is not finite and positive.

    Note:
        With "gen", NaN in A is no failure, and reaches the result. A matrix that is singular only
        within rounding does not fail either, and gives huge results.

    Examples:
        >>> cholsolve.solve([[4, 2], [2, 10]], [6, 12], assume_a="pos")
        array([1., 1.])
    """
    return Call(a, b).plan(algorithm.solve, positive=assume_a == "pos", upper=upper, check=check)


@operation(by_assumption("a(n,n), b(n,k?) -> x(n,k?), info():int32", SolveResult))
def solve_ex(
    a: Operand[A], b: Operand[A], *, assume_a: str = "gen", upper: bool = False
) -> SolveResult[A]:
    """Solve A X = B, with a status for each matrix. Never synchronizes.

    Args:
        a: Shape (..., n, n).
        b: Shape (..., n, k), or one vector (n,). Its batch axes broadcast with those of `a`.
        assume_a: "gen" for any matrix, by LU with partial pivoting. "pos" for a Hermitian positive
            definite one, by Cholesky, which reads only one triangle.
        upper: With "pos", read the upper triangle, and not the lower.

    Returns:
        (result, info). `result` is X, of shape (..., n, k) or (..., n). `info` is int32 of shape
        (...): 0, or for a matrix that failed the 1-based index of its first bad pivot. Its
        solution then holds NaN.

    Examples:
        >>> cholsolve.solve_ex([[[4, 2], [2, 10]], [[1, 3], [3, 9]]], [6, 12]).info
        array([0, 2], dtype=int32)
    """
    return Call(a, b).plan(algorithm.solve, positive=assume_a == "pos", upper=upper)


@operation(by_assumption("a(n,n) -> inverse(n,n)"))
def inv(a: Operand[A], *, assume_a: str = "gen", upper: bool = False, check: bool = True) -> A:
    """Compute A^-1.

    Args:
        a: Shape (..., n, n).
        assume_a: "gen" for any matrix, by LU with partial pivoting. "pos" for a Hermitian positive
            definite one, by Cholesky, which reads only one triangle.
        upper: With "pos", read the upper triangle, and not the lower.
        check: Synchronize, and raise if a matrix fails. If False, a failed inverse holds NaN.

    Returns:
        The inverse, of shape (..., n, n). With "pos" it is exactly Hermitian.

    Raises:
        LinAlgError: With `check` and "gen", if a pivot is exactly zero.
        NotPositiveDefiniteError: With `check` and "pos", if a pivot is not finite and positive.

    Note:
        NaN and nearly singular matrices are treated as in `solve`.

    Examples:
        >>> 36 * cholsolve.inv([[4, 2], [2, 10]])
        array([[10., -2.],
               [-2.,  4.]])
    """
    return Call(a).plan(algorithm.inv, positive=assume_a == "pos", upper=upper, check=check)
