"""What runs under each of CuPy's functions after `enable()`.

A replacement has that function's parameters. It declines before it writes to any argument. If it
returns NotImplemented, CuPy builds the call from others that we take, as it always does for
`matrix_rank`, `cond`, `norm`, `lu`, `cho_solve` and the rest.

The results for one matrix are in Fortran order wherever CuPy's are, since it and its users pass
them on to code that needs that. For a batch the copy could cost as much as the work.
"""

import numbers
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupyx._ufunc_config import get_config_linalg

from cholsolve.cupy.operands import (
    OUR_DTYPES,
    lapack_dtype,
    linalg_dtypes,
    require,
    require_finite,
    require_our_size,
    require_ours,
    run,
)
from cholsolve.dispatch import Array
from cholsolve.dispatch.cut_offs import rank_cut_off
from cholsolve.dispatch.failures import SINGULAR
from cholsolve.dispatch.operation import Function
from cholsolve.dispatch.signature import DType
from cholsolve.dispatch.switch import DeclinedError

_TRANS: dict[object, str] = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


class Replacement(NamedTuple):
    family: str
    function: Callable[..., Any]


REPLACEMENTS: dict[str, Replacement] = {}  # By "module:name".


def _replaces(family: str, module: str = "cupy.linalg") -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        REPLACEMENTS[f"{module}:{function.__name__}"] = Replacement(family, function)
        return function

    return register


def _checks() -> bool:
    return bool(get_config_linalg() == "raise")


def _real(dtype: DType) -> str:
    return dtype.char.lower()


def _order(a: Array) -> str:
    return "F" if a.ndim == 2 else "K"


def _left_in(b: Array, x: Array) -> Array:
    b[...] = x
    return b


def _as_columns(a: Array, b: Array) -> Array:
    """`cupyx` takes a matrix or a vector for each matrix of `a`, and does not broadcast."""
    require(b.ndim <= a.ndim and b.shape[: a.ndim - 1] == a.shape[:-1])
    return b if b.ndim == a.ndim else b[..., None]


def _solve_with(
    name: str, a: Array, b: Array, overwrite: bool, order: str, **options: Any
) -> Array:
    """By an operation that can work in place. `b` has the dtype of `a` if it is overwritten."""
    columns, out = _as_columns(a, b).astype(a.dtype, copy=False), None
    if overwrite and not cupy.may_share_memory(a, b):
        run(name, a, columns, out=columns, **options)
        return b
    if a.ndim == 2:
        out = cupy.empty_like(columns, order=order)
    x = run(name, a, columns, out=out, **options)
    x = x if b.ndim == a.ndim else x[..., 0]
    return _left_in(b, x) if overwrite else x


@_replaces("cholesky")
def cholesky(a: Array) -> Array:
    require_ours(a)
    working, result = linalg_dtypes(a.dtype)
    factor = run("cholesky", a.astype(working, copy=False), upper=False, check=_checks())
    return factor.astype(result, copy=False)


@_replaces("cholesky", "cupyx.lapack")
def posv(a: Array, b: Array) -> Array:
    """CuPy reads the lower triangle of one matrix, and the upper ones of a batch."""
    require_ours(a, b)
    require(b.shape[: a.ndim - 1] == a.shape[:-1])
    dtype = lapack_dtype(a.dtype, b.dtype)
    a, columns = a.astype(dtype, copy=False), b.astype(dtype, copy=False).reshape(*a.shape[:-1], -1)
    x = run("solve", a, columns, assume_a="pos", upper=a.ndim > 2, check=_checks())
    return x.reshape(b.shape)


@_replaces("cholesky", "cupyx.lapack")
def potrs(L: Array, b: Array, lower: bool) -> Array:
    """CuPy leaves X in `b`, unless it has had to convert, reorder or conjugate that."""
    require_ours(L, b)
    dtype = lapack_dtype(L.dtype, b.dtype)
    factor = L.astype(dtype, copy=False)
    if L.ndim == 2:
        fits, conjugates = b.flags.f_contiguous, factor.flags.c_contiguous and b.size < L.size
    else:
        fits, conjugates = b.flags.c_contiguous, True
    copies = conjugates and dtype.kind == "c"
    overwrite = fits and b.dtype == dtype and not copies
    return _solve_with("cho_solve", factor, b, overwrite, "C" if copies else "F", upper=not lower)


@_replaces("cholesky", "cupyx.linalg")
def invh(a: Array) -> Array:
    require_ours(a)
    require(a.ndim == 2)
    return run("inv", a.astype(lapack_dtype(a.dtype), copy=False), assume_a="pos", check=_checks())


