"""The public functions on tensors. Each means what its namesake in `cholsolve` does."""

from typing import Any

import numpy as np
from torch import SymFloat, SymInt, Tensor

from cholsolve.api.cholesky import CholeskyResult
from cholsolve.api.eigen import EighResult, EigResult
from cholsolve.api.habits import reads_habits
from cholsolve.api.jitter import JitterResult
from cholsolve.api.lookalikes import refuse_other_factors
from cholsolve.api.lu import LUResult, SlogdetResult
from cholsolve.api.qr import QRResult, ReflectorsResult
from cholsolve.api.rules import refuse_scipy_pair
from cholsolve.api.solve import SolveResult
from cholsolve.torch.autograd import call, call_into


def _results(name: str, out: Tensor | None, *tensors: Tensor, **options: Any) -> Any:
    if out is None:
        return call(name, *tensors, **options)
    return out, *call_into(name, out, *tensors, **options)


def _number(name: str, value: Any) -> complex:
    """The dispatcher would take a tensor for a number too, and drop its gradient."""
    if not isinstance(value, int | float | complex | np.number | SymInt | SymFloat):
        raise TypeError(f"{name} must be a number on the host, not {type(value).__name__}")
    number: complex = value.item() if isinstance(value, np.number) else value
    return number


@reads_habits
def cholesky(
    a: Tensor, *, upper: bool = False, out: Tensor | None = None, check: bool = True
) -> Tensor:
    """The factor of A = L L^H, or of A = U^H U with `upper`."""
    return _results("cholesky", out, a, upper=upper, check=check)[0]


@reads_habits
def cholesky_ex(a: Tensor, *, upper: bool = False, out: Tensor | None = None) -> CholeskyResult:
    """Like `cholesky`, but never waits or raises for a failed matrix: returns (factor, info)."""
    return CholeskyResult(*_results("cholesky_ex", out, a, upper=upper))


@reads_habits
def cholesky_jitter(
    a: Tensor,
    *,
    upper: bool = False,
    start: float | None = None,
    tries: int = 5,
    check: bool = True,
) -> JitterResult:
    """Like `cholesky`, but factors each failed matrix again with jitter: (factor, jitter)."""
    given = None if start is None else _number("start", start)
    options = {"upper": upper, "start": given, "tries": tries, "check": check}
    return JitterResult(*call("cholesky_jitter", a, **options))


@reads_habits
def cho_solve(
    factor: Tensor, b: Tensor, *, upper: bool = False, out: Tensor | None = None
) -> Tensor:
    """Solve A X = B, given the Cholesky factor of A."""
    refuse_scipy_pair("cho_solve(c, b, upper=not lower)", factor)
    return _results("cho_solve", out, factor, b, upper=upper)[0]


@reads_habits
def cho_inverse(factor: Tensor, *, upper: bool = False) -> Tensor:
    """The full Hermitian inverse of A, given its Cholesky factor."""
    refuse_scipy_pair("cho_inverse(c, upper=not lower)", factor)
    return call("cho_inverse", factor, upper=upper)[0]


def cho_logdet(factor: Tensor) -> Tensor:
    """log det A, given either Cholesky factor of A."""
    refuse_scipy_pair("cho_logdet(c)", factor)
    return call("cho_logdet", factor)[0]


@reads_habits
def cho_update(
    factor: Tensor, v: Tensor, *, upper: bool = False, downdate: bool = False, check: bool = True
) -> Tensor:
    """The factor of A + V V^H, or with `downdate` of A - V V^H. Has no gradient."""
    refuse_scipy_pair("cho_update(c, v, upper=not lower)", factor)
    return call("cho_update", factor, v, upper=upper, downdate=downdate, check=check)[0]


@reads_habits
def solve_triangular(
    a: Tensor,
    b: Tensor,
    *,
    upper: bool,
    trans: str = "N",
    unit_diagonal: bool = False,
    left: bool = True,
    out: Tensor | None = None,
    check: bool = True,
) -> Tensor:
    """Solve op(A) X = B, or X op(A) = B if not `left`, for triangular A."""
    options = {"upper": upper, "trans": trans, "unit_diagonal": unit_diagonal, "left": left}
    return _results("solve_triangular", out, a, b, **options, check=check)[0]


