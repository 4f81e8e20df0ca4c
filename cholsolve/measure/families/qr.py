"""Householder QR, against `geqrf` or `Xgeqrf`, and `orgqr`, which has no batched form. The vendor
works in place on a column-major copy, and is not charged for copying R out."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.linalg

from cholsolve.measure import gates, inputs, vendor
from cholsolve.measure.case import Case, checked, describes, form, timed
from cholsolve.measure.errors import frobenius, relative, sampled, unit_lower, wide
from cholsolve.measure.inputs import adjoint, transpose
from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.routes import Bound, Route, linalg_routes, torch_routes

_SHAPES = [
    *((4096, 32), (40, 176), (640, 512), (60, 1024)),
    *((1, 4096), (1, 8192), (1, 65536, 128), (1, 1048576, 32)),
]


def _reflected(h: Any, tau: Any, y: Any) -> Any:
    """Q Y, one reflector at a time."""
    v = unit_lower(h)
    for j in reversed(range(tau.shape[1])):
        column = v[:, :, j, None]
        y = y - tau[:, j, None, None] * column * (adjoint(column) @ y)
    return y


def _q_in_double(h: Any, tau: Any) -> Any:
    orgqr: Any = scipy.linalg.get_lapack_funcs("orgqr", (wide(h),))
    return np.stack([orgqr(x[:, : len(x)], t)[0] for x, t in zip(h, tau, strict=True)])


def _multiply_adds_of_q(m: int, n: int, k: int) -> float:
    return 2 * m * n * k - (m + n) * k * k + 2 * k**3 / 3


@timed("geqrf", _SHAPES, slow=True)
@checked((195, 129))  # Many columns whose rows are not aligned.
@describes("geqrf")
class Reflectors(Case):
    def answer(self, *results: Any) -> Any:
        return results

    def gate(self, *results: Any) -> float:
        h, tau = self.answer(*results)
        return gates.qr(self.a, _q_in_double(h, tau), h[:, : tau.shape[1]])

    def residual(self, answer: Any) -> Any:
        """Of Q R times a few vectors."""
        (h, tau), probe = map(sampled, answer), inputs.normal(self.xp, (self.n, 8), self.dtype, 1)
        expected = sampled(self.a) @ probe
        return relative(_reflected(h, tau, np.triu(h) @ probe) - expected, expected)

    def _factorings(self) -> Iterator[tuple[str, vendor.Way, Callable[..., Work]]]:
        for way in vendor.qr_ways(self.batch, self.sizes["m"]):
            yield "geqrf{}", way, vendor.geqrf
        if self.batch <= vendor.LONGEST_LOOP:
            yield "Xgeqrf", vendor.Way(), vendor.xgeqrf

    def rivals(self, machine: Machine) -> Iterator[Route]:
        operands = transpose(self.a), self.xp.zeros((self.batch, self.sizes["minmn"]), self.dtype)
        for name, way, routine in self._factorings():
            yield way.route(machine, name, routine, operands, lambda h, tau: (transpose(h), tau))
        yield from torch_routes(machine, lambda torch, a: torch.geqrf(a), self.a)

    def multiply_adds(self) -> float:
        k, longest = sorted(self.shapes[0][1:])
        return longest * k * k - k**3 / 3


@describes("qr", mode="raw")
class RawQr(Reflectors):
    def answer(self, *results: Any) -> Any:
        return transpose(results[0]), results[1]


@checked((1100, 40))
@form(mode="r")
@form(mode="complete")
@describes("qr")
class Qr(Reflectors):
    """An answer is (Q, R), where either may be None."""

    @cached_property
    def _width(self) -> int:
        """Of Q."""
        widths = {"r": 0, "reduced": self.sizes["minmn"], "complete": self.sizes["m"]}
        return widths[self.options["mode"]]

    def answer(self, *results: Any) -> Any:
        return (None, *results)[-2:]

    def gate(self, *results: Any) -> float:
        if self._width:
            return gates.qr(self.a, *results)
        exact = np.linalg.qr(wide(self.a)).R
        return gates.distance(results[0], exact, self.sizes["m"])

    def residual(self, answer: Any) -> Any:
        a, (q, r) = sampled(self.a), (x if x is None else sampled(x) for x in answer)
        if q is None:
            return relative(adjoint(r) @ r - adjoint(a) @ a, a) / frobenius(a)
        return relative(q @ (np.triu(adjoint(q) @ a) if r is None else r) - a, a)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        xp, width = self.xp, self._width

        def bind(way: vendor.Way, routine: Callable[..., Work], both: Any) -> Bound:
            h, q = both[:, : self.n], both[:, :width]
            tau = xp.empty((self.batch, self.sizes["minmn"]), self.dtype)
            factor = way.work(machine, routine, h, tau)
            if not width:
                return factor, lambda _: (None, xp.triu(transpose(h)))
            form_q = vendor.Way(streams=any(way)).work(machine, vendor.orgqr, q, tau)
            return vendor.in_turn(factor, form_q), lambda _: (transpose(q), None)

        def answer(result: Any) -> Any:
            """In the mode "r", CuPy returns R alone and PyTorch an empty Q."""
            return result if width else (None, result[1] if isinstance(result, tuple) else result)

        padded = xp.pad(transpose(self.a), ((0, 0), (0, max(0, width - self.n)), (0, 0)))
        for name, way, routine in self._factorings():
            label = way.label(name + ", orgqr" * bool(width))
            yield Route(label, partial(bind, way, routine), (padded,))
        yield from linalg_routes(machine, "qr", self.a, self.options["mode"], answer=answer)

    def multiply_adds(self) -> float:
        of_q = _multiply_adds_of_q(self.sizes["m"], self._width, self.sizes["minmn"])
        return super().multiply_adds() + of_q * bool(self._width)


@checked((195, 129), (129,))
@describes("orgqr")
class FormQ(Case):
    def inputs(self) -> Sequence[Any]:
        """Random reflectors, whose scalars are complex if the dtype is."""
        h = self.xp.tril(self.normal(), -1) / self.sizes["m"] ** 0.5
        squares = 1 + (abs(wide(h[..., : self.sizes["k"]])) ** 2).sum(axis=1)
        phase = 0.6 + 0.8j if "complex" in self.dtype else 1
        return h, ((1 + phase) / squares).astype(self.dtype)

    def gate(self, q: Any) -> float:
        """As the QR of the exact Q, whose R is the identity."""
        exact = _q_in_double(*self.operands).astype(self.dtype)
        return gates.qr(exact, q, inputs.identity(np, self.batch, q.shape[2], self.dtype))

    def residual(self, q: Any) -> Any:
        """Of Q times a few vectors."""
        m, width = q.shape[1:]
        probe = inputs.normal(self.xp, (m, 8), self.dtype, 1)
        probe[width:] = 0
        h, tau = map(sampled, self.operands)
        expected = _reflected(h, tau, probe[None])
        return relative(sampled(q) @ probe[:width] - expected, expected)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        h, tau = self.a[..., : self.sizes["minmn"]], self.operands[1]
        given = transpose(h), tau
        for way in [vendor.Way()] + [vendor.Way(streams=True)] * (self.batch > 1):
            yield way.route(machine, "orgqr", vendor.orgqr, given, lambda q, _: transpose(q))
        yield from torch_routes(
            machine, lambda torch, *given: torch.linalg.householder_product(*given), h, tau
        )

    def multiply_adds(self) -> float:
        return _multiply_adds_of_q(self.sizes["m"], self.sizes["minmn"], self.sizes["k"])
