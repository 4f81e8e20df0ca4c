"""Householder QR of n rows and `columns` columns, or square. The vendor works in place, on a copy
that is already column-major."""

from functools import partial
from typing import Any

import cholsolve
from cholsolve.measure import inputs, vendor
from cholsolve.measure.case import Case, Problem, Route, our_route, torch_routes
from cholsolve.measure.machine import Machine
from cholsolve.measure.residuals import frobenius, sampled


def geqrf(machine: Machine, problem: Problem) -> Case:
    xp, (_, dtype, batch, m, n) = machine.xp, problem
    n = n or m
    k = min(m, n)
    a, probe = inputs.normal(xp, (batch, m, n), dtype), inputs.normal(xp, (n, 8), dtype, 1)

    def joined(h: Any, tau: Any) -> Any:
        column = xp.pad(sampled(machine, tau), ((0, 0), (0, m - k)))[..., None]
        return xp.concatenate([sampled(machine, h), column], axis=-1)

    def theirs(way: vendor.Way | None, _: Any, work: Any) -> Any:
        tau = xp.empty((batch, k), dtype)
        call = (
            way.work(machine, vendor.geqrf, work, tau) if way else vendor.xgeqrf(machine, work, tau)
        )
        return call, lambda _: joined(work.swapaxes(-1, -2), tau)

    def residual(result: Any) -> float:
        """Of Q R times a few vectors."""
        tau, h = result[..., n], result[..., :n]
        y, v = xp.triu(h) @ probe, xp.tril(h, -1) + xp.eye(m, n)
        for j in reversed(range(k)):
            column = v[:, :, j, None]
            y -= tau[:, j, None, None] * column * (inputs.adjoint(column) @ y)
        expected = sampled(machine, a) @ probe
        return float((frobenius(y - expected) / frobenius(expected)).max())

    routes = [our_route(machine, cholsolve.geqrf, joined)]
    for way in vendor.ways(batch, m, longest_loop=1024, largest_batched=512):
        routes.append(Route("vendor", way.label("geqrf{}"), partial(theirs, way)))
    if batch <= vendor.LONGEST_LOOP:
        routes.append(Route("vendor", "Xgeqrf", partial(theirs, None)))
    routes += torch_routes(machine, lambda torch, x, _: torch.geqrf(x), joined)
    flops = problem.flops(max(m, n) * k * k - k**3 / 3)
    return Case((a, inputs.column_major(a)), routes, residual, flops, 2 * a.nbytes)


CASES = {"geqrf": geqrf}
