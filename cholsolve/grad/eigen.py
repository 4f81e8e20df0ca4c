"""The gradients of the eigensolvers. `w` and `v` are the eigenvalues and the eigenvectors."""

from typing import Any

from cholsolve.api.call import Array
from cholsolve.grad.backend import (
    MATRIX_AXES,
    Backend,
    diagonal,
    is_complex,
    nan_unless,
    norm,
    plus_adjoint,
    transpose,
)


def eigh(backend: Backend, w: Array, v: Array, gw: Array | None, gv: Array | None) -> Array:
    """The Hermitian part of V (diag(gw) + V^H Gv / (w[j] - w[i])) V^H."""
    xp, gemm = backend.xp, backend.linalg.gemm
    gw = xp.zeros_like(w) if gw is None else gw
    if gv is not None or backend.differentiated:
        gaps, repeated = _gaps(backend, w, v, xp.amax(abs(w), axis=-1)[..., None, None])
        gw = _without_second_derivative(backend, gw, w, repeated)
    left = v * gw[..., None, :]
    if gv is not None:
        overlap = gemm(v, gv, trans_a="C")
        # The Hermitian part would drop out later, but not the rounding errors of its quotients.
        skew = (overlap - transpose(overlap).conj()) / 2
        exists = _determined(xp, gw, gv, overlap, repeated)
        left = nan_unless(xp, exists, left + gemm(v, _quotients(xp, skew, gaps)))
    return plus_adjoint(gemm(left, v, alpha=0.5, trans_b="C"))


def eig(
    backend: Backend, a: Array, w: Array, v: Array, gw: Array | None, gv: Array | None
) -> Array:
    """V^-H (diag(gw) + V^H T / conj(w[j] - w[i])) V^H, where T is Gv less its part along V."""
    xp, linalg = backend.xp, backend.linalg
    gw = xp.zeros_like(w) if gw is None else gw
    gaps, repeated = _gaps(backend, w, v, norm(xp, a))
    gw = _without_second_derivative(backend, gw, w, repeated)
    inverse = linalg.inv(v, check=False)

    exists = ~_defective(backend, a, v, inverse, gaps, repeated)
    if gv is None:
        right = gw[..., None] * transpose(v).conj()
    else:
        # The vectors keep their unit norm.
        tangent = gv - v * (v.conj() * gv).real.sum(axis=-2, keepdims=True)
        overlap = linalg.gemm(v, tangent, trans_a="C")
        exists = exists & _determined(xp, gw, gv, overlap, repeated)
        middle = _quotients(xp, overlap, gaps.conj()) + gw[..., None] * backend.eye(v)
        right = linalg.gemm(middle, v, trans_b="C")
    return nan_unless(xp, exists, linalg.gemm(inverse, right, trans_a="C"))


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


def _gaps(backend: Backend, w: Array, v: Array, size: Array) -> tuple[Array, Array]:
    """w[j] - w[i], or 0 within n eps `size`; and where that makes two eigenvalues one."""
    xp = backend.xp
    gaps = w[..., None, :] - w[..., None]
    close = abs(gaps) <= w.shape[-1] * xp.finfo(w.dtype).eps * size
    return xp.where(close, 0, gaps), close & (backend.eye(v) == 0)


def _without_second_derivative(backend: Backend, gw: Array, w: Array, repeated: Array) -> Array:
    """`gw`, with a derivative of NaN where eigenvalues repeat. Differentiating the formulas there
    would drop the terms that couple the equal eigenvalues."""
    if not backend.differentiated:
        return gw
    xp, simple = backend.xp, ~repeated.any(axis=MATRIX_AXES, keepdims=True)
    # The branch that is never taken gets a cotangent of 0, and 0 times NaN is NaN.
    return xp.where(xp.ones_like(simple[..., 0]), gw, nan_unless(xp, simple, w[..., None])[..., 0])


def _quotients(xp: Any, x: Array, gaps: Array) -> Array:
    """0 where the gap is 0, with no division by it to spoil a second derivative."""
    return xp.where(gaps == 0, 0, x / xp.where(gaps == 0, 1, gaps))


def _determined(xp: Any, gw: Array, gv: Array, overlap: Array, repeated: Array) -> Array:
    """Whether the loss is blind to the solver's free choices: of a basis, and of phases."""
    tolerance = xp.finfo(gv.dtype).eps ** 0.5
    used = (gv != 0).any(axis=-2, keepdims=True)
    # V f(w) V^H also depends on a basis where f is 0. Only the eigenvalues' cotangents show that.
    rows, columns = gw[..., None], gw[..., None, :]
    used = used | (used.any(axis=-1, keepdims=True) & (columns != 0))
    unequal = abs(columns - rows) > tolerance * norm(xp, columns)
    depends = (repeated & (used | unequal)).any(axis=MATRIX_AXES, keepdims=True)
    if gv.shape[-1] > 1:  # At a multiple of I where f is 0, as for log(I), no cotangent shows it.
        depends = depends | (
            repeated.sum(axis=MATRIX_AXES, keepdims=True) == gv.shape[-1] * (gv.shape[-1] - 1)
        )
    if is_complex(gv):
        turning = norm(xp, diagonal(overlap).imag[..., None])
        depends = depends | (turning > tolerance * norm(xp, gv))
    return ~depends
