"""Cholesky and then its backward pass, as in a step of training.

Ours is `cholsolve.torch`, or `cholsolve.grad` where there is no PyTorch. The figure to read is the
one against `torch.linalg`: the vendor has no backward pass, so its route is put together here.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import cholsolve
from cholsolve.grad import vjp
from cholsolve.measure import inputs, vendor
from cholsolve.measure.case import Case, Problem, Route, torch_routes
from cholsolve.measure.machine import Machine
from cholsolve.measure.residuals import frobenius, sample


def _with_autograd(factor: Callable[[Any], Any], torch: Any, a: Any, g: Any) -> Any:
    a = a.detach().requires_grad_()
    return torch.autograd.grad(factor(a), a, g)[0]


def _ours_on_tensors(a: Any) -> Any:
    import cholsolve.torch

    return cholsolve.torch.cholesky(a, check=False)


def _ours_on_arrays(a: Any, g: Any) -> Any:
    return lambda: vjp(cholsolve.cholesky, a, check=False)[1](g)[0], lambda gradient: gradient


def _vendor(machine: Machine, way: vendor.Way, fill: int, a: Any, g: Any) -> Any:
    xp, n = machine.xp, a.shape[-1]
    cleared, s = xp.empty_like(a), xp.empty_like(a)
    keep = xp.tri(n, dtype=a.real.dtype)
    weights = keep / 2 - xp.eye(n, dtype=keep.dtype) / 4
    factor = way.work(machine, partial(vendor.potrf, fill=fill), a)
    # In C order the lower fill mode leaves L^H, and the upper one L.
    triangle, trans = (keep, vendor.ADJOINT) if fill == vendor.UPPER else (keep.T, vendor.PLAIN)
    product = vendor.gemm(
        machine, vendor.plain_gemm(len(a)), s, cleared, g, trans=(trans, vendor.PLAIN)
    )
    # One from each side gives L^-H S L^-1, with no transposition between them.
    solves = [
        way.work(machine, partial(vendor.trsm, fill=fill, side=side, adjoint=True), a, s)
        for side in vendor.SIDES.values()
    ]

    def run() -> Any:
        factor()
        xp.multiply(a, triangle, out=cleared)
        product()
        xp.multiply(s, weights, out=s)
        for solve in solves:
            solve()
        return s + inputs.adjoint(s)

    return run, lambda gradient: gradient


def cholesky_backward(machine: Machine, problem: Problem) -> Case:
    xp, batch, n = machine.xp, problem.batch, problem.n
    a = inputs.positive_definite(xp, batch, n, problem.dtype)
    g = xp.tril(inputs.normal(xp, (batch, n, n), problem.dtype, seed=1))
    which, wide = sample(machine, batch, 8), np.result_type(problem.dtype, "float64")
    lower = xp.linalg.cholesky(a[which].astype(wide))

    def residual(gradient: Any) -> float:
        """A = L L^H passes a Hermitian gradient S on to L as tril(2 S L), with a real diagonal."""
        s, index = gradient[which].astype(wide), xp.arange(n)
        s = (s + inputs.adjoint(s)) / 2  # PyTorch's has an anti-Hermitian part too.
        error = xp.tril(2 * s @ lower) - g[which]
        error[:, index, index] = error[:, index, index].real
        return float((frobenius(error) * n**0.5 / (2 * frobenius(s) * frobenius(lower))).max())

    through_torch = torch_routes(machine, partial(_with_autograd, _ours_on_tensors))
    routes = [Route("ours", "ours", through_torch[0].bind if through_torch else _ours_on_arrays)]
    for way in vendor.ways(batch, n):
        for triangle, fill in vendor.FILLS.items():
            name = way.label(f"potrf{{}} {triangle}, gemm and two trsm{{}}")
            routes.append(Route("vendor", name, partial(_vendor, machine, way, fill)))
    routes += torch_routes(
        machine, partial(_with_autograd, lambda m: machine.torch.linalg.cholesky_ex(m).L)
    )
    return Case((a, g), routes, residual, problem.flops(n**3 / 2), 2 * a.nbytes)


CASES = {"cholesky_backward": cholesky_backward}
