"""A X = B for positive definite A. The vendor works in place, and we do not."""

from functools import partial
from typing import Any

import cholsolve
from bench import inputs, vendor_triangular
from bench.case import Case, Problem, Route, library_route, solution_residual, torch_routes
from bench.machine import Machine

GATE = 10


def shapes(dtype: str) -> list[tuple[int, int, int]]:
    return [
        (1048576, 4, 1),
        (65536, 8, 4),
        (4096, 32, 1),
        (4096, 32, 16),
        (1024, 64, 1),
        (256, 128, 1),
        (16, 512, 16),
    ]


def prepare(machine: Machine, problem: Problem) -> Case:
    xp, (_, dtype, batch, n, columns) = machine.xp, problem
    a, b = (
        inputs.positive_definite(xp, batch, n, dtype),
        inputs.normal(xp, (batch, n, columns), dtype, 1),
    )

    def ours(*operands: Any) -> Any:
        solve = partial(
            cholsolve.solve, *map(machine.ours, operands[:2]), assume_a="pos", check=False
        )
        return solve, machine.theirs

    routes = [Route("ours", "ours", ours)]
    routes += vendor_triangular.potrs_routes(machine, problem, factor_first=True)
    routes.append(library_route("cupy", lambda m, x, *_: xp.linalg.solve(m, x)))
    routes += torch_routes(
        machine, lambda torch, m, x, *_: torch.cholesky_solve(x, torch.linalg.cholesky_ex(m).L)
    )
    flops = problem.flops(n**3 / 6 + n * n * columns)
    return Case(
        vendor_triangular.operands(a, b),
        routes,
        partial(solution_residual, machine, a, b),
        flops,
        a.nbytes // 2 + 2 * b.nbytes,
    )