@_replaces("trsm", "cupyx.scipy.linalg")
def solve_triangular(
    a: Array,
    b: Array,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = False,
) -> Array:
    """The dtype is that of `a` alone, and no matrix fails."""
    require_ours(a, b)
    require(trans in _TRANS)
    if check_finite:
        require_finite(a, b)
    a = a.astype(lapack_dtype(a.dtype), copy=False)
    overwrite = (
        overwrite_b and b.dtype == a.dtype and _as_columns(a, b).swapaxes(-1, -2).flags.c_contiguous
    )
    options = {"upper": not lower, "trans": _TRANS[trans], "unit_diagonal": bool(unit_diagonal)}
    return _solve_with("solve_triangular", a, b, overwrite, "F", check=False, **options)


@_replaces("lu")
def solve(a: Array, b: Array) -> Array:
    require_ours(a, b)
    require(b.shape == a.shape[-1:] or b.shape[:-1] == a.shape[:-1])
    working, result = linalg_dtypes(a.dtype, b.dtype)
    x = run("solve", a.astype(working, copy=False), b.astype(working, copy=False), check=_checks())
    return x.astype(result, _order(a), copy=False)


@_replaces("lu")
def inv(a: Array) -> Array:
    require_ours(a)
    working, result = linalg_dtypes(a.dtype)
    inverse = run("inv", a.astype(working, copy=False), check=_checks())
    return inverse.astype(result, _order(a) if a.flags.f_contiguous else "K", copy=False)


@_replaces("lu")
def slogdet(a: Array) -> tuple[Array, Array]:
    require_ours(a)
    working, result = linalg_dtypes(a.dtype)
    sign, logarithm = run("slogdet", a.astype(working, copy=False))
    return sign.astype(result, copy=False), logarithm.astype(_real(result), copy=False)


@_replaces("lu")
def det(a: Array) -> Array:
    require_ours(a)
    working, result = linalg_dtypes(a.dtype)
    if working != result:  # The wider one may hold a determinant that overflows the other.
        return NotImplemented
    return run("det", a.astype(working, copy=False))


@_replaces("lu", "cupyx.lapack")
def gesv(a: Array, b: Array) -> None:
    """Leaves X in `b`, and in `a` the factors of what LAPACK sees there, which may be A^T."""
    require_ours(a, b)
    require(a.ndim == 2 and b.ndim <= 2 and b.shape[:1] == a.shape[:1] and b.flags.f_contiguous)
    require(a.dtype == b.dtype and a.dtype.char in OUR_DTYPES)
    stored, trans = (a, "N") if a.flags.f_contiguous else (a.T, "T")
    require(stored.flags.f_contiguous)
    lu, piv, info = run("lu_factor_ex", stored)
    stored[...] = lu
    if _checks():
        SINGULAR.raise_for(info.get())
    b[...] = run("lu_solve", lu, piv, b, trans=trans)


