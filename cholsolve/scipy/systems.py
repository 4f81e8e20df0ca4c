"""`solve` and `inv`, with SciPy's matrix structures and its warning of ill conditioning."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgWarning

import cholsolve
from cholsolve.api.types import A, Operand
from cholsolve.dispatch import Array, flag
from cholsolve.dispatch.arrays import diagonal, library_of
from cholsolve.scipy.operands import as_matrix, operands, refuse
from cholsolve.scipy.storage import left_in, solution
from cholsolve.scipy.structures import IS_UPPER, is_triangular, structured

# Solves with the factored matrix, or for "C" with its conjugate transpose.
Solver = Callable[[Array, str], Array]


def solve(
    a: Operand[A],
    b: Operand[A],
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> A:
    """Solve A X = B, or with `transposed` A^T X = B. An ill-conditioned A gives a LinAlgWarning.

    `assume_a` is one of SciPy's structures, and only the entries that it names are used. For "pos",
    "sym" and "her" those are the upper triangle, or with `lower` the lower. Without it, a
    triangular or diagonal matrix is found to be one.

    "pos" is solved by Cholesky, triangles and diagonals by substitution, and all else by LU. As in
    SciPy, `transposed` is not built for complex matrices.

    Examples:
        >>> cholsolve.scipy.solve([[4, 2], [0, 10]], [6, 12], assume_a="pos")
        array([1., 1.])
    """
    transposed = flag("transposed", transposed)
    with operands(check_finite, a=a, b=b) as (a, b):
        refuse("solve", **{"transposed for complex matrices": transposed and a.dtype.kind == "c"})
        (a, structure), b = structured(as_matrix(a), assume_a, lower), b.reshape(b.shape or 1)
        solver = _factored(a, structure)
        if a.shape == (1, 1):  # SciPy divides a b of any shape by a number.
            x = solver(b.reshape(1, b.size), "N").reshape(b.shape)
        else:
            x = solver(b, "C" if transposed else "N")
            if x.size:
                _warn_if_ill_conditioned(a, _estimated_inverse_norm(a, solver))
        if assume_a == "banded":  # The one structure that SciPy solves a matrix at a time.
            return solution(b, x, overwrite_b)
        return left_in(b, x, overwrite_b and a.ndim == 2 and b.ndim <= 2 and a.size > 1)


def inv(
    a: Operand[A],
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> A:
    """The inverse. `assume_a`, `lower` and the warning are as for `solve`.

    Examples:
        >>> cholsolve.scipy.inv([[2, 0], [0, 4]])
        array([[0.5 , 0.  ],
               [0.  , 0.25]])
    """
    with operands(check_finite, a=a) as (given,):
        a, structure = structured(given, assume_a, lower)
        if structure in IS_UPPER:
            inverse = cholsolve.inv_triangular(a, upper=IS_UPPER[structure])
        elif structure == "mixed":
            inverse = _factored(a, structure)(library_of(a).eye(a.shape[-1], dtype=a.dtype), "N")
        else:
            inverse = cholsolve.inv(a, assume_a="pos" if structure == "pos" else "gen")
        if inverse.size:
            _warn_if_ill_conditioned(a, _one_norm(inverse))
        return left_in(given, inverse, overwrite_a and a.ndim == 2)


def _factored(a: Array, structure: str) -> Solver:
    """Raises if a matrix is singular, or for "pos" not positive definite."""
    if structure == "pos":
        factor = cholsolve.cholesky(a)
        return lambda b, trans: cholsolve.cho_solve(factor, b)
    if structure in IS_UPPER:
        upper = IS_UPPER[structure]
        return lambda b, trans: cholsolve.solve_triangular(a, b, upper=upper, trans=trans)
    if structure == "mixed":
        return _with_lower_triangles_reversed(a)
    factors = cholsolve.lu_factor(a)
    _require_pivots(factors.lu)
    return lambda b, trans: cholsolve.lu_solve(factors, b, trans=trans)


def _with_lower_triangles_reversed(a: Array) -> Solver:
    """In reverse order a lower triangle is an upper one, which LU leaves as it is."""
    xp, lower = library_of(a), is_triangular(a, upper=False)[..., None, None]

    def reverse(x: Array, axes: tuple[int, ...]) -> Array:
        return xp.where(lower, xp.flip(x, axes), x)

    def solver(b: Array, trans: str) -> Array:
        if b.ndim == 1:
            return solver(b[:, None], trans)[..., 0]
        return reverse(cholsolve.lu_solve(factors, reverse(b, (-2,)), trans=trans), (-2,))

    factors = cholsolve.lu_factor(reverse(a, (-2, -1)))
    _require_pivots(reverse(factors.lu, (-2, -1)))
    return solver


def _require_pivots(lu: Array) -> None:
    if (diagonal(lu) == 0).any():
        cholsolve.inv_triangular(lu, upper=True)  # For its error, which names the pivot.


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
