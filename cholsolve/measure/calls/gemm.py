"""Calls of `gemm`, of any shape."""

from functools import partial
from typing import Any

from cholsolve.measure import inputs, vendor
from cholsolve.measure.calls.adapter import Adapter, NoRouteError, op
from cholsolve.measure.case import Case, Route, library_route, torch_routes
from cholsolve.measure.residuals import sample, sampled_rows

_TRANS = {"N": vendor.PLAIN, "T": vendor.TRANSPOSED, "C": vendor.ADJOINT}


def gemm(call: Adapter) -> Case:
    machine, request, batch = call.machine, call.request, call.batch
    alpha, beta, *trans = (call.options[name] for name in ("alpha", "beta", "trans_a", "trans_b"))
    ((shape, dtype),) = request.outputs.results
    if dtype != call.dtype:
        raise NoRouteError("cuBLAS has no product of real matrices with a complex scalar")
    m, k, n = call.sizes["m"], call.sizes["k"], call.sizes.get("n?", 1)
    shapes = enumerate([*call.shapes, (batch, m, n)])
    operands = tuple(inputs.normal(call.xp, each, call.dtype, seed) for seed, each in shapes)

    def ours(a: Any, b: Any, c: Any) -> Any:
        arrays = zip((a, b, c), (*request.shapes, shape), strict=True)
        *factors, out = (machine.ours(x.reshape(each)) for x, each in arrays)
        return partial(request.operation.function, *factors, **call.options, out=out), lambda _: c

    def cublas(name: str, a: Any, b: Any, c: Any) -> Any:
        codes = _TRANS[trans[0]], _TRANS[trans[1]]
        return vendor.gemm(machine, name, c, a, b, alpha, beta, codes), lambda _: c

    def with_operators(a: Any, b: Any, c: Any) -> Any:
        product = op(a, trans[0]) @ op(b, trans[1])
        product = product if alpha == 1 else alpha * product
        return product + beta * c if beta else product

    def residual(c: Any) -> float:
        a, old, new = (sampled_rows(machine, x)[0] for x in (op(left, trans[0]), added, c))
        b = op(right, trans[1])[sample(machine, batch, len(a))].astype(a.dtype)
        size = (abs(alpha) or 1) * abs(a) @ abs(b) + abs(beta * old)
        return float((abs(new - alpha * a @ b - beta * old) / size).max())

    left, right, added = operands
    names = [vendor.plain_gemm(batch)]
    if dtype.kind == "c" and (batch == 1 or dtype == "complex64"):
        names.append(names[0].replace("gemm", "gemm3m"))
    routes = [Route("ours", "ours", ours)]
    routes += [Route("vendor", name, partial(cublas, name)) for name in names]
    routes.append(library_route("cupy", with_operators))
    routes += torch_routes(machine, lambda _, *tensors: with_operators(*tensors))
    size = left.nbytes + right.nbytes + added.nbytes * (1 + bool(beta))
    return Case(operands, routes, residual, call.problem("gemm").flops(m * n * k), size, gate=4)


CALLS = {"gemm": gemm}
