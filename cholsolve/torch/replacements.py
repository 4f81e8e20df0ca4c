"""What runs under each of PyTorch's operators after `enable()`.

A replacement has the parameters and defaults of the operator's schema, less `out`. It is given
tensors that are not empty, on one device and of one dtype that we compute in. It changes none of
them, and returns the results, or raises DeclinedError to leave the call to PyTorch. Bad arguments
are left to it, and so is a failed matrix in a call that checks, so that the errors are its own.

PyTorch builds `solve`, `det`, `slogdet` and `lu` from `lu_factor_ex` and `lu_solve`. They need no
entry, and must have none: whether their backward pass expects the factors of A or of its transpose
depends on PyTorch's version. It builds `pinv` and `matrix_rank` from `svd` and `eigh`, with its
own cut-offs.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cholsolve.dispatch import OPERATIONS, Shape
from cholsolve.dispatch.operation import Function
from cholsolve.dispatch.switch import BAD_ARGUMENTS, FAILED, TOO_LARGE, DeclinedError
from cholsolve.torch import bridge
from cholsolve.torch.layouts import Strided, by_columns, column_major

Results = Sequence[Tensor | Strided]  # A bare tensor is row-major.


class Replacement(NamedTuple):
    family: str
    function: Callable[..., Results]


REPLACEMENTS: dict[str, Replacement] = {}


def _replaces(family: str, *overloads: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        REPLACEMENTS.update(dict.fromkeys(overloads, Replacement(family, function)))
        return function

    return register


def _run(name: str, *tensors: Tensor, columns: Shape | None = None, **options: Any) -> list[Tensor]:
    """The results of an operation. If it has `out`, then `columns` is that one's shape, and a GPU
    writes it in column-major order, which saves a copy."""
    operation, out = OPERATIONS[name], []
    if columns and tensors[0].is_cuda:
        out.append(tensors[0].new_empty_strided(columns, column_major(columns)))
    operands = map(Tensor.resolve_neg, map(Tensor.resolve_conj, tensors))
    options = operation.default_options | options
    return out + bridge.run(operation, [*operands, *out], options, under_aten=True)


def _is_square(a: Tensor) -> bool:
    return bool(a.ndim >= 2 and a.shape[-2] == a.shape[-1])


def _batch(a: Shape, b: Shape) -> Shape | None:
    """If the two broadcast."""
    try:
        return np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        return None


@functools.lru_cache(maxsize=1024)
def _solution_shape(a: Shape, b: Shape, left: bool = True) -> Shape | None:
    """Of X in A X = B or X A = B, if these make a system."""
    if min(len(a), len(b)) < 2 or not a[-2] == a[-1] == b[-2 if left else -1]:
        return None
    batch = _batch(a, b)
    return None if batch is None else (*batch, *b[-2:])


def _on_cpu(a: Tensor) -> bool:
    """There PyTorch checks some values, which on a GPU it would have to wait for."""
    return bool(a.is_cpu)


@_replaces("cholesky", "linalg_cholesky_ex", "linalg_cholesky_ex.L")
def cholesky_ex(a: Tensor, *, upper: bool = False, check_errors: bool = False) -> Results:
    if not _is_square(a):
        raise DeclinedError(BAD_ARGUMENTS)
    function = "cholesky_ex" if check_errors else "cholesky_mended"
    factor, info = _run(function, a, columns=a.shape, upper=upper)
    if check_errors and info.any():
        raise DeclinedError(FAILED)
    return by_columns(factor), info


@_replaces("cholesky", "cholesky")
def cholesky(a: Tensor, upper: bool = False) -> Results:
    return cholesky_ex(a, upper=upper, check_errors=True)[:1]


@_replaces("cholesky", "_cholesky_solve_helper")
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Results:
    if not (shape := _solution_shape(factor.shape, b.shape)):
        raise DeclinedError(BAD_ARGUMENTS)
    return [by_columns(_run("cho_solve", factor, b, columns=shape, upper=upper)[0])]


@_replaces("cholesky", "cholesky_inverse", "cholesky_inverse.out")
def cholesky_inverse(factor: Tensor, upper: bool = False) -> Results:
    if not _is_square(factor):
        raise DeclinedError(BAD_ARGUMENTS)
    if _on_cpu(factor) and not factor.diagonal(0, -2, -1).all():
        raise DeclinedError(FAILED)
    # The transposed factor is that of the transposed matrix.
    (transposed,) = _run("cho_inverse", factor.mT, upper=not upper)
    return [by_columns(transposed.mT)]


@_replaces("trsm", "linalg_solve_triangular", "linalg_solve_triangular.out")
def solve_triangular(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Results:
    """Of all these operators, only this one is given conjugate and negative views."""
    if not (shape := _solution_shape(a.shape, b.shape, left)):
        raise DeclinedError(BAD_ARGUMENTS)
    row_major = a.is_conj() and a.expand(*shape[:-2], -1, -1).mT.is_contiguous()
    stored, upper, trans = (a.mH, not upper, "C") if a.is_conj() else (a, upper, "N")
    options = {"upper": upper, "trans": trans, "unit_diagonal": unitriangular, "left": left}
    columns = None if row_major else shape
    (x,) = _run("solve_triangular", stored, b, columns=columns, check=False, **options)
    return [x if row_major else by_columns(x)]


@_replaces("trsm", "triangular_solve", "triangular_solve.X")
def triangular_solve(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Results:
    if not (shape := _solution_shape(a.shape, b.shape)):
        raise DeclinedError(BAD_ARGUMENTS)
    options = {"upper": upper, "trans": "T" if transpose else "N", "unit_diagonal": unitriangular}
    (x,) = _run("solve_triangular", a, b, columns=shape, check=False, **options)
    copy = a.expand(*shape[:-2], -1, -1).mT.clone(memory_format=torch.contiguous_format).mT
    return by_columns(x), by_columns(copy)


@_replaces("lu", "linalg_lu_factor_ex", "linalg_lu_factor_ex.out")
def lu_factor_ex(a: Tensor, *, pivot: bool = True, check_errors: bool = False) -> Results:
    if not (pivot and _is_square(a)):
        raise DeclinedError("not square" if pivot else "pivot=False")
    lu, piv, info = _run("lu_factor_from_1", a, columns=a.shape)
    if check_errors and info.any():
        raise DeclinedError(FAILED)
    return by_columns(lu), piv, info


@_replaces("lu", "linalg_lu_solve", "linalg_lu_solve.out")
def lu_solve(
    lu: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False
) -> Results:
    if not (shape := _solution_shape(lu.shape, b.shape, left)) or pivots.shape != lu.shape[:-1]:
        raise DeclinedError(BAD_ARGUMENTS)
    if _on_cpu(lu) and not 1 <= pivots.min() <= pivots.max() <= lu.shape[-1]:
        raise DeclinedError(BAD_ARGUMENTS)

    def solve(side: Tensor, trans: str, columns: Shape | None = None) -> Tensor:
        return _run("lu_solve_from_1", lu, pivots, side, columns=columns, trans=trans)[0]

    if left:
        return [by_columns(solve(b, "C" if adjoint else "N", shape))]
    # X A^H = B is A X^H = B^H, and X A = B is A^T X^T = B^T.
    return [solve(b.mH, "N").mH.resolve_conj() if adjoint else solve(b.mT, "T").mT]


@_replaces("lu", "linalg_inv_ex", "linalg_inv_ex.inverse")
def inv_ex(a: Tensor, *, check_errors: bool = False) -> Results:
    if not _is_square(a):
        raise DeclinedError(BAD_ARGUMENTS)
    inverse, info = _run("inv_ex", a, columns=a.shape)
    if check_errors and info.any():
        raise DeclinedError(FAILED)
    return by_columns(inverse), info


@_replaces("qr", "linalg_qr", "linalg_qr.out")
def qr(a: Tensor, mode: str = "reduced") -> Results:
    if a.ndim < 2 or mode not in ("reduced", "complete", "r"):
        raise DeclinedError(BAD_ARGUMENTS)
    *q, r = map(by_columns, _run("qr", a, mode=mode))
    return q[0] if q else a.new_empty(0), r


@_replaces("qr", "geqrf", "geqrf.a")
def geqrf(a: Tensor) -> Results:
    if a.ndim < 2:
        raise DeclinedError(BAD_ARGUMENTS)
    transposed, tau = _run("qr", a, mode="raw")
    return by_columns(transposed.mT), tau


@_replaces("qr", "linalg_householder_product", "linalg_householder_product.out")
def householder_product(h: Tensor, tau: Tensor) -> Results:
    if h.ndim < 2 or tau.ndim != h.ndim - 1 or tau.shape[:-1] != h.shape[:-2]:
        raise DeclinedError(BAD_ARGUMENTS)
    if not h.shape[-2] >= h.shape[-1] >= tau.shape[-1]:
        raise DeclinedError(BAD_ARGUMENTS)
    return [by_columns(_run("orgqr", h, tau)[0])]


def _require_our_size(family: str, a: Tensor) -> None:
    if bridge.is_handed_off(family, a):
        raise DeclinedError(TOO_LARGE)


def _eigenproblem(function: str, family: str, a: Tensor, **options: Any) -> list[Tensor]:
    """PyTorch's eigensolvers always check, and so synchronize."""
    if not _is_square(a):
        raise DeclinedError(BAD_ARGUMENTS)
    _require_our_size(family, a)
    results = _run(function, a, check=False, **options)
    if results[0].isnan().any():
        raise DeclinedError(FAILED)
    return results


