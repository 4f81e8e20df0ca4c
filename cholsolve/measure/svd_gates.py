"""The gates of the SVD family, against LAPACK's gesdd and gelsd. 1 is the limit, as in `gates`."""

from typing import Any

import numpy as np
import scipy.linalg

from cholsolve.measure.gates import (
    Matrix,
    _exact_type,
    _norm,
    _normalized,
    _orthogonality,
    _relative,
    _within_lapack,
    _worst,
    wide,
)
from cholsolve.measure.inputs import adjoint


def _descends(s: Matrix) -> float:
    return 0 if (s[..., :-1] >= s[..., 1:]).all() and (s >= 0).all() else np.inf


def svd(a: Matrix, u: Matrix, s: Matrix, vh: Matrix) -> float:
    """||A - U S V^H|| / ||A||, ||I - U^H U|| and ||I - V^H V||, full or reduced."""

    def errors(m: Matrix, left: Matrix, values: Matrix, right: Matrix) -> list[float]:
        m, values = _normalized(m, values)
        residual = m - (left[:, : len(values)] * values) @ right[: len(values)]
        return [_relative(residual, m), _orthogonality(left), _orthogonality(adjoint(right))]

    ratios, full = [_descends(s)], u.shape[-1] + vh.shape[-2] > 2 * s.shape[-1]
    for index in np.ndindex(a.shape[:-2]):
        m = a[index]
        reference = errors(m, *scipy.linalg.svd(m, full_matrices=full))
        for ours, theirs in zip(errors(m, u[index], s[index], vh[index]), reference, strict=True):
            ratios += _within_lapack(ours, theirs, a, max(m.shape))
    return _worst(ratios)


def svdvals(a: Matrix, s: Matrix) -> float:
    """The distance from Rayleigh quotients taken in higher precision, over ||A||."""
    ratios = [_descends(s)]
    for index in np.ndindex(a.shape[:-2]):
        m, ours, theirs = _normalized(a[index], s[index], scipy.linalg.svdvals(a[index]))
        u, _, vh = (x.astype(_exact_type(s, m)) for x in scipy.linalg.svd(m, full_matrices=False))
        lengths = np.linalg.norm(u, axis=0) * np.linalg.norm(vh, axis=1)
        exact = -np.sort(-abs((u.conj() * (m @ adjoint(vh))).sum(axis=0)) / lengths)
        errors = _relative(ours - exact, m), _relative(theirs - exact, m)
        ratios += _within_lapack(*errors, a, max(m.shape))
    return _worst(ratios)


def lstsq(a: Matrix, b: Matrix, x: Matrix, rank: int, rcond: float) -> float:
    """The backward error of X, and its part outside the row space, where it must have none.

    `rank` is that of every A, and must be clear at the cut-off `rcond`. With B = I it is the gate
    for a pseudo-inverse.
    """
    if rank == 0:
        return np.inf if x.any() else 0
    ratios = []
    a = np.broadcast_to(a, (*x.shape[:-2], *a.shape[-2:]))
    b = np.broadcast_to(b, (*x.shape[:-2], *b.shape[-2:]))
    for index in np.ndindex(x.shape[:-2]):
        m, rhs = _normalized(a[index], b[index])
        theirs: Any = scipy.linalg.lstsq(m.astype(a.dtype), rhs.astype(a.dtype), rcond)
        reference = _lstsq_errors(m, rhs, wide(theirs[0]), rank)
        for pair in zip(_lstsq_errors(m, rhs, wide(x[index]), rank), reference, strict=True):
            ratios += _within_lapack(*pair, a, max(m.shape))
    return _worst(ratios)


def _lstsq_errors(a: Matrix, b: Matrix, x: Matrix, rank: int) -> tuple[float, float]:
    _, s, vh = scipy.linalg.svd(a, full_matrices=False)
    gradient = adjoint(a) @ (b - a @ x)
    backward = _norm(gradient) / (_norm(a) * (_norm(a) * _norm(x) + _norm(b)))
    # Rounding turns the row space by eps times the condition number.
    outside = x - adjoint(vh[:rank]) @ (vh[:rank] @ x)
    return backward, _relative(outside, x) * s[rank - 1] / s[0]
