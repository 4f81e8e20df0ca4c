"""The gradients of `pinv` and `lstsq`, at a constant rank. X is the pseudo-inverse of A."""

import math

import cholsolve
from cholsolve.api.internal.keeping import pinv_with_weights
from cholsolve.dispatch import Array
from cholsolve.dispatch.arrays import MATRIX_AXES, adjoint, diagonal, plus_adjoint, transpose
from cholsolve.dispatch.cut_offs import as_in_lapack
from cholsolve.grad.backend import Backend, nan_unless, sum_to
from cholsolve.grad.eigensolvers import gaps_between, root_mean_square
from cholsolve.grad.gemm import outer
from cholsolve.grad.rules import Forward, Step, forward, rule
from cholsolve.grad.solve import through_inverse
from cholsolve.grad.svd import through_values


@forward(cholsolve.pinv)
def _keeping_the_weights(rcond: float | None, rtol: float | None, **options: bool) -> Forward:
    if rcond is None and rtol is None:
        return Forward("pinv_with_weights", options, 0)
    return Forward("pinv", options | {"rcond": rcond, "rtol": rtol})


@rule(cholsolve.pinv, pinv_with_weights, inputs=1, results=True, needs_entries=True)
def pinv(backend: Backend, step: Step, g: Array, *_: None) -> list[Array]:
    xp, options = backend.xp, step.options
    (a,), (x, *weights) = step.inputs, step.results
    a = backend.cast(a, x.dtype)
    if options["hermitian"]:
        a = plus_adjoint(xp.tril(a, -1)) + xp.where(backend.eye(a) == 0, 0, a.real)
    if weights:  # With them as W, W X is the pseudo-inverse of A W^-1.
        w = weights[0][..., None]
        ga = _at_its_rank(backend, a / transpose(w), w * x, g / w) / transpose(w)
    else:
        ga = _at_its_rank(backend, a, x, g)
        if (cut_off := options["rtol"] if options["rcond"] is None else options["rcond"]) > 0:
            ga = ga + _truncation(backend, a, adjoint(g), cut_off)
    return [plus_adjoint(ga / 2) if options["hermitian"] else ga]


def _at_its_rank(backend: Backend, a: Array, x: Array, g: Array) -> Array:
    """-X^H G X^H + (I - A X) G^H X X^H + X^H X G^H (I - X A)."""
    xp, gemm = backend.xp, backend.linalg.gemm
    if wide := a.shape[-2] < a.shape[-1]:  # The products below stay small for a tall matrix.
        a, x, g = map(transpose, (a, x, g))
    # Scaled, since a product of X with itself may leave the range where the gradient does not.
    size = xp.amax(abs(x), axis=MATRIX_AXES, keepdims=True)
    unit, scaled = x / xp.where(size > 0, size, 1), a * size
    left = gemm(g * size, gemm(unit, x, trans_b="C"), trans_a="C")
    left = left - gemm(scaled, gemm(unit, left))
    right, projector = gemm(x, g, trans_b="C"), gemm(x, a)
    right = right - gemm(right, projector)
    # The null space is projected on twice, as in `lstsq`.
    if wide:
        left = left - gemm(unit, gemm(scaled, left, trans_a="C"), trans_a="C")
    else:
        right = right - gemm(right, projector, trans_b="C")
    # Exact zeros at full rank, where rounding errors would be multiplied by the condition number.
    rank = diagonal(projector).real.sum(axis=-1)[..., None, None]
    left = xp.where(rank > a.shape[-2] - 0.5, 0, left)
    right = xp.where(rank > a.shape[-1] - 0.5, 0, gemm(x, right, trans_a="C"))
    ga = through_inverse(backend, x, g, -1) + left + right
    return transpose(ga) if wide else ga


