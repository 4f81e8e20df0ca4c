"""L X = B, in place."""

from functools import partial
from typing import Any

import cholsolve
from bench import inputs, vendor_triangular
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

    def ours(a: Any, x: Any, *_: Any) -> Any:
        left, right = machine.ours(a), machine.ours(x)
        solve = partial(
            cholsolve.solve_triangular, left, right, upper=False, out=right, check=False
        )
        return solve, lambda _: x

    def with_cupy(a: Any, x: Any, *_: Any) -> Any:
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(a, x, lower=True, check_finite=False)

    routes = [Route("ours", "ours", ours), *vendor_triangular.trsm_routes(machine, problem)]
    if machine.real:
        routes.append(library_route("cupy", with_cupy))
    routes += torch_routes(
        machine, lambda torch, a, x, *_: torch.linalg.solve_triangular(a, x, upper=False)
    )
    residual = partial(solution_residual, machine, lower, b)
    flops = problem.flops(n * n * columns / 2)
    operands = vendor_triangular.operands(lower, b)
    return Case(operands, routes, residual, flops, lower.nbytes // 2 + 2 * b.nbytes)
