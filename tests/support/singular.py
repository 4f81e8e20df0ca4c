"""Matrices that are hard for an SVD."""

import numpy as np
import pytest

from cholsolve.measure.errors import wide
from cholsolve.measure.inputs import adjoint, normal
from cholsolve.tuning.table import DTYPES


def shapes(quick, single, slow):
    """Parametrizes dtype, m and n: `single` in float32 alone, and `slow` in the other dtypes."""
    cases = [(dtype, *shape) for dtype in DTYPES for shape in quick]
    cases += [("float32", *shape) for shape in single]
    others = [(dtype, *shape) for dtype in DTYPES if dtype != "float32" for shape in slow]
    cases += [pytest.param(*case, marks=pytest.mark.slow) for case in others]
    return pytest.mark.parametrize(("dtype", "m", "n"), cases)


def planted(m, n, values, dtype, seed=0):
    """With these singular values."""
    u, v = (
        np.linalg.qr(wide(normal(np, (rows, len(values)), dtype, 2 * seed + at)))[0]
        for at, rows in enumerate((m, n))
    )
    return ((u * values) @ adjoint(v)).astype(dtype)


def of_rank(m, n, rank, dtype, seed=0):
    return planted(m, n, np.geomspace(1, 0.05, rank), dtype, seed)


def hard_matrices(m, n, dtype, seed=0):
    k, info = min(m, n), np.finfo(dtype)
    eps, gaussian = float(info.eps), normal(np, (m, n), dtype, seed)
    rows, cols = np.arange(m)[:, None], np.arange(n)
    shuffled = np.random.default_rng(seed).permutation
    unit = wide(gaussian) / np.linalg.norm(wide(gaussian), 2)
    matrices = {
        "gaussian": gaussian,
        "row-graded": gaussian * shuffled(np.geomspace(1, eps**2, m))[:, None],
        "column-graded": gaussian * np.geomspace(eps**2, 1, n),
        "graded": planted(m, n, np.geomspace(1, eps, k), dtype, seed),
        "repeated": planted(m, n, 1 + (np.arange(k) < k / 2), dtype, seed),
        "clustered": planted(m, n, 1 + 30 * eps * np.arange(k), dtype, seed),
        "loosely clustered": planted(m, n, 1 + eps**0.5 * np.arange(k) / k, dtype, seed),
        "rank 0": 0 * gaussian,
        "rank 1": of_rank(m, n, 1, dtype, seed),
        "ones": np.ones((m, n)),
        "rank k - 1": of_rank(m, n, k - 1, dtype, seed),
        "zero rows": gaussian * (rows % 3 > 0),
        "zero columns": gaussian * (cols % 3 > 0),
        "shift": np.eye(m, n, 1),
        "near overflow": unit * (0.9 * float(info.max)),
        "near underflow": unit / abs(unit).max() * (4 * float(info.tiny)),
    }
    return {name: a.astype(dtype) for name, a in matrices.items()}
