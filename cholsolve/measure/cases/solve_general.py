"""A X = B for a general matrix. The vendor works in place, on copies that are column-major."""

from functools import partial
from typing import Any

import cholsolve
from bench import inputs, vendor
from bench.case import Case, Problem, Route, library_route, solution_residual, torch_routes
from bench.machine import Machine
from bench.operations import lu

GATE = 10


def shapes(dtype: str) -> list[tuple[int, int, int]]:
    return [(1048576, 5, 1), (4096, 32, 1), (4096, 32, 16), (1024, 256, 1)]


def prepare(machine: Machine, problem: Problem) -> Case:
    xp, (_, dtype, batch, n, columns) = machine.xp, problem
    a, transposed = lu.operands(machine, problem)
    b = inputs.normal(xp, (batch, n, columns), dtype, 1)

    def ours(*operands: Any) -> Any:
        return partial(
            cholsolve.solve, *map(machine.ours, operands[:2]), check=False
        ), machine.theirs

    def getrs(way: vendor.Way, *operands: Any) -> Any:
        work, x = operands[2:]
        return way.work(machine, vendor.gesv, work, x), lambda _: x.swapaxes(-1, -2)

    routes = [
        Route("ours", "ours", ours),
        *(
            Route("vendor", way.label("getrf{}, getrs{}"), partial(getrs, way))
            for way in vendor.ways(batch, n)
        ),
        library_route("cupy", lambda m, x, *_: xp.linalg.solve(m, x)),
        *torch_routes(machine, lambda torch, m, x, *_: torch.linalg.solve_ex(m, x).result),
    ]
    operands = a, b, transposed, b.swapaxes(-1, -2).copy()
    residual, flops = (
        partial(solution_residual, machine, a, b),
        problem.flops(n * n * (n / 3 + columns)),
    )
    return Case(operands, routes, residual, flops, a.nbytes + 2 * b.nbytes)
