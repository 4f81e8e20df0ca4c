"""L L^H X = B, in place, with everything in C order."""

from functools import partial
from typing import Any

import cholsolve
from bench import inputs, vendor
from bench.case import Case, Problem, Route, solution_residual, torch_routes
from bench.machine import Machine
from bench.operations.trsm import GATE, shapes

__all__ = ["GATE", "prepare", "shapes", "vendor_routes"]


def vendor_routes(machine: Machine, problem: Problem, *, factor_first: bool) -> list[Route]:
    def bind(batched: bool, potrs: bool, a: Any, x: Any) -> Any:
        if potrs:
            x[...] = x.conj()
        steps = [vendor.potrf(machine, a, batched)] if factor_first else []
        steps.append(
            vendor.potrs_batched(machine, a, x)
            if potrs
            else vendor.two_trsm(machine, a, x, batched)
        )
        return vendor.in_turn(*steps), lambda _: x.conj() if potrs else x

    routes = [
        Route("vendor", f"two trsm{way}", partial(bind, batched, False))
        for way, batched in vendor.ways(problem.batch, problem.n).items()
    ]
    return routes + [Route("vendor", "potrsBatched", partial(bind, True, True))] * (
        problem.columns == 1
    )


def prepare(machine: Machine, problem: Problem) -> Case:
    xp, (_, dtype, batch, n, columns) = machine.xp, problem
    lower, b = (
        inputs.triangular(xp, batch, n, dtype),
        inputs.normal(xp, (batch, n, columns), dtype, 1),
    )

    def ours(factor: Any, x: Any) -> Any:
        side = machine.ours(x)
        return partial(cholsolve.cho_solve, machine.ours(factor), side, out=side), lambda _: x

    routes = [Route("ours", "ours", ours), *vendor_routes(machine, problem, factor_first=False)]
    routes += torch_routes(machine, lambda torch, factor, x: torch.cholesky_solve(x, factor))
    residual = partial(solution_residual, machine, lower @ inputs.adjoint(lower), b)
    return Case(
        (lower, b),
        routes,
        residual,
        problem.flops(n * n * columns),
        lower.nbytes // 2 + 2 * b.nbytes,
    )
