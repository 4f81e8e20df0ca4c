"""`solve` and `inv`, with SciPy's matrix structures and its warning of ill conditioning."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgWarning

import cholsolve
from cholsolve.api.options import choose, flag
from cholsolve.api.signature import Array, Core, require_core
from cholsolve.grad.backend import diagonal, library_of, transpose, triangle
from cholsolve.scipy.operands import as_matrix, operands, refuse

_STRUCTURES = {
    **dict.fromkeys(("general", "gen", "banded"), "gen"),
    **dict.fromkeys(("positive definite", "pos"), "pos"),
    **dict.fromkeys(("symmetric", "sym"), "sym"),
    **dict.fromkeys(("hermitian", "her"), "her"),
    **{name: name for name in ("diagonal", "tridiagonal", "upper triangular", "lower triangular")},
}

# Solves with the factored matrix, or for "C" with its conjugate transpose.
Solver = Callable[[Array, str], Array]


def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    """Solve A X = B, or with `transposed` A^T X = B. An ill-conditioned A gives a LinAlgWarning.

    `assume_a` is one of SciPy's structures, and only the entries that it names are used. For "pos",
    "sym" and "her" those are the upper triangle, or with `lower` the lower.

    Example:
        >>> cholsolve.scipy.solve([[4, 2], [0, 10]], [6, 12], assume_a="pos")
        array([1., 1.])
    """
    structure, transposed = _structure(assume_a), flag("transposed", transposed)
    with operands(check_finite, a=a, b=b) as (a, b):
        refuse("solve", **{"transposed for complex matrices": transposed and a.dtype.kind == "c"})
        a, b = _assumed(as_matrix(a), structure, lower), b.reshape(b.shape or 1)
        if a.shape == (1, 1):  # SciPy divides a b of any shape by a number.
            return _factored(a, structure)(b.reshape(1, b.size), "N").reshape(b.shape)
        solver = _factored(a, structure)
        x = solver(b, "C" if transposed else "N")
        if x.size:
            _warn_if_ill_conditioned(a, _estimated_inverse_norm(a, solver))
        return x


def inv(
    a: Array,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Array:
    """The inverse. `assume_a`, `lower` and the warning are as for `solve`.

    Example:
        >>> cholsolve.scipy.inv([[2, 0], [0, 4]])
        array([[0.5 , 0.  ],
               [0.  , 0.25]])
    """
    structure = _structure(assume_a)
    with operands(check_finite, a=a) as (a,):
        a = _assumed(a, structure, lower)
        if structure.endswith("triangular"):
            inverse = cholsolve.inv_triangular(a, upper=structure.startswith("upper"))
        else:
            inverse = cholsolve.inv(a, assume_a="pos" if structure == "pos" else "gen")
        if inverse.size:
            _warn_if_ill_conditioned(a, _one_norm(inverse))
        return inverse


def _structure(assume_a: str | None) -> str:
    return "gen" if assume_a is None else choose("assume_a", assume_a, _STRUCTURES)


def _assumed(a: Array, structure: str, lower: bool) -> Array:
    """The whole matrix that the entries named by `structure` stand for."""
    require_core(Core("a", ("n", "n"), ""), a.shape)
    xp, upper = library_of(a), not flag("lower", lower)
    if structure == "gen":
        return a
    if structure.endswith("triangular"):
        return triangle(xp, a, structure.startswith("upper"))
    if structure.endswith("diagonal"):
        reach = int(structure == "tridiagonal")
        return xp.triu(xp.tril(a, reach), -reach)
    strict = triangle(xp, a, upper, strict=True)
    if structure == "sym":
        return triangle(xp, a, upper) + transpose(strict)
    return strict + transpose(strict).conj() + xp.triu(xp.tril(a.real))


def _factored(a: Array, structure: str) -> Solver:
    """Raises if a matrix is singular, or for "pos" not positive definite."""
    if structure == "pos":
        factor = cholsolve.cholesky(a)
        return lambda b, trans: cholsolve.cho_solve(factor, b)
    if structure.endswith("triangular"):
        upper = structure.startswith("upper")
        return lambda b, trans: cholsolve.solve_triangular(a, b, upper=upper, trans=trans)
    factors = cholsolve.lu_factor(a)
    if (diagonal(factors.lu) == 0).any():
        cholsolve.inv_triangular(factors.lu, upper=True)  # For its error, which names the pivot.
    return lambda b, trans: cholsolve.lu_solve(factors, b, trans=trans)


def _one_norm(a: Array) -> Array:
    return abs(a).sum(axis=-2).max(axis=-1)


def _estimated_inverse_norm(a: Array, solver: Solver) -> Array:
    """One step of Hager's method: a lower bound, which is tight when A is nearly singular."""
    xp = library_of(a)
    # No vector of small integers, as many null vectors are, is orthogonal to this one.
    start = xp.asarray(np.cos(np.arange(a.shape[-1]))[:, None].astype(a.dtype))
    image = solver(start, "N")
    signs = xp.where(image == 0, 1, image / abs(image))
    return abs(solver(signs, "C")).max(axis=(-2, -1))


def _warn_if_ill_conditioned(a: Array, inverse_norm: Array) -> None:
    rcond = float((1 / (_one_norm(a) * inverse_norm)).min())
    if not rcond >= np.finfo(a.dtype).eps:
        warnings.warn(
            f"An ill-conditioned matrix has rcond = {rcond:.3g}: its result is not accurate",
            LinAlgWarning,
            stacklevel=3,
        )
