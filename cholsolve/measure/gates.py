"""The accuracy gates, on the host. Each returns error / allowed error, so 1 is the limit.

Errors are computed in double precision, against LAPACK and BLAS in the operands' own precision.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from cholsolve.measure import errors
from cholsolve.measure.errors import frobenius, orthogonality, relative, wide
from cholsolve.measure.inputs import adjoint

Matrix = NDArray[Any]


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
    left, right = a.astype(exact_type), b.astype(exact_type)
    blas = np.ascontiguousarray(a) @ np.ascontiguousarray(b) + plus
    ours, theirs = (_worst(errors.product(left, right, x, plus)) for x in (c, blas))
    return ours / (4 * max(theirs, _eps(c)))


def distance(result: Matrix, exact: Matrix, order: int) -> float:
    """Where LAPACK has no routine to compare: the 30 n eps of its own tests, with n up to 32."""
    allowed = 30 * min(order, 32) * _eps(result) * np.linalg.norm(exact)
    return _worst(np.linalg.norm(result - exact) / allowed)


def _solution(a: Matrix, b: Matrix, x: Matrix, lapack: Callable[[Matrix, Matrix], Matrix]) -> float:
    ratios = []
    a = np.broadcast_to(a, (*x.shape[:-2], *a.shape[-2:]))
    b = np.broadcast_to(b, x.shape)
    for index in np.ndindex(x.shape[:-2]):
        # A power of two changes no digit, and keeps the residual in range.
        scale = 2.0 ** np.floor(np.log2(float(np.abs(a[index]).max())))
        matrix, rhs, ours = wide(a[index]) / scale, wide(b[index]) / scale, x[index]
        reference = errors.solution(matrix, rhs, lapack(a[index], b[index]))
        ratios.append(errors.solution(matrix, rhs, ours) / 10 / max(reference, _eps(x)))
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
        ours, reference = (errors.solution(wide(m), np.eye(len(m)), y) for y in (x[index], theirs))
        ratios += [ours / 10 / max(reference, _eps(a)), ours / (len(m) * _eps(a)) / 30]
    return _worst(ratios)


def _within_lapack(ours: Any, lapack: Any, a: Matrix, order: int) -> list[float]:
    """Ten times LAPACK's error, and the bound of 30 n eps that LAPACK's own tests set."""
    lapack = lapack if np.isfinite(lapack) else 0  # Where it breaks down, 10 eps is left.
    return [ours / 10 / max(lapack, _eps(a)), ours / (30 * max(order, 1) * _eps(a))]


def _normalized(a: Matrix, *others: Matrix) -> list[Matrix]:
    """All in double precision, and divided by a power of two near the largest entry of `a`."""
    half = 2.0 ** (np.frexp(np.abs(wide(a) / 2).max(initial=0))[1] // 2)
    return [wide(matrix) / half / half for matrix in (a, *others)]


def against_lapack(
    measure: Callable[..., Any],
    lapack: Callable[..., Any],
    operands: Sequence[Matrix],
    results: Sequence[Matrix],
    order: int,
) -> float:
    """Holds each of the errors `measure(*operands, *results)` of each matrix to LAPACK's."""
    ratios = []
    for index in np.ndindex(operands[0].shape[:-2]):
        given = [x[index] for x in operands]
        ours = measure(*given, *(x[index] for x in results))
        for error, theirs in zip(ours, measure(*given, *lapack(*given)), strict=True):
            ratios += _within_lapack(error, theirs, operands[0], order)
    return _worst(ratios)


def _ascends(w: Matrix) -> float:
    return 0 if (w[..., :-1] <= w[..., 1:]).all() else np.inf


def _lapack(name: str, a: Matrix) -> Any:
    return scipy.linalg.get_lapack_funcs(name, (a,))


