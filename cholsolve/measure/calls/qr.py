"""Calls of QR. The vendor has no batched `orgqr`, and is not charged for copying R out."""

from functools import partial
from typing import Any

import cholsolve
from cholsolve.measure import inputs, vendor
from cholsolve.measure.calls.adapter import Adapter
from cholsolve.measure.case import Case, Route, library_route, torch_routes
from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.residuals import frobenius, sampled

_LONGEST_LOOP, _LARGEST_BATCHED = 1024, 512


def _residual(machine: Machine, a: Any, result: tuple[Any, Any]) -> float:
    """Of (Q, R), where either may be None."""
    a, (q, r) = sampled(machine, a), (x if x is None else sampled(machine, x) for x in result)
    if q is None:
        error = (inputs.adjoint(r) @ r - inputs.adjoint(a) @ a) / frobenius(a)[:, None, None]
    else:
        error = q @ (machine.xp.triu(inputs.adjoint(q) @ a) if r is None else r) - a
    return float((frobenius(error) / frobenius(a)).max())


def _form_q(machine: Machine, _: bool, q: Any, tau: Any) -> Work:
    return vendor.orgqr(machine, q, tau)


def qr(call: Adapter) -> Case:
    machine, xp, mode, (batch, m, n) = call.machine, call.xp, call.options["mode"], call.shapes[0]
    case, k = call.case("geqrf", n), min(m, n)
    if mode == "raw":
        join = call.joining(case)
        return call.through(case, lambda h, tau: join(h.swapaxes(-1, -2), tau))
    a, width = case.operands[0], {"r": 0, "reduced": k, "complete": m}[mode]
    padded = xp.pad(case.operands[1], ((0, 0), (0, max(0, width - n)), (0, 0)))

    def theirs(way: vendor.Way | None, _: Any, work: Any) -> Any:
        h, q, tau = work[:, :n], work[:, :width], xp.empty((batch, k), call.dtype)
        factor = way.work(machine, vendor.geqrf, h, tau) if way else vendor.xgeqrf(machine, h, tau)
        if not width:
            return factor, lambda _: (None, xp.triu(h.swapaxes(-1, -2)))
        loop = vendor.Way(streams=way is not None and way != vendor.Way())
        form = loop.work(machine, _form_q, q, tau)
        return vendor.in_turn(factor, form), lambda _: (q.swapaxes(-1, -2), None)

    def pair(*results: Any) -> tuple[Any, ...]:
        return (None, *results)[-2:]

    def with_cupy(x: Any, _: Any) -> Any:
        return xp.linalg.qr(x, mode) if width else [xp.linalg.qr(x, mode)]

    routes, then = [call.ours(pair)], ", orgqr" * bool(width)
    for way in vendor.ways(batch, m, _LONGEST_LOOP, _LARGEST_BATCHED) or [vendor.Way()]:
        routes.append(Route("vendor", way.label(f"geqrf{{}}{then}"), partial(theirs, way)))
    if batch <= vendor.LONGEST_LOOP:
        routes.append(Route("vendor", f"Xgeqrf{then}", partial(theirs, None)))
    routes.append(library_route("cupy", with_cupy, pair))
    routes += torch_routes(machine, lambda torch, x, _: torch.linalg.qr(x, mode)[not width :], pair)
    flops = case.flops + _flops_of_q(call, m, width, k) * bool(width)
    return Case((a, padded), routes, partial(_residual, machine, a), flops, case.bytes)


def _flops_of_q(call: Adapter, m: int, n: int, k: int) -> float:
    return call.problem("orgqr").flops(2 * m * n * k - (m + n) * k * k + 2 * k**3 / 3)


def orgqr(call: Adapter) -> Case:
    machine, (batch, m, n), k = call.machine, call.shapes[0], call.sizes["k"]
    a, width = inputs.normal(call.xp, (batch, m, n), call.dtype), min(m, n)
    h, tau = map(machine.theirs, cholsolve.geqrf(machine.ours(a)))

    def theirs(way: vendor.Way, _: Any, scalars: Any, work: Any) -> Any:
        return way.work(machine, _form_q, work, scalars), lambda _: (work.swapaxes(-1, -2), None)

    routes = [call.ours(lambda q: (q, None))]
    for way in [vendor.Way()] + [vendor.Way(streams=True)] * (batch > 1):
        routes.append(Route("vendor", way.label("orgqr"), partial(theirs, way)))
    routes += torch_routes(
        machine,
        lambda torch, x, scalars, _: [torch.linalg.householder_product(x[..., :width], scalars)],
        lambda q: (q, None),
    )
    operands = h, tau[:, :k].copy(), inputs.column_major(h[..., :width])
    residual = partial(_residual, machine, a[..., :k])
    return Case(operands, routes, residual, _flops_of_q(call, m, width, k), 2 * a.nbytes)


CALLS = {"qr": qr, "orgqr": orgqr}
