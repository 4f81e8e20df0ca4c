"""LU factors of any shape, packed or apart, and what is computed from them."""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgWarning

import cholsolve
from cholsolve.api.internal.tall import COLUMN_MULTIPLE, tall_lu
from cholsolve.api.types import A, Operand
from cholsolve.dispatch import Array, flag
from cholsolve.dispatch.arrays import diagonal, library_of, transpose
from cholsolve.runtime import ceil_div
from cholsolve.scipy.operands import as_matrix, operands, transposition
from cholsolve.scipy.storage import by_columns, can_receive, left_in, solution


def lu(
    a: Operand[A],
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> tuple[A, ...]:
    """(P, L, U) with A = P L U, or with `permute_l` (P L, U).

    With `p_indices`, P is the indices for which A = L[P] U. With `overwrite_a`, an `a` in C order
    receives L if it is tall, and otherwise U.

    Examples:
        >>> cholsolve.scipy.lu([[1, 2], [2, 2]], permute_l=True)[0]
        array([[0.5, 1. ],
               [1. , 0. ]])
    """
    permute_l, p_indices = flag("permute_l", permute_l), flag("p_indices", p_indices)
    with operands(check_finite, a=a) as (a,):
        if a.ndim < 2:
            raise ValueError(f"a has shape {a.shape}, but needs at least two axes")
        xp, (m, n) = library_of(a), a.shape[-2:]
        (packed, piv), k = _factors(a), min(m, n)
        lower = xp.ascontiguousarray(xp.tril(packed[..., :k], -1) + xp.eye(m, k, dtype=a.dtype))
        upper = xp.ascontiguousarray(xp.triu(packed[..., :k, :]))
        rows = xp.asarray(_sources(piv, m if a.size else 0).argsort().astype(np.int32))
        if permute_l and a.size:
            lower = xp.take_along_axis(lower, rows[..., None], -2)
        if overwrite_a and can_receive(transpose(a)) and a.flags.c_contiguous:
            a[...] = lower if m > n else upper
            lower, upper = (a, upper) if m > n else (lower, a)
        if permute_l:
            return lower, upper
        if p_indices:
            return rows.astype(int) if m == n == 1 and a.size else rows, lower, upper
        dtype = a.dtype if m == n == 1 and a.size else a.real.dtype  # Both as in SciPy.
        return (rows[..., None] == xp.arange(rows.shape[-1])).astype(dtype), lower, upper


def _factors(a: Array) -> tuple[Array, Array]:
    *batch, m, n = a.shape
    xp = library_of(a)
    if m == n:
        return cholsolve.lu_factor(a)
    if not a.size:
        return a.copy(), xp.empty((*batch, min(m, n)), np.int32)
    if m < n:
        square, piv = cholsolve.lu_factor(a[..., :m])
        rest = xp.take_along_axis(a[..., m:], xp.asarray(_sources(piv, m))[..., None], -2)
        rest = cholsolve.solve_triangular(square, rest, upper=False, unit_diagonal=True)
        return xp.concatenate([square, rest], axis=-1), piv
    # Columns of zeros change neither the factors nor the pivots of those before them.
    width = min(m, COLUMN_MULTIPLE * ceil_div(n, COLUMN_MULTIPLE))
    padded = xp.zeros((*batch, m, width), a.dtype)
    padded[..., :n] = a
    packed, piv = tall_lu(padded) if width < m else cholsolve.lu_factor(padded)
    return packed[..., :n], piv[..., :n].copy()


def _sources(piv: Array, m: int) -> NDArray[np.intp]:
    """For each of the m rows of L U, the row of A that it is."""
    swaps = piv if isinstance(piv, np.ndarray) else piv.get()
    rows = np.tile(np.arange(m), (*swaps.shape[:-1], 1))
    for at in range(swaps.shape[-1] if m else 0):
        other, own = swaps[..., at, None], rows[..., at, None].copy()
        rows[..., at, None] = np.take_along_axis(rows, other, -1)
        np.put_along_axis(rows, other, own, -1)
    return rows


def lu_factor(a: Operand[A], overwrite_a: bool = False, check_finite: bool = True) -> tuple[A, A]:
    """The pair (lu, piv) for `lu_solve`. A zero pivot gives a LinAlgWarning.

    Examples:
        >>> cholsolve.scipy.lu_factor([[1, 2], [2, 2]])
        (array([[2. , 2. ],
               [0.5, 1. ]]), array([1, 1], dtype=int32))
    """
    with operands(check_finite, a=a) as (a,):
        lu, piv = _factors(a := as_matrix(a))
        if (zero := diagonal(lu) == 0).any():
            first = int(zero.argmax()) % zero.shape[-1] + 1
            warnings.warn(f"Singular matrix: pivot {first} is exactly zero", LinAlgWarning, 2)
        return left_in(a, by_columns(lu), overwrite_a), piv


def lu_solve(
    lu_and_piv: tuple[Operand[A], Operand[A]],
    b: Operand[A],
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> A:
    """Solve A X = B, A^T X = B or A^H X = B, for `trans` 0, 1 or 2, from `lu_factor(a)`.

    A zero pivot gives NaN, where SciPy gives Inf. `check_finite` covers `lu` too.

    Examples:
        >>> cholsolve.scipy.lu_solve(cholsolve.scipy.lu_factor([[1, 2], [2, 2]]), [3, 4])
        array([1., 1.])
    """
    lu, piv = lu_and_piv
    with operands(check_finite, lu=lu, b=b) as (lu, b):
        x = cholsolve.lu_solve((lu, piv), b, trans=transposition(trans))
        return solution(b, x, overwrite_b)


def det(a: Operand[A], overwrite_a: bool = False, check_finite: bool = True) -> A:
    """The determinant, always float64 or complex128, so that single precision does not overflow.

    Examples:
        >>> float(cholsolve.scipy.det([[4, 2], [2, 10]]))
        36.0
    """
    with operands(check_finite, a=a) as (a,):
        if a.dtype.char in "dD":
            return cholsolve.det(a)
        xp, (lu, piv) = library_of(a), cholsolve.lu_factor(a)
        pivots = diagonal(lu).astype(a.dtype.char.replace("f", "d").replace("F", "D"))
        return xp.where(piv == xp.arange(a.shape[-1]), pivots, -pivots).prod(axis=-1)
