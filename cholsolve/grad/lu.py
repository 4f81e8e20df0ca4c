"""The gradients of `slogdet` and `det`."""

import cholsolve
from cholsolve.api.internal.cofactors import cofactors
from cholsolve.dispatch import Array
from cholsolve.dispatch.arrays import MATRIX_AXES, transpose
from cholsolve.grad.backend import Backend, has_a_digit, in_chunks, is_complex, nan_unless, norm
from cholsolve.grad.rules import Step, rule


@rule(cholsolve.slogdet, inputs=1, results=True, spare_failures=False)
def slogdet(backend: Backend, step: Step, g_sign: Array | None, g_log: Array | None) -> list[Array]:
    """(g_log + i Im(g_sign conj(sign))) A^-H. A real sign is constant."""

    def scaled_inverse(a: Array, weight: Array, log: Array) -> Array:
        a = _identity_where(backend, (weight == 0) & ~backend.xp.isfinite(log), a)
        return backend.linalg.inv(transpose(a), check=False).conj() * weight[..., None, None]

    sign, log = step.results
    weight = backend.xp.zeros_like(sign) if g_log is None else g_log
    if g_sign is not None and is_complex(sign):
        known = backend.xp.where(backend.xp.isnan(sign), 0, sign)
        weight = weight + 1j * (g_sign * known.conj()).imag
    return [in_chunks(backend, scaled_inverse, step.inputs[0], weight, log)]


@rule(cholsolve.det, inputs=1)
def det(backend: Backend, step: Step, g: Array) -> list[Array]:
    """g conj(C), where C is the matrix of cofactors. Unlike det(A) A^-T, C exists at any rank."""

    def scaled_cofactors(a: Array, g: Array) -> Array:
        failed = ~backend.xp.isfinite(a).all(axis=MATRIX_AXES)
        a = _identity_where(backend, (g == 0) & failed, a)
        return backend.call("cofactors", a)[0].conj() * g[..., None, None]

    return [in_chunks(backend, scaled_cofactors, step.inputs[0], g)]


def _identity_where(backend: Backend, idle: Array, a: Array) -> Array:
    """In place of the failed matrices of one chunk that have no cotangent."""
    return backend.xp.where(idle[..., None, None], backend.eye(a), a)


@rule(cofactors, inputs=1, results=True, needs_entries=True)
def through_cofactors(backend: Backend, step: Step, g: Array) -> list[Array]:
    """The second derivative of det, from C = det(A) A^-T: <G, C> A^-H - conj(C) G^T A^-H."""
    xp, linalg, (a,), (c,) = backend.xp, backend.linalg, step.inputs, step.results
    if a.shape[-1] == 1:
        return [0 * g]
    if a.shape[-1] == 2:  # The cofactors are the entries, rearranged.
        flipped = xp.flip(g, MATRIX_AXES)
        return [xp.where(backend.eye(g) == 0, -flipped, flipped)]
    inverse = transpose(linalg.inv(a, check=False)).conj()
    # Near a singular matrix the terms cancel, but only if C is a multiple of this very inverse.
    size = norm(xp, inverse)
    unit = inverse / size
    c = unit * (unit * c).conj().sum(axis=MATRIX_AXES, keepdims=True)
    first = (g * c).sum(axis=MATRIX_AXES, keepdims=True) * inverse
    hessian = first - linalg.gemm(linalg.gemm(c, g, trans_b="T"), inverse)
    error = xp.finfo(a.dtype).eps * norm(xp, g * c) * size
    return [nan_unless(xp, has_a_digit(error, norm(xp, hessian)), hessian)]
