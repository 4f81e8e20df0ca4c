"""The gradient of `eigh`. `gw` and `gv` are the cotangents of the eigenvalues and vectors."""

from typing import Any

import cholsolve
from cholsolve.api.signature import Array
from cholsolve.grad.backend import (
    Backend,
    nan_unless,
    norm,
    plus_adjoint,
    transpose,
)
from cholsolve.grad.eigensolvers import (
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


@forward(cholsolve.eigvalsh)
def _with_vectors(**options: object) -> Forward:
    return Forward("eigh", options, 0)


@rule(cholsolve.eigh, results=True, needs_entries=True)
def eigh(
    backend: Backend, step: Step, gw: Array | None, gv: Array | None, by_jacobi: bool = True
) -> list[Array]:
    """The Hermitian part of V (diag(gw) + V^H Gv / (w[j] - w[i])) V^H.

    Without `by_jacobi`, no order keeps the small eigenvalues more accurate than the large.
    """
    xp, gemm, (w, v) = backend.xp, backend.linalg.gemm, step.results
    given, gw = gw, xp.zeros_like(w) if gw is None else gw
    if gv is None:
        if backend.differentiated:
            gw = without_second_derivative(backend, gw, w, ties(backend, w))
        left = v * gw[..., None, :]
    else:
        gaps = gaps_between(backend, w, background(xp, w, v, by_jacobi))
        overlap = gemm(v, gv, trans_a="C")
        # The Hermitian part would drop out later, but not the rounding errors of its quotients.
        skew = (overlap - transpose(overlap).conj()) / 2
        parts = quotients(xp, gaps, skew, term_sizes(xp, gv), gw)
        cancel = cancelling(xp, parts, abs(overlap), given)
        parts = parts.without(xp, cancel)
        exists = resolved(xp, gw, parts) & blind_to_phases(xp, w, gw, norm(xp, gv), overlap)
        gw = without_second_derivative(backend, gw, w, gaps.repeated | cancel)
        left = v * gw[..., None, :] + gemm(v, divided(xp, parts.numerators, gaps.widths))
        left = nan_unless(xp, exists, left)
    return [plus_adjoint(gemm(left, v, alpha=0.5, trans_b="C"))]


def background(xp: Any, w: Array, v: Array, by_jacobi: bool) -> Array:
    """The size of the entries of A whose rounding errors reach each eigenvalue."""
    if not by_jacobi or w.shape[-1] > (16 if v.dtype == xp.complex128 else 32):
        return xp.amax(abs(w), axis=-1, keepdims=True)[..., None]
    # Jacobi's method keeps the small rows of a graded matrix apart, down to eps of the large ones.
    shares = abs(v) ** 2
    rows = (shares * abs(w)[..., None, :]).sum(axis=-1, keepdims=True)
    floor = xp.finfo(w.dtype).eps * root_mean_square(xp, w)
    return (shares * rows).sum(axis=-2, keepdims=True) + floor
