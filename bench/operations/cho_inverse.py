"""The inverse from a factor. The vendor has no batched potri, so it solves against the identity."""

from functools import partial
from typing import Any

import cholsolve
from bench import inputs
from bench.case import Case, Problem, Route, solution_residual, torch_routes
from bench.machine import Machine
from bench.operations.cho_solve import vendor_routes

GATE = 10


def shapes(dtype: str) -> list[tuple[int, int]]:
    return [(4096, 32), (256, 128), (16, 512)]


def prepare(machine: Machine, problem: Problem) -> Case:
    xp, n = machine.xp, problem.n
    lower = inputs.triangular(xp, problem.batch, n, problem.dtype)
    eye = xp.tile(xp.eye(n, dtype=problem.dtype), (problem.batch, 1, 1))

    def ours(factor: Any, _: Any) -> Any:
        return partial(cholsolve.cho_inverse, machine.ours(factor)), machine.theirs

    routes = [
        Route("ours", "ours", ours),
        *vendor_routes(machine, problem._replace(columns=n), factor_first=False),
    ]
    routes += torch_routes(machine, lambda torch, factor, _: torch.cholesky_inverse(factor))
    residual = partial(solution_residual, machine, lower @ inputs.adjoint(lower), eye)
    return Case((lower, eye), routes, residual, problem.flops(n**3 / 3), 3 * lower.nbytes // 2)
