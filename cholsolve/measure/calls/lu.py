"""Calls of LU and of what uses it."""

from functools import partial
from typing import Any

import cholsolve
from cholsolve.measure import vendor
from cholsolve.measure.calls.adapter import Adapter, op
from cholsolve.measure.calls.triangular import inv_positive
from cholsolve.measure.case import Case, Route, library_route, torch_routes
from cholsolve.measure.inputs import column_major


def solve(call: Adapter) -> Case:
    positive = call.options["assume_a"] == "pos"
    return call.through(call.case("solve" if positive else "solve_general"))


def inv(call: Adapter) -> Case:
    return inv_positive(call) if call.options["assume_a"] == "pos" else call.like("inv")


def det(call: Adapter) -> Case:
    """The vendor is charged only for its LU."""
    xp, case = call.xp, call.case("slogdet")
    scale = float(abs(case.operands[0]).max(axis=-1).mean())
    for operand in case.operands:  # In place, so that the case's residual sees it too.
        operand /= scale  # Which keeps the determinant in range.
    join = call.joining(case)

    def as_slogdet(value: Any) -> Any:
        return join(value / abs(value), xp.log(abs(value)))

    routes = [call.ours(as_slogdet), *(route for route in case.routes if route.kind == "vendor")]
    routes.append(library_route("cupy", lambda a, _: [xp.linalg.det(a)], as_slogdet))
    routes += torch_routes(call.machine, lambda torch, a, _: [torch.linalg.det(a)], as_slogdet)
    return case._replace(routes=routes)


def lu_solve(call: Adapter) -> Case:
    """We get the factors of op(A), which `trans` turns back."""
    machine, case, n = call.machine, call.case("solve_general"), call.sizes["n"]
    a, b = case.operands[:2]

    def factors(matrices: Any) -> list[Any]:
        return [*map(machine.theirs, cholsolve.lu_factor(machine.ours(matrices.copy())))]

    def getrs(way: vendor.Way, *given: Any) -> Any:
        return way.work(machine, vendor.getrs, *given[3:]), lambda _: given[-1].swapaxes(-1, -2)

    lu, pivots = factors(a)
    ours = *factors(op(a, call.options["trans"])), b
    routes = [call.ours()]
    for way in vendor.ways(call.batch, n):
        routes.append(Route("vendor", way.label("getrs{}"), partial(getrs, way)))
    routes += torch_routes(
        machine, lambda torch, *given: torch.linalg.lu_solve(given[3].mT, given[4], given[2])
    )
    operands = *ours, column_major(lu), pivots + 1, column_major(b)
    flops = call.problem("lu_solve").flops(n * n * b.shape[-1])
    return case._replace(operands=operands, routes=routes, flops=flops)


CALLS = {
    "solve": solve,
    "solve_ex": solve,
    "inv": inv,
    "det": det,
    "lu_factor": lambda call: call.like("lu"),
    "lu_solve": lu_solve,
}
