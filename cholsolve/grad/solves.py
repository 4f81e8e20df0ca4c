"""The gradients of solves and inverses, triangular, positive definite and general.

`g` is the cotangent of the result. A `batch` of None means that the matrix needs no gradient.
"""

from cholsolve.api.call import Array
from cholsolve.api.rules import Shape
from cholsolve.grad.backend import Backend, plus_adjoint, transpose, triangle
from cholsolve.grad.products import outer


def solve_triangular(
    backend: Backend,
    a: Array,
    x: Array,
    g: Array,
    batch: Shape | None,
    *,
    upper: bool,
    trans: str,
    unit_diagonal: bool,
    left: bool,
) -> tuple[Array | None, Array]:
    """Y = op(A)^-H G for B and -Y X^H for op(A); from the right, G op(A)^-H and -X^H Y."""
    y = backend.linalg.solve_triangular(
        transpose(a) if trans == "T" else a,
        g,
        upper=bool(upper) != (trans == "T"),
        trans="N" if trans == "C" else "C",
        unit_diagonal=unit_diagonal,
        left=left,
        check=False,
    )
    if batch is None:
        return None, y
    p, q = (y, x) if left else (transpose(x), transpose(y))
    conj_p = bool(left) == (trans == "C")
    ga = outer(backend, p, q, batch, alpha=-1, conj_p=conj_p, conj_q=not conj_p)
    return triangle(backend.xp, ga if trans == "N" else transpose(ga), upper, unit_diagonal), y


def solve(
    backend: Backend,
    a: Array,
    x: Array,
    factors: tuple[Array, ...],
    g: Array,
    batch: Shape | None,
    *,
    positive: bool,
    upper: bool,
) -> tuple[Array | None, Array]:
    """Y = A^-H G for B, and -Y X^H for A. `factors` are the forward pass's, if it kept any."""
    linalg = backend.linalg
    # Nothing records how the factors depend on A, so a second derivative has to start from A.
    reuse = len(factors) > 0 and not backend.differentiated
    if reuse and positive:
        y = linalg.cho_solve(*factors, g, upper=upper)
    elif reuse:
        y = linalg.lu_solve(factors, g, trans="C")
    elif positive:
        y = linalg.solve(a, g, assume_a="pos", upper=upper, check=False)
    else:
        y = linalg.solve(transpose(a).conj(), g, check=False)
    if batch is None:
        return None, y
    ga = outer(backend, y, x, batch, alpha=-0.5 if positive else -1)
    return plus_adjoint(ga) if positive else ga, y


def inv(backend: Backend, x: Array, g: Array, positive: bool = False) -> Array:
    """-X^H G X^H."""
    gemm = backend.linalg.gemm
    ga = gemm(x, gemm(g, x, trans_b="C"), alpha=-0.5 if positive else -1, trans_a="C")
    return plus_adjoint(ga) if positive else ga


def inv_triangular(backend: Backend, x: Array, g: Array, upper: bool, unit_diagonal: bool) -> Array:
    ga = inv(backend, x, triangle(backend.xp, g, upper, unit_diagonal))
    return triangle(backend.xp, ga, upper, unit_diagonal)
