"""The gradient of the reduced QR factorization."""

from typing import Any

import cholsolve
from cholsolve.api.operation import Options
from cholsolve.api.signature import Array, Shape
from cholsolve.grad.backend import (
    MATRIX_AXES,
    Backend,
    has_a_digit,
    is_complex,
    nan_unless,
    norm,
    transpose,
)
from cholsolve.grad.rules import Forward, Step, forward, rule


@forward(cholsolve.qr)
def _with_q(mode: str) -> Forward:
    return Forward("qr", {"mode": "reduced"}, 1) if mode == "r" else Forward("qr", {"mode": mode})


def _require_reduced(options: Options, shape: Shape) -> None:
    mode = options["mode"]
    if mode == "raw" or (mode == "complete" and len(shape) > 1 and shape[-2] > shape[-1] > 0):
        raise NotImplementedError(
            f"qr of shape {tuple(shape)} has no gradient in mode {mode!r}: use mode='reduced'"
        )


@rule(cholsolve.qr, results=True, needs_entries=True, require=_require_reduced)
def qr(backend: Backend, step: Step, gq: Array | None, gr: Array | None) -> list[Array]:
    """Q (Gr + [T U^-H, 0]) + (I - Q Q^H) Gq U^-H, where U is the square part of R, and T is the
    lower triangle of M - M^H, with half its diagonal, for M = Q^H Gq - Gr R^H."""
    xp, linalg, (q, r) = backend.xp, backend.linalg, step.results
    gq = xp.zeros_like(q) if gq is None else gq
    gr = xp.zeros_like(r) if gr is None else xp.triu(gr)
    m, k = q.shape[-2:]
    u, overlap = r[..., :k], linalg.gemm(q, gq, trans_a="C")

    def over_u(x: Array) -> Array:
        return linalg.solve_triangular(u, x, upper=True, trans="C", left=False, check=False)

    t = overlap - linalg.gemm(gr, r, trans_b="C")
    t = (t - transpose(t).conj()) * xp.tril(1 - backend.eye(u) / 2)
    if m > k:
        ga = linalg.gemm(q, gr) + over_u(gq + linalg.gemm(q, t - overlap))
    else:
        ga = linalg.gemm(q, xp.concatenate([gr[..., :k] + over_u(t), gr[..., k:]], axis=-1))
    # A lost column takes all later ones with it.
    used = (gq != 0).any(axis=-2, keepdims=True) | transpose((gr != 0).any(axis=-1, keepdims=True))
    lost = _lost(backend, q, u)
    if m == k and not is_complex(q):
        # The others determine the last column of a real square Q, though not its entry of R.
        lost = xp.concatenate([lost[..., :-1], lost[..., -1:] & _steep(xp, r, gr)], axis=-1)
    spoiled = xp.triu(transpose(lost) & used).any(axis=MATRIX_AXES, keepdims=True)
    return [nan_unless(xp, ~spoiled, ga)]


def _lost(backend: Backend, q: Array, u: Array) -> Array:
    """The columns that depend on earlier ones, and so leave theirs of Q to rounding. A row."""
    xp, linalg, k = backend.xp, backend.linalg, u.shape[-1]
    u, shares = u / norm(xp, u, -2), abs(q) ** 2
    inverse = linalg.inv_triangular(u, upper=True, check=False)
    # Q = A U^-1. The errors of row i of U reach column j of Q through the entries of row and column
    # i of Q from j on, which are small for a triangular or row-graded matrix.
    square, later = shares[..., :k, :], xp.tril(xp.ones_like(backend.eye(u)))
    reach = linalg.gemm(square + transpose(square), later)
    reach = reach + shares[..., k:, :].sum(axis=-2)[..., None]
    growth = (reach * linalg.gemm(abs(u) ** 2, abs(inverse) ** 2)).sum(axis=-2, keepdims=True)
    return ~has_a_digit(xp.finfo(u.dtype).eps * growth**0.5, 1)


def _steep(xp: Any, r: Array, gr: Array) -> Array:
    """Whether the loss hangs on the last diagonal entry of R, as on the logarithm of a tiny one."""
    last = slice(r.shape[-2] - 1, r.shape[-2])
    change = abs(gr[..., last, last]) * norm(xp, r[..., last]) * xp.finfo(r.dtype).eps ** 0.5
    return change > abs(gr * r).sum(axis=MATRIX_AXES, keepdims=True)