@_replaces("eigh", "_linalg_eigh", "_linalg_eigh.eigenvalues")
def eigh(a: Tensor, uplo: str = "L", compute_v: bool = True) -> Results:
    if uplo.upper() not in ("L", "U"):
        raise DeclinedError(BAD_ARGUMENTS)
    function = "eigh" if compute_v else "eigvalsh"
    found = _eigenproblem(function, "eigh", a, UPLO=uplo)
    return found[0], by_columns(found[1]) if compute_v else a.new_empty(0)


@_replaces("eigh", "linalg_matrix_sqrth")
def matrix_sqrth(a: Tensor) -> Results:
    """PyTorch takes a negative eigenvalue for zero. To us that is a failure, and so left to it."""
    return _eigenproblem("sqrtmh", "eigh", a)


@_replaces("eig", "linalg_eig", "linalg_eig.out")
def eig(a: Tensor) -> Results:
    found = _eigenproblem("eig", "eig", a)
    # On a GPU, PyTorch's eigenvectors are row-major.
    return found[0], by_columns(found[1]) if _on_cpu(a) else found[1]


@_replaces("eig", "_linalg_eigvals", "linalg_eigvals.out")
def eigvals(a: Tensor) -> Results:
    return _eigenproblem("eigvals", "eig", a)


