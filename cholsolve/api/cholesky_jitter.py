"""Cholesky with a larger diagonal for the matrices that need one."""

import math
import numbers

from cholsolve.algorithms.cholesky import cholesky
from cholsolve.api.results import JitterResult
from cholsolve.api.types import A, Operand
from cholsolve.dispatch import OPERATIONS, Call, Signature
from cholsolve.dispatch.operation import operation
from cholsolve.steered.jitter import with_jitter


@operation(Signature("a(n,n) -> factor(n,n), jitter():real", JitterResult))
def cholesky_jitter(
    a: Operand[A],
    *,
    upper: bool = False,
    start: float | None = None,
    tries: int = 5,
    check: bool = True,
) -> JitterResult[A]:
    """Factor A + jitter I = L L^H or U^H U, with jitter only where A alone fails. Synchronizes.

    Try t = 0 .. tries - 1 has a jitter of start * 10**t * mean(diag A).

    Args:
        a: Hermitian, of shape (..., n, n). Only one triangle is read.
        upper: Read the upper triangle and return U, in place of the lower one and L.
        start: The first jitter over the mean diagonal. By default 1e-6 in single precision, and
            1e-10 in double.
        tries: The most times that a matrix is factored again.
        check: Raise if a matrix fails every try. If False, its factor holds NaN.

    Returns:
        (factor, jitter), of shapes (..., n, n) and (...). The real `jitter` is 0 where none was
        needed, and the last one tried where every try failed.

    Raises:
        NotPositiveDefiniteError: With `check`, if a matrix fails every try.

    Note:
        A matrix whose mean diagonal is not finite and positive gets no jitter.

    Examples:
        >>> cholsolve.cholesky_jitter([[[4, 2], [2, 10]], [[1, 1], [1, 1]]]).jitter
        array([0.e+00, 1.e-10])
    """
    call = Call(a)
    if start is None:
        start = 1e-6 if call.dtype.char in "fF" else 1e-10
    if not (isinstance(start, numbers.Real) and 0 < start < math.inf):
        raise ValueError(f"start must be a positive, finite number, not {start!r}")
    if not (isinstance(tries, numbers.Integral) and tries >= 0):
        raise ValueError(f"tries must be a whole number from 0 up, not {tries!r}")
    first = Call(a, signature=OPERATIONS["cholesky_ex"].usual).plan(cholesky, upper=upper)
    return call.steer(with_jitter, first, upper, float(start), tries, check)
