"""LU with partial pivoting, and what uses it. The vendor works in place, on column-major copies."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cholsolve
from cholsolve.measure import inputs, vendor
from cholsolve.measure.case import Case, Problem, Route, library_route, our_route, torch_routes
from cholsolve.measure.inputs import column_major
from cholsolve.measure.machine import Machine
from cholsolve.measure.residuals import frobenius, sampled, solution_residual


def _getrf_routes(machine: Machine, problem: Problem, finish: Callable[..., Any]) -> list[Route]:
    """`finish` makes the result from the factors and pivots counted from 0."""

    def bind(way: vendor.Way, _: Any, work: Any) -> Any:
        pivots = machine.xp.empty(work.shape[:2], "int32")
        call = way.work(machine, vendor.getrf, work, pivots)
        return call, lambda _: finish(work.swapaxes(-1, -2), pivots - 1)

    ways = vendor.ways(problem.batch, problem.n)
    return [Route("vendor", way.label("getrf{}"), partial(bind, way)) for way in ways]


def _gesv_routes(machine: Machine, problem: Problem) -> list[Route]:
    """On the last two operands."""

    def bind(way: vendor.Way, *given: Any) -> Any:
        return way.work(machine, vendor.gesv, *given[-2:]), lambda _: given[-1].swapaxes(-1, -2)

    ways = vendor.ways(problem.batch, problem.n)
    return [Route("vendor", way.label("getrf{}, getrs{}"), partial(bind, way)) for way in ways]


def lu(machine: Machine, problem: Problem) -> Case:
    xp, (_, dtype, batch, n, _) = machine.xp, problem
    a = inputs.needs_pivoting(xp, batch, n, dtype)

    def joined(lu: Any, pivots: Any) -> Any:
        return xp.concatenate([sampled(machine, lu), sampled(machine, pivots)[..., None]], axis=-1)

    def residual(result: Any) -> float:
        lu, expected = result[..., :n], sampled(machine, a)
        for matrix, pivots in zip(expected, result[..., n].real.astype(int).tolist(), strict=True):
            order = list(range(n))
            for row, pivot in enumerate(pivots):
                order[row], order[pivot] = order[pivot], order[row]
            matrix[...] = matrix[xp.asarray(order)]
        error = (xp.tril(lu, -1) + xp.eye(n)) @ xp.triu(lu) - expected
        return float((frobenius(error) / frobenius(expected)).max())

    routes = [our_route(machine, cholsolve.lu_factor, joined)]
    routes += _getrf_routes(machine, problem, joined)
    routes += torch_routes(
        machine,
        lambda torch, m, _: torch.linalg.lu_factor_ex(m)[:2],
        lambda lu, pivots: joined(lu, pivots - 1),
    )
    return Case((a, column_major(a)), routes, residual, problem.flops(n**3 / 3), 2 * a.nbytes)


def slogdet(machine: Machine, problem: Problem) -> Case:
    """The vendor is charged only for its LU."""
    xp, (_, dtype, batch, n, _) = machine.xp, problem
    a = inputs.needs_pivoting(xp, batch, n, dtype)

    def joined(sign: Any, logarithm: Any) -> Any:
        return xp.stack([sampled(machine, sign), sampled(machine, logarithm)], axis=-1)[:, None]

    def from_factors(lu: Any, pivots: Any) -> Any:
        diagonal = sampled(machine, lu).diagonal(0, -2, -1)
        swaps = xp.where(sampled(machine, pivots) == xp.arange(n), 1, -1)
        sign = (swaps * diagonal / abs(diagonal)).prod(axis=-1)
        return xp.stack([sign, xp.log(abs(diagonal)).sum(axis=-1)], axis=-1)[:, None]

    def residual(result: Any) -> float:
        """Each pivot adds an error to both."""
        sign, logarithm = xp.linalg.slogdet(sampled(machine, a))
        errors = abs(result[:, 0, 0] - sign) + abs(result[:, 0, 1] - logarithm)
        return float((errors / (n + abs(logarithm))).max())

    routes = [
        our_route(machine, cholsolve.slogdet, joined),
        *_getrf_routes(machine, problem, from_factors),
        library_route("cupy", lambda m, _: xp.linalg.slogdet(m), joined),
        *torch_routes(machine, lambda torch, m, _: torch.linalg.slogdet(m), joined),
    ]
    return Case((a, column_major(a)), routes, residual, problem.flops(n**3 / 3), a.nbytes)


def solve(machine: Machine, problem: Problem) -> Case:
    xp, (_, dtype, batch, n, columns) = machine.xp, problem
    a, b = inputs.needs_pivoting(xp, batch, n, dtype), problem.right_hand_sides(xp)
    routes = [
        our_route(machine, partial(cholsolve.solve, check=False), arrays=2),
        *_gesv_routes(machine, problem),
        library_route("cupy", lambda m, x, *_: xp.linalg.solve(m, x)),
        *torch_routes(machine, lambda torch, m, x, *_: torch.linalg.solve_ex(m, x).result),
    ]
    operands = a, b, column_major(a), column_major(b)
    residual = partial(solution_residual, machine, a, b)
    flops = problem.flops(n * n * (n / 3 + columns))
    return Case(operands, routes, residual, flops, a.nbytes + 2 * b.nbytes)


def inv(machine: Machine, problem: Problem) -> Case:
    xp, (_, dtype, batch, n, _) = machine.xp, problem
    a, eye = inputs.needs_pivoting(xp, batch, n, dtype), inputs.identity(xp, batch, n, dtype)

    def invert(routine: Any, _: Any, work: Any, inverse: Any) -> Any:
        return routine(machine, work, inverse), lambda _: inverse.swapaxes(-1, -2)

    routes = [
        our_route(machine, partial(cholsolve.inv, check=False)),
        Route("vendor", "getrfBatched, getriBatched", partial(invert, vendor.getri_batched)),
        *[Route("vendor", "matinvBatched", partial(invert, vendor.matinv_batched))] * (n <= 32),
        *_gesv_routes(machine, problem),
        library_route("cupy", lambda m, *_: xp.linalg.inv(m)),
        *torch_routes(machine, lambda torch, m, *_: torch.linalg.inv_ex(m).inverse),
    ]
    residual = partial(solution_residual, machine, a, eye)
    return Case((a, column_major(a), eye), routes, residual, problem.flops(n**3), 2 * a.nbytes)


CASES = {"lu": lu, "slogdet": slogdet, "solve_general": solve, "inv": inv}
