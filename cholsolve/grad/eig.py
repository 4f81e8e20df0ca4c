"""The gradient of `eig`. `gw` and `gv` are the cotangents of the eigenvalues and vectors."""

from typing import Any

import cholsolve
from cholsolve.api.signature import Array
from cholsolve.grad.backend import (
    MATRIX_AXES,
    Backend,
    has_a_digit,
    nan_unless,
    norm,
    transpose,
)
from cholsolve.grad.eigensolvers import (
    Gaps,
    blind_to_phases,
    divided,
    gaps_between,
    larger,
    quotients,
    resolved,
    term_sizes,
    without_second_derivative,
)
from cholsolve.grad.rules import Forward, Step, forward, rule


@forward(cholsolve.eigvals)
def _with_vectors(**options: object) -> Forward:
    return Forward("eig", options, 0)


@rule(cholsolve.eig, inputs=1, results=True, needs_entries=True)
def eig(backend: Backend, step: Step, gw: Array | None, gv: Array | None) -> list[Array]:
    """V^-H (diag(gw) + V^H T / conj(w[j] - w[i])) V^H, where T is Gv less its part along V."""
    xp, linalg, (a,), (w, v) = backend.xp, backend.linalg, step.inputs, step.results
    gw = xp.zeros_like(w) if gw is None else gw
    inverse = linalg.inv(v, check=False)
    # How far each eigenvalue moves with the entries of A. No diagonal scaling changes it.
    reach = (abs(transpose(inverse)) * linalg.gemm(abs(a), abs(v))).sum(axis=-2, keepdims=True)
    reach = reach / a.shape[-1] ** 0.5  # It adds up errors that in a large matrix mostly cancel.
    # The solver's own error may be far larger, or for a graded matrix no larger.
    residual = (transpose(inverse) * (linalg.gemm(a, v) - v * w[..., None, :])).sum(axis=-2)
    gaps = gaps_between(backend, w, reach + abs(residual)[..., None, :] / xp.finfo(w.dtype).eps)
    gw = without_second_derivative(backend, gw, w, gaps.repeated)

    terms = 0 * reach if gv is None else term_sizes(xp, gv)
    # An inverse that overflows makes the gaps' errors NaN, and then no pair counts as repeated.
    exists = xp.isfinite(inverse).all(axis=MATRIX_AXES, keepdims=True)
    exists = exists & ~_defective(xp, v, inverse, gaps, reach, gw, terms)
    if gv is None:
        right = gw[..., None] * transpose(v).conj()
    else:
        # The vectors keep their unit norm.
        tangent = gv - v * (v.conj() * gv).real.sum(axis=-2, keepdims=True)
        overlap = linalg.gemm(v, tangent, trans_a="C")
        parts = quotients(xp, gaps, overlap, terms, gw)
        # A graded V has smaller terms than a typical one. But Gv of V f(w) V^-1 is a difference,
        # with the rounding errors of terms of a few times gw w.
        actual = xp.minimum(parts.terms, linalg.gemm(abs(v), abs(gv), trans_a="T"))
        actual = xp.where(gaps.repeated, parts.terms, actual)
        actual = actual + 4 * larger(xp, abs(gw * w)[..., None, :])
        parts = parts._replace(terms=xp.where(parts.terms == 0, 0, actual))
        exists = exists & resolved(xp, gw, parts)
        exists = exists & blind_to_phases(xp, w, gw, norm(xp, gv), overlap)
        middle = divided(xp, overlap, gaps.widths.conj()) + gw[..., None] * backend.eye(v)
        right = linalg.gemm(middle, v, trans_b="C")
    return [nan_unless(xp, exists, linalg.gemm(inverse, right, trans_a="C"))]


def _defective(
    xp: Any, v: Array, inverse: Array, gaps: Gaps, reach: Array, gw: Array, terms: Array
) -> Array:
    """Whether rounding is all that tells two eigenvectors apart, and the loss depends on that."""
    eps, widths, row = xp.finfo(v.dtype).eps, abs(gaps.widths), gw[..., None, :]
    equal = gaps.repeated & (widths <= 64 * (gaps.spacing + gaps.usual))
    parallel = equal & ~(eps**0.5 * norm(xp, inverse) < 1)
    # Rounding may also split a defective eigenvalue, by a root of eps. Its parts are then badly
    # conditioned, and within each other's error. Neither measure changes with a diagonal scaling.
    condition = (abs(transpose(inverse)) * abs(v)).sum(axis=-2, keepdims=True)
    sensitive = condition > eps**-0.25
    overlapping = widths <= 32 * eps * (reach + transpose(reach))
    split = overlapping & sensitive & transpose(sensitive) & gaps.counted
    # Their huge terms cancel if the loss treats them alike, and leaves their vectors alone.
    alike = abs(row - transpose(row)) * larger(xp, condition) <= 16 * norm(xp, row)
    harmless = alike & (larger(xp, terms) == 0) & has_a_digit(eps * larger(xp, condition), 1)
    return (parallel | (split & ~harmless)).any(axis=MATRIX_AXES, keepdims=True)
