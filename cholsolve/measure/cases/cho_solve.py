"""L L^H X = B, in place."""

from functools import partial
from typing import Any

import cholsolve
from bench import inputs, vendor_triangular
from bench.case import Case, Problem, Route, solution_residual, torch_routes
from bench.machine import Machine
from bench.operations.trsm import GATE, shapes

__all__ = ["GATE", "prepare", "shapes"]


def prepare(machine: Machine, problem: Problem) -> Case:
    xp, (_, dtype, batch, n, columns) = machine.xp, problem
    lower, b = (
        inputs.triangular(xp, batch, n, dtype),
        inputs.normal(xp, (batch, n, columns), dtype, 1),
    )

    def ours(factor: Any, x: Any, *_: Any) -> Any:
        side = machine.ours(x)
        return partial(cholsolve.cho_solve, machine.ours(factor), side, out=side), lambda _: x

    routes = [Route("ours", "ours", ours)]
    routes += vendor_triangular.potrs_routes(machine, problem, factor_first=False)
    routes += torch_routes(machine, lambda torch, factor, x, *_: torch.cholesky_solve(x, factor))
    residual = partial(solution_residual, machine, lower @ inputs.adjoint(lower), b)
    return Case(
        vendor_triangular.operands(lower, b),
        routes,
        residual,
        problem.flops(n * n * columns),
        lower.nbytes // 2 + 2 * b.nbytes,
    )
