"""The log-determinant. The vendor is charged only for its LU, in place."""

from functools import partial
from typing import Any

import cholsolve
from bench import vendor
from bench.case import Case, Problem, Route, library_route, our_route, sampled, torch_routes
from bench.machine import Machine
from bench.operations import lu

GATE = 10
shapes = lu.shapes


def prepare(machine: Machine, problem: Problem) -> Case:
    xp, n = machine.xp, problem.n
    a, transposed = lu.operands(machine, problem)

    def joined(sign: Any, logarithm: Any) -> Any:
        return xp.stack([sampled(machine, sign), sampled(machine, logarithm)], axis=-1)[:, None]

    def getrf(way: vendor.Way, _: Any, work: Any) -> Any:
        pivots = xp.empty(work.shape[:2], "int32")
        call = way.work(machine, vendor.getrf, work, pivots)

        def result(_: None) -> Any:
            diagonal = sampled(machine, work).diagonal(0, -2, -1)
            swaps = xp.where(sampled(machine, pivots) == xp.arange(1, n + 1), 1, -1)
            sign = (swaps * diagonal / abs(diagonal)).prod(axis=-1)
            return xp.stack([sign, xp.log(abs(diagonal)).sum(axis=-1)], axis=-1)[:, None]

        return call, result

    def residual(result: Any) -> float:
        """Each pivot adds an error to both."""
        sign, logarithm = xp.linalg.slogdet(sampled(machine, a))
        errors = abs(result[:, 0, 0] - sign) + abs(result[:, 0, 1] - logarithm)
        return float((errors / (n + abs(logarithm))).max())

    routes = [our_route(machine, cholsolve.slogdet, joined)]
    for way in vendor.ways(problem.batch, n):
        routes.append(Route("vendor", way.label("getrf{}"), partial(getrf, way)))
    routes.append(library_route("cupy", lambda m, _: xp.linalg.slogdet(m), joined))
    routes += torch_routes(machine, lambda torch, m, _: torch.linalg.slogdet(m), joined)
    return Case((a, transposed), routes, residual, problem.flops(n**3 / 3), a.nbytes)
