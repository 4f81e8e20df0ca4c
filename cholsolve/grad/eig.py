"""The gradient of `eig`. `gw` and `gv` are the cotangents of the eigenvalues and vectors."""

from typing import Any

import cholsolve
from cholsolve.dispatch import Array
from cholsolve.dispatch.arrays import transpose
from cholsolve.grad.backend import (
    Backend,
    anywhere,
    has_a_digit,
    nan_unless,
    norm,
    without_derivative,
)
from cholsolve.grad.eigensolvers import (
    Gaps,
    blind_to_phases,
    gaps_between,
    larger,
    quotients,
    resolved,
    term_sizes,
    with_diagonal,
)
from cholsolve.grad.rules import Step, first_of, rule

first_of(cholsolve.eig, cholsolve.eigvals)


@rule(cholsolve.eig, inputs=1, results=True, needs_entries=True)
def eig(backend: Backend, step: Step, gw: Array | None, gv: Array | None) -> list[Array]:
    """V^-H (diag(gw) + V^H T / conj(w[j] - w[i])) V^H, where T is Gv less its part along V."""
    xp, linalg, (a,), (w, v) = backend.xp, backend.linalg, step.inputs, step.results
    inverse = linalg.inv(v, check=False)
    # How far each eigenvalue moves with the entries of A. No diagonal scaling changes it.
    reach = (abs(transpose(inverse)) * linalg.gemm(abs(a), abs(v))).sum(axis=-2, keepdims=True)
    reach = reach / a.shape[-1] ** 0.5  # It adds up errors that in a large matrix mostly cancel.
    # The solver's own error may be far larger, or for a graded matrix no larger.
    residual = (transpose(inverse) * (linalg.gemm(a, v) - v * w[..., None, :])).sum(axis=-2)
    gaps = gaps_between(backend, w, reach + abs(residual)[..., None, :] / xp.finfo(w.dtype).eps)

    row = (xp.zeros_like(w) if gw is None else gw)[..., None, :]
    used = (xp.zeros_like(v) if gv is None else gv != 0).any(axis=-2, keepdims=True)
    # An inverse that overflows makes the gaps' errors NaN, and then no pair counts as repeated.
    exists = ~anywhere(~xp.isfinite(inverse)) & ~_defective(xp, v, inverse, gaps, reach, row, used)
    if gv is None:
        right, rough = transpose(v.conj() * row), anywhere(gaps.repeated)
    else:
        # The vectors keep their unit norm.
        tangent = gv - v * (v.conj() * gv).real.sum(axis=-2, keepdims=True)
        overlap, size = linalg.gemm(v, tangent, trans_a="C"), norm(xp, gv)
        # Gv of V f(w) V^-1 is a difference, with the rounding errors of an inverse and of terms of
        # a few times gw w.
        terms = term_sizes(backend, v, gv) + xp.where(used, 4 * abs(row * w[..., None, :]), 0)
        parts = quotients(xp, gaps, overlap, 4 * terms, gw)
        exists = exists & resolved(xp, gw, size, parts) & blind_to_phases(xp, w, gw, size, overlap)
        middle = with_diagonal(backend, parts.values(xp), gw)
        right, rough = linalg.gemm(middle, v, trans_b="C"), parts.rough
    gradient = nan_unless(xp, exists, linalg.gemm(inverse, right, trans_a="C"))
    return [without_derivative(backend, gradient, w[..., None], rough)]


def _defective(
    xp: Any, v: Array, inverse: Array, gaps: Gaps, reach: Array, row: Array, used: Array
) -> Array:
    """Whether rounding is all that tells two eigenvectors apart, and the loss depends on that.
    `row` is gw, and `used` marks the vectors that have a cotangent."""
    eps, widths = xp.finfo(v.dtype).eps, abs(gaps.widths)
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
    harmless = alike & ~(used | transpose(used)) & has_a_digit(eps * larger(xp, condition), 1)
    return anywhere(parallel | (split & ~harmless))
