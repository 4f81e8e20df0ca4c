"""C = A B for square matrices in C order."""

from functools import partial
from typing import Any

import cholsolve
from cholsolve.measure import inputs, vendor
from cholsolve.measure.case import Case, Problem, Route, library_route, torch_routes
from cholsolve.measure.machine import Machine
from cholsolve.measure.residuals import sample, sampled_rows


def gemm(machine: Machine, problem: Problem) -> Case:
    xp, batch, n = machine.xp, problem.batch, problem.n
    left, right = (inputs.normal(xp, (batch, n, n), problem.dtype, seed) for seed in (0, 1))
    plain = vendor.plain_gemm(batch)

    def ours(a: Any, b: Any) -> Any:
        c = xp.empty_like(a)
        call = partial(cholsolve.gemm, machine.ours(a), machine.ours(b), out=machine.ours(c))
        return call, lambda _: c

    def cublas(name: str, a: Any, b: Any) -> Any:
        c = xp.empty_like(a)
        return vendor.gemm(machine, name, c, a, b), lambda _: c

    def four_real(a: Any, b: Any) -> Any:
        """Splits the operands, multiplies the parts with cuBLAS, and interleaves the result."""
        c = xp.empty_like(a)
        ar, ai, br, bi, cr, ci = xp.empty((6, *a.shape), a.real.dtype)
        real = partial(vendor.gemm, machine, plain)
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
        a = sampled_rows(machine, left)[0]
        b = right[sample(machine, batch, len(a))].astype(a.dtype)
        return float((abs(sampled_rows(machine, c)[0] - a @ b) / (abs(a) @ abs(b))).max())

    routes = [Route("ours", "ours", ours), Route("vendor", plain, partial(cublas, plain))]
    if "complex" in problem.dtype:
        routes.append(Route("four_real", "four real products", four_real))
        if batch == 1 or problem.dtype == "complex64":  # There is no batched one in complex128.
            name = plain.replace("gemm", "gemm3m")
            routes.append(Route("vendor", name, partial(cublas, name)))
    routes.append(library_route("cupy", lambda a, b: a @ b))
    routes += torch_routes(machine, lambda _, a, b: a @ b)
    return Case((left, right), routes, residual, problem.flops(n**3), 3 * left.nbytes, gate=4)


CASES = {"gemm": gemm}
