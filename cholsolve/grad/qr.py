"""The gradient of the reduced QR factorization."""

from typing import Any

import cholsolve
from cholsolve.dispatch import Array, Options, Shape
from cholsolve.dispatch.arrays import MATRIX_AXES, adjoint, diagonal, transpose
from cholsolve.grad.backend import (
    Backend,
    anywhere,
    has_a_digit,
    is_complex,
    nan_unless,
    norm,
    ratio,
    without_derivative,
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
    lower triangle of M - M^H, with half its diagonal, for M = Q^H Gq - Gr R^H.

    A column that depends on earlier ones leaves its own and all later columns of Q, and rows of R,
    to rounding: they are lost. What they add to the gradient is its error, unless it cancels.
    """
    xp, linalg, (q, r) = backend.xp, backend.linalg, step.results
    gq = xp.zeros_like(q) if gq is None else gq
    given = xp.zeros_like(r) if gr is None else gr
    (m, k), eps, gr = q.shape[-2:], xp.finfo(q.dtype).eps, xp.triu(given)
    eye, units = backend.eye(q), _units(xp, r)
    pivots = abs(diagonal(r))[..., None, :] / units[..., :k]
    vanished = pivots <= xp.finfo(r.dtype).tiny ** 0.5
    u = xp.where(vanished & (eye > 0), backend.cast(units[..., :k], r.dtype), r[..., :k])
    lost = vanished | _dependent(backend, q, u)
    if m == k and not is_complex(q):
        # The others determine the last column of a real square Q, though not its entry of R.
        lost = xp.concatenate([lost[..., :-1], lost[..., -1:] & _steep(xp, r, gr)], axis=-1)
    lost = xp.triu(transpose(lost) & (eye >= 0)).any(axis=-2, keepdims=True)

    overlap, sizes = linalg.gemm(q, gq, trans_a="C"), norm(xp, gq, -2)
    mixed = overlap - linalg.gemm(gr, r, trans_b="C")
    t = (mixed - adjoint(mixed)) * xp.tril(1 - eye / 2)
    # For a loss on R^H R or Q R, a row of T U^-H only gives back the cotangent below R's diagonal.
    products = linalg.gemm(abs(given), abs(r), trans_b="T")
    terms = xp.tril(products + sizes + transpose(products + sizes))
    left_over = abs(t - linalg.gemm(xp.tril(given, -1), r, trans_b="C"))
    cancels = transpose(lost) & (left_over <= 64 * eps * terms).all(axis=-1, keepdims=True)
    cancels = cancels & (terms != 0).any(axis=-1, keepdims=True)
    t, gr = xp.where(cancels, 0, t), xp.where(cancels, given, gr)

    def over_u(x: Array) -> Array:
        return linalg.solve_triangular(u, x, upper=True, trans="C", left=False, check=False)

    if m > k:
        quotients = over_u(gq + linalg.gemm(q, t - overlap))
        ga = linalg.gemm(q, gr) + quotients
    else:
        quotients = over_u(t)
        ga = linalg.gemm(q, xp.concatenate([gr[..., :k] + quotients, gr[..., k:]], axis=-1))

    lost_rows, lost_columns = transpose(lost) & ~cancels, xp.where(lost, quotients, 0)
    added = norm(xp, xp.where(lost_rows, gr, 0) * units) + norm(xp, lost_columns * units[..., :k])
    # If the lost parts count only through their product, M is 0 among them. The gradient is then
    # the same for any choice of them, and only the division loses digits.
    as_product = ~anywhere(xp.triu(transpose(lost) & ~(abs(mixed) < eps**0.5 * products)))
    divided = lost & (anywhere(lost_rows) | (m > k))
    rounded = norm(xp, xp.where(divided, ratio(xp, eps * sizes, pivots), 0))
    exists = xp.where(as_product, rounded, added) <= eps**0.5 * norm(xp, ga * units)
    ga = nan_unless(xp, exists & ~anywhere(vanished & (lost_columns != 0)), ga)
    return [without_derivative(backend, ga, r, anywhere(lost))]


def _units(xp: Any, r: Array) -> Array:
    """The norms of the columns, so that no test depends on their scales. A row with no zero."""
    norms = norm(xp, r, -2)
    largest = xp.amax(norms, axis=-1, keepdims=True)
    return xp.where(norms > 0, norms, xp.where(largest > 0, largest, 1))


def _dependent(backend: Backend, q: Array, u: Array) -> Array:
    """The columns that depend on earlier ones but for rounding. A row."""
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
