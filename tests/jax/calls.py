"""Inputs for the tests of cholsolve.jax, and their comparison with JAX's own kernels."""

import jax
import jax.numpy as jnp
import numpy as np

import cholsolve.jax

# A card is for the kernels, which run there on copies. JAX's plugin would take most of its memory.
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)


def general(*shape, dtype="float64", seed=0):
    x, y = np.random.default_rng(seed).standard_normal((2, *shape))
    return (x + 1j * y if np.dtype(dtype).kind == "c" else x).astype(dtype)


def positive(*shape, dtype="float64"):
    x = general(*shape, dtype=dtype)
    return x @ x.mT.conj() + shape[-1] * np.eye(shape[-1], dtype=dtype)


def projectors(vectors):
    """Of each column, which its sign or phase does not change."""
    return vectors[..., :, None, :] * vectors.conj()[..., None, :, :]


def eigh(a, **options):
    v, w = jax.lax.linalg.eigh(a, **options)
    return w, projectors(v)


def eig(a):
    w, v = jnp.linalg.eig(a)
    return jnp.sort(w.real), jnp.sort(w.imag), jnp.einsum("...ijk,...k->...ij", projectors(v), w)


def svd(a, **options):
    u, s, vh = jnp.linalg.svd(a, **options)
    k = s.shape[-1]
    return s, (u[..., :k] * s[..., None, :]) @ vh[..., :k, :], u @ u.mT.conj(), vh.mT.conj() @ vh


def assert_close(ours, theirs):
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for x, y in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        x, y = np.asarray(x), np.asarray(y)
        eps = jnp.finfo(y.dtype).eps if jnp.issubdtype(y.dtype, jnp.inexact) else 0
        size = np.abs(y[np.isfinite(y)]).max(initial=1)
        np.testing.assert_allclose(x, y, rtol=0, atol=float(200 * eps * size), strict=True)


def compare(function, *arrays, **choice):
    """Checks that `enable` does not change the results, and returns its record."""
    compiled = jax.jit(function)
    theirs = compiled(*arrays)
    with cholsolve.jax.enable(cpu=True, **choice) as record:
        ours = compiled(*arrays)
    assert_close(ours, theirs)
    return record


def is_ours(function, *arrays):
    return "@cholsolve" in jax.jit(function).lower(*arrays).as_text()