@_replaces("lu", "cupyx.scipy.linalg._decomp_lu")
def _lu_factor(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    """Under both `lu_factor` and `lu`. CuPy's always waits for the status."""
    require_ours(a := cupy.asarray(a), square=False)
    require(a.ndim == 2 and a.dtype.char in OUR_DTYPES)
    if a.shape[0] != a.shape[1]:
        raise DeclinedError("not square")
    if check_finite:
        require_finite(a)
    lu, piv, info = run("lu_factor_ex", a)
    lu = _left_in(a, lu) if overwrite_a and a.flags.f_contiguous else lu.copy("F")
    if pivot := int(info):
        message = f"Diagonal number {pivot} is exactly zero. Singular matrix."
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    return lu, piv


@_replaces("lu", "cupyx.scipy.linalg")
def lu_solve(
    lu_and_piv: tuple[Array, Array],
    b: Array,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    require(isinstance(lu_and_piv, tuple | list) and len(lu_and_piv) == 2 and trans in (0, 1, 2))
    lu, piv = lu_and_piv
    require_ours(lu, piv, b)
    require(lu.ndim == 2 and lu.dtype.char in OUR_DTYPES and piv.dtype.kind in "iu")
    require(b.ndim <= 2 and b.shape[:1] == piv.shape == lu.shape[:1])
    converted = b.astype(lu.dtype, copy=False)
    if check_finite:
        require_finite(lu, converted)
    x = run("lu_solve", lu, piv, converted, trans=_TRANS[trans])
    if overwrite_b and b.dtype == lu.dtype and b.flags.f_contiguous:
        return _left_in(b, x)
    return x.astype(x.dtype, "F", copy=False)


@_replaces("qr")
def qr(a: Array, mode: str = "reduced") -> Any:
    require_ours(a, square=False)
    require(mode in ("reduced", "complete", "r", "raw"))
    working, result = linalg_dtypes(a.dtype)
    found = run("qr", a.astype(working, copy=False), mode=mode)
    order = "K" if mode == "raw" else _order(a)
    if mode == "r":
        return found.astype(result, order, copy=False)
    return tuple(x.astype(result, order, copy=False) for x in found)


@_replaces("qr", "cupyx.lapack")
def gels(a: Array, b: Array) -> Array:
    """It assumes full rank, so there is no cut-off."""
    require_ours(a, b, square=False)
    require(a.ndim == 2 and a.dtype == b.dtype and a.dtype.char in OUR_DTYPES)
    columns = _as_columns(a, b)
    if a.shape[0] < a.shape[1]:
        x = run("wide_gels", a.T.conj(), columns)[0]
    else:
        least = float(np.finfo(float).tiny)
        x = run("lstsq", a, columns, rcond=least, method="qr", check=False)[0]
    return x.astype(x.dtype, "F", copy=False) if b.ndim == 2 else x[:, 0]


def _decomposed(name: str, family: str, a: Array, working: DType, **options: Any) -> Any:
    require_our_size(family, a := a.astype(working, copy=False))
    return run(name, a, check=_checks(), **options)


def _hermitian(name: str, a: Array, uplo: str) -> tuple[Any, DType]:
    require_ours(a)
    require(uplo in ("L", "U"))
    working, result = linalg_dtypes(a.dtype, half=True)
    return _decomposed(name, "eigh", a, working, UPLO=uplo), result


@_replaces("eigh")
def eigh(a: Array, UPLO: str = "L") -> tuple[Array, Array]:
    (w, v), result = _hermitian("eigh", a, UPLO)
    return w.astype(_real(result), copy=False), v.astype(result, _order(a), copy=False)


@_replaces("eigh")
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    w, result = _hermitian("eigvalsh", a, UPLO)
    return w.astype(_real(result), copy=False)


@_replaces("eig")
def eig(a: Array) -> tuple[Array, ...]:
    require_ours(a)
    return tuple(_decomposed("eig", "eig", a, linalg_dtypes(a.dtype)[0]))


@_replaces("eig")
def eigvals(a: Array) -> Array:
    require_ours(a)
    return _decomposed("eigvals", "eig", a, linalg_dtypes(a.dtype)[0])


@_replaces("svd")
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    require_ours(a, square=False)
    working, result = linalg_dtypes(a.dtype)
    options = {"full_matrices": bool(full_matrices), "compute_uv": bool(compute_uv)}
    found = _decomposed("svd", "svd", a, working, **options)
    if not compute_uv:
        return found.astype(_real(result), copy=False)
    order = _order(a) if a.shape[-2] > a.shape[-1] else "K"
    u, vh = (x.astype(result, order, copy=False) for x in found[::2])
    return u, found[1].astype(_real(result), copy=False), vh


@_replaces("svd")
def pinv(a: Array, rcond: Any = 1e-15) -> Array:
    require_ours(a, square=False)
    working, result = linalg_dtypes(a.dtype)
    if not (isinstance(rcond, numbers.Real) and float(rcond) >= 0):
        return NotImplemented
    return _decomposed("pinv", "svd", a, working, rcond=float(rcond)).astype(result, copy=False)


@_replaces("svd")
def lstsq(a: Array, b: Array, rcond: Any = None) -> Any:
    """For a tall matrix CuPy's waits for the rank too, on which the shape of a result depends."""
    require_ours(a, b, square=False)
    require(a.ndim == 2 and b.ndim <= 2 and b.shape[:1] == a.shape[:1])
    working, result = linalg_dtypes(a.dtype)
    if not working == result == np.promote_types(result, b.dtype):
        return NotImplemented
    if rcond is None:
        rcond = rank_cut_off(a.shape, working)
    elif isinstance(rcond, numbers.Real) and (float(rcond) <= 0 or float(rcond) >= 1):
        rcond = np.finfo(working).eps
    if not (isinstance(rcond, numbers.Real) and float(rcond) < 1):
        return NotImplemented
    a, b = a.astype(working, copy=False), b.astype(working, copy=False)
    require_our_size("svd", a)
    x, residuals, rank, s = run("lstsq", a, b, rcond=float(rcond), check=_checks())
    m, n = a.shape
    return x, residuals if m > n and int(rank) == n else cupy.empty(0, s.dtype), rank, s
