"""Matrices for measurements. `xp` is NumPy or CuPy."""

from typing import Any

import numpy as np

from cholsolve.dispatch.arrays import adjoint as adjoint
from cholsolve.dispatch.arrays import transpose as transpose


def normal(xp: Any, shape: tuple[int, ...], dtype: str, seed: int = 0) -> Any:
    parts = 2 if np.dtype(dtype).kind == "c" else 1
    real = np.finfo(dtype).dtype
    values = xp.random.default_rng(seed).standard_normal((*shape, parts), dtype=real)
    return values.view(dtype).reshape(shape)


def op(a: Any, trans: str) -> Any:
    return a if trans == "N" else transpose(a) if trans == "T" else adjoint(a)


def identity(xp: Any, batch: int, n: int, dtype: str) -> Any:
    return xp.tile(xp.eye(n, dtype=dtype), (batch, 1, 1))


def positive_definite(xp: Any, batch: int, n: int, dtype: str) -> Any:
    """Dense, with a condition number near 20, and made in O(n^2): a Wigner matrix, shifted."""
    a = normal(xp, (batch, n, n), dtype)
    a += adjoint(a).copy()
    radius = 2 * (2 * n * (1 + (a.dtype.kind == "c"))) ** 0.5
    index = xp.arange(n)
    # The constant covers the tail of a million tiny matrices.
    a[:, index, index] += 1.1 * radius + 14
    return a


def triangular(xp: Any, batch: int, n: int, dtype: str) -> Any:
    """Lower triangular and well conditioned."""
    return xp.tril(positive_definite(xp, batch, n, dtype))


def needs_pivoting(xp: Any, batch: int, n: int, dtype: str) -> Any:
    """Unsymmetric and well conditioned, with its large entries off the diagonal."""
    a, index = normal(xp, (batch, n, n), dtype), xp.arange(n)
    a[:, index, (index + n // 2) % n] += 3 * n**0.5 + 10
    return a
