"""Refined solves, against solves in double precision: the vendor's, and ours in its own column."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cholsolve.measure import gates
from cholsolve.measure.case import Case, LinearSystem, checked, describes, timed
from cholsolve.measure.families.cholesky import PositiveSolve
from cholsolve.measure.families.lu import Solve
from cholsolve.measure.machine import Machine
from cholsolve.measure.routes import Route


def _second_falls_back(case: Case) -> Sequence[Any]:
    return case.a * np.array([1, 1e60])[:, None, None], case.operands[1]


@timed("solve_refined", [(1, 8192, 1)])
@checked((2, 37, 37), (2, 37, 3), inputs=_second_falls_back)
@describes("solve_refined")
class Refined(LinearSystem):
    least_dtype, synchronizes = "float64", True
    plain: type[Case] = Solve

    def _plain(self, operands: Sequence[Any] = ()) -> Case:
        return self.plain(self.request._replace(function="solve"), self.xp, operands)

    def inputs(self) -> Sequence[Any]:
        return self._plain().operands

    def gate(self, x: Any, iterations: Any) -> float:
        """Exactly the matrices that are out of single precision's range must fall back."""
        fits = abs(self.a).max(axis=(1, 2)) < np.finfo("float32").max
        as_expected = np.where(fits, iterations > 0, iterations < 0).all()
        return gates.solve_refined(self.a, self.b, x, iterations) if as_expected else np.inf

    def rivals(self, machine: Machine) -> Iterator[Route]:
        ours, *others = self._plain(self.operands).routes(machine)
        yield from (ours._replace(name="our solve", kind="solve"), *others)

    def multiply_adds(self) -> float:
        return self._plain(self.operands).multiply_adds()


@describes("solve_refined", assume_a="pos")
class RefinedPositive(Refined):
    reads_triangles, plain = True, PositiveSolve
