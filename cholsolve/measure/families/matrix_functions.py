"""Functions of a Hermitian matrix. The vendor has none, so its `eigh` is followed by CuPy's
arithmetic."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.special

from cholsolve.measure import derived_gates, inputs, vendor, vendor_eigen
from cholsolve.measure.case import Case, checked, describes, form, timed
from cholsolve.measure.errors import frobenius, sampled
from cholsolve.measure.families.eigh import LARGEST_JACOBI
from cholsolve.measure.inputs import adjoint
from cholsolve.measure.machine import Machine
from cholsolve.measure.routes import Bound, Route, cupy_route, torch_routes, unchanged

_TERMS = 30  # Of a Taylor series at a distance of at most 1/4.


def _far_from_identity(case: Case) -> Sequence[Any]:
    return [case.square(inputs.positive_definite) / 8]


class _MatrixFunction(Case):
    family, reads_triangles = "eigh", True

    @abstractmethod
    def scalar(self, library: Any, w: Any) -> Any: ...

    @abstractmethod
    def coefficient(self, k: int) -> float:
        """Of the Taylor series about 1."""

    @property
    def p(self) -> float:
        return float(self.options.get("p", 0.5))

    def inputs(self) -> Sequence[Any]:
        """Near I, so that the series can judge the answer."""
        x = self.normal()
        offset = (x + adjoint(x)) / (40 * self.n**0.5 * max(1, abs(self.p)))
        return [offset + self.square(inputs.identity)]

    def gate(self, f: Any) -> float:
        return derived_gates.matrix_function(self.function, self.a, f, self.p)

    @cached_property
    def _exact(self) -> Any:
        eye = self.xp.eye(self.n)
        offset = sampled(self.a) - eye
        total = 0 * offset
        for k in reversed(range(_TERMS)):
            total = total @ offset + self.coefficient(k) * eye
        return total

    def residual(self, f: Any) -> Any:
        size = np.maximum(frobenius(self._exact), frobenius(sampled(self.a)))
        return frobenius(sampled(f) - self._exact) / size

    def rivals(self, machine: Machine) -> Iterator[Route]:
        def rebuilt(library: Any, w: Any, v: Any) -> Any:
            return (v * self.scalar(library, w)[:, None]) @ adjoint(v)

        def usual(library: Any, a: Any) -> Any:
            return rebuilt(library, *library.linalg.eigh(a))

        def bind(fill: int, a: Any) -> Bound:
            work, w = vendor_eigen.xsyev_batched(machine, a, fill)
            return lambda: (work(), rebuilt(self.xp, w, adjoint(a)))[1], unchanged

        for triangle, fill in vendor.FILLS.items():
            yield Route(f"XsyevBatched {triangle}, @", partial(bind, fill), (self.a,))
        if self.n <= LARGEST_JACOBI:
            route = cupy_route(partial(usual, self.xp), self.a)
            yield route._replace(name="cupy.linalg.eigh, @", kind="vendor")
        yield from torch_routes(machine, usual, self.a)

    def multiply_adds(self) -> float:
        return 4 * self.n**3


@checked((2, 6, 6), p=-0.25, inputs=_far_from_identity)
@form(p=-0.5)
@describes("powmh")
class Power(_MatrixFunction):
    def scalar(self, library: Any, w: Any) -> Any:
        return w**self.p

    def coefficient(self, k: int) -> float:
        return float(scipy.special.binom(self.p, k))


@timed("sqrtmh", [(4096, 32), (500, 100)])
@checked((2, 6, 6), inputs=_far_from_identity)
@describes("sqrtmh")
class SquareRoot(Power):
    pass


@checked((2, 6, 6), inputs=_far_from_identity)
@describes("logmh")
class Logarithm(_MatrixFunction):
    def scalar(self, library: Any, w: Any) -> Any:
        return library.log(w)

    def coefficient(self, k: int) -> float:
        return k and (1 if k % 2 else -1) / k


@checked((2, 6, 6), inputs=_far_from_identity)
@describes("expmh")
class Exponential(_MatrixFunction):
    def scalar(self, library: Any, w: Any) -> Any:
        return library.exp(w)

    def coefficient(self, k: int) -> float:
        return math.e / math.factorial(k)
