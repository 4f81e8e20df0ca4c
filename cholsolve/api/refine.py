"""A solve in double precision from a factor in single precision."""

from cholsolve.api.results import RefinedResult
from cholsolve.api.solve import by_assumption
from cholsolve.api.types import A, Operand
from cholsolve.dispatch import Call
from cholsolve.dispatch.operation import operation
from cholsolve.steered.refine import Refinement


@operation(by_assumption("a(n,n), b(n,k?) -> x(n,k?), iterations():int32", RefinedResult))
def solve_refined(
    a: Operand[A], b: Operand[A], *, assume_a: str = "gen", upper: bool = False, check: bool = True
) -> RefinedResult[A]:
    """Solve A X = B in double precision, from a factorization in single precision. Synchronizes.

    Residuals in double precision correct X until it is as accurate as that of `solve`. This pays
    for a large matrix with few right-hand sides, on a card whose FP64 is slow.

    Args:
        a: Shape (..., n, n). With `b` it must promote to float64 or complex128.
        b: Shape (..., n, k), or one vector of shape (n,).
        assume_a: "gen" factors by LU. "pos" factors by Cholesky, and reads one triangle.
        upper: With "pos", read the upper triangle in place of the lower.
        check: Raise if a matrix fails. If False, its result is NaN.

    Returns:
        (result, iterations). X has the shape that `solve` gives. `iterations` is int32, with the
        number of corrections for each matrix. It is -1 for one that was solved again in double
        precision, because it did not converge or single precision could not hold it.

    Raises:
        TypeError: For single-precision operands.
        LinAlgError: With `check`, as for `solve`.

    Note:
        A matrix is solved again after 30 corrections, as is usual past a condition number of about
        1e7. So is one whose corrections would underflow in single precision, which can happen once
        X has entries below about 1e-20. A singular system that has solutions may converge to one of
        them, where `solve` would raise.

    Examples:
        >>> a = [[[1, 1], [1, 3]], [[1, 1], [1, 1 + 2**-40]]]
        >>> cholsolve.solve_refined(a, [1, 1]).iterations
        array([ 0, -1], dtype=int32)
    """
    call = Call(a, b)
    if call.dtype.char not in "dD":
        raise TypeError(
            f"a and b have dtype {call.dtype}, but solve_refined is for double precision: use "
            "solve, or cast them"
        )
    read = "all" if assume_a == "gen" else "upper" if upper else "lower"
    return call.steer(Refinement(call, read).solve, check)