def lu(a: Matrix, factors: Matrix, pivots: Matrix) -> float:
    """||P A - L U|| / ||A||, for square or tall A. A multiplier larger than partial pivoting
    allows is wrong, and one just within that is no error at all."""

    def measure(m: Matrix, packed: Matrix, swaps: Matrix) -> list[Any]:
        m, u = _normalized(m, np.triu(packed[: len(swaps)]))
        return [errors.lu(m, packed, u, swaps)]

    growth = 2**0.5 * (1 + 4 * _eps(a)) if a.dtype.kind == "c" else 1
    if not np.abs(np.tril(factors, -1)).max(initial=0) <= growth:
        return np.inf
    getrf = _lapack("getrf", a)
    return against_lapack(measure, lambda m: getrf(m)[:2], [a], [factors, pivots], a.shape[-2])


def general_solve(a: Matrix, b: Matrix, x: Matrix) -> float:
    """For A X = B, as `triangular_solve`. With B = I it is the gate for an inverse."""
    return _solution(a, b, x, lambda m, rhs: _lapack("gesv", m)(m, rhs.astype(m.dtype))[2])


def qr(a: Matrix, q: Matrix, r: Matrix) -> float:
    """||A - Q R|| / ||A|| and ||I - Q^H Q||."""

    def measure(m: Matrix, unitary: Matrix, upper: Matrix) -> tuple[Any, Any]:
        m, upper = _normalized(m, np.triu(upper))
        return relative(m - unitary @ upper, m), orthogonality(unitary)

    mode: Any = "full" if q.shape[-1] == q.shape[-2] else "economic"
    return against_lapack(measure, partial(scipy.linalg.qr, mode=mode), [a], [q, r], a.shape[-2])


def _eigenpairs(a: Matrix, w: Matrix, v: Matrix) -> Any:
    a, w = _normalized(a, w)
    return errors.eigenpairs(a, w, v)


def eigh(a: Matrix, w: Matrix, v: Matrix) -> float:
    """||A V - V diag(w)|| / ||A|| and ||I - V^H V||, against divide and conquer."""

    def measure(m: Matrix, values: Matrix, vectors: Matrix) -> tuple[Any, Any]:
        return _eigenpairs(m, values, vectors), orthogonality(vectors)

    syevd = partial(scipy.linalg.eigh, driver="evd")
    return _ascends(w) or against_lapack(measure, syevd, [a], [w, v], a.shape[-1])


def eigh_generalized(a: Matrix, b: Matrix, w: Matrix, v: Matrix) -> float:
    """||A V - B V diag(w)|| and ||I - V^H B V|| over the sizes of their terms, against sygvd."""

    def measure(m: Matrix, metric: Matrix, values: Matrix, x: Matrix) -> tuple[Any, Any]:
        (m, values), metric, x = _normalized(m, values), wide(metric), wide(x)
        terms = frobenius(m) * frobenius(x) + frobenius(metric) * frobenius(x * values)
        residual = frobenius(m @ x - metric @ x * values) / max(terms, 1e-300)
        products = abs(x).T @ abs(metric) @ abs(x) / len(m) ** 0.5
        return residual, relative(np.eye(len(m)) - adjoint(x) @ metric @ x, products)

    sygvd = partial(scipy.linalg.eigh, driver="gvd")
    return _ascends(w) or against_lapack(measure, sygvd, [a, b], [w, v], a.shape[-1])


def eigvalsh(a: Matrix, w: Matrix) -> float:
    """The distance from Rayleigh quotients taken in higher precision, over ||A||."""
    ratios = []
    for index in np.ndindex(a.shape[:-2]):
        m, ours, theirs = _normalized(
            a[index], w[index], scipy.linalg.eigvalsh(a[index], driver="evd")
        )
        v = scipy.linalg.eigh(m, driver="evd")[1].astype(_exact_type(w, m))
        exact = np.sort((v.conj() * (m @ v)).sum(axis=0).real / (abs(v) ** 2).sum(axis=0))
        ours, theirs = (relative((x - exact)[None], m) for x in (ours, theirs))
        ratios += _within_lapack(ours, theirs, a, len(m))
    return _worst(ratios)


