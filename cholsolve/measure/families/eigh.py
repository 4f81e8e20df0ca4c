"""Hermitian eigenproblems, against `XsyevBatched`, `Xsyevd` and `syevjBatched`. With B, against
`sygvd`, its steps in batches, and the `Xsygv` routines if cuSOLVER has them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.linalg

from cholsolve.measure import errors, gates, inputs, vendor, vendor_eigen
from cholsolve.measure.case import Case, checked, describes, timed
from cholsolve.measure.errors import frobenius, sampled, wide
from cholsolve.measure.inputs import adjoint
from cholsolve.measure.machine import Machine
from cholsolve.measure.routes import Bound, Route, linalg_routes

LARGEST_JACOBI = 128  # CuPy's route too. Above this order it is reported to be far behind.
_SHAPES = [
    *((1048576, 3), (4096, 32), (4096, 33), (500, 100), (640, 512)),
    *((1, 128), (1, 512), (8, 512), (1, 1024), (60, 1024), (8, 2048)),
]


class Eigenproblem(Case):
    """An answer is (w, V), or for a function that returns no vectors w alone."""

    @property
    def vectors(self) -> bool:
        return len(self.request.signature.results) == 2

    def answer(self, *results: Any) -> Any:
        return results if self.vectors else results[0]

    def residual(self, answer: Any) -> Any:
        """With V scaled to the norm of a unitary matrix. With no V, by the traces of A and A A."""
        a, *b = map(sampled, self.operands)
        if self.vectors:
            w, v = map(sampled, answer)
            return errors.eigenpairs(a, w, v, *b) * self.n**0.5 / frobenius(v)
        w, size = sampled(answer), frobenius(a)
        first = abs(w.sum(axis=1) - a.diagonal(0, 1, 2).sum(axis=1)) / (size * self.n**0.5)
        second = abs((w * w).sum(axis=1) - (a * inputs.transpose(a)).sum(axis=(1, 2)))
        return first + second / (2 * size**2)


@timed("eigh", _SHAPES, slow=True)
@checked((2, 37, 37), function="eigvalsh")
@describes("eigh", "eigvalsh")
class Eigh(Eigenproblem):
    reads_triangles = True

    def inputs(self) -> Sequence[Any]:
        a = self.normal()
        return [a + adjoint(a)]

    def gate(self, *results: Any) -> float:
        return (gates.eigh if self.vectors else gates.eigvalsh)(self.a, *results)

    def _in_both_fills(
        self, machine: Machine, name: str, routine: Callable[..., Any], gated: bool = False
    ) -> Iterator[Route]:
        def bind(fill: int, a: Any, *b: Any) -> Bound:
            w = self.xp.empty(a.shape[:2], a.real.dtype)
            work = routine(machine, a, *b, w, fill, int(self.vectors))
            return work, lambda _: self.answer(w, adjoint(a))  # It has seen conj(A).

        for triangle, fill in vendor.FILLS.items():
            yield Route(f"{name} {triangle}", partial(bind, fill), (*self.operands,), gated=gated)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        tried = partial(self._in_both_fills, machine)
        cupy, *torch = linalg_routes(machine, self.request.function, self.a)
        yield from tried("XsyevBatched", vendor_eigen.xsyev_batched)
        if self.batch <= vendor.LONGEST_LOOP:
            yield from tried("Xsyevd", vendor_eigen.xsyevd)
        if self.n <= LARGEST_JACOBI:
            yield from (*tried("syevjBatched", vendor_eigen.syevj_batched), cupy)
        yield from torch

    def multiply_adds(self) -> float:
        return self.n**3 * (3 if self.vectors else 2 / 3)


@timed("eigh_generalized", [(1048576, 3), (4096, 32), (500, 100), (1, 512)], slow=True)
@checked((2, 37, 37), (2, 37, 37))
@describes("eigh_generalized")
class Pencil(Eigh):
    def inputs(self) -> Sequence[Any]:
        # B is made from the numbers that A would otherwise have.
        a = self.normal(1)
        return a + adjoint(a), self.square(inputs.positive_definite)

    def gate(self, *results: Any) -> float:
        return gates.eigh_generalized(*self.operands, *results)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        tried, looped = partial(self._in_both_fills, machine), self.batch <= vendor.LONGEST_LOOP
        yield from tried("potrfBatched, trsmBatched, XsyevBatched", vendor_eigen.reduced_in_batches)
        if looped:
            yield from tried("sygvd", vendor_eigen.sygvd)
        if vendor.is_installed(machine, "cusolver", "XsygvStridedBatched"):
            yield from tried("XsygvStridedBatched", vendor_eigen.xsygv_strided_batched, True)
        if looped and vendor.is_installed(machine, "cusolver", "Xsygvd"):
            yield from tried("Xsygvd", vendor_eigen.xsygvd, True)

    def multiply_adds(self) -> float:
        return self.n**3 * (13 / 3 if self.vectors else 3 / 2)


@describes("eigvalsh_generalized")
class PencilValues(Pencil):
    def gate(self, *results: Any) -> float:
        exact = [*map(scipy.linalg.eigvalsh, *map(wide, self.operands))]
        return gates.distance(results[0], np.array(exact), self.n)

    @cached_property
    def _expected(self) -> Any:
        linalg, (a, b) = self.xp.linalg, map(sampled, self.operands)
        inverse = linalg.inv(linalg.cholesky(b))
        return linalg.eigvalsh(inverse @ a @ adjoint(inverse))[:, None]

    def residual(self, answer: Any) -> Any:
        return errors.relative(sampled(answer)[:, None] - self._expected, self._expected)
