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

    def getri(_: Any, work: Any) -> Any:
        inverse = xp.empty_like(work)
        factor, pivots = vendor.getrf(machine, work, batched=True)
        call = vendor.in_turn(factor, vendor.getri_batched(machine, inverse, work, pivots))
        return call, lambda _: inverse.swapaxes(-1, -2)

    routes = [
        our_route(machine, partial(cholsolve.inv, check=False)),
        Route("vendor", "getrfBatched, getriBatched", getri),
        library_route("cupy", lambda m, _: xp.linalg.inv(m)),
        *torch_routes(machine, lambda torch, m, _: torch.linalg.inv_ex(m).inverse),
    ]
    eye = xp.broadcast_to(xp.eye(n, dtype=a.dtype), a.shape)
    residual = partial(solution_residual, machine, a, eye)
    return Case((a, transposed), routes, residual, problem.flops(n**3), 2 * a.nbytes)
