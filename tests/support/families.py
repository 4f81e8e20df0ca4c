"""Families of Hermitian positive definite test matrices."""

import numpy as np

from cholsolve.measure.inputs import adjoint, normal


def gaussian(shape, dtype, seed):
    return normal(np, shape, "complex128" if np.dtype(dtype).kind == "c" else "float64", seed)


def _phases(a, dtype, seed):
    """A unitary diagonal similarity, which makes a real matrix properly complex."""
    if np.dtype(dtype).kind != "c":
        return a
    phase = np.exp(2j * np.pi * np.random.default_rng(seed).random(len(a)))
    return a * np.outer(phase, phase.conj())


def shifted(n, dtype, seed):
    t = np.tril(gaussian((n, n), dtype, seed))
    return t @ adjoint(t) + n * np.eye(n)


def planted(n, dtype, seed):
    q = np.linalg.qr(gaussian((n, n), dtype, seed))[0]
    return q * np.geomspace(1, 100 * float(np.finfo(dtype).eps), n) @ adjoint(q)


def rbf(n, dtype, seed):
    x = np.random.default_rng(seed).uniform(0, 8, n)
    jitter = 1e-4 if np.finfo(dtype).bits == 32 else 1e-10
    return _phases(np.exp(-0.5 * np.subtract.outer(x, x) ** 2) + jitter * np.eye(n), dtype, seed)


def low_rank(n, dtype, seed):
    v = gaussian((n, 1 + n // 16), dtype, seed)
    return v @ adjoint(v) + 1e-2 * np.eye(n)


def row_scaled(n, dtype, seed):
    scale = 10 ** np.random.default_rng(seed).uniform(-8, 8, n)
    return shifted(n, dtype, seed) * np.outer(scale, scale)


def tridiagonal(n, dtype, seed):
    return _phases(2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1), dtype, seed)


def diagonal(n, dtype, seed):
    return np.diag(10 ** np.random.default_rng(seed).uniform(-10, 10, n))


def huge(n, dtype, seed):
    a = shifted(n, dtype, seed)
    return a / np.abs(a).max() * (float(np.finfo(dtype).max) / 4)


def tiny(n, dtype, seed):
    a = shifted(n, dtype, seed)
    return a / np.abs(a).max() * (float(np.finfo(dtype).tiny) * 1024)


FAMILIES = (shifted, planted, rbf, low_rank, row_scaled, tridiagonal, diagonal, huge, tiny)


def make(family, n, dtype, seed=0):
    a = family(n, dtype, seed).astype(dtype)
    return np.tril(a, -1) + adjoint(np.tril(a, -1)) + np.diag(a.diagonal().real).astype(dtype)


def mixed(n, dtype):
    """One batch with a matrix of every family."""
    return np.stack([make(family, n, dtype, n) for family in FAMILIES])


def easy(batch, n, dtype):
    count = int(np.prod(batch))
    stack = [make(shifted, n, dtype, seed) for seed in range(count)]
    return np.array(stack, dtype).reshape(*batch, n, n)


def only_triangle(a, upper, unit=False):
    """`a` with NaN wherever a kernel must not look."""
    n = a.shape[-1]
    keep = np.tri(n, k=-unit, dtype=bool)
    return np.where(keep.T if upper else keep, a, np.nan).astype(a.dtype)
