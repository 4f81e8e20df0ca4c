"""The inverse of a general matrix. The vendor factors a column-major copy in place."""

from functools import partial
from typing import Any

import cholsolve
from bench import vendor
from bench.case import (
    Case,
    Problem,
    Route,
    library_route,
    our_route,
    solution_residual,
    torch_routes,
)
from bench.machine import Machine
from bench.operations import lu

GATE = 10
shapes = lu.shapes


def prepare(machine: Machine, problem: Problem) -> Case:
    xp, n = machine.xp, problem.n
    a, transposed = lu.operands(machine, problem)
    eye = xp.tile(xp.eye(n, dtype=a.dtype), (problem.batch, 1, 1))

    def invert(routine: Any, _: Any, work: Any, inverse: Any) -> Any:
        return routine(machine, work, inverse), lambda _: inverse.swapaxes(-1, -2)

    def getrs(way: vendor.Way, _: Any, work: Any, x: Any) -> Any:
        return way.work(machine, vendor.gesv, work, x), lambda _: x.swapaxes(-1, -2)

    routes = [
        our_route(machine, partial(cholsolve.inv, check=False)),
        Route("vendor", "getrfBatched, getriBatched", partial(invert, vendor.getri_batched)),
    ]
    if n <= 32:
        routes.append(Route("vendor", "matinvBatched", partial(invert, vendor.matinv_batched)))
    for way in vendor.ways(problem.batch, n):
        routes.append(Route("vendor", way.label("getrf{}, getrs{}"), partial(getrs, way)))
    routes.append(library_route("cupy", lambda m, *_: xp.linalg.inv(m)))
    routes += torch_routes(machine, lambda torch, m, *_: torch.linalg.inv_ex(m).inverse)
    residual = partial(solution_residual, machine, a, eye)
    return Case((a, transposed, eye), routes, residual, problem.flops(n**3), 2 * a.nbytes)
