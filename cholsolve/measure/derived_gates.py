"""The gates of pivoted Cholesky, refined solves and matrix functions. 1 is the limit."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from cholsolve.measure.errors import frobenius, relative, wide
from cholsolve.measure.gates import Matrix, _eps, _lapack, _worst, general_solve
from cholsolve.measure.inputs import adjoint


def pstrf(a: Matrix) -> tuple[Matrix, Matrix, int]:
    """LAPACK's result for one matrix, at the tolerance and in the form of `cholesky_pivoted`."""
    tol = len(a) * _eps(a) * float(a.diagonal().real.max())
    packed, piv, rank, _ = _lapack("pstrf", a)(a, tol=tol, lower=1)
    factor = np.zeros_like(a)
    factor[piv - 1, :rank] = np.tril(packed)[:, :rank]
    return factor, piv - 1, rank


def cholesky_pivoted(a: Matrix, factor: Matrix, piv: Matrix, rank: Matrix) -> float:
    """||A - F F^H|| / ||A|| against pstrf cut to as many columns, and the factor's form."""

    def error(m: Matrix, f: Matrix) -> float:
        root = 2.0 ** (np.frexp(np.abs(m).max())[1] // 2)
        m, f = wide(m) / root / root, wide(f) / root
        return float(relative(m - f @ adjoint(f), m))

    ratios = []
    for index in np.ndindex(a.shape[:-2]):
        m, f, order, found = a[index], factor[index], piv[index], rank[index]
        in_form = (np.sort(order) == np.arange(len(m))).all() and not f[:, found:].any()
        ratios.append(0 if in_form and not np.triu(f[order], 1).any() else np.inf)
        ratios.append(error(m, f) / 10 / max(error(m, pstrf(m)[0][:, : f.shape[1]]), _eps(a)))
    return _worst(ratios)


def solve_refined(a: Matrix, b: Matrix, x: Matrix, iterations: Matrix) -> float:
    """The gate of `solve`, and for each matrix that converged the criterion of dsgesv."""
    exact = np.result_type(x, np.longdouble)
    residual = np.abs(b - a.astype(exact) @ x.astype(exact)).max(axis=-2)
    size = np.abs(a).sum(axis=-1).max(axis=-1, keepdims=True) * np.abs(x).max(axis=-2)
    # The criterion is met by a residual in working precision, which is itself off by about eps.
    allowed = size * _eps(x) * (a.shape[-1] ** 0.5 / 2 + 1)
    return max(general_solve(a, b, x), _worst((residual / allowed)[iterations >= 0]))


def _function_and_scipy(name: str, p: float) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    return {
        "sqrtmh": (lambda w: np.sqrt(w.clip(0)), scipy.linalg.sqrtm),
        "logmh": (np.log, scipy.linalg.logm),
        "expmh": (np.exp, scipy.linalg.expm),
        "powmh": (
            lambda w: (w if p == round(p) else w.clip(0)) ** p,
            lambda m: scipy.linalg.fractional_matrix_power(m, p),
        ),
    }[name]  # type: ignore[return-value]


def matrix_function(name: str, a: Matrix, f: Matrix, p: float = 0) -> float:
    """The distance from f(A), against the larger of SciPy's and that of LAPACK's eigenpairs.

    SciPy computes some of its functions in double precision whatever it is given.
    """
    function, theirs = _function_and_scipy(name, p)
    ratios = [0 if (f == adjoint(f)).all() else np.inf]
    for index in np.ndindex(a.shape[:-2]):
        m = a[index]
        w, v = _refined_eigenpairs(m)
        exact = (v * function(w)) @ adjoint(v)
        w, v = scipy.linalg.eigh(m, driver="evd")
        with warnings.catch_warnings(action="ignore"):
            others = theirs(m), (v * function(w)) @ adjoint(v)
        lapack = np.nanmax([frobenius(x - exact) for x in others])
        ratios.append(
            frobenius(f[index] - exact) / 10 / max(lapack, _eps(a) * frobenius(exact), 1e-300)
        )
    return _worst(ratios)


def _refined_eigenpairs(a: Matrix) -> tuple[Matrix, Matrix]:
    """Orthonormal in extended precision, with Rayleigh quotients."""
    v = scipy.linalg.eigh(wide(a), driver="evd")[1].astype(np.result_type(a, np.longdouble))
    v = v + v @ (np.eye(len(a)) - adjoint(v) @ v) / 2
    return (v.conj() * (a @ v)).sum(axis=0).real, v
