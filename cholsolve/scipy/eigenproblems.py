"""`eigh`, `eig`, their forms without vectors, and `pinvh`."""

from collections.abc import Sequence
from typing import Any

import cholsolve
from cholsolve.api.types import A, Operand
from cholsolve.dispatch import Array, choose, flag
from cholsolve.dispatch.arrays import adjoint, library_of
from cholsolve.scipy.operands import operands, refuse, tolerances
from cholsolve.scipy.storage import by_columns, left_in
from cholsolve.scipy.structures import structured

# Whether each of LAPACK's drivers can compute a subset. The others leave the vectors in `a`.
_DRIVERS = {"ev": False, "evd": False, "evr": True, "evx": True}
_GENERALIZED_DRIVERS = {"gv": False, "gvd": False, "gvx": True}


def eigh(
    a: Operand[A],
    b: Operand[A] | None = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    driver: str | None = None,
) -> Any:
    """The ascending eigenvalues w and the eigenvectors v of a Hermitian matrix, or w alone.

    `subset_by_index=[i, j]` keeps eigenvalues i to j, both included, and `subset_by_value=[x, y]`
    those above x and up to y. `driver` only decides whether v may overwrite `a`. With `b` the
    problem is A v = w B v, or for `type` 2 A B v = w v, and for 3 B A v = w v.

    A subset is taken after all are computed. `subset_by_value` is not built for a batch whose
    matrices keep different indices.

    Examples:
        >>> cholsolve.scipy.eigh([[2, 1], [1, 2]], eigvals_only=True, subset_by_index=[1, 1])
        array([3.])
    """
    if b is not None and type not in (1, 2, 3):
        raise ValueError(f"type must be 1, 2 or 3, not {type!r}")
    if subset_by_index is not None and subset_by_value is not None:
        raise ValueError("give subset_by_index or subset_by_value, not both")
    is_subset = subset_by_index is not None or subset_by_value is not None
    drivers = _DRIVERS if b is None else _GENERALIZED_DRIVERS
    if driver is None:
        driver = "evr" if b is None else "gvx" if is_subset else "gvd"
    in_place = not choose("driver", driver, drivers)
    if in_place and is_subset:
        raise ValueError(f"driver {driver!r} cannot compute a subset")
    triangle = "L" if flag("lower", lower) else "U"
    with operands(check_finite, a=a, **({} if b is None else {"b": b})) as (a, *others):
        b, vectors = others[0] if others else None, not flag("eigvals_only", eigvals_only)
        if b is not None and type != 1:
            w, v = _of_product(a, b, triangle == "L", type, vectors)
        elif not vectors:
            w, v = cholsolve.eigvalsh(a, triangle, b=b), None
        else:
            w, v = cholsolve.eigh(a, triangle, b=b)
        kept = _subset(w, subset_by_index, subset_by_value)
        if v is None:
            return w[..., kept]
        return w[..., kept], left_in(a, by_columns(v[..., kept]), overwrite_a and in_place)


def _of_product(a: Array, b: Array, lower: bool, kind: int, vectors: bool) -> tuple[Array, Array]:
    """With B = L L^H, both A B and B A are similar to L^H A L."""
    whole, factor = structured(a, "her", lower)[0], cholsolve.cholesky(b, upper=not lower)
    factor = factor if lower else adjoint(factor)
    reduced = cholsolve.gemm(factor, cholsolve.gemm(whole, factor), trans_a="C")
    if not vectors:
        return cholsolve.eigvalsh(reduced), None
    w, y = cholsolve.eigh(reduced)
    if kind == 2:
        return w, cholsolve.solve_triangular(factor, y, upper=False, trans="C", check=False)
    return w, cholsolve.gemm(factor, y)


def _subset(w: Array, by_index: Sequence[int] | None, by_value: Sequence[float] | None) -> slice:
    if by_index is not None:
        first, last = map(int, by_index)
        if not 0 <= first <= last < w.shape[-1]:
            valid = f"[0, {w.shape[-1] - 1}]"
            raise ValueError(f"subset_by_index is [{first}, {last}], but must ascend in {valid}")
        return slice(first, last + 1)
    if by_value is None:
        return slice(None)
    low, high = by_value
    if not low < high:
        raise ValueError(f"subset_by_value is [{low}, {high}], but must ascend")
    starts, stops = ({*(w <= bound).sum(axis=-1).ravel().tolist()} or {0} for bound in by_value)
    differ = len(starts) > 1 or len(stops) > 1
    refuse("eigh", **{"subset_by_value for matrices whose subsets differ": differ})
    return slice(*starts, *stops)


def eigvalsh(
    a: Operand[A],
    b: Operand[A] | None = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    driver: str | None = None,
) -> A:
    """`eigh` with `eigvals_only=True`.

    Examples:
        >>> cholsolve.scipy.eigvalsh([[2, 1], [1, 2]])
        array([1., 3.])
    """
    return eigh(
        a,
        b,
        lower=lower,
        eigvals_only=True,
        type=type,
        check_finite=check_finite,
        subset_by_index=subset_by_index,
        subset_by_value=subset_by_value,
        driver=driver,
    )


def pinvh(
    a: Operand[A],
    atol: float | None = None,
    rtol: float | None = None,
    lower: bool = True,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    """The pseudo-inverse of a Hermitian matrix, from one triangle, and if asked its rank.

    It keeps the eigenvalues with |w| above atol + rtol max|w|. The defaults are 0 and n eps.

    Examples:
        >>> cholsolve.scipy.pinvh([[-2, 0], [0, 0]]) + 0
        array([[-0.5,  0. ],
               [ 0. ,  0. ]])
    """
    with operands(check_finite, a=a) as (a,):
        atol, rtol = tolerances(a, atol, rtol)
        xp, (w, v) = library_of(a), cholsolve.eigh(a, "L" if flag("lower", lower) else "U")
        kept = abs(w) > atol + rtol * xp.maximum(-w[..., :1], w[..., -1:])
        weights = xp.where(kept, 1 / w, 0)
        inverse = cholsolve.gemm(v * weights[..., None, :], v, trans_b="C")
        if not flag("return_rank", return_rank):
            return inverse
        rank = kept.sum(axis=-1)
        return inverse, rank if rank.ndim else int(rank)


def eig(
    a: Operand[A],
    b: Operand[A] | None = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Any:
    """The eigenvalues w and right eigenvectors v, or with `right=False` w alone.

    w is complex. v is real if `a` and all of w are. `homogeneous_eigvals` puts a row of ones under
    w. `b` and `left` are not built.

    Examples:
        >>> cholsolve.scipy.eig([[2, 0], [0, 3]])[1]
        array([[1., 0.],
               [0., 1.]])
    """
    refuse("eig", b=b is not None, left=left)
    with operands(check_finite, a=a) as (a,):
        w, v = cholsolve.eig(a) if flag("right", right) else (cholsolve.eigvals(a), None)
        if v is not None and a.dtype.kind == "f" and not w.imag.any():
            v = v.real
        if flag("homogeneous_eigvals", homogeneous_eigvals):
            xp = library_of(w)
            w = xp.stack([w, xp.ones_like(w)], axis=-2)
        return w if v is None else (w, by_columns(v))


def eigvals(
    a: Operand[A],
    b: Operand[A] | None = None,
    overwrite_a: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> A:
    """`eig` with `right=False`.

    Examples:
        >>> cholsolve.scipy.eigvals([[1, -2], [2, 1]])
        array([1.+2.j, 1.-2.j])
    """
    return eig(
        a, b, right=False, check_finite=check_finite, homogeneous_eigvals=homogeneous_eigvals
    )
