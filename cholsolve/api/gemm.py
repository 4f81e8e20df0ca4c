"""The matrix product."""

import itertools

import numpy as np

from cholsolve.algorithms.gemm import product_of_transposes
from cholsolve.api.types import A, Operand
from cholsolve.dispatch import Call, Signature, transposes
from cholsolve.dispatch.operation import operation

# By whether A is transposed, whether B is, and whether a scalar is complex.
_SIGNATURES = {
    (a, b, c): Signature(
        f"a({'k,m' if a else 'm,k'}), b({'n?,k' if b else 'k,n?'}) -> c(m,n?){':complex' * c}"
    )
    for a, b, c in itertools.product((False, True), repeat=3)
}
_COMPLEX = complex, np.complexfloating


def _signature(alpha: complex, beta: complex, trans_a: str, trans_b: str) -> Signature:
    is_complex = isinstance(alpha, _COMPLEX) or isinstance(beta, _COMPLEX)
    return _SIGNATURES[transposes("trans_a", trans_a), transposes("trans_b", trans_b), is_complex]


@operation(_signature)
def gemm(
    a: Operand[A],
    b: Operand[A],
    *,
    alpha: complex = 1,
    beta: complex = 0,
    trans_a: str = "N",
    trans_b: str = "N",
    out: A | None = None,
) -> A:
    """Compute alpha op(A) op(B) + beta out, in full precision. Never synchronizes.

    Args:
        a: op(A) has shape (..., m, k).
        b: op(B) has shape (..., k, n), or `b` is one vector (k,). Its batch axes broadcast with
            those of `a`.
        alpha: A number on the host. A complex one makes the result complex.
        beta: The same. Unless it is 0, `out` must be given, and is read.
        trans_a: op(A) is A for "N", its transpose for "T" and its conjugate transpose for "C".
        trans_b: The same for B.
        out: Receives the result. It may not overlap `a` or `b`.

    Returns:
        An array of shape (..., m, n), or (..., m) for a vector. No product fails, and Inf and NaN
        appear where plain arithmetic puts them.

    Note:
        A and B are read even when `alpha` is 0.

    Examples:
        >>> cholsolve.gemm([[2, 0], [1, 3]], [[2, 0], [1, 3]], trans_b="T")
        array([[ 4.,  2.],
               [ 2., 10.]])
    """
    scalars = {"alpha": alpha, "beta": beta}
    for name, scalar in scalars.items():
        if not isinstance(scalar, int | float | complex | np.number):
            raise TypeError(f"{name} must be a number on the host, not {type(scalar).__name__}")
    if (reads_out := bool(beta != 0)) and out is None:
        raise ValueError(f"beta is {beta}, so out must be given: it is the matrix to add")
    call = Call(a, b, out=out)
    call.dtype = call.scalar_dtype = call.results[0][1]
    ops = trans_a, trans_b
    return call.plan(
        product_of_transposes,
        ops=ops,
        vector="n?" not in call.sizes,
        reads_out=reads_out,
        scalars=scalars,
    )
