"""Cholesky, against `potrf` and `Xpotrf`; and what uses its factor, against `potrs`, two `trsm` and
`potri`. The vendor is tried in both fill modes, so it gets the lower triangle of any call."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from cholsolve.measure import errors, gates, inputs, vendor
from cholsolve.measure.case import Case, LinearSystem, checked, describes, timed
from cholsolve.measure.errors import wide
from cholsolve.measure.families.trsm import FACTORS, SOLVES
from cholsolve.measure.inputs import adjoint
from cholsolve.measure.machine import Machine
from cholsolve.measure.routes import Route, cupy_route, torch_routes
from cholsolve.measure.vendor_triangular import Triangles

_HEADLINE_SHAPES = [
    *((1048576, 4), (65536, 8), (16384, 16), (4096, 32), (1024, 64), (256, 128), (64, 256)),
    *((32, n) for n in (16, 64, 128)),
    *((640, 512), (60, 1024), (32, 3000), (16, 512), (4, 1024), (8, 2048), (2, 4096)),
    *((1, n) for n in (16, 64, 128, 256, 1024, 3000, 3072, 4096, 8192, 16384, 32768)),
    # Ragged orders, which are what most users have.
    *((65536, 3), (65536, 6), (65536, 12), (4096, 31), (4096, 33), (4096, 50)),
    *((256, 100), (256, 127), (1, 1001), (1, 4095), (1, 8191)),
]
_FUSED_SHAPES = [
    *((1048576, 4, 1), (65536, 8, 4), (4096, 32, 1), (4096, 32, 16)),
    *((1024, 64, 1), (256, 128, 1), (16, 512, 16)),
]


@timed("cholesky", _HEADLINE_SHAPES, in_place=True, single_only=[(1, 32768)])
@describes("cholesky", "cholesky_ex")
class Cholesky(Case):
    steady = True
    margin: float = 4

    def inputs(self) -> Sequence[Any]:
        return [self.square(inputs.positive_definite)]

    def answer(self, factor: Any, *_: Any) -> Any:
        return self.turned(factor)

    def gate(self, factor: Any, *_: Any) -> float:
        return gates.cholesky(self.a, self.turned(factor))

    def residual(self, factor: Any) -> Any:
        lower = errors.sampled_rows(factor)
        expected = errors.sampled_rows(self.a)[..., errors.spread(self.n, lower.shape[1])]
        return errors.relative(lower @ adjoint(lower) - expected, expected)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        """The vendor is not charged for clearing the other triangle."""
        xp = machine.xp

        def factor(fill: int, a: Any) -> Any:
            return xp.tril(a if fill == vendor.UPPER else adjoint(a))  # It has seen conj(A).

        def with_cupy(a: Any) -> Any:
            """A stack of one would take the batched route."""
            return xp.linalg.cholesky(a[0])[None] if len(a) == 1 else xp.linalg.cholesky(a)

        tried: list[tuple[str, vendor.Way, Any]]
        tried = [("potrf{}", way, vendor.potrf) for way in vendor.ways(self.batch, self.n)]
        tried += [("Xpotrf", vendor.Way(), vendor.xpotrf)] * (self.batch <= vendor.LONGEST_LOOP)
        for triangle, fill in vendor.FILLS.items():
            for name, way, routine in tried:
                build, answer = partial(routine, fill=fill), partial(factor, fill)
                yield way.route(machine, f"{name} {triangle}", build, [self.a], answer)
        yield cupy_route(with_cupy, self.a)
        yield from torch_routes(machine, lambda torch, a: torch.linalg.cholesky_ex(a).L, self.a)

    def multiply_adds(self) -> float:
        return self.n**3 / 6


@checked((37, 37), start=0.25, inputs=lambda case: [np.ones_like(case.a)])
@describes("cholesky_jitter")
class Jitter(Cholesky):
    synchronizes = True

    def gate(self, factor: Any, *others: Any) -> float:
        shifted = wide(self.a) + others[0][:, None, None] * np.eye(self.n)
        return gates.distance(self.turned(factor), np.linalg.cholesky(shifted), self.n)


# Four blocks, and more vectors than one launch takes.
@checked((2, 100, 100), (2, 100, 5))
@checked((2, 100, 100), (2, 100, 5), downdate=True)
@describes("cho_update")
class Update(Cholesky):
    """The vendor has none. It factors the changed matrix, and is not charged for changing it."""

    reads_triangles = True

    @cached_property
    def margin(self) -> float:  # type: ignore[override]
        """Each entry takes a rotation for each vector."""
        return 10 * math.sqrt(1 + self.shapes[1][2])

    def inputs(self) -> Sequence[Any]:
        v = self.normal(1) * (self.n / sum(self.shapes[1][1:])) ** 0.5 / 2
        return self.turned(self.square(inputs.triangular)), v

    def _changed(self, factor: Any, v: Any) -> Any:
        lower, sign = self.turned(factor), -1 if self.options["downdate"] else 1
        return lower @ adjoint(lower) + sign * v @ adjoint(v)

    @cached_property
    def a(self) -> Any:
        return self._changed(*self.operands)

    def gate(self, factor: Any, *_: Any) -> float:
        exact = np.linalg.cholesky(self._changed(*map(wide, self.operands)))
        return gates.distance(self.turned(factor), exact, self.n)

    def multiply_adds(self) -> float:
        return 2 * self.n**2 * self.shapes[1][2]


@checked((2, 37, 37))
@describes("cho_logdet")
class LogDeterminant(Case):
    """Only CuPy and PyTorch have a route, which is an expression."""

    def inputs(self) -> Sequence[Any]:
        return [self.square(inputs.triangular)]

    def gate(self, logdet: Any) -> float:
        return gates.distance(logdet, 2 * np.linalg.slogdet(wide(self.a))[1], self.n)

    @staticmethod
    def _expression(library: Any, factor: Any) -> Any:
        return 2 * library.log(factor.diagonal(0, 1, 2).real).sum(1)

    def residual(self, logdet: Any) -> Any:
        return abs(errors.sampled(logdet) / self._expression(self.xp, errors.sampled(self.a)) - 1)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        yield cupy_route(partial(self._expression, self.xp), self.a)
        yield from torch_routes(machine, self._expression, self.a)

    def multiply_adds(self) -> float:
        return 0

    def bytes(self) -> float:
        return self.batch * (self.n + 1) * np.dtype(self.dtype).itemsize


@timed("solve", _FUSED_SHAPES)
@describes("solve", "solve_ex", assume_a="pos")
class PositiveSolve(LinearSystem):
    reads_triangles = steady = True

    def inputs(self) -> Sequence[Any]:
        return self.square(inputs.positive_definite), self.normal(1)

    def gate(self, x: Any, *_: Any) -> float:
        return gates.positive_solve(self.a, self.b, x)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        def with_torch(torch: Any, a: Any, b: Any) -> Any:
            return torch.cholesky_solve(b, torch.linalg.cholesky_ex(a).L)

        yield from Triangles(machine, self.a, self.b, unfactored=True).potrs()
        yield cupy_route(self.xp.linalg.solve, self.a, self.b)
        yield from torch_routes(machine, with_torch, self.a, self.b)

    def multiply_adds(self) -> float:
        return self.n**2 * (self.n / 6 + self.shapes[1][2])


@checked((2, 37, 37))
@describes("inv", assume_a="pos")
class PositiveInverse(LinearSystem):
    reads_triangles = True

    def inputs(self) -> Sequence[Any]:
        return [self.square(inputs.positive_definite)]

    def gate(self, inverse: Any) -> float:
        return gates.inverse(self.a, inverse)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        triangles = Triangles(machine, self.a, self.b, unfactored=True)
        yield from (*triangles.potrs(), *triangles.potri(), cupy_route(self.xp.linalg.inv, self.a))
        yield from torch_routes(
            machine, lambda torch, a: torch.cholesky_inverse(torch.linalg.cholesky_ex(a).L), self.a
        )

    def multiply_adds(self) -> float:
        return self.n**3 / 2


@timed("cho_solve", SOLVES, in_place=True)
@describes("cho_solve")
class FactoredSolve(PositiveSolve):
    def inputs(self) -> Sequence[Any]:
        return self.turned(self.square(inputs.triangular)), self.normal(1)

    @cached_property
    def lower(self) -> Any:
        return self.turned(self.operands[0])

    @cached_property
    def a(self) -> Any:
        return self.lower @ adjoint(self.lower)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        yield from Triangles(machine, self.lower, self.b).potrs()
        yield from torch_routes(
            machine, lambda torch, l, b: torch.cholesky_solve(b, l), self.lower, self.b
        )

    def multiply_adds(self) -> float:
        return self.n**2 * self.shapes[1][2]


@timed("cho_inverse", FACTORS)
@describes("cho_inverse")
class FactoredInverse(FactoredSolve):
    def inputs(self) -> Sequence[Any]:
        return [self.turned(self.square(inputs.triangular))]

    def gate(self, x: Any, *_: Any) -> float:
        return gates.inverse(self.a, x)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        triangles = Triangles(machine, self.lower, self.b)
        yield from (*triangles.potri(), *triangles.trsm_gemm(), *triangles.potrs())
        yield from torch_routes(machine, lambda torch, l: torch.cholesky_inverse(l), self.lower)

    def multiply_adds(self) -> float:
        return self.n**3 / 3