@reads_habits
def inv_triangular(
    a: Tensor, *, upper: bool, unit_diagonal: bool = False, check: bool = True
) -> Tensor:
    """The inverse of each triangular matrix."""
    return call("inv_triangular", a, upper=upper, unit_diagonal=unit_diagonal, check=check)[0]


def gemm(
    a: Tensor,
    b: Tensor,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    trans_a: str = "N",
    trans_b: str = "N",
    out: Tensor | None = None,
) -> Tensor:
    """alpha op(A) op(B) + beta out, in full precision whatever PyTorch's TF32 settings."""
    alpha, beta = _number("alpha", alpha), _number("beta", beta)
    return _results("gemm", out, a, b, alpha=alpha, beta=beta, trans_a=trans_a, trans_b=trans_b)[0]


@reads_habits
def solve(
    a: Tensor, b: Tensor, *, assume_a: str = "gen", upper: bool = False, check: bool = True
) -> Tensor:
    """Solve A X = B: by LU, or with `assume_a="pos"` by Cholesky."""
    return call("solve", a, b, assume_a=assume_a, upper=upper, check=check)[0]


@reads_habits
def solve_ex(a: Tensor, b: Tensor, *, assume_a: str = "gen", upper: bool = False) -> SolveResult:
    """Like `solve`, but never waits or raises for a failed matrix: returns (result, info)."""
    return SolveResult(*call("solve_ex", a, b, assume_a=assume_a, upper=upper))


@reads_habits
def inv(a: Tensor, *, assume_a: str = "gen", upper: bool = False, check: bool = True) -> Tensor:
    """The inverse of each matrix: by LU, or with `assume_a="pos"` by Cholesky."""
    return call("inv", a, assume_a=assume_a, upper=upper, check=check)[0]


def lu_factor(a: Tensor) -> LUResult:
    """(lu, piv), with 1-based pivots as in `torch.linalg`. Has no gradient."""
    return LUResult(*call("lu_factor", a))


def lu_solve(lu_and_piv: tuple[Tensor, Tensor], b: Tensor, *, trans: str = "N") -> Tensor:
    """Solve op(A) X = B, given the result of `lu_factor`. Has no gradient."""
    if isinstance(lu_and_piv, Tensor) or len(lu_and_piv) != 2:
        raise TypeError("lu_and_piv must be the pair (lu, piv) that lu_factor returns")
    refuse_other_factors(lu_and_piv, one_based=True)
    return call("lu_solve", *lu_and_piv, b, trans=trans)[0]


def slogdet(a: Tensor) -> SlogdetResult:
    """The determinant of each matrix, as (sign, logabsdet)."""
    return SlogdetResult(*call("slogdet", a))


def det(a: Tensor) -> Tensor:
    """The determinant of each matrix."""
    return call("det", a)[0]


def qr(a: Tensor, mode: str = "reduced") -> Any:
    """(Q, R); R alone in mode "r"; in mode "raw", NumPy's (h, tau), which has no gradient."""
    if mode == "raw":
        h, tau = geqrf(a)
        return ReflectorsResult(h.mT, tau)
    results = call("qr", a, mode=mode)
    return results[0] if mode == "r" else QRResult(*results)


def geqrf(a: Tensor) -> ReflectorsResult:
    """The QR factorization as LAPACK's (h, tau). Has no gradient."""
    return ReflectorsResult(*call("geqrf", a))


def orgqr(h: Tensor, tau: Tensor) -> Tensor:
    """Q, given the result of `geqrf`. Has no gradient."""
    return call("orgqr", h, tau)[0]


@reads_habits
def eigh(a: Tensor, UPLO: str = "L", *, check: bool = True) -> EighResult:
    """The ascending eigenvalues and the eigenvectors of each Hermitian matrix."""
    return EighResult(*call("eigh", a, UPLO=UPLO, check=check))


@reads_habits
def eigvalsh(a: Tensor, UPLO: str = "L", *, check: bool = True) -> Tensor:
    """The ascending eigenvalues of each Hermitian matrix."""
    return call("eigvalsh", a, UPLO=UPLO, check=check)[0]


@reads_habits
def eig(a: Tensor, *, check: bool = True) -> EigResult:
    """The eigenvalues and the eigenvectors of each matrix, always complex."""
    return EigResult(*call("eig", a, check=check))


@reads_habits
def eigvals(a: Tensor, *, check: bool = True) -> Tensor:
    """The eigenvalues of each matrix, always complex."""
    return call("eigvals", a, check=check)[0]
