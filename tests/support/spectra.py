"""Families of test matrices for the eigensolvers."""

import numpy as np
import scipy.linalg

from cholsolve.measure.inputs import adjoint
from tests.support import families, general
from tests.support.families import gaussian


def _with_spectrum(values, dtype, seed):
    q = np.linalg.qr(gaussian((len(values),) * 2, dtype, seed))[0]
    return q * values @ adjoint(q)


def indefinite(n, dtype, seed):
    a = gaussian((n, n), dtype, seed)
    return a + adjoint(a)


def zero(n, dtype, seed):
    return np.zeros((n, n))


def identity(n, dtype, seed):
    return np.eye(n)


def ones(n, dtype, seed):
    return np.ones((n, n))


def repeated(n, dtype, seed):
    return _with_spectrum(np.arange(n) % 3 - 1.0, dtype, seed)


def clustered(n, dtype, seed):
    return _with_spectrum(1 + np.arange(n) * 3 * float(np.finfo(dtype).eps), dtype, seed)


def geometric(n, dtype, seed):
    values = np.geomspace(1, float(np.finfo(dtype).eps), n) * (-1) ** np.arange(n)
    return _with_spectrum(values, dtype, seed)


def graded(n, dtype, seed):
    scale = np.geomspace(1, float(np.finfo(dtype).eps), n)
    return indefinite(n, dtype, seed) * np.outer(scale, scale)


def low_rank(n, dtype, seed):
    return _with_spectrum(1.0 * (np.arange(n) < 2), dtype, seed)


def wilkinson(n, dtype, seed):
    return np.diag(np.abs(np.arange(n) - (n - 1) / 2)) + np.eye(n, k=1) + np.eye(n, k=-1)


def glued(n, dtype, seed):
    """Wilkinson matrices that barely touch, so that their close pairs repeat."""
    links = np.where(np.arange(1, n) % 7, 1, float(np.finfo(dtype).eps) ** 0.5)
    return np.diag(np.abs(np.arange(n) % 7 - 3.0)) + np.diag(links, 1) + np.diag(links, -1)


def huge(n, dtype, seed):
    a = indefinite(n, dtype, seed)
    return a / np.linalg.norm(a, 2) * (float(np.finfo(dtype).max) / 2)


def tiny(n, dtype, seed):
    return indefinite(n, dtype, seed) * (float(np.finfo(dtype).tiny) * 1024)


HERMITIAN = (
    *(indefinite, repeated, glued, graded, zero, identity, ones, clustered, geometric, low_rank),
    *(wilkinson, huge, tiny, families.tridiagonal, families.diagonal),
)


def hermitian(n, dtype, kinds=HERMITIAN):
    return np.stack([families.make(family, n, dtype, n) for family in kinds])


def dense(n, dtype, seed):
    return gaussian((n, n), dtype, seed)


def jordan(n, dtype, seed):
    return 2 * np.eye(n) + np.eye(n, k=-1)


def nilpotent(n, dtype, seed):
    return np.eye(n, k=1)


def hidden_jordan(n, dtype, seed):
    q = np.linalg.qr(dense(n, dtype, seed))[0]
    return q @ jordan(n, dtype, seed) @ adjoint(q)


def rotations(n, dtype, seed):
    """One rotation many times over, coupled so that each pair is defective."""
    turn = np.kron(np.eye(n), [[0.6, -0.8], [0.8, 0.6]])
    return turn[:n, :n] + np.eye(n, k=2)


def unitary(n, dtype, seed):
    return np.linalg.qr(dense(n, dtype, seed))[0]


def cyclic(n, dtype, seed):
    return np.roll(np.eye(n), 1, axis=0)


def companion(n, dtype, seed):
    return scipy.linalg.companion(np.r_[1, gaussian((n,), dtype, seed)])


def swaps(n, dtype, seed):
    """Pairs at 1 and -1, weakly coupled in a ring, on which a pair of real shifts stalls."""
    return np.kron(np.eye(n), [[0, 1], [1, 0]])[:n, :n] + 1e-3 * cyclic(n, dtype, seed)


def skew(n, dtype, seed):
    """Its diagonal stays zero, which leaves nothing to compare a small subdiagonal entry with."""
    above = np.diag(10 ** np.random.default_rng(seed).uniform(-6, 2, n - 1), 1)
    return above - above.T


def unbalanced(n, dtype, seed):
    scale = 10 ** np.random.default_rng(seed).uniform(-6, 6, n)
    return dense(n, dtype, seed) * np.outer(scale, 1 / scale)


def reducible(n, dtype, seed):
    """A dense block between two triangular ones, shuffled."""
    a, order = dense(n, dtype, seed), np.random.default_rng(seed).permutation(n)
    middle = (np.arange(n) >= n // 4) & (np.arange(n) < n - n // 4)
    return np.where(np.outer(middle, middle), a, np.triu(a))[np.ix_(order, order)]


def dense_huge(n, dtype, seed):
    return general.huge(n, n, dtype, seed)


def dense_tiny(n, dtype, seed):
    return general.tiny(n, n, dtype, seed)


GENERAL = (
    *(dense, reducible, rotations, cyclic, jordan, nilpotent, hidden_jordan, unitary, companion),
    *(swaps, unbalanced, dense_huge, dense_tiny, zero, identity, ones, repeated, clustered, graded),
    *(low_rank, wilkinson, skew),
)


def unsymmetric(n, dtype, kinds=GENERAL):
    return np.stack([family(n, dtype, n) for family in kinds]).astype(dtype)
