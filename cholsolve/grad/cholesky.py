"""The gradients of the Cholesky factorization, and of the functions of its factor.

`g` is the cotangent of the result. A `batch` of None means that the matrix needs no gradient.
"""

from cholsolve.api.call import Array
from cholsolve.api.rules import Shape
from cholsolve.grad.backend import Backend, diagonal, plus_adjoint, transpose, triangle
from cholsolve.grad.products import outer


def cholesky(backend: Backend, factor: Array, g: Array, upper: bool) -> Array:
    """The Hermitian part of L^-H P L^-1, where P is tril(L^H G) with its diagonal halved."""
    xp, linalg = backend.xp, backend.linalg
    g = triangle(xp, g, upper)
    l, g = (transpose(factor), transpose(g)) if upper else (factor, g)  # A^T = U^T (U^T)^H
    eye = backend.eye(l)
    s = linalg.gemm(l, g, alpha=0.5, trans_a="C") * xp.tril(1 - eye / 2)
    s = linalg.solve_triangular(l, s, upper=False, trans="C", check=False)
    s = linalg.solve_triangular(l, s, upper=False, left=False, check=False)
    return plus_adjoint(s.conj() if upper else s)


def cholesky_jitter(
    backend: Backend,
    a: Array,
    factor: Array,
    jitter: Array,
    g: Array | None,
    g_jitter: Array | None,
    upper: bool,
) -> Array:
    """The jitter is a fixed multiple of A's trace, through which it passes its own gradient on."""
    xp = backend.xp
    shifted = xp.zeros_like(factor) if g is None else cholesky(backend, factor, g, upper)
    slope = diagonal(shifted).real.sum(axis=-1) + (0 if g_jitter is None else g_jitter)
    multiple = jitter / xp.where(jitter > 0, diagonal(a).real.sum(axis=-1), 1)
    return shifted + (slope * multiple)[..., None, None] * backend.eye(factor)


def cho_solve(
    backend: Backend, factor: Array, x: Array, g: Array, batch: Shape | None, upper: bool
) -> tuple[Array | None, Array]:
    """Y = A^-1 G for B, and -tril(Y X^H L + X Y^H L) for L, in O(k n^2)."""
    xp, linalg = backend.xp, backend.linalg
    y = linalg.cho_solve(factor, g, upper=upper)
    if batch is None:
        return None, y
    factor = triangle(xp, factor, upper)
    left = xp.concatenate([y, x], axis=-1)
    right = linalg.gemm(factor, xp.concatenate([x, y], axis=-1), trans_a="N" if upper else "C")
    pair = (right, left) if upper else (left, right)
    return triangle(xp, outer(backend, *pair, batch, alpha=-1), upper), y


def cho_inverse(backend: Backend, factor: Array, inverse: Array, g: Array, upper: bool) -> Array:
    """-tril(A^-1 (G + G^H) L^-H), or -triu(U^-H (G + G^H) A^-1)."""
    linalg, g = backend.linalg, plus_adjoint(g)
    s = linalg.gemm(*((g, inverse) if upper else (inverse, g)), alpha=-1)
    s = linalg.solve_triangular(factor, s, upper=upper, trans="C", left=upper, check=False)
    return triangle(backend.xp, s, upper)


def cho_logdet(backend: Backend, factor: Array, g: Array) -> Array:
    """2 g / conj(L[k, k]) on the diagonal."""
    entries = 2 * g[..., None] / diagonal(factor).conj()
    return backend.xp.where(backend.eye(factor) > 0, entries[..., None], 0)