@rule(cholsolve.lstsq, inputs=2, results=True)
def lstsq(
    backend: Backend,
    step: Step,
    gx: Array | None,
    g_residuals: Array | None,
    _: None,
    gs: Array | None,
) -> list[Array | None]:
    """With the solution Z, R = B - A Z and Y = X^H Gz + 2 R diag(g_residuals): Y for B, and
    -Y Z^H + R (X X^H Gz)^H + X^H W^2 Z ((I - X A) W^-2 Gz)^H for A, where Z has the least |W Z|."""
    xp, linalg, gemm = backend.xp, backend.linalg, backend.linalg.gemm
    z, rank = step.results[0], step.results[2][..., None, None]
    a, b = (backend.cast(x, z.dtype) for x in step.inputs)
    (m, n), cut_off = a.shape[-2:], step.options["rcond"]
    if cut_off is not None:
        cut_off = as_in_lapack(cut_off, float(xp.finfo(z.dtype).eps))
    if by_qr := step.options["method"] == "qr":
        q, r = linalg.qr(a)
        x = linalg.solve_triangular(r, adjoint(q), upper=True, check=False)
    elif cut_off is None:
        x, weights = backend.call("pinv_with_weights", a, hermitian=False, check=False)
        squares = weights[..., None] ** 2
    else:
        x, squares = linalg.pinv(a, cut_off, check=False), 1

    gx = xp.zeros_like(z) if gx is None else gx
    # Exact zeros at full rank, where rounding errors would be multiplied by the condition number.
    residual = xp.where(rank == m, 0, b - gemm(a, z))
    y = gemm(x, gx, trans_a="C")
    pull = 0 * residual if g_residuals is None else 2 * residual * g_residuals[..., None, :]
    gb = xp.where(rank < 0, math.nan, y + pull)
    if (batch := step.batch) is None:
        return [None, gb]

    ga = outer(backend, residual, gemm(x, y), batch) - outer(backend, gb, z, batch)
    if by_qr or m * n == 0:
        return [ga, gb]
    # Projected twice: one projection leaves errors as large as each column in that column's entry.
    free = (gx - gemm(a, y, trans_a="C")) / squares
    free = xp.where(rank == n, 0, free - gemm(x, gemm(a, free)))
    if cut_off is not None:
        # A^H R is 0 but for the singular values that were dropped.
        dropped = xp.where(rank == min(m, n), 0, gemm(a, pull, trans_a="C"))
        gx, free = gx - dropped, free - dropped
        ga = ga + _truncation(backend, a, outer(backend, b, gx, batch), cut_off)
    ga = ga + outer(backend, gemm(x, squares * z, trans_a="C"), free, batch)
    if gs is not None:
        u, s, vh = linalg.svd(a, full_matrices=False, check=False)
        ga = ga + through_values(backend, u, s, vh, sum_to(gs, s.shape))
    return [ga, gb]


def _truncation(backend: Backend, a: Array, g: Array, cut_off: float) -> Array:
    """What the formulas miss by taking the dropped singular values for zeros. G is the cotangent of
    X^H. With H = U^H G V, a kept s and a dropped t s give (t^2 H + t H^H) / (s^2 (1 - t^2))."""
    xp, gemm = backend.xp, backend.linalg.gemm
    u, s, vh = backend.linalg.svd(a, full_matrices=False, check=False)
    row, column = s[..., None, :], s[..., None]
    mixed = (row > cut_off * row[..., :1]) != (column > cut_off * row[..., :1])
    kept = xp.where(mixed, xp.maximum(row, column), 1)
    t = xp.where(mixed, xp.minimum(row, column), 0) / kept
    h = gemm(gemm(u, g, trans_a="C"), vh, trans_b="C")
    middle = t * (t * h + adjoint(h)) / kept / kept / (1 - t * t)
    tied = mixed & gaps_between(backend, s, root_mean_square(xp, s)).repeated
    return nan_unless(xp, ~tied.any(axis=MATRIX_AXES, keepdims=True), gemm(u, gemm(middle, vh)))
