"""The gradients of functions of Hermitian matrices, by divided differences."""

from functools import partial
from typing import Any

import cholsolve
from cholsolve.api.matrix_functions import from_eigenpairs
from cholsolve.api.operation import Operation
from cholsolve.api.signature import Array, Signature
from cholsolve.grad import eigh as eigenpairs
from cholsolve.grad.backend import MATRIX_AXES, Backend, nan_unless, plus_adjoint, transpose
from cholsolve.grad.eigensolvers import gaps_between, without_second_derivative
from cholsolve.grad.rules import Forward, Step, forward, rule


def function_and_eigenpairs(
    a: Array, *, function: str, p: float, UPLO: str, check: bool
) -> tuple[Array, Array, Array]:
    w, v = cholsolve.eigh(a, UPLO, check=False)
    return from_eigenpairs(function, w, v, p, check), w, v


Operation(function_and_eigenpairs, Signature("a(n,n) -> f(n,n), w(n):real, v(n,n)"))


def _keeping_the_eigenpairs(function: str, p: float = 0.0, **options: Any) -> Forward:
    return Forward("function_and_eigenpairs", {"function": function, "p": p, **options}, 0)


forward(cholsolve.sqrtmh)(partial(_keeping_the_eigenpairs, "sqrt", 0.5))
forward(cholsolve.logmh)(partial(_keeping_the_eigenpairs, "log"))
forward(cholsolve.expmh)(partial(_keeping_the_eigenpairs, "exp"))
forward(cholsolve.powmh)(partial(_keeping_the_eigenpairs, "power"))


@rule(function_and_eigenpairs, results=True, needs_entries=True)
def matrix_function(
    backend: Backend, step: Step, g: Array | None, gw: Array | None, gv: Array | None
) -> list[Array]:
    """The Hermitian part of V (D * V^H G V) V^H.

    D[i, j] is (f(w[i]) - f(w[j])) / (w[i] - w[j]), or at a tie the slope of f.
    Only a second derivative has cotangents for the eigenpairs.
    """
    f, w, v = step.results
    parts = []
    if gw is not None or gv is not None:
        parts += eigenpairs.eigh(backend, step._replace(results=(w, v)), gw, gv)
    if g is not None:
        xp, gemm = backend.xp, backend.linalg.gemm
        function, p = step.options["function"], step.options["p"]
        background = eigenpairs.background(xp, w, v, by_jacobi=True)
        exists = xp.isfinite(f[..., :1, :1])
        if function != "exp" and p < 1 and (p != 0 or function == "log"):
            # The slope is infinite at 0, so it has no digit at an eigenvalue that may be 0.
            clear = abs(w[..., None, :]) > 2 * xp.finfo(w.dtype).eps * background
            exists = exists & clear.all(axis=MATRIX_AXES, keepdims=True)
        if backend.differentiated:
            w = without_second_derivative(backend, w, w, gaps_between(backend, w, background).close)
        differences = _divided_differences(xp, function, p, w[..., None, :])
        inner = nan_unless(xp, exists, differences * gemm(v, gemm(g, v), trans_a="C"))
        parts.append(plus_adjoint(gemm(gemm(v, inner), v, alpha=0.5, trans_b="C")))
    return [sum(parts[1:], parts[0])]


def _divided_differences(xp: Any, function: str, p: float, row: Array) -> Array:
    """In forms that do not cancel. No branch holds NaN unless the result does, so that they can be
    differentiated in their turn."""
    column = transpose(row)
    if function == "exp":
        high, low = xp.maximum(row, column), xp.minimum(row, column)
        return xp.exp(high) * _relative(xp, xp.expm1, low - high)
    if function == "sqrt":
        return 1 / (xp.sqrt(row) + xp.sqrt(column))
    if function == "power" and p in (0, 1):
        return p + 0 * (row + column)
    if p != round(p):
        row, column = (xp.where(x > 0, x, 0) for x in (row, column))

    is_smaller = abs(row) <= abs(column)
    small, large = xp.where(is_smaller, row, column), xp.where(is_smaller, column, row)
    # Pairs of one sign, whose ratio is in range. With b = a (1 + r), log b - log a = log1p(r).
    related = (xp.sign(small) == xp.sign(large)) & (abs(small) > abs(large) * 2.0**-100)
    base = xp.where(related, small, 1)
    r = xp.where(related, (large - small) / base, 0)
    slope = _relative(xp, xp.log1p, r) / base
    if function == "log":
        near, values = related, xp.log(row)
    else:
        growth = p * xp.log1p(r)
        near, values = related & (abs(growth) < 1), row**p
        # In this order, no factor leaves the range before the result does.
        slope = (
            p
            * _relative(xp, xp.expm1, xp.where(near, growth, 0))
            * (slope * base)
            * base ** (p - 1)
        )
    widths = xp.where(near | (row == column), 1, row - column)
    far = (values - transpose(values)) / widths
    if function == "power":  # At a pair of zeros.
        far = xp.where(row == column, p * row ** (p - 1), far)
    return xp.where(near, slope, far)


def _relative(xp: Any, function: Any, x: Array) -> Array:
    """function(x) / x, for a function whose slope at 0 is 1."""
    safe = xp.where(x == 0, 1, x)
    return xp.where(x == 0, 1, function(safe) / safe)
