"""C = A B for square matrices in C order. With `columns`, the deep product A^T B, where K is
that long."""

from functools import partial
from typing import Any

import cholsolve
from cholsolve.measure import inputs, vendor
from cholsolve.measure.case import Case, Problem, Route, library_route, torch_routes
from cholsolve.measure.machine import Machine
from cholsolve.measure.residuals import sample, sampled_rows


def gemm(machine: Machine, problem: Problem) -> Case:
    xp, batch, n = machine.xp, problem.batch, problem.n
    deep, k = bool(problem.columns), problem.columns or n
    left, right = (inputs.normal(xp, (batch, k, n), problem.dtype, seed) for seed in (0, 1))
    plain = vendor.plain_gemm(batch)
    trans = vendor.TRANSPOSED if deep else vendor.PLAIN, vendor.PLAIN

    def op(a: Any) -> Any:
        return a.swapaxes(1, 2) if deep else a

    def result() -> Any:
        return xp.empty((batch, n, n), problem.dtype)

    def ours(a: Any, b: Any) -> Any:
        c = result()
        operands = machine.ours(a), machine.ours(b)
        call = partial(cholsolve.gemm, *operands, trans_a="NT"[deep], out=machine.ours(c))
        return call, lambda _: c

    def cublas(name: str, a: Any, b: Any) -> Any:
        c = result()
        return vendor.gemm(machine, name, c, a, b, trans=trans), lambda _: c

    def four_real(a: Any, b: Any) -> Any:
        """Splits the operands, multiplies the parts with cuBLAS, and interleaves the result."""
        c = result()
        ar, ai, br, bi = xp.empty((4, *a.shape), a.real.dtype)
        cr, ci = xp.empty((2, *c.shape), a.real.dtype)
        real = partial(vendor.gemm, machine, plain, trans=trans)
        products = (
            real(cr, ar, br),
            real(cr, ai, bi, -1, 1),
            real(ci, ar, bi),
            real(ci, ai, br, 1, 1),
        )

        def run() -> None:
            ar[...], ai[...], br[...], bi[...] = a.real, a.imag, b.real, b.imag
            for product in products:
                product()
            c.real, c.imag = cr, ci

        return run, lambda _: c

    def residual(c: Any) -> float:
        a = sampled_rows(machine, op(left))[0]
        b = right[sample(machine, batch, len(a))].astype(a.dtype)
        return float((abs(sampled_rows(machine, c)[0] - a @ b) / (abs(a) @ abs(b))).max())

    routes = [Route("ours", "ours", ours), Route("vendor", plain, partial(cublas, plain))]
    if "complex" in problem.dtype:
        routes.append(Route("four_real", "four real products", four_real))
        if batch == 1 or problem.dtype == "complex64":  # There is no batched one in complex128.
            name = plain.replace("gemm", "gemm3m")
            routes.append(Route("vendor", name, partial(cublas, name)))
    routes.append(library_route("cupy", lambda a, b: op(a) @ b))
    routes += torch_routes(machine, lambda _, a, b: op(a) @ b)
    size = batch * n * (2 * k + n) * left.itemsize
    return Case((left, right), routes, residual, problem.flops(n * n * k), size, gate=4)


CASES = {"gemm": gemm}
