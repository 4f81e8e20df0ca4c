"""The accuracy gates, on the host. Each returns error / allowed error, so 1 is the limit.

Errors are computed in double precision, against LAPACK and BLAS in the operands' own precision.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from cholsolve.measure.inputs import adjoint

Matrix = NDArray[Any]


def wide(a: Matrix) -> Matrix:
    return a.astype(np.result_type(a, np.float64))


def _eps(a: Matrix) -> float:
    return float(np.finfo(a.dtype).eps)


def _exact_type(result: Matrix, operand: Matrix) -> np.dtype[Any]:
    """Double precision would be no more exact than a double-precision result that it judges."""
    return np.result_type(operand, np.longdouble if _eps(result) < 1e-10 else np.float64)


def _worst(ratios: Any) -> float:
    """NaN fails every gate."""
    return float(np.max(np.nan_to_num(ratios, nan=np.inf, posinf=np.inf), initial=0))


def _cholesky_errors(a: Matrix, factor: Matrix) -> NDArray[np.float64]:
    """||A - L L^H|| / ||A||, plain and with both scaled by diag(A)^-1/2 on either side."""
    # Powers of two change no digit, and keep the norms from overflowing.
    root = 2.0 ** np.round(np.log2(float(np.abs(a).max())) / 2)
    a, factor = wide(a) / root / root, wide(factor) / root
    residual = a - factor @ adjoint(factor)
    scale = np.diagonal(a).real ** -0.5
    both = np.outer(scale, scale)
    return np.array([np.linalg.norm(residual * s) / np.linalg.norm(a * s) for s in (1, both)])


def cholesky(a: Matrix, factor: Matrix) -> float:
    """For lower factors. Where LAPACK breaks down, only the absolute bound is left."""
    ratios = []
    for index in np.ndindex(a.shape[:-2]):
        try:
            reference = _cholesky_errors(a[index], scipy.linalg.cholesky(a[index], lower=True))
        except np.linalg.LinAlgError:
            reference = np.zeros(2)
        allowed = 4 * np.maximum(reference, _eps(a))
        ratios.append(_cholesky_errors(a[index], factor[index]) / allowed)
    return _worst(ratios)


def acceptance(a: Matrix, factor: Matrix) -> float:
    """Three distances of one single-precision factor from the double-precision one."""

    def distances(x: Matrix) -> NDArray[np.float64]:
        parts = (np.real, np.imag) if a.dtype.kind == "c" else (np.real,)
        pairs = [(np.abs(part(x) - part(exact)), np.abs(part(exact))) for part in parts]
        norm = np.linalg.norm
        return np.array([(d.sum() / e.sum(), norm(d) / norm(e), d.max()) for d, e in pairs])

    exact = scipy.linalg.cholesky(wide(a), lower=True)
    allowed = np.maximum(10 * distances(scipy.linalg.cholesky(a, lower=True)), 1e-5)
    return _worst(distances(factor) / allowed)


def gemm(a: Matrix, b: Matrix, c: Matrix, plus: Matrix | int = 0) -> float:
    """For C = A B + `plus`: entry by entry, relative to |A| |B| + |`plus`|."""
    exact_type = _exact_type(c, c)
    exact = a.astype(exact_type) @ b.astype(exact_type) + plus
    size = np.maximum(np.abs(wide(a)) @ np.abs(wide(b)) + abs(plus), np.finfo(np.float64).tiny)
    blas = np.ascontiguousarray(a) @ np.ascontiguousarray(b) + plus
    allowed = 4 * max(_worst(np.abs(blas - exact) / size), _eps(c))
    return _worst(np.abs(c - exact) / size) / allowed


def _norm(a: Matrix) -> float:
    """Frobenius, without squaring anything out of range."""
    return float(
        scipy.linalg.norm(
            a.ravel().astype(complex if a.dtype.kind == "c" else float), check_finite=False
        )
    )


def _backward_error(a: Matrix, b: Matrix, x: Matrix) -> float:
    return _norm(b - a @ x) / (_norm(a) * _norm(x))


def _solution(a: Matrix, b: Matrix, x: Matrix, lapack: Callable[[Matrix, Matrix], Matrix]) -> float:
    ratios = []
    a = np.broadcast_to(a, (*x.shape[:-2], *a.shape[-2:]))
    b = np.broadcast_to(b, x.shape)
    for index in np.ndindex(x.shape[:-2]):
        # A power of two changes no digit, and keeps the residual in range.
        scale = 2.0 ** np.floor(np.log2(float(np.abs(a[index]).max())))
        matrix, rhs, ours = wide(a[index]) / scale, wide(b[index]) / scale, x[index]
        reference = _backward_error(matrix, rhs, lapack(a[index], b[index]))
        ratios.append(_backward_error(matrix, rhs, ours) / 10 / max(reference, _eps(x)))
        columns = np.abs(rhs - matrix @ ours).sum(axis=0) / np.abs(ours).sum(axis=0)
        ratios.append(columns.max() / (np.linalg.norm(matrix, 1) * _eps(x)) / 30)
    return _worst(ratios)


def triangular_solve(a: Matrix, b: Matrix, x: Matrix, *, lower: bool) -> float:
    """For A X = B: the backward error, and LAPACK's own test ratio, which must stay under 30."""
    return _solution(a, b, x, lambda m, rhs: scipy.linalg.solve_triangular(m, rhs, lower=lower))


