"""The vendor's routes through a triangle: from both fill modes, and from both sides."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from cholsolve.measure import vendor
from cholsolve.measure.inputs import adjoint, transpose
from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.routes import Bound, Route
from cholsolve.measure.vendor import FILLS, LEFT, SIDES, Way

# Of (machine, batched, a, *x, fill).
_Build = Callable[..., Work]


def _flipped(x: Any, as_adjoint: int) -> Any:
    """What the vendor reads as X, or for the upper fill mode or the right side as X^H; and back."""
    return x.conj() if as_adjoint else transpose(x)


def _two_trsm(machine: Machine, batched: bool, a: Any, x: Any, fill: int, side: int) -> Work:
    trsm = partial(vendor.trsm, machine, batched, a, x, fill=fill, side=side)
    return vendor.in_turn(trsm(), trsm(adjoint=True))


def _after_potrf(then: _Build, machine: Machine, batched: bool, a: Any, *x: Any, fill: int) -> Work:
    factor = vendor.potrf(machine, batched, a, fill=fill)
    return vendor.in_turn(factor, then(machine, batched, a, *x, fill=fill))


class Triangles:
    """The routes for B and a lower triangle, or with `unfactored` a positive definite matrix."""

    def __init__(self, machine: Machine, a: Any, b: Any, unfactored: bool = False) -> None:
        self._machine, self._unfactored, self._one_column = machine, unfactored, b.shape[2] == 1
        self._a, self._b = ([_flipped(x, flag) for flag in (0, 1)] for x in (a, b))
        self._variants = [*itertools.product(vendor.ways(*a.shape[:2]), FILLS.items())]

    def _steps(self, name: str, build: _Build, fill: int) -> tuple[str, _Build]:
        if self._unfactored:
            name, build = f"potrf{{}}, {name}", partial(_after_potrf, build)
        return name, partial(build, fill=fill)

    def _solve(self, name: str, way: Way, build: _Build, fill: int, side: int = LEFT) -> Route:
        name, build = self._steps(name, build, fill)
        operands = self._a[fill], self._b[side]
        return way.route(self._machine, name, build, operands, lambda _, x: _flipped(x, side))

    def trsm(self) -> Iterator[Route]:
        for way, (triangle, fill) in self._variants:
            for hand, side in SIDES.items():
                build = partial(vendor.trsm, side=side)
                yield self._solve(f"trsm{{}} {hand} {triangle}", way, build, fill, side)
            if self._one_column and not way.batched:
                yield self._solve(f"trsv {triangle}", way, vendor.trsv, fill)

    def potrs(self) -> Iterator[Route]:
        for way, (triangle, fill) in self._variants:
            for hand, side in SIDES.items():
                build = partial(_two_trsm, side=side)
                yield self._solve(f"two trsm{{}} {hand} {triangle}", way, build, fill, side)
            if self._one_column or not way.batched:
                yield self._solve(f"potrs{{}} {triangle}", way, vendor.potrs, fill)

    def potri(self) -> Iterator[Route]:
        """It has no batched form, and is not charged for mirroring the triangle that it leaves."""
        machine, xp = self._machine, self._machine.xp

        def mirrored(fill: int, a: Any) -> Any:
            return xp.tril(lower := _flipped(a, fill)) + adjoint(xp.tril(lower, -1))

        for way, (triangle, fill) in self._variants:
            if not way.batched:
                name, build = self._steps(f"potri {triangle}", vendor.potri, fill)
                yield way.route(machine, name, build, [self._a[fill]], partial(mirrored, fill))

    def trsm_gemm(self) -> Iterator[Route]:
        """L^-H L^-1 as a product, where B is the identity."""
        machine, plain = self._machine, vendor.PLAIN

        def bind(way: Way, fill: int, side: int, a: Any, x: Any) -> Bound:
            invert = way.work(machine, partial(vendor.trsm, fill=fill, side=side), a, x)
            trans = (plain, vendor.ADJOINT) if side == LEFT else (vendor.ADJOINT, plain)
            c = machine.xp.empty_like(x)
            product = vendor.gemm(machine, c, x, x, trans=trans)
            return vendor.in_turn(invert, product), lambda _: transpose(c)

        for way, (triangle, fill) in self._variants:
            for hand, side in SIDES.items():
                name = way.label(f"gemm after trsm{{}} {hand} {triangle}")
                yield Route(name, partial(bind, way, fill, side), (self._a[fill], self._b[side]))
