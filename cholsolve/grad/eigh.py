"""The gradient of `eigh`. `gw` and `gv` are the cotangents of the eigenvalues and vectors."""

import cholsolve
from cholsolve.api.signature import Array
from cholsolve.grad.backend import (
    Backend,
    nan_unless,
    plus_adjoint,
    transpose,
)
from cholsolve.grad.eigensolvers import (
    determined,
    gaps_between,
    quotients,
    without_second_derivative,
)
from cholsolve.grad.rules import Forward, Step, forward, rule


@forward(cholsolve.eigvalsh)
def _with_vectors(**options: object) -> Forward:
    return Forward("eigh", options, 0)


@rule(cholsolve.eigh, results=True, needs_entries=True)
def eigh(backend: Backend, step: Step, gw: Array | None, gv: Array | None) -> list[Array]:
    """The Hermitian part of V (diag(gw) + V^H Gv / (w[j] - w[i])) V^H."""
    xp, gemm, (w, v) = backend.xp, backend.linalg.gemm, step.results
    gw = xp.zeros_like(w) if gw is None else gw
    if gv is not None or backend.differentiated:
        gaps, repeated = gaps_between(backend, w, v, xp.amax(abs(w), axis=-1)[..., None, None])
        gw = without_second_derivative(backend, gw, w, repeated)
    left = v * gw[..., None, :]
    if gv is not None:
        overlap = gemm(v, gv, trans_a="C")
        # The Hermitian part would drop out later, but not the rounding errors of its quotients.
        skew = (overlap - transpose(overlap).conj()) / 2
        exists = determined(xp, gw, gv, overlap, repeated)
        left = nan_unless(xp, exists, left + gemm(v, quotients(xp, skew, gaps)))
    return [plus_adjoint(gemm(left, v, alpha=0.5, trans_b="C"))]