def positive_solve(a: Matrix, b: Matrix, x: Matrix) -> float:
    """The same for positive definite A."""
    return _solution(
        a, b, x, lambda m, rhs: scipy.linalg.cho_solve(scipy.linalg.cho_factor(m, lower=True), rhs)
    )


def inverse(a: Matrix, x: Matrix, *, triangular: bool = False) -> float:
    """||I - A X|| / (||A|| ||X||), for positive definite or else lower triangular A."""
    ratios = []
    for index in np.ndindex(a.shape[:-2]):
        m = a[index]
        prefix = scipy.linalg.blas.find_best_blas_type((m,))[0]
        trtri, potri = (getattr(scipy.linalg.lapack, prefix + name) for name in ("trtri", "potri"))
        if triangular:
            theirs = trtri(m, lower=1)[0]
        else:
            theirs = potri(scipy.linalg.cholesky(m, lower=True), lower=1)[0]
            theirs = np.tril(theirs) + adjoint(np.tril(theirs, -1))
        ours, reference = (_backward_error(wide(m), np.eye(len(m)), y) for y in (x[index], theirs))
        ratios += [ours / 10 / max(reference, _eps(a)), ours / (len(m) * _eps(a)) / 30]
    return _worst(ratios)


def _within_lapack(ours: float, lapack: float, a: Matrix, order: int) -> list[float]:
    """Ten times LAPACK's error, and the bound of 30 n eps that LAPACK's own tests set."""
    lapack = lapack if np.isfinite(lapack) else 0  # Where it breaks down, 10 eps is left.
    return [ours / 10 / max(lapack, _eps(a)), ours / (30 * max(order, 1) * _eps(a))]