@_replaces("svd", "_linalg_svd", "_linalg_svd.U")
def svd(
    a: Tensor, full_matrices: bool = False, compute_uv: bool = True, *, driver: str | None = None
) -> Results:
    """PyTorch's always checks. A `driver` asks for one of cuSOLVER's routines by name."""
    if driver is not None:
        raise DeclinedError("a driver is named")
    if a.ndim < 2:
        raise DeclinedError(BAD_ARGUMENTS)
    _require_our_size("svd", a)
    found = _run("svd", a, full_matrices=full_matrices, compute_uv=compute_uv, check=False)
    u, s, vh = found if compute_uv else (a.new_empty(0), *found, a.new_empty(0))
    if s.isnan().any():
        raise DeclinedError(FAILED)
    if not compute_uv:
        return u, s, vh
    return by_columns(u), s, by_columns(vh) if _on_cpu(a) else vh


@_replaces("svd", "linalg_polar", "linalg_polar.out")
def polar(a: Tensor) -> Results:
    if a.ndim < 2 or a.shape[-2] < a.shape[-1]:
        raise DeclinedError(BAD_ARGUMENTS)
    _require_our_size("svd", a)
    u, p = _run("polar", a, check=False)
    if p[..., 0, 0].isnan().any():
        raise DeclinedError(FAILED)
    return u, p


@_replaces("qr", "linalg_lstsq.out")
def lstsq(
    a: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> Results:
    """The driver says which results there are. `gels` assumes full rank, and ignores `rcond`."""
    drivers = ("gelsy", "gelsd", "gelss", "gels") if _on_cpu(a) else ("gels",)
    driver = drivers[0] if driver is None else driver.lower()
    is_vector = b.shape == a.shape[:-1]
    b = b[..., None] if is_vector else b
    if driver not in drivers or not 2 <= a.ndim == b.ndim or a.shape[-2] != b.shape[-2]:
        raise DeclinedError(BAD_ARGUMENTS)
    (m, n), batch, full_rank = a.shape[-2:], _batch(a.shape, b.shape), driver == "gels"
    rcond = max(m, n) * torch.finfo(a.dtype).eps if rcond is None else rcond
    if batch is None:
        raise DeclinedError(BAD_ARGUMENTS)
    if not full_rank:
        _require_our_size("svd", a)
    # LAPACK's drivers disagree about any other `rcond`, and PyTorch gives a rank for each A.
    if not (full_rank or (0 < rcond < 1 and batch == a.shape[:-2])):
        raise DeclinedError("rcond is not between 0 and 1, or A is broadcast")
    if full_rank and m < n:
        x, rank = _run("wide_gels", a.mH, b)
        residuals = s = a.real.new_empty(0)
    else:
        rcond, method = (0, "qr") if full_rank else (rcond, "svd")
        x, residuals, rank, s = _run("lstsq", a, b, rcond=rcond, method=method, check=False)
    if (least_rank := int(rank.min())) < 0:  # A failure. PyTorch's always checks too.
        raise DeclinedError(FAILED)
    # LAPACK writes X over B, so there is room for the longer of the two.
    strides = column_major(x.shape, max(m, n))
    return (
        (x[..., 0], strides[:-1]) if is_vector else (x, strides),
        residuals if m > n == least_rank and driver != "gelsy" else s.new_empty(0),
        rank.new_empty(0, dtype=torch.int64) if full_rank else rank.long(),
        s if driver in ("gelsd", "gelss") else s.new_empty(0),
    )
