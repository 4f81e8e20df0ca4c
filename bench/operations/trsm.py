"""L X = B, in place, with everything in C order."""

from functools import partial
from typing import Any

import cholsolve
from bench import inputs, vendor
from bench.case import (
    Case,
    Problem,
    Route,
    library_route,
    solution_residual,
    torch_routes,
)
from bench.machine import Machine

GATE = 10


def shapes(dtype: str) -> list[tuple[int, int, int]]:
    return [(b, n, k) for b, n in ((4096, 32), (256, 128), (16, 512)) for k in (1, 16, n)]


def prepare(machine: Machine, problem: Problem) -> Case:
    xp, batch, n, columns = machine.xp, problem.batch, problem.n, problem.columns
    lower = inputs.triangular(xp, batch, n, problem.dtype)
    b = inputs.normal(xp, (batch, n, columns), problem.dtype, seed=1)

    def ours(a: Any, x: Any) -> Any:
        left, right = machine.ours(a), machine.ours(x)
        solve = partial(
            cholsolve.solve_triangular, left, right, upper=False, out=right, check=False
        )
        return solve, lambda _: x

    def trsm(batched: bool, side: int, trans: int, a: Any, x: Any) -> Any:
        return vendor.trsm(machine, a, x, batched, side, trans), lambda _: x

    def with_cupy(a: Any, x: Any) -> Any:
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(a, x, lower=True, check_finite=False)

    routes = [Route("ours", "ours", ours)]
    sides = [("right", vendor.RIGHT, vendor.PLAIN), ("left", vendor.LEFT, vendor.TRANSPOSE)]
    for way, batched in vendor.ways(batch, n).items():
        for name, side, trans in sides if columns == 1 else sides[:1]:
            routes.append(Route("vendor", f"trsm{way} {name}", partial(trsm, batched, side, trans)))
    if machine.real:
        routes.append(library_route("cupy", with_cupy))
    routes += torch_routes(
        machine, lambda torch, a, x: torch.linalg.solve_triangular(a, x, upper=False)
    )
    residual = partial(solution_residual, machine, lower, b)
    flops = problem.flops(n * n * columns / 2)
    return Case((lower, b), routes, residual, flops, lower.nbytes // 2 + 2 * b.nbytes)