def _normalized(a: Matrix, *others: Matrix) -> list[Matrix]:
    """All in double precision, and divided by a power of two near the largest entry of `a`."""
    half = 2.0 ** (np.frexp(np.abs(wide(a) / 2).max(initial=0))[1] // 2)
    return [wide(matrix) / half / half for matrix in (a, *others)]


def _relative(residual: Matrix, a: Matrix) -> float:
    """Of a zero matrix, any residual but zero is too much."""
    return _norm(residual) / max(_norm(a), 1e-300)


def _orthogonality(q: Matrix) -> float:
    return _norm(np.eye(q.shape[1]) - adjoint(wide(q)) @ wide(q))


def _lapack(name: str, a: Matrix) -> Any:
    return scipy.linalg.get_lapack_funcs(name, (a,))


def lu(a: Matrix, factors: Matrix, pivots: Matrix) -> float:
    """||P A - L U|| / ||A||, for square or tall A. A multiplier larger than partial pivoting
    allows is wrong, and one just within that is no error at all."""

    def error(m: Matrix, packed: Matrix, swaps: Matrix) -> float:
        m, u = _normalized(m, np.triu(packed[: len(swaps)]))
        for row, other in enumerate(swaps):
            m[[row, other]] = m[[other, row]]
        return _relative(m - (np.tril(packed, -1) + np.eye(*m.shape)) @ u, m)

    growth = 2**0.5 * (1 + 4 * _eps(a)) if a.dtype.kind == "c" else 1
    ratios = [0 if np.abs(np.tril(factors, -1)).max(initial=0) <= growth else np.inf]
    for index in np.ndindex(a.shape[:-2]):
        m = a[index]
        reference = error(m, *_lapack("getrf", m)(m)[:2])
        ratios += _within_lapack(error(m, factors[index], pivots[index]), reference, a, len(m))
    return _worst(ratios)


def general_solve(a: Matrix, b: Matrix, x: Matrix) -> float:
    """For A X = B, as `triangular_solve`. With B = I it is the gate for an inverse."""
    return _solution(a, b, x, lambda m, rhs: _lapack("gesv", m)(m, rhs.astype(m.dtype))[2])


def qr(a: Matrix, q: Matrix, r: Matrix) -> float:
    """||A - Q R|| / ||A|| and ||I - Q^H Q||."""

    def errors(m: Matrix, unitary: Matrix, upper: Matrix) -> tuple[float, float]:
        m, upper = _normalized(m, np.triu(upper))
        return _relative(m - unitary @ upper, m), _orthogonality(unitary)

    ratios = []
    mode: Any = "full" if q.shape[-1] == q.shape[-2] else "economic"
    for index in np.ndindex(a.shape[:-2]):
        reference = errors(a[index], *scipy.linalg.qr(a[index], mode=mode))
        for ours, theirs in zip(errors(a[index], q[index], r[index]), reference, strict=True):
            ratios += _within_lapack(ours, theirs, a, a.shape[-2])
    return _worst(ratios)


def eigh(a: Matrix, w: Matrix, v: Matrix) -> float:
    """||A V - V diag(w)|| / ||A|| and ||I - V^H V||, against divide and conquer."""

    def errors(m: Matrix, values: Matrix, vectors: Matrix) -> tuple[float, float]:
        m, values = _normalized(m, values)
        return _relative(m @ vectors - vectors * values, m), _orthogonality(vectors)

    ratios = [0 if (w[..., :-1] <= w[..., 1:]).all() else np.inf]
    for index in np.ndindex(a.shape[:-2]):
        reference = errors(a[index], *scipy.linalg.eigh(a[index], driver="evd"))
        for ours, theirs in zip(errors(a[index], w[index], v[index]), reference, strict=True):
            ratios += _within_lapack(ours, theirs, a, a.shape[-1])
    return _worst(ratios)


def eigh_generalized(a: Matrix, b: Matrix, w: Matrix, v: Matrix) -> float:
    """||A V - B V diag(w)|| and ||I - V^H B V|| over the sizes of their terms, against sygvd."""

    def errors(m: Matrix, metric: Matrix, values: Matrix, x: Matrix) -> tuple[float, float]:
        (m, values), metric, x = _normalized(m, values), wide(metric), wide(x)
        terms = _norm(m) * _norm(x) + _norm(metric) * _norm(x * values)
        residual = _norm(m @ x - metric @ x * values) / max(terms, 1e-300)
        products = abs(x).T @ abs(metric) @ abs(x) / len(m) ** 0.5
        return residual, _relative(np.eye(len(m)) - adjoint(x) @ metric @ x, products)

    ratios = [0 if (w[..., :-1] <= w[..., 1:]).all() else np.inf]
    for index in np.ndindex(a.shape[:-2]):
        pencil = a[index], b[index]
        reference = errors(*pencil, *scipy.linalg.eigh(*pencil, driver="gvd"))
        for ours, theirs in zip(errors(*pencil, w[index], v[index]), reference, strict=True):
            ratios += _within_lapack(ours, theirs, a, a.shape[-1])
    return _worst(ratios)


def eigvalsh(a: Matrix, w: Matrix) -> float:
    """The distance from Rayleigh quotients taken in higher precision, over ||A||."""
    ratios = []
    for index in np.ndindex(a.shape[:-2]):
        m, ours, theirs = _normalized(
            a[index], w[index], scipy.linalg.eigvalsh(a[index], driver="evd")
        )
        v = scipy.linalg.eigh(m, driver="evd")[1].astype(_exact_type(w, m))
        exact = np.sort((v.conj() * (m @ v)).sum(axis=0).real / (abs(v) ** 2).sum(axis=0))
        ratios += _within_lapack(
            _relative(ours - exact, m), _relative(theirs - exact, m), a, len(m)
        )
    return _worst(ratios)


def eig(a: Matrix, w: Matrix, v: Matrix) -> float:
    """||A V - V diag(w)|| / ||A||, for columns of norm 1."""

    def error(m: Matrix, values: Matrix, vectors: Matrix) -> float:
        m, values = _normalized(m, values)
        return _relative(m @ vectors - vectors * values, m)

    ratios = [
        np.abs(np.linalg.norm(v.astype(_exact_type(v, v)), axis=-2) - 1).max(initial=0)
        / (10 * _eps(a))
    ]
    for index in np.ndindex(a.shape[:-2]):
        # SciPy 1.17 does not undo LAPACK's own scaling of huge and tiny matrices.
        scaled = _normalized(a[index])[0].astype(a.dtype)
        reference = error(scaled, *scipy.linalg.eig(scaled))
        ratios += _within_lapack(error(a[index], w[index], v[index]), reference, a, a.shape[-1])
    return _worst(ratios)
