"""The gradient of the reduced QR factorization."""

import cholsolve
from cholsolve.api.operation import Options
from cholsolve.api.signature import Array, Shape
from cholsolve.grad.backend import (
    MATRIX_AXES,
    Backend,
    diagonal,
    nan_unless,
    norm,
    plus_adjoint,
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
    xp, linalg, (q, r) = backend.xp, backend.linalg, step.results
    gq = xp.zeros_like(q) if gq is None else gq
    gr = xp.zeros_like(r) if gr is None else xp.triu(gr)
    (m, k), n = q.shape[-2:], r.shape[-1]
    u = r[..., :k]
    if n == k:
        ga = _tall(backend, q, u, gq, gr)
    else:
        # A = [X Y] and R = [U V], where X = Q U is square and V = Q^H Y.
        y, gv = linalg.gemm(q, r[..., k:]), gr[..., k:]
        gx = _tall(backend, q, u, gq + linalg.gemm(y, gv, trans_b="C"), gr[..., :k])
        ga = xp.concatenate([gx, linalg.gemm(q, gv)], axis=-1)
    # A column that depends on the earlier ones leaves its column of Q to rounding errors.
    independent = abs(diagonal(u))[..., None, :] > m * xp.finfo(r.dtype).eps * norm(xp, u, -2)
    return [nan_unless(xp, independent.all(axis=MATRIX_AXES, keepdims=True), ga)]


def _tall(backend: Backend, q: Array, r: Array, gq: Array, gr: Array) -> Array:
    """(Gq + Q S) R^-H, where S is Hermitian with the lower triangle of R Gr^H - Gq^H Q."""
    linalg = backend.linalg
    m = linalg.gemm(r, gr, trans_b="C") - linalg.gemm(gq, q, trans_a="C")
    s = plus_adjoint(m * backend.xp.tril(1 - backend.eye(r) / 2))
    return linalg.solve_triangular(
        r, gq + linalg.gemm(q, s), upper=True, trans="C", left=False, check=False
    )
