"""LU and what uses it, against `getrf` and `getrs`, and an inverse also against `getriBatched` and
`matinvBatched`. The vendor works in place, on column-major copies."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from cholsolve.measure import errors, gates, inputs, vendor
from cholsolve.measure.case import Case, LinearSystem, checked, describes, form, timed
from cholsolve.measure.errors import sampled, wide
from cholsolve.measure.inputs import transpose
from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.routes import Route, cupy_route, linalg_routes, torch_routes

_SHAPES = [(1048576, 5), (4096, 32), (1024, 256), (256, 1024)]
_SOLVES = [
    *((1048576, 5, 1), (4096, 32, 1), (4096, 32, 16)),
    *((1024, 64, 1), (256, 128, 16), (1024, 256, 1)),
]


def _solving(machine: Machine, name: str, build: Callable[..., Work], *given: Any) -> list[Route]:
    return [way.route(machine, name, build, given) for way in vendor.ways(*given[0].shape[:2])]


@timed("lu", [*_SHAPES, (1, 256), (1, 1024), (1, 4096), (1, 8192), (1, 16384)])
@describes("lu_factor")
class Lu(Case):
    def inputs(self) -> Sequence[Any]:
        return [self.square(inputs.needs_pivoting)]

    def answer(self, *results: Any) -> Any:
        return results

    def gate(self, *results: Any) -> float:
        return gates.lu(self.a, *results)

    def residual(self, answer: Any) -> Any:
        each = zip(*map(sampled, (self.a, *answer)), strict=True)
        return self.xp.stack([errors.lu(a, x, np.triu(x), piv.astype(int)) for a, x, piv in each])

    def _getrf(self, machine: Machine, answer: Callable[[Any, Any], Any]) -> Iterator[Route]:
        def from_theirs(lu: Any, pivots: Any) -> Any:
            return answer(transpose(lu), pivots - 1)

        operands = transpose(self.a), self.xp.zeros(self.a.shape[:2], "int32")
        for way in vendor.ways(self.batch, self.n):
            yield way.route(machine, "getrf{}", vendor.getrf, operands, from_theirs)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        yield from self._getrf(machine, self.answer)
        yield from torch_routes(
            machine,
            lambda torch, a: torch.linalg.lu_factor_ex(a),
            self.a,
            answer=lambda results: (results[0], results[1] - 1),
        )

    def multiply_adds(self) -> float:
        return self.n**3 / 3


@timed("slogdet", _SHAPES)
@describes("slogdet")
class SignAndLogarithm(Lu):
    """The vendor is charged only for its LU."""

    def gate(self, *results: Any) -> float:
        pairs = zip(results, np.linalg.slogdet(wide(self.a)), strict=True)
        return max(gates.distance(*pair, self.n) for pair in pairs)

    def residual(self, answer: Any) -> Any:
        """Each pivot adds an error to both."""
        sign, logarithm = self.xp.linalg.slogdet(sampled(self.a))
        error = abs(sampled(answer[0]) - sign) + abs(sampled(answer[1]) - logarithm)
        return error / (self.n + abs(logarithm))

    def _from_factors(self, lu: Any, pivots: Any) -> Any:
        diagonal = wide(lu.diagonal(0, 1, 2))
        swaps = self.xp.where(pivots == self.xp.arange(self.n), 1, -1)
        return (swaps * diagonal / abs(diagonal)).prod(axis=1), np.log(abs(diagonal)).sum(axis=1)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        yield from self._getrf(machine, self._from_factors)
        yield from linalg_routes(machine, "slogdet", self.a)


@checked((2, 4, 4))
@checked((2, 5, 5))
@checked((2, 8, 8))
@checked((2, 16, 16))
@checked((2, 32, 32))
@checked((2, 37, 37))
@describes("det")
class Determinant(SignAndLogarithm):
    def inputs(self) -> Sequence[Any]:
        """Scaled to keep the determinant in range."""
        (a,) = super().inputs()
        return [a / float(abs(a).max(axis=-1).mean())]

    def answer(self, *results: Any) -> Any:
        return results[0] / abs(results[0]), np.log(abs(results[0]))

    def gate(self, *results: Any) -> float:
        return gates.distance(results[0], np.linalg.det(wide(self.a)), self.n)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        yield from self._getrf(machine, self._from_factors)
        yield from linalg_routes(machine, "det", self.a, answer=self.answer)


@checked((2, 45, 45), (2, 45, 3))
@checked((2, 45, 45), (2, 45, 16))
@checked((1, 109, 109), (1, 109, 3))
@checked((1, 109, 109), (1, 109, 16))
@timed("solve_general", _SOLVES)
@describes("solve", "solve_ex")
class Solve(LinearSystem):
    def inputs(self) -> Sequence[Any]:
        return self.square(inputs.needs_pivoting), self.normal(1)

    def gate(self, x: Any, *_: Any) -> float:
        return gates.general_solve(self.a, self.b, x)

    def _gesv(self, machine: Machine) -> list[Route]:
        operands = transpose(self.a), transpose(self.b)
        return _solving(machine, "getrf{}, getrs{}", vendor.gesv, *operands)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        yield from (*self._gesv(machine), cupy_route(self.xp.linalg.solve, self.a, self.b))
        yield from torch_routes(
            machine, lambda torch, a, b: torch.linalg.solve_ex(a, b).result, self.a, self.b
        )

    def multiply_adds(self) -> float:
        return self.n**2 * (self.n / 3 + self.shapes[1][2])


@timed("inv", _SHAPES)
@describes("inv")
class Inverse(Solve):
    def inputs(self) -> Sequence[Any]:
        return [self.square(inputs.needs_pivoting)]

    def rivals(self, machine: Machine) -> Iterator[Route]:
        way, operands = vendor.Way(batched=True), (transpose(self.a), self.b)
        yield way.route(machine, "getrf{}, getri{}", vendor.getri_batched, operands)
        if self.n <= 32:
            yield way.route(machine, "matinv{}", vendor.matinv_batched, operands)
        yield from (*self._gesv(machine), cupy_route(self.xp.linalg.inv, self.a))
        yield from torch_routes(machine, lambda torch, a: torch.linalg.inv_ex(a).inverse, self.a)

    def multiply_adds(self) -> float:
        return self.n**3


def _with_wide_pivots(case: Case) -> Sequence[Any]:
    lu, pivots, b = case.operands
    return lu, pivots.astype(np.int64), b


@checked((2, 4, 4), (2, 4), (2, 4, 3), trans="C")
@checked((2, 5, 5), (2, 5), (2, 5, 3), trans="C")
@checked((2, 7, 7), (2, 7), (2, 7, 3), trans="C")
@checked((2, 8, 8), (2, 8), (2, 8, 9), trans="C")
@checked((2, 16, 16), (2, 16), (2, 16, 1), trans="C")
@checked((2, 32, 32), (2, 32), (2, 32, 9), trans="C")
@checked((1, 101, 101), (1, 101), (1, 101, 33), trans="C", inputs=_with_wide_pivots)
@form(trans="T")
@describes("lu_solve")
class FactoredSolve(Solve):
    def inputs(self) -> Sequence[Any]:
        """Every matrix has the same pivots."""
        xp, a, rows = self.xp, self.square(inputs.positive_definite), self.xp.arange(self.n)
        lu = xp.tril(a / a.diagonal(0, 1, 2)[:, None], -1) + xp.triu(a)
        pivots = xp.maximum(rows, (rows + self.n // 2) % self.n).astype("int32")
        return lu, xp.tile(pivots, (self.batch, 1)), self.normal(2)

    @cached_property
    def a(self) -> Any:
        lu, pivots, _ = self.operands
        product = errors.unit_lower(lu) @ self.xp.triu(lu)
        unswapped = product[:, errors.row_order(pivots[0], self.n).argsort()]
        return inputs.op(unswapped, self.options["trans"])

    def rivals(self, machine: Machine) -> Iterator[Route]:
        (lu, pivots, b), trans = self.operands, self.options["trans"]

        def with_torch(torch: Any, lu: Any, pivots: Any, b: Any) -> Any:
            return torch.linalg.lu_solve(lu.mT, pivots, b, adjoint=trans != "N")

        getrs = partial(vendor.getrs, trans=vendor.TRANS[trans])
        yield from _solving(machine, "getrs{}", getrs, transpose(lu), pivots + 1, transpose(b))
        flip = np.conj if trans == "T" else np.positive  # A^T X = B is A^H conj(X) = conj(B).
        yield from torch_routes(
            machine, with_torch, transpose(lu), pivots + 1, flip(b), answer=flip
        )

    def multiply_adds(self) -> float:
        return self.n**2 * self.shapes[2][2]
