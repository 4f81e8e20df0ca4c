"""LU with partial pivoting. The vendor works in place, on a copy that is already column-major."""

from functools import partial
from typing import Any

import cholsolve
from bench import inputs, vendor
from bench.case import Case, Problem, Route, frobenius, our_route, sampled, torch_routes
from bench.machine import Machine

GATE = 10


def shapes(dtype: str) -> list[tuple[int, int]]:
    return [(1048576, 5), (4096, 32), (1024, 256), (256, 1024)]


def operands(machine: Machine, problem: Problem) -> tuple[Any, Any]:
    """A, and its transpose for the vendor."""
    a = inputs.needs_pivoting(machine.xp, problem.batch, problem.n, problem.dtype)
    return a, a.swapaxes(-1, -2).copy()


def prepare(machine: Machine, problem: Problem) -> Case:
    xp, n = machine.xp, problem.n
    a, transposed = operands(machine, problem)

    def joined(lu: Any, pivots: Any) -> Any:
        return xp.concatenate([sampled(machine, lu), sampled(machine, pivots)[..., None]], axis=-1)

    def getrf(way: vendor.Way, _: Any, work: Any) -> Any:
        pivots = xp.empty(work.shape[:2], "int32")
        call = way.work(machine, vendor.getrf, work, pivots)
        return call, lambda _: joined(work.swapaxes(-1, -2), pivots - 1)

    def residual(result: Any) -> float:
        lu, pivots, expected = result[..., :n], result[..., n].real.astype(int), sampled(machine, a)
        each = xp.arange(len(lu))
        for row in range(n):
            top = expected[:, row].copy()
            expected[:, row] = expected[each, pivots[:, row]]
            expected[each, pivots[:, row]] = top
        error = (xp.tril(lu, -1) + xp.eye(n)) @ xp.triu(lu) - expected
        return float((frobenius(error) / frobenius(expected)).max())

    routes = [our_route(machine, cholsolve.lu_factor, joined)]
    for way in vendor.ways(problem.batch, n):
        routes.append(Route("vendor", way.label("getrf{}"), partial(getrf, way)))
    routes += torch_routes(
        machine,
        lambda torch, m, _: torch.linalg.lu_factor_ex(m)[:2],
        lambda lu, pivots: joined(lu, pivots - 1),
    )
    return Case((a, transposed), routes, residual, problem.flops(n**3 / 3), 2 * a.nbytes)
