"""Triangular solves, against `trsm` and for one column `trsv`. The vendor is tried in both fill
modes and from both sides anyway, so any call's problem is turned into L X = B."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from cholsolve.measure import errors, gates, inputs
from cholsolve.measure.case import LinearSystem, checked, describes, form, timed
from cholsolve.measure.inputs import op
from cholsolve.measure.machine import Machine
from cholsolve.measure.routes import Route, cupy_route, torch_routes
from cholsolve.measure.vendor_triangular import Triangles

FACTORS = [(4096, 32), (256, 128), (16, 512)]
SOLVES = [(batch, n, columns) for batch, n in FACTORS for columns in (1, 16, n)]


class _Triangular(LinearSystem):
    reads_triangles = steady = True

    def _triangle(self) -> Any:
        """As the call takes it. The vendor divides even by a unit diagonal, so it is there."""
        lower = self.square(inputs.triangular)
        if self.options["unit_diagonal"]:
            lower = errors.unit_lower(lower / lower.diagonal(0, 1, 2)[..., None])
        return self.turned(lower)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        def with_torch(torch: Any, a: Any, b: Any) -> Any:
            return torch.linalg.solve_triangular(a, b, upper=False)

        with_cupy = partial(machine.scipy_linalg.solve_triangular, lower=True, check_finite=False)
        yield from Triangles(machine, self.a, self.b).trsm()
        yield cupy_route(with_cupy, self.a, self.b)
        yield from torch_routes(machine, with_torch, self.a, self.b)


@timed("trsm", SOLVES, in_place=True, upper=False)
@form(trans="T")
@describes("solve_triangular")
class TriangularSolve(_Triangular):
    def inputs(self) -> Sequence[Any]:
        return self._triangle(), self.normal(1)

    @cached_property
    def _order(self) -> slice:
        """Reversing the unknowns and the equations makes an upper triangle lower."""
        upper, trans, left = (self.options[name] for name in ("upper", "trans", "left"))
        return slice(None, None, -1 if upper ^ (trans != "N") ^ (not left) else 1)

    def answer(self, x: Any) -> Any:
        return op(x, "N" if self.options["left"] else "T")[:, self._order]

    @cached_property
    def a(self) -> Any:
        return self.answer(op(self.operands[0], self.options["trans"]))[..., self._order]

    @cached_property
    def b(self) -> Any:
        return self.answer(self.operands[1])

    def gate(self, x: Any) -> float:
        return gates.triangular_solve(self.a, self.b, self.answer(x), lower=True)

    def multiply_adds(self) -> float:
        return self.n**2 * int(self.b.shape[2]) / 2


@checked((2, 37, 37), upper=False)
@describes("inv_triangular")
class TriangularInverse(_Triangular):
    def inputs(self) -> Sequence[Any]:
        return [self._triangle()]

    def answer(self, inverse: Any) -> Any:
        return self.turned(inverse)

    @cached_property
    def a(self) -> Any:
        return self.turned(self.operands[0])

    def gate(self, inverse: Any) -> float:
        return gates.inverse(self.a, self.turned(inverse), triangular=True)

    def multiply_adds(self) -> float:
        return self.n**3 / 6
