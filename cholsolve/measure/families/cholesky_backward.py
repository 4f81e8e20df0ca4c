"""Cholesky and then its backward pass, as in a step of training.

Ours is `cholsolve.torch`, or `cholsolve.grad` where there is no PyTorch. The figure to read is the
one against `torch.linalg`: the vendor has no backward pass, so its route is put together here.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import cholsolve
from cholsolve.grad import vjp
from cholsolve.measure import inputs, vendor
from cholsolve.measure.case import timed
from cholsolve.measure.errors import frobenius, sampled
from cholsolve.measure.families.cholesky import Cholesky
from cholsolve.measure.families.trsm import FACTORS
from cholsolve.measure.machine import Machine
from cholsolve.measure.routes import Bound, Route, cupy_route, torch_routes, unchanged


def _with_autograd(factor: Callable[[Any], Any], torch: Any, a: Any, g: Any) -> Any:
    a = a.detach().requires_grad_()
    return torch.autograd.grad(factor(a), a, g)[0]


def _ours_on_tensors(a: Any) -> Any:
    import cholsolve.torch

    return cholsolve.torch.cholesky(a, check=False)


def _ours_on_arrays(a: Any, g: Any) -> Any:
    return vjp(cholsolve.cholesky, a, check=False)[1](g)[0]


def _vendor(machine: Machine, way: vendor.Way, fill: int, a: Any, g: Any) -> Bound:
    xp, n = machine.xp, a.shape[-1]
    cleared, s = xp.empty_like(a), xp.empty_like(a)
    keep = xp.tri(n, dtype=a.real.dtype)
    weights = keep / 2 - xp.eye(n, dtype=keep.dtype) / 4
    factor = way.work(machine, partial(vendor.potrf, fill=fill), a)
    # In C order the lower fill mode leaves L^H, and the upper one L.
    triangle, trans = (keep, vendor.ADJOINT) if fill == vendor.UPPER else (keep.T, vendor.PLAIN)
    product = vendor.gemm(machine, s, cleared, g, trans=(trans, vendor.PLAIN))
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

    return run, unchanged


@timed("cholesky_backward", [*FACTORS, (1, 2048)])
class CholeskyBackward(Cholesky):
    margin = 10

    def inputs(self) -> Sequence[Any]:
        """A, and the cotangent of its factor."""
        g = inputs.normal(self.xp, self.shapes[0], self.dtype, seed=1)
        return *super().inputs(), self.xp.tril(g)

    @cached_property
    def _lower(self) -> Any:
        return self.xp.linalg.cholesky(sampled(self.a))

    def residual(self, gradient: Any) -> Any:
        """A = L L^H passes a Hermitian gradient S on to L as tril(2 S L), with a real diagonal."""
        s, index = sampled(gradient), self.xp.arange(self.n)
        s = (s + inputs.adjoint(s)) / 2  # PyTorch's has an anti-Hermitian part too.
        error = self.xp.tril(2 * s @ self._lower) - sampled(self.operands[1])
        error[:, index, index] = error[:, index, index].real
        return frobenius(error) * self.n**0.5 / (2 * frobenius(s) * frobenius(self._lower))

    def our_route(self, machine: Machine) -> Route:
        routes = torch_routes(machine, partial(_with_autograd, _ours_on_tensors), *self.operands)
        route = next(routes, cupy_route(_ours_on_arrays, *self.operands))
        return route._replace(name="ours", kind="ours")

    def rivals(self, machine: Machine) -> Iterator[Route]:
        for way in vendor.ways(self.batch, self.n):
            for triangle, fill in vendor.FILLS.items():
                name = way.label(f"potrf{{}} {triangle}, gemm and two trsm{{}}")
                yield Route(name, partial(_vendor, machine, way, fill), tuple(self.operands))
        theirs = partial(_with_autograd, lambda a: machine.torch.linalg.cholesky_ex(a).L)
        yield from torch_routes(machine, theirs, *self.operands)

    def multiply_adds(self) -> float:
        return self.n**3 / 2
