"""The gradients of A v = w B v, where V^H B V = I."""

from cholsolve.api.eigh import eigh_generalized, eigvalsh_generalized
from cholsolve.dispatch import Array
from cholsolve.dispatch.arrays import plus_adjoint
from cholsolve.grad.backend import Backend
from cholsolve.grad.eigensolvers import term_sizes
from cholsolve.grad.eigh import eigh, in_eigenbasis, largest
from cholsolve.grad.rules import Step, first_of, rule

first_of(eigh_generalized, eigvalsh_generalized)


@rule(eigh_generalized, results=True, needs_entries=True)
def _both(backend: Backend, step: Step, gw: Array | None, gv: Array | None) -> list[Array | None]:
    """The Hermitian parts of V Q V^H and of -V (Q diag(w) + V^H Gv / 2) V^H.

    In the basis V the problem is an ordinary one, whose vectors are I. Q is its gradient.
    """
    xp, gemm, (w, v) = backend.xp, backend.linalg.gemm, step.results
    if gv is None:
        # Given V, the ordinary formula is V diag(gw) V^H.
        cotangents = zip(step.operands, (gw, -w * gw), strict=True)
        return [eigh(backend, step, g, None)[0] if x.wanted else None for x, g in cotangents]
    overlap = gemm(v, gv, trans_a="C")
    q = in_eigenbasis(backend, w, gw, overlap, term_sizes(backend, v, gv), largest(xp, w))
    middles = zip(step.operands, (q, -(q * w[..., None, :] + overlap / 2)), strict=True)
    return [
        plus_adjoint(gemm(gemm(v, middle), v, alpha=0.5, trans_b="C")) if x.wanted else None
        for x, middle in middles
    ]
