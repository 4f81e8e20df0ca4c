"""The gradient of `svd`. `gu`, `gs` and `gvh` are the cotangents of U, S and V^H.

The singular values, their negatives and some zeros are the eigenvalues of [[0, A], [A^H, 0]]. So
the gradient has quotients by their differences, by their sums, and by the values themselves.
"""

from typing import Any

import cholsolve
from cholsolve.algorithms.svd import LARGEST_ORDER
from cholsolve.api.signature import Array
from cholsolve.grad.backend import (
    MATRIX_AXES,
    Backend,
    adjoint,
    is_complex,
    nan_unless,
    norm,
    plus_adjoint,
    transpose,
)
from cholsolve.grad.eigensolvers import (
    Gaps,
    Quotients,
    blind_to_phases,
    cancelling,
    divided,
    gaps_between,
    quotients,
    resolved,
    root_mean_square,
    term_sizes,
    ties,
    without_second_derivative,
)
from cholsolve.grad.rules import Forward, Step, forward, rule


@forward(cholsolve.svd)
@forward(cholsolve.svdvals)
def _with_vectors(**options: object) -> Forward:
    if options.get("compute_uv"):
        return Forward("svd", options)
    reduced = {"full_matrices": False, "compute_uv": True}
    return Forward("svd", {"hermitian": False} | options | reduced, 1)


@rule(cholsolve.svd, results=True, needs_entries=True)
def svd(
    backend: Backend, step: Step, gu: Array | None, gs: Array | None, gvh: Array | None
) -> list[Array]:
    xp, (u, s, vh) = backend.xp, step.results
    if gu is None and gvh is None:
        ga = through_values(backend, u, s, vh, gs)
    else:
        gu, gvh = (xp.zeros_like(x) if g is None else g for x, g in ((u, gu), (vh, gvh)))
        if u.shape[-2] >= vh.shape[-1]:
            ga = _tall(backend, u, s, adjoint(vh), gu, gs, adjoint(gvh))
        else:
            ga = transpose(
                _tall(backend, transpose(vh), s, u.conj(), transpose(gvh), gs, gu.conj())
            )
    return [plus_adjoint(ga / 2) if step.options["hermitian"] else ga]


def through_values(backend: Backend, u: Array, s: Array, vh: Array, gs: Array) -> Array:
    """U diag(gs) V^H."""
    k = s.shape[-1]
    if backend.differentiated:
        gs = without_second_derivative(backend, gs, s, ties(backend, s))
    return backend.linalg.gemm(u[..., :k] * gs[..., None, :], vh[..., :k, :])


def _tall(
    backend: Backend, u: Array, s: Array, v: Array, gu: Array, given: Array | None, gv: Array
) -> Array:
    """(U M + W S^-1) V^H, where W is the part of Gu outside the span of U. With P and Q the skew
    parts of U^H Gu and V^H Gv, M = diag(gs) + (P + Q) / (s[j] - s[i]) + (P - Q) / (s[j] + s[i])."""
    xp, gemm, k, row = backend.xp, backend.linalg.gemm, s.shape[-1], s[..., None, :]
    gs, size = xp.zeros_like(s) if given is None else given, xp.hypot(norm(xp, gu), norm(xp, gv))
    u, extra, gu, g_extra = u[..., :k], u[..., k:], gu[..., :k], gu[..., k:]
    left, right = gemm(u, gu, trans_a="C"), gemm(v, gv, trans_a="C")
    p, q = ((x - adjoint(x)) / 2 for x in (left, right))
    terms_u, terms_v = term_sizes(xp, gu), term_sizes(xp, gv)
    terms, background = terms_u + terms_v, _background(xp, s, v)

    gaps = gaps_between(backend, s, background)
    differences = quotients(xp, gaps, p + q, terms, gs)
    cancel = cancelling(xp, differences, abs(left) + abs(right), given)
    # The diagonal turns u's phase against v's, which a loss on one of them cannot see.
    turns = ((terms_u == 0) == (terms_v == 0)) & is_complex(u)
    sums = gaps._replace(widths=row + s[..., None], counted=gaps.counted | turns)
    parts = [
        differences.without(xp, cancel),
        quotients(xp, sums, xp.where(sums.counted, p - q, 0), terms, gs),
    ]
    exists = blind_to_phases(xp, s, gs, size, left + right)
    middle = without_second_derivative(backend, gs, s, gaps.repeated | cancel)[..., None]
    middle = middle * backend.eye(v) + sum(divided(xp, x.numerators, x.gaps.widths) for x in parts)
    factor = gemm(u, middle)

    if u.shape[-2] > k:
        outside = gu - gemm(u, left)
        if extra.shape[-1]:
            outside = outside - gemm(extra, gemm(g_extra, u, trans_a="C"))
            exists = exists & _blind_to_basis(backend, extra, g_extra)
            terms_u = xp.hypot(terms_u, norm(xp, g_extra) / u.shape[-2] ** 0.5)
        eps = xp.finfo(s.dtype).eps
        from_zero = Gaps(row, eps * row, eps * (row + background), gaps.usual, row >= 0)
        slopes = xp.where(size == 0, 0, abs(gs)[..., None, :])
        parts.append(Quotients(from_zero, norm(xp, outside, -2), terms_u, slopes))
        factor = factor + divided(xp, outside, row)
    return nan_unless(xp, exists & resolved(xp, gs, *parts), gemm(factor, v, trans_b="C"))


def _background(xp: Any, s: Array, v: Array) -> Array:
    """The size of the columns of A whose rounding errors reach each singular value."""
    if s.shape[-1] > LARGEST_ORDER:
        return s[..., None, :1]
    # Jacobi's method keeps the small columns of a graded matrix apart.
    columns = norm(xp, v * s[..., None, :], -1)
    return norm(xp, v * columns, -2) + xp.finfo(s.dtype).eps * root_mean_square(xp, s)


def _blind_to_basis(backend: Backend, u: Array, gu: Array) -> Array:
    """Whether the loss is the same for any basis of the span of these columns: U^H Gu is then
    Hermitian. It is tried on one irregular vector, since it may have as many rows as A."""
    xp, gemm = backend.xp, backend.linalg.gemm
    x = xp.tril(xp.ones_like(backend.eye(u))).sum(axis=-1, keepdims=True) ** 0.5
    skew = gemm(u, gemm(gu, x), trans_a="C") - gemm(gu, gemm(u, x), trans_a="C")
    tolerance = xp.finfo(u.dtype).eps ** 0.5 * xp.amax(x, axis=MATRIX_AXES, keepdims=True)
    return norm(xp, skew) <= tolerance * norm(xp, gu)
