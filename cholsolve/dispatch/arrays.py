"""Small things that are spelled alike for NumPy, CuPy and PyTorch."""

import sys
from typing import Any

import numpy as np

from cholsolve.dispatch.signature import Array

MATRIX_AXES = (-2, -1)


def library_of(x: Array) -> Any:
    """NumPy or CuPy."""
    return np if isinstance(x, np.ndarray | np.generic) else sys.modules["cupy"]


def transpose(x: Array) -> Array:
    return x.swapaxes(-1, -2)


def diagonal(x: Array) -> Array:
    return x.diagonal(0, -2, -1)


def adjoint(x: Array) -> Array:
    return transpose(x).conj()


def plus_adjoint(x: Array) -> Array:
    return x + adjoint(x)


def triangle(xp: Any, x: Array, upper: bool, strict: bool = False) -> Array:
    """Zeros replace the rest, even where it holds NaN."""
    return xp.triu(x, int(strict)) if upper else xp.tril(x, -int(strict))
