"""What the gradients of `eigh` and `eig` share: the handling of repeated eigenvalues."""

from typing import Any

from cholsolve.api.signature import Array
from cholsolve.grad.backend import (
    MATRIX_AXES,
    Backend,
    diagonal,
    is_complex,
    nan_unless,
    norm,
)


def gaps_between(backend: Backend, w: Array, v: Array, size: Array) -> tuple[Array, Array]:
    """w[j] - w[i], or 0 within n eps `size`; and where that makes two eigenvalues one."""
    xp = backend.xp
    gaps = w[..., None, :] - w[..., None]
    close = abs(gaps) <= w.shape[-1] * xp.finfo(w.dtype).eps * size
    return xp.where(close, 0, gaps), close & (backend.eye(v) == 0)


def without_second_derivative(backend: Backend, gw: Array, w: Array, repeated: Array) -> Array:
    """`gw`, with a derivative of NaN where eigenvalues repeat. Differentiating the formulas there
    would drop the terms that couple the equal eigenvalues."""
    if not backend.differentiated:
        return gw
    xp, simple = backend.xp, ~repeated.any(axis=MATRIX_AXES, keepdims=True)
    # The branch that is never taken gets a cotangent of 0, and 0 times NaN is NaN.
    return xp.where(xp.ones_like(simple[..., 0]), gw, nan_unless(xp, simple, w[..., None])[..., 0])


def quotients(xp: Any, x: Array, gaps: Array) -> Array:
    """0 where the gap is 0, with no division by it to spoil a second derivative."""
    return xp.where(gaps == 0, 0, x / xp.where(gaps == 0, 1, gaps))


def determined(xp: Any, gw: Array, gv: Array, overlap: Array, repeated: Array) -> Array:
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
