"""Calls of Cholesky and of the triangular solves.

The vendor is tried in every fill mode and from both sides anyway. So each call gets the problem of
the lower, left case, turned into the form that its options ask for.
"""

from functools import partial
from typing import Any

import cholsolve
from cholsolve.measure import inputs, vendor
from cholsolve.measure.calls.adapter import Adapter, op
from cholsolve.measure.case import Case, Route, library_route, torch_routes
from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.residuals import sampled, solution_residual
from cholsolve.measure.vendor_triangular import arranged, operands


def _turned(call: Adapter, triangle: Any, *_: Any) -> Any:
    return inputs.adjoint(triangle) if call.options["upper"] else triangle


def cholesky(call: Adapter) -> Case:
    return call.through(call.case("cholesky"), partial(_turned, call))


def cho_update(call: Adapter) -> Case:
    """The vendor has none. It factors the changed matrix, and is not charged for changing it."""
    machine, case = call.machine, call.case("cholesky")
    (_, n, k), (a,) = call.shapes[1], case.operands
    v = inputs.normal(call.xp, call.shapes[1], call.dtype, 1) / (4 * (n + k) ** 0.5)
    change = v @ inputs.adjoint(v)
    before = machine.ours(a + change if call.options["downdate"] else a - change)
    factor = _turned(call, machine.theirs(cholsolve.cholesky(before)))
    case = call.through(case, partial(_turned, call), lambda _: (factor, v))
    flops, size = call.problem("cho_update").flops(2 * n * n * k), 3 * a.nbytes // 2 + v.nbytes
    return case._replace(flops=flops, bytes=size, gate=10 * (1 + k) ** 0.5)  # k rotations an entry.


def cho_logdet(call: Adapter) -> Case:
    """Only CuPy and PyTorch have a route, which is an expression."""
    machine, n = call.machine, call.sizes["n"]
    factor = inputs.triangular(call.xp, call.batch, n, call.dtype)

    def expression(library: Any, l: Any) -> Any:
        return 2 * library.log(l.diagonal(0, 1, 2).real).sum(1)

    def residual(logdet: Any) -> float:
        exact = expression(call.xp, sampled(machine, factor))
        return float(abs(sampled(machine, logdet) / exact - 1).max())

    routes = [call.ours(), library_route("cupy", partial(expression, call.xp))]
    routes += torch_routes(machine, expression)
    return Case((factor,), routes, residual, 0, call.batch * (n + 1) * factor.itemsize)


def of_factor(call: Adapter) -> Case:
    case = call.case(call.request.function)
    return call.through(case, lambda x: x, lambda l, b, *_: (_turned(call, l), b))


def _with(call: Adapter, case: Case, a: Any, b: Any) -> Case:
    residual = partial(solution_residual, call.machine, a, b)
    return case._replace(operands=operands(a, b), residual=residual)


def _identity(call: Adapter) -> Any:
    return inputs.identity(call.xp, call.batch, call.sizes["n"], call.dtype)


def _trsm(call: Adapter, inverse: bool) -> Case:
    case = call.case("trsm", call.sizes["n"] if inverse else None)
    lower, b = case.operands[:2]
    if call.options["unit_diagonal"]:  # The vendor divides by these ones.
        lower = call.xp.tril(lower / lower.diagonal(0, 1, 2)[..., None], -1) + _identity(call)
    return _with(call, case, lower, _identity(call) if inverse else b)


def solve_triangular(call: Adapter) -> Case:
    upper, trans, left = (call.options[name] for name in ("upper", "trans", "left"))
    # Reversing the unknowns and the equations makes a lower triangle upper.
    order = slice(None, None, -1 if upper ^ (trans != "N") ^ (not left) else 1)
    side = "N" if left else "T"

    def arrange(lower: Any, b: Any, *_: Any) -> tuple[Any, Any]:
        return op(op(lower[:, order, order], side), trans), op(b[:, order], side)

    return call.through(_trsm(call, False), lambda x: op(x, side)[:, order], arrange)


def inv_triangular(call: Adapter) -> Case:
    turned = partial(_turned, call)
    case = call.through(_trsm(call, True), turned, lambda lower, *_: [turned(lower)])
    return case._replace(flops=case.flops / 3, bytes=3 * case.operands[0].nbytes // 2)


def inv_positive(call: Adapter) -> Case:
    machine, xp, n = call.machine, call.xp, call.sizes["n"]
    case = call.case("solve", n)
    case = _with(call, case, case.operands[0], _identity(call))

    def potri(way: vendor.Way, fill: int, *given: Any) -> Any:
        work = arranged(given, fill)[0]

        def build(machine: Machine, _: bool, a: Any) -> Work:
            factor = vendor.potrf(machine, False, a, fill=fill)
            return vendor.in_turn(factor, vendor.potri(machine, a, fill=fill))

        def mirrored(_: None) -> Any:
            lower = work.swapaxes(-1, -2) if fill == vendor.LOWER else work.conj()
            return xp.tril(lower) + inputs.adjoint(xp.tril(lower, -1))

        return way.work(machine, build, work), mirrored

    routes = [call.ours(), *(route for route in case.routes if route.kind == "vendor")]
    routes += [
        Route("vendor", way.label(f"potrf, potri {triangle}"), partial(potri, way, fill))
        for way in vendor.ways(call.batch, n)
        for triangle, fill in vendor.FILLS.items()
        if not way.batched
    ]
    routes.append(library_route("cupy", lambda a, *_: xp.linalg.inv(a)))
    routes += torch_routes(
        machine, lambda torch, a, *_: torch.cholesky_inverse(torch.linalg.cholesky_ex(a).L)
    )
    flops, size = call.problem("inv").flops(n**3 / 2), 3 * case.operands[0].nbytes // 2
    return case._replace(routes=routes, flops=flops, bytes=size)


CALLS = {
    "cholesky": cholesky,
    "cholesky_ex": cholesky,
    "cholesky_jitter": cholesky,
    "cho_update": cho_update,
    "cho_logdet": cho_logdet,
    "cho_solve": of_factor,
    "cho_inverse": of_factor,
    "solve_triangular": solve_triangular,
    "inv_triangular": inv_triangular,
}
