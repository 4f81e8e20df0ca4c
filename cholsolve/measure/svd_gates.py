"""The gates of the SVD family, against LAPACK's gesdd and gelsd. 1 is the limit, as in `gates`."""

from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from cholsolve.measure import errors
from cholsolve.measure.errors import relative, wide
from cholsolve.measure.gates import (
    Matrix,
    _against_lapack,
    _ascends,
    _exact_type,
    _normalized,
    _within_lapack,
    _worst,
)
from cholsolve.measure.inputs import adjoint


def _descends(s: Matrix) -> float:
    return _ascends(-s) if (s >= 0).all() else np.inf


def svd(a: Matrix, u: Matrix, s: Matrix, vh: Matrix) -> float:
    """||A - U S V^H|| / ||A||, ||I - U^H U|| and ||I - V^H V||, full or reduced."""

    def measure(m: Matrix, left: Matrix, values: Matrix, right: Matrix) -> Any:
        m, values = _normalized(m, values)
        return errors.svd(m, left, values, right)

    gesdd = partial(scipy.linalg.svd, full_matrices=u.shape[-1] + vh.shape[-2] > 2 * s.shape[-1])
    return _descends(s) or _against_lapack(measure, gesdd, [a], [u, s, vh], max(a.shape[-2:]))


def svdvals(a: Matrix, s: Matrix) -> float:
    """The distance from Rayleigh quotients taken in higher precision, over ||A||."""
    ratios = [_descends(s)]
    for index in np.ndindex(a.shape[:-2]):
        m, ours, theirs = _normalized(a[index], s[index], scipy.linalg.svdvals(a[index]))
        u, _, vh = (x.astype(_exact_type(s, m)) for x in scipy.linalg.svd(m, full_matrices=False))
        lengths = np.linalg.norm(u, axis=0) * np.linalg.norm(vh, axis=1)
        exact = -np.sort(-abs((u.conj() * (m @ adjoint(vh))).sum(axis=0)) / lengths)
        ours, theirs = (relative((x - exact)[None], m) for x in (ours, theirs))
        ratios += _within_lapack(ours, theirs, a, max(m.shape))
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
    # Rounding turns the row space by eps times the condition number.
    outside = x - adjoint(vh[:rank]) @ (vh[:rank] @ x)
    return errors.least_squares(a, b, x), relative(outside, x) * s[rank - 1] / s[0]
