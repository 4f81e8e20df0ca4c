"""The gradient of `eig`. `gw` and `gv` are the cotangents of the eigenvalues and vectors."""

import cholsolve
from cholsolve.api.signature import Array
from cholsolve.grad.backend import (
    MATRIX_AXES,
    Backend,
    nan_unless,
    norm,
    transpose,
)
from cholsolve.grad.eigensolvers import (
    determined,
    gaps_between,
    quotients,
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
    gaps, repeated = gaps_between(backend, w, v, norm(xp, a))
    gw = without_second_derivative(backend, gw, w, repeated)
    inverse = linalg.inv(v, check=False)

    exists = ~_defective(backend, a, v, inverse, gaps, repeated)
    if gv is None:
        right = gw[..., None] * transpose(v).conj()
    else:
        # The vectors keep their unit norm.
        tangent = gv - v * (v.conj() * gv).real.sum(axis=-2, keepdims=True)
        overlap = linalg.gemm(v, tangent, trans_a="C")
        exists = exists & determined(xp, gw, gv, overlap, repeated)
        middle = quotients(xp, overlap, gaps.conj()) + gw[..., None] * backend.eye(v)
        right = linalg.gemm(middle, v, trans_b="C")
    return [nan_unless(xp, exists, linalg.gemm(inverse, right, trans_a="C"))]


def _defective(
    backend: Backend, a: Array, v: Array, inverse: Array, gaps: Array, repeated: Array
) -> Array:
    """Whether rounding is all that tells two eigenvectors apart."""
    xp, eps = backend.xp, backend.xp.finfo(v.dtype).eps
    parallel = repeated & ~(eps**0.5 * norm(xp, inverse) < 1)
    # Rounding may also split a defective eigenvalue, by a root of eps. Its parts are then badly
    # conditioned, and within each other's error. Neither measure changes with a diagonal scaling.
    left, right = abs(transpose(inverse)), abs(v)
    condition = (left * right).sum(axis=-2, keepdims=True)
    reach = (left * backend.linalg.gemm(abs(a), right)).sum(axis=-2, keepdims=True)
    margin = 64 / a.shape[-1] ** 0.5  # `reach` adds up errors that in a large matrix mostly cancel.
    overlapping = abs(gaps) <= margin * eps * (reach + transpose(reach))
    sensitive = condition > eps**-0.25
    split = overlapping & sensitive & transpose(sensitive) & (backend.eye(v) == 0)
    return (parallel | split).any(axis=MATRIX_AXES, keepdims=True)
