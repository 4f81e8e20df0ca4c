"""L X = B, in place."""

from functools import partial
from typing import Any

import cholsolve
from cholsolve.measure import inputs
from cholsolve.measure.case import Case, Problem, library_route, our_route, torch_routes
from cholsolve.measure.machine import Machine
from cholsolve.measure.residuals import solution_residual
from cholsolve.measure.vendor_triangular import operands, trsm_routes


def trsm(machine: Machine, problem: Problem) -> Case:
    xp, (_, dtype, batch, n, columns) = machine.xp, problem
    lower, b = inputs.triangular(xp, batch, n, dtype), problem.right_hand_sides(xp)

    def ours(a: Any, x: Any) -> Any:
        return cholsolve.solve_triangular(a, x, upper=False, out=x, check=False)

    def with_cupy(a: Any, x: Any, *_: Any) -> Any:
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(a, x, lower=True, check_finite=False)

    routes = [our_route(machine, ours, arrays=2), *trsm_routes(machine, problem)]
    if machine.real:
        routes.append(library_route("cupy", with_cupy))
    routes += torch_routes(
        machine, lambda torch, a, x, *_: torch.linalg.solve_triangular(a, x, upper=False)
    )
    residual = partial(solution_residual, machine, lower, b)
    flops = problem.flops(n * n * columns / 2)
    return Case(operands(lower, b), routes, residual, flops, lower.nbytes // 2 + 2 * b.nbytes)


CASES = {"trsm": trsm}
