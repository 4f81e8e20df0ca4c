"""The vendor's routes through a triangle: from both fill modes, and from both sides."""

from collections.abc import Callable
from functools import partial
from typing import Any

from cholsolve.measure import vendor
from cholsolve.measure.case import Problem, Route
from cholsolve.measure.inputs import adjoint, column_major
from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.vendor import FILLS, LEFT, SIDES, Way


def operands(a: Any, b: Any) -> tuple[Any, ...]:
    """A and B; then, column-major, A and A^H for the two fill modes and B and B^H for the sides."""
    return a, b, *(column_major(m) for m in (a, adjoint(a), b, adjoint(b)))


def arranged(given: tuple[Any, ...], fill: int, side: int = LEFT) -> tuple[Any, Any]:
    """Those two of `operands` that a route takes."""
    return given[2 + fill], given[4 + side]


def _route(
    machine: Machine, name: str, way: Way, build: Callable[..., Work], fill: int, side: int = LEFT
) -> Route:
    """`build(machine, batched, a, x, fill=fill)` turns the right-hand side into the solution."""

    def bind(*given: Any) -> Any:
        a, x = arranged(given, fill, side)
        call = way.work(machine, partial(build, fill=fill), a, x)
        return call, lambda _: x.swapaxes(-1, -2) if side == LEFT else x.conj()

    return Route("vendor", way.label(name), bind)


def trsm_routes(machine: Machine, problem: Problem) -> list[Route]:
    def trsv(machine: Machine, _: bool, a: Any, x: Any, fill: int) -> Work:
        return vendor.trsv(machine, a, x, fill=fill)

    routes = []
    for way in vendor.ways(problem.batch, problem.n):
        for triangle, fill in FILLS.items():
            for hand, side in SIDES.items():
                name, build = f"trsm{{}} {hand} {triangle}", partial(vendor.trsm, side=side)
                routes.append(_route(machine, name, way, build, fill, side))
            if problem.columns == 1 and not way.batched:
                routes.append(_route(machine, f"trsv {triangle}", way, trsv, fill))
    return routes


def _two_trsm(machine: Machine, batched: bool, a: Any, x: Any, fill: int, side: int) -> Work:
    trsm = partial(vendor.trsm, machine, batched, a, x, fill=fill, side=side)
    return vendor.in_turn(trsm(), trsm(adjoint=True))


def _after_potrf(
    solve: Callable[..., Work], machine: Machine, batched: bool, a: Any, x: Any, fill: int
) -> Work:
    factor = vendor.potrf(machine, batched, a, fill=fill)
    return vendor.in_turn(factor, solve(machine, batched, a, x, fill=fill))


def potrs_routes(machine: Machine, problem: Problem, *, factor_first: bool) -> list[Route]:
    routes = []
    for way in vendor.ways(problem.batch, problem.n):
        solves: list[tuple[str, Callable[..., Work], int]] = [
            (f"two trsm{{}} {hand}", partial(_two_trsm, side=side), side)
            for hand, side in SIDES.items()
        ]
        if problem.columns == 1 or not way.batched:
            solves.append(("potrs{}", vendor.potrs, LEFT))
        for name, build, side in solves:
            if factor_first:
                name, build = f"potrf{{}}, {name}", partial(_after_potrf, build)
            for triangle, fill in FILLS.items():
                routes.append(_route(machine, f"{name} {triangle}", way, build, fill, side))
    return routes
