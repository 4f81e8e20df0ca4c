"""The LU factorization, its solve, and determinants."""

from cholsolve.algorithms import lu as algorithm
from cholsolve.api.results import LUResult, SlogdetResult
from cholsolve.api.types import A, Operand
from cholsolve.dispatch import Call, Signature, transposes
from cholsolve.dispatch.lookalikes import result_fields
from cholsolve.dispatch.operation import operation
from cholsolve.errors import OperandError


@operation(Signature("a(n,n) -> lu(n,n), piv(n):pivots", LUResult))
def lu_factor(a: Operand[A]) -> LUResult[A]:
    """Factor P A = L U with partial pivoting, in SciPy's format. Never synchronizes.

    Args:
        a: Shape (..., n, n).

    Returns:
        (lu, piv), of shapes (..., n, n) and (..., n). `lu` has U on and above its diagonal, and
        below it L, whose unit diagonal is not stored. Row i was swapped with row piv[..., i], which
        is int32 and 0-based. No matrix fails: a singular one has a zero on the diagonal of U.

    Note:
        As in LAPACK, the pivot is the first entry with the largest |re| + |im|.

    Examples:
        >>> lu, piv = cholsolve.lu_factor([[2, 10], [4, 2]])
        >>> lu
        array([[4. , 2. ],
               [0.5, 9. ]])
        >>> piv
        array([1, 1], dtype=int32)
    """
    return Call(a).plan(algorithm.lu_factor)


def _require_pair(lu_and_piv: object = None, *_: object, **__: object) -> None:
    if not isinstance(lu_and_piv, tuple | list) or len(lu_and_piv) != 2:
        raise TypeError("pass the pair (lu, piv) that lu_factor returns: lu_solve((lu, piv), b)")
    # The `info` of a batch can have the very shape of pivots.
    is_lu = hasattr(lu_and_piv, "lu") or hasattr(lu_and_piv, "LU")
    if not is_lu and (fields := result_fields(lu_and_piv)):
        raise OperandError(
            f"lu_and_piv is the result ({', '.join(fields)}), but must be that of lu_factor; "
            "for a Cholesky factor, use cho_solve"
        )


def _refuse_pytorchs(lu_and_piv: object = None, *_: object, **__: object) -> None:
    if result_fields(lu_and_piv) == ("LU", "pivots"):
        raise OperandError(
            "PyTorch's pivots are 1-based: pass (LU, pivots - 1), or use cholsolve.torch.lu_solve"
        )


@operation(
    Signature("lu(n,n), piv(n):pivots, b(n,k?) -> x(n,k?)"),
    refuse=_require_pair,
    refuse_on_arrays=_refuse_pytorchs,
)
def lu_solve(lu_and_piv: tuple[Operand[A], Operand[A]], b: Operand[A], *, trans: str = "N") -> A:
    """Solve op(A) X = B, given the LU factors of A. Never synchronizes.

    Args:
        lu_and_piv: The pair from `lu_factor` or SciPy's, of shapes (..., n, n) and (..., n). The
            pivots may have any integer dtype.
        b: Shape (..., n, k), or one vector (n,). The batch axes of all three arrays broadcast.
        trans: op(A) is A for "N", its transpose for "T" and its conjugate transpose for "C".

    Returns:
        X, of shape (..., n, k) or (..., n). Factors that fail, with a zero on the diagonal of U or
        a pivot index out of range, give NaN.

    Examples:
        >>> cholsolve.lu_solve(cholsolve.lu_factor([[2, 10], [4, 2]]), [12, 6])
        array([1., 1.])
    """
    transposes("trans", trans)
    return Call(*lu_and_piv, b).plan(algorithm.lu_solve, trans=trans)


@operation(Signature("a(n,n) -> values(), logarithms():real", SlogdetResult, scalars=True))
def slogdet(a: Operand[A]) -> SlogdetResult[A]:
    """Compute det A = sign * exp(logabsdet), by LU. Never synchronizes.

    Args:
        a: Shape (..., n, n).

    Returns:
        (sign, logabsdet), both of shape (...). `sign` is complex for complex A. No matrix fails. A
        singular one gives (0, -inf), and one with a NaN gives NaN.

    Examples:
        >>> sign, logabsdet = cholsolve.slogdet([[2, 10], [4, 2]])
        >>> print(sign, np.exp(logabsdet).round(3))
        -1.0 36.0
    """
    return Call(a).plan(algorithm.determinant)


@operation(Signature("a(n,n) -> values()", scalars=True))
def det(a: Operand[A]) -> A:
    """Compute det A, by LU. Never synchronizes.

    Args:
        a: Shape (..., n, n).

    Returns:
        An array of shape (...). No matrix fails, and a singular one gives 0. The product of the
        pivots overflows or underflows only if the determinant itself is out of range.

    Examples:
        >>> cholsolve.det([[[4, 2], [2, 10]], [[1, 3], [3, 9]]]) + 0
        array([36.,  0.])
    """
    return Call(a).plan(algorithm.determinant)
