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


def complete_laplacian(n, dtype, seed):
    return n * np.eye(n) - 1


def complete_graph(n, dtype, seed):
    return 1 - np.eye(n)


def bipartite(n, dtype, seed):
    """A complete bipartite graph, or for one seed in three a star."""
    side = np.random.default_rng(seed).permutation(n) < max(1, n * (seed % 3) // 4)
    return 1.0 * (side[:, None] != side)


def bipartite_laplacian(n, dtype, seed):
    a = bipartite(n, dtype, seed)
    return np.diag(a.sum(axis=1)) - a


def random_walk(n, dtype, seed):
    a = bipartite(n, dtype, seed)
    return a / a.sum(axis=1, keepdims=True)


def hypercube(n, dtype, seed):
    return 1.0 * np.isin(np.arange(n)[:, None] ^ np.arange(n), 2 ** np.arange(8))


def _fitted(a, n):
    """With zero rows and columns up to order n."""
    return np.pad(a, (0, n - len(a)))


def kronecker(n, dtype, seed):
    return _fitted(np.kron(np.ones((n // 2, n // 2)), dense(2, dtype, seed)), n)


def copies(n, dtype, seed):
    """One block many times over, shuffled."""
    m, order = 2 + (n >= 6), np.random.default_rng(seed).permutation(n)
    return _fitted(np.kron(np.eye(n // m), dense(m, dtype, seed)), n)[np.ix_(order, order)]


def equal_rows(n, dtype, seed):
    return np.ones((n, 1)) * np.arange(1, n + 1)


def teleport(n, dtype, seed):
    weights = np.random.default_rng(seed).integers(0, 4, n) + (np.arange(n) == 0)
    return 0.85 * np.eye(n) + 0.15 * weights / weights.sum()


def outer(n, dtype, seed):
    u, v = gaussian((2, n, 1 + n // 8), dtype, seed)
    return u @ adjoint(u + v / 2)


def identity_plus_outer(n, dtype, seed):
    return np.eye(n) + outer(n, dtype, seed) / n


def projector(n, dtype, seed):
    return _with_spectrum(np.arange(n) % 2, dtype, seed)


def reflection(n, dtype, seed):
    u = gaussian((n, 1), dtype, seed)
    return np.eye(n) - 2 * u @ adjoint(u) / np.vdot(u, u).real


def _similar(a, dtype, seed):
    """By a basis of condition 10."""
    basis = unitary(len(a), dtype, seed) * np.geomspace(1, 10, len(a))
    basis = basis @ unitary(len(a), dtype, seed + 1)
    return basis @ a @ np.linalg.inv(basis)


def oblique(n, dtype, seed):
    return _similar(np.diag(np.arange(n) % 3 - 1.0), dtype, seed)


def oblique_projector(n, dtype, seed):
    return _similar(np.diag(1.0 * (np.arange(n) < 2)), dtype, seed)


def _turns(n):
    return _fitted(np.kron(np.eye(n // 2), [[0.6, -0.8], [0.8, 0.6]]), n)


def equal_rotations(n, dtype, seed):
    q = unitary(n, dtype, seed)
    return q @ _turns(n) @ adjoint(q)


def oblique_rotations(n, dtype, seed):
    return _similar(_turns(n), dtype, seed)


def permutation(n, dtype, seed):
    return np.random.default_rng(seed).permutation(np.eye(n))


def fourier(n, dtype, seed):
    a = scipy.linalg.dft(n, "sqrtn")
    return a if np.dtype(dtype).kind == "c" else a.real + a.imag


def triangular_projector(n, dtype, seed):
    basis = np.eye(n) + np.triu(dense(n, dtype, seed), 1) / n**0.5
    return np.triu(basis * (np.arange(n) % 2) @ np.linalg.inv(basis))


def scaled_laplacian(n, dtype, seed):
    scale = np.random.default_rng(seed).uniform(1, 8, n)
    return complete_laplacian(n, dtype, seed) * np.outer(scale, 1 / scale)


def two_scales(n, dtype, seed):
    halves = equal_rows(n // 2, dtype, seed), equal_rows(n - n // 2, dtype, seed) / 1000
    return scipy.linalg.block_diag(*halves)


def huge_teleport(n, dtype, seed):
    return teleport(n, dtype, seed) * (float(np.finfo(dtype).max) / 4 / n)


def tiny_equal_rows(n, dtype, seed):
    return equal_rows(n, dtype, seed) * float(np.finfo(dtype).tiny)


# Eigenvalues repeat, and there is a well-conditioned basis.
SEMISIMPLE = (
    *(complete_laplacian, ones, equal_rows, teleport, kronecker, random_walk, outer, oblique),
    *(equal_rotations, fourier, complete_graph, bipartite, bipartite_laplacian, hypercube, copies),
    *(identity_plus_outer, projector, reflection, repeated, low_rank, oblique_projector),
    *(oblique_rotations, permutation, triangular_projector, scaled_laplacian, two_scales),
    *(huge_teleport, tiny_equal_rows),
)
