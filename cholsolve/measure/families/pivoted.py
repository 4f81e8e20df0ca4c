"""Pivoted Cholesky. The vendor has none, so the usual loop of array operations stands in."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cholsolve.measure import errors, gates, inputs
from cholsolve.measure.case import Case, checked, describes, form, timed
from cholsolve.measure.inputs import adjoint
from cholsolve.measure.machine import Machine
from cholsolve.measure.request import Request
from cholsolve.measure.routes import Route, cupy_route


def _of_rank(case: Case, rank: int) -> Any:
    x = inputs.normal(case.xp, (case.batch, case.n, rank), case.dtype)
    return x @ adjoint(x)


def _stopping_early(case: Case) -> Sequence[Any]:
    return [_of_rank(case, case.sizes["r"] - 1)]


@timed("cholesky_pivoted", [(1, 8192, 100), (4096, 32, 32)])
@checked((8, 8), max_rank=7, inputs=_stopping_early)
@checked((20, 20), max_rank=19, inputs=_stopping_early)
@checked((40, 40), max_rank=21, inputs=_stopping_early)
@checked((256, 256), max_rank=21, inputs=_stopping_early)
@form(max_rank=2)
@describes("cholesky_pivoted")
class Pivoted(Case):
    @classmethod
    def row_call(cls, request: Request, batch: int, n: int, columns: int) -> Request:
        """`columns` is the rank, of the matrix and of the factor."""
        return request._replace(shapes=((batch, n, n),), given={"max_rank": columns or None})

    def inputs(self) -> Sequence[Any]:
        rank = self.sizes["r"]
        return [_of_rank(self, rank) if rank < self.n else self.square(inputs.positive_definite)]

    def answer(self, factor: Any, *_: Any) -> Any:
        return self.turned(factor)

    def gate(self, factor: Any, piv: Any, rank: Any) -> float:
        return gates.cholesky_pivoted(self.a, self.turned(factor), piv, rank)

    def residual(self, factor: Any) -> Any:
        expected, rows = errors.sampled_rows(self.a), errors.sampled_rows(factor)
        whole = errors.sampled(factor, len(rows))
        return errors.relative(rows @ adjoint(whole) - expected, expected)

    def _loop(self, a: Any) -> Any:
        """A column at a time, as GPyTorch does it, but never synchronizing."""
        xp, rank = self.xp, self.sizes["r"]
        each, remaining = xp.arange(self.batch), a.diagonal(0, 1, 2).real.copy()
        rows = xp.zeros((self.batch, rank, self.n), a.dtype)
        for j in range(rank):
            pivot = remaining.argmax(axis=1)
            column = a[each, :, pivot]
            if j:
                column -= (rows[each, :j, pivot].conj()[:, None] @ rows[:, :j])[:, 0]
            rows[:, j] = column = column / xp.sqrt(remaining[each, pivot])[:, None]
            remaining -= abs(column) ** 2
        return inputs.transpose(rows)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        yield cupy_route(self._loop, self.a)._replace(name="a loop in CuPy", kind="vendor")

    def multiply_adds(self) -> float:
        return self.sizes["r"] ** 2 * (self.n / 2 - self.sizes["r"] / 3)

    def bytes(self) -> float:
        """Only the pivots' columns are read."""
        return 2 * self.batch * self.n * self.sizes["r"] * np.dtype(self.dtype).itemsize
