"""The gradients of the Cholesky factorization, and of the functions of its factor.

`g` is the cotangent of the result.
"""

import cholsolve
from cholsolve.dispatch import Array
from cholsolve.dispatch.arrays import diagonal, plus_adjoint, transpose, triangle
from cholsolve.grad.backend import Backend, anywhere
from cholsolve.grad.gemm import outer
from cholsolve.grad.rules import Step, rule


@rule(cholsolve.cholesky, cholsolve.cholesky_ex, results=True, spare_failures=False)
def cholesky(backend: Backend, step: Step, g: Array, *_: None) -> list[Array]:
    """The Hermitian part of L^-H P L^-1, where P is tril(L^H G) with its diagonal halved."""
    xp, linalg, factor, upper = backend.xp, backend.linalg, step.results[0], step.options["upper"]
    g = triangle(xp, g, upper)
    l, g = (transpose(factor), transpose(g)) if upper else (factor, g)  # A^T = U^T (U^T)^H
    eye = backend.eye(l)
    if not step.options.get("check"):  # A failure always reaches the last pivot.
        l = xp.where(xp.isnan(l[..., -1:, -1:]) & ~anywhere(g != 0), eye, l)
    s = linalg.gemm(l, g, alpha=0.5, trans_a="C") * xp.tril(1 - eye / 2)
    s = linalg.solve_triangular(l, s, upper=False, trans="C", check=False)
    s = linalg.solve_triangular(l, s, upper=False, left=False, check=False)
    return [plus_adjoint(s.conj() if upper else s)]


@rule(cholsolve.cholesky_jitter, inputs=1, results=True)
def cholesky_jitter(
    backend: Backend, step: Step, g: Array | None, g_jitter: Array | None
) -> list[Array]:
    """The jitter is a fixed multiple of A's trace, through which it passes its own gradient on."""
    xp, (a,), (factor, jitter) = backend.xp, step.inputs, step.results
    shifted = xp.zeros_like(factor) if g is None else cholesky(backend, step, g)[0]
    slope = diagonal(shifted).real.sum(axis=-1) + (0 if g_jitter is None else g_jitter)
    multiple = jitter / xp.where(jitter > 0, diagonal(a).real.sum(axis=-1), 1)
    return [shifted + (slope * multiple)[..., None, None] * backend.eye(factor)]


@rule(cholsolve.cho_solve, inputs=1, results=True)
def cho_solve(backend: Backend, step: Step, g: Array) -> tuple[Array | None, Array]:
    """Y = A^-1 G for B, and -tril(Y X^H L + X Y^H L) for L, in O(k n^2)."""
    xp, linalg = backend.xp, backend.linalg
    (factor,), (x,), upper = step.inputs, step.results, step.options["upper"]
    y = linalg.cho_solve(factor, g, upper=upper)
    if step.batch is None:
        return None, y
    factor = triangle(xp, factor, upper)
    left = xp.concatenate([y, x], axis=-1)
    right = linalg.gemm(factor, xp.concatenate([x, y], axis=-1), trans_a="N" if upper else "C")
    pair = (right, left) if upper else (left, right)
    return triangle(xp, outer(backend, *pair, step.batch, alpha=-1), upper), y


@rule(cholsolve.cho_inverse, inputs=1, results=True)
def cho_inverse(backend: Backend, step: Step, g: Array) -> list[Array]:
    """-tril(A^-1 (G + G^H) L^-H), or -triu(U^-H (G + G^H) A^-1)."""
    (factor,), (inverse,), upper = step.inputs, step.results, step.options["upper"]
    linalg, g = backend.linalg, plus_adjoint(g)
    s = linalg.gemm(*((g, inverse) if upper else (inverse, g)), alpha=-1)
    s = linalg.solve_triangular(factor, s, upper=upper, trans="C", left=upper, check=False)
    return [triangle(backend.xp, s, upper)]


@rule(cholsolve.cho_logdet, inputs=1)
def cho_logdet(backend: Backend, step: Step, g: Array) -> list[Array]:
    """2 g / conj(L[k, k]) on the diagonal."""
    xp, (factor,), g = backend.xp, step.inputs, g[..., None]
    pivots = diagonal(factor)
    failed = ~(abs(pivots) > 0)
    entries = 2 * g / xp.where(failed & (g == 0), 1, pivots).conj()
    return [xp.where(backend.eye(factor) > 0, entries[..., None], 0)]
