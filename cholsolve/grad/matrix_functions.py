"""The gradients of functions of Hermitian matrices, by divided differences."""

from functools import partial
from typing import Any

import cholsolve
from cholsolve.api.internal.frechet import frechet, frechet_derivative
from cholsolve.api.internal.keeping import function_and_eigenpairs
from cholsolve.dispatch import Array, Options
from cholsolve.dispatch.arrays import adjoint, plus_adjoint
from cholsolve.grad import eigh as eigenpairs
from cholsolve.grad.backend import Backend, anywhere, nan_unless, without_derivative
from cholsolve.grad.divided_differences import first_differences, second_differences
from cholsolve.grad.rules import Forward, Step, forward, rule


def _keeping_the_eigenpairs(function: str, p: float = 0.0, **options: Any) -> Forward:
    return Forward("function_and_eigenpairs", {"function": function, "p": p, **options}, 0)


forward(cholsolve.sqrtmh)(partial(_keeping_the_eigenpairs, "sqrt", 0.5))
forward(cholsolve.logmh)(partial(_keeping_the_eigenpairs, "log"))
forward(cholsolve.expmh)(partial(_keeping_the_eigenpairs, "exp"))
forward(cholsolve.powmh)(partial(_keeping_the_eigenpairs, "power"))


@rule(function_and_eigenpairs, inputs=1, results=True, needs_entries=True)
def matrix_function(
    backend: Backend, step: Step, g: Array | None, gw: Array | None, gv: Array | None
) -> list[Array]:
    """The Hermitian part of V (D * V^H G V) V^H, where D[i, j] is f[w[i], w[j]].

    Only a third derivative has cotangents for the eigenpairs.
    """
    xp, (a,), (f, w, v) = backend.xp, step.inputs, step.results
    parts = []
    if gw is not None or gv is not None:
        parts += eigenpairs.eigh(backend, step._replace(results=(w, v)), gw, gv)
    if g is not None:
        options = {name: step.options[name] for name in ("function", "p")}
        differences = first_differences(xp, row=w[..., None, :], **options)
        if backend.differentiated:
            (gradient,) = backend.call("frechet_derivative", a, g, w, v, differences, **options)
        else:
            gradient = frechet(backend.linalg.gemm, g, v, differences)
        exists = xp.isfinite(f[..., :1, :1]) & _has_derivative(xp, options, w, v, order=1)
        parts.append(nan_unless(xp, exists, gradient))
    return [sum(parts[1:], parts[0])]


def _has_derivative(xp: Any, options: Options, w: Array, v: Array, order: int) -> Array:
    """One that is infinite at 0 has no digit at an eigenvalue that may be 0."""
    function, p = options["function"], options["p"]
    if function == "exp" or (function == "power" and (p >= order or p in (0, 1))):
        return xp.ones_like(w[..., None, :1]) > 0
    noise = 2 * xp.finfo(w.dtype).eps * eigenpairs.background(xp, w, v)
    return ~anywhere(abs(w[..., None, :]) <= noise)


@rule(frechet_derivative, inputs=5)
def second_derivative(backend: Backend, step: Step, h: Array) -> list[Array | None]:
    """For A, in the basis V: the sum over k of f[w[i], w[k], w[j]] (G[i, k] H[k, j] + H[i, k]
    G[k, j]). Products give it in O(n^2) memory, since the second difference is (D[i, k] - D[k, j])
    / (w[i] - w[j]), or for a close pair the mean of f[w[i], w[i], w[k]] and f[w[j], w[j], w[k]]."""
    xp, gemm, (_, g, w, v, first) = backend.xp, backend.linalg.gemm, step.inputs
    ga = gg = None
    if step.operands[1].wanted:
        gg = frechet(gemm, h, v, first)
    if step.operands[0].wanted:
        row, options = w[..., None, :], step.options
        second, close = second_differences(xp, options["function"], options["p"], row, first)
        g, h = (plus_adjoint(gemm(v, gemm(x, v), alpha=0.5, trans_a="C")) for x in (g, h))
        far, near = (gemm(x * g, h) + gemm(x * h, g) for x in (first, second))
        far = (far - adjoint(far)) / xp.where(close, 1, w[..., None] - row)
        inner = xp.where(close, plus_adjoint(near) / 2, far)
        ga = plus_adjoint(gemm(gemm(v, inner), v, alpha=0.5, trans_b="C"))
        ga = nan_unless(xp, _has_derivative(xp, options, w, v, order=2), ga)
        ga = without_derivative(backend, ga, row, anywhere(close & (backend.eye(v) == 0)))
    return [ga, gg, None, None, None]
