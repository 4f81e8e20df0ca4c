"""Functions of a Hermitian matrix. The vendor has none, so its `eigh` is followed by CuPy's
arithmetic."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.special

from cholsolve.measure import gates, inputs, vendor, vendor_eigen
from cholsolve.measure.case import Case, checked, describes, form, timed
from cholsolve.measure.errors import frobenius, sampled
from cholsolve.measure.families.eigh import LARGEST_JACOBI
from cholsolve.measure.inputs import adjoint
from cholsolve.measure.machine import Machine
from cholsolve.measure.routes import Bound, Route, cupy_route, torch_routes, unchanged

_TERMS = 30  # Of a Taylor series at a distance of at most 1/4.
# For each: its values in an array library, and the coefficient k of its series about 1.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "sqrtmh": (lambda _, w, p: w**p, scipy.special.binom),
    "powmh": (lambda _, w, p: w**p, scipy.special.binom),
    "logmh": (lambda library, w, _: library.log(w), lambda _, k: k and -((-1) ** k) / k),
    "expmh": (lambda library, w, _: library.exp(w), lambda _, k: math.e / math.factorial(k)),
}


def _far_from_identity(case: Case) -> Sequence[Any]:
    return [case.square(inputs.positive_definite) / 8]


@timed("sqrtmh", [(4096, 32), (500, 100)])
@checked((2, 6, 6), inputs=_far_from_identity)
@checked((2, 6, 6), inputs=_far_from_identity, function="logmh")
@checked((2, 6, 6), inputs=_far_from_identity, function="expmh")
@checked((2, 6, 6), inputs=_far_from_identity, function="powmh", p=-0.25)
@form(function="powmh", p=-0.5)
@describes("sqrtmh", "logmh", "expmh", "powmh")
class MatrixFunction(Case):
    family, reads_triangles = "eigh", True

    @property
    def p(self) -> float:
        return float(self.options.get("p", 0.5))

    def inputs(self) -> Sequence[Any]:
        """Near I, so that the series can judge the answer."""
        x = self.normal()
        offset = (x + adjoint(x)) / (40 * self.n**0.5 * max(1, abs(self.p)))
        return [offset + self.square(inputs.identity)]

    def gate(self, f: Any) -> float:
        return gates.matrix_function(self.request.function, self.a, f, self.p)

    @cached_property
    def _exact(self) -> Any:
        eye, coefficient = self.xp.eye(self.n), _FUNCTIONS[self.request.function][1]
        offset = sampled(self.a) - eye
        total = 0 * offset
        for k in reversed(range(_TERMS)):
            total = total @ offset + float(coefficient(self.p, k)) * eye
        return total

    def residual(self, f: Any) -> Any:
        size = np.maximum(frobenius(self._exact), frobenius(sampled(self.a)))
        return frobenius(sampled(f) - self._exact) / size

    def rivals(self, machine: Machine) -> Iterator[Route]:
        def rebuilt(library: Any, w: Any, v: Any) -> Any:
            return (
                v * _FUNCTIONS[self.request.function][0](library, w, self.p)[:, None]
            ) @ adjoint(v)

        def usual(library: Any, a: Any) -> Any:
            return rebuilt(library, *library.linalg.eigh(a))

        def bind(fill: int, a: Any) -> Bound:
            w = self.xp.empty(a.shape[:2], a.real.dtype)
            work = vendor_eigen.xsyev_batched(machine, a, w, fill, vectors=1)
            return lambda: (work(), rebuilt(self.xp, w, adjoint(a)))[1], unchanged

        for triangle, fill in vendor.FILLS.items():
            yield Route(f"XsyevBatched {triangle}, @", partial(bind, fill), (self.a,))
        if self.n <= LARGEST_JACOBI:
            route = cupy_route(partial(usual, self.xp), self.a)
            yield route._replace(name="cupy.linalg.eigh, @", kind="vendor")
        yield from torch_routes(machine, usual, self.a)

    def multiply_adds(self) -> float:
        return 4 * self.n**3
