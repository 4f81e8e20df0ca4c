"""Least squares below full column rank, with columns in different units."""

from collections.abc import Callable
from typing import Any

import numpy as np

import cholsolve
from cholsolve.measure import inputs, svd_gates

# A warp finds the least norm of the first. Several warps share the columns of the second.
SHAPES = (40, 36), (5, 260)


def least_norm(shape: tuple[int, int], dtype: str, run: Callable[..., Any]) -> float:
    """Error / allowed error. `run` calls a function on the device."""
    (m, n), rank = shape, min(shape) - 2
    left, right = (inputs.normal(np, sides, dtype, m) for sides in ((m, rank), (rank, n)))
    a = np.round(4 * left) @ np.round(4 * right) * 2.0 ** (np.arange(n) % 4)
    a, b = a.astype(dtype), inputs.normal(np, (m, 2), dtype)
    x, _, found, _ = run(cholsolve.lstsq, a, b)
    return svd_gates.lstsq(a, b, x, rank, 1e-5) if found == rank else np.inf