def eig(a: Matrix, w: Matrix, v: Matrix) -> float:
    """||A V - V diag(w)|| / ||A||, for columns of norm 1."""
    ratios = [
        np.abs(np.linalg.norm(v.astype(_exact_type(v, v)), axis=-2) - 1).max(initial=0)
        / (10 * _eps(a))
    ]
    for index in np.ndindex(a.shape[:-2]):
        # SciPy 1.17 does not undo LAPACK's own scaling of huge and tiny matrices.
        scaled = _normalized(a[index])[0].astype(a.dtype)
        reference = _eigenpairs(scaled, *scipy.linalg.eig(scaled))
        ratios += _within_lapack(
            _eigenpairs(a[index], w[index], v[index]), reference, a, len(scaled)
        )
    return _worst(ratios)


def _descends(s: Matrix) -> float:
    return _ascends(-s) if (s >= 0).all() else np.inf


def svd(a: Matrix, u: Matrix, s: Matrix, vh: Matrix) -> float:
    """||A - U S V^H|| / ||A||, ||I - U^H U|| and ||I - V^H V||, full or reduced."""

    def measure(m: Matrix, left: Matrix, values: Matrix, right: Matrix) -> Any:
        m, values = _normalized(m, values)
        return errors.svd(m, left, values, right)

    gesdd = partial(scipy.linalg.svd, full_matrices=u.shape[-1] + vh.shape[-2] > 2 * s.shape[-1])
    return _descends(s) or against_lapack(measure, gesdd, [a], [u, s, vh], max(a.shape[-2:]))


def svdvals(a: Matrix, s: Matrix) -> float:
    """The distance from Rayleigh quotients taken in higher precision, over ||A||."""
    ratios = [_descends(s)]
    for index in np.ndindex(a.shape[:-2]):
        m, ours, theirs = _normalized(a[index], s[index], scipy.linalg.svdvals(a[index]))
        u, _, vh = (x.astype(_exact_type(s, m)) for x in scipy.linalg.svd(m, full_matrices=False))
        lengths = np.linalg.norm(u, axis=0) * np.linalg.norm(vh, axis=1)
        exact = -np.sort(-abs((u.conj() * (m @ adjoint(vh))).sum(axis=0)) / lengths)
        ours, theirs = (relative((x - exact)[None], m) for x in (ours, theirs))
        ratios += _within_lapack(ours, theirs, a, max(m.shape))
    return _worst(ratios)


def lstsq(a: Matrix, b: Matrix, x: Matrix, rank: int, rcond: float) -> float:
    """The backward error of X, and its part outside the row space, where it must have none.

    `rank` is that of every A, and must be clear at the cut-off `rcond`. With B = I it is the gate
    for a pseudo-inverse.
    """
    if rank == 0:
        return np.inf if x.any() else 0
    ratios = []
    a = np.broadcast_to(a, (*x.shape[:-2], *a.shape[-2:]))
    b = np.broadcast_to(b, (*x.shape[:-2], *b.shape[-2:]))
    for index in np.ndindex(x.shape[:-2]):
        m, rhs = _normalized(a[index], b[index])
        theirs: Any = scipy.linalg.lstsq(m.astype(a.dtype), rhs.astype(a.dtype), rcond)
        reference = _lstsq_errors(m, rhs, wide(theirs[0]), rank)
        for pair in zip(_lstsq_errors(m, rhs, wide(x[index]), rank), reference, strict=True):
            ratios += _within_lapack(*pair, a, max(m.shape))
    return _worst(ratios)


def _lstsq_errors(a: Matrix, b: Matrix, x: Matrix, rank: int) -> tuple[float, float]:
    _, s, vh = scipy.linalg.svd(a, full_matrices=False)
    # Rounding turns the row space by eps times the condition number.
    outside = x - adjoint(vh[:rank]) @ (vh[:rank] @ x)
    return errors.least_squares(a, b, x), relative(outside, x) * s[rank - 1] / s[0]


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
