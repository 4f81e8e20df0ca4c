"""C = A B for square matrices in C order."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import cholsolve
from bench import inputs
from bench.case import Case, Problem, Route, library_route, sample, sampled_rows, torch_routes
from bench.machine import Machine

GATE = 4


def shapes(dtype: str) -> list[tuple[int, int]]:
    return [(1, 4096), (32, 128), (1024, 32)]


def cublas_gemm(
    machine: Machine, name: str, c: Any, a: Any, b: Any, alpha: int = 1, beta: int = 0
) -> Callable[[], Any]:
    """The call for C = alpha A B + beta C. Column-major cuBLAS sees it as C^T = B^T A^T."""
    batch, n = c.shape[:2]
    function, at, scalars = (
        machine.vendor("cublas", name),
        machine.address,
        np.array([[alpha], [beta]], c.dtype),
    )
    leading = (n, n * n) if name.endswith("Batched") else (n,)
    arguments = (
        *(0, 0, n, n, n, scalars[0].ctypes.data, at(b), *leading, at(a), *leading),
        *(scalars[1].ctypes.data, at(c), *leading, *[batch] * name.endswith("Batched")),
    )

    def run(alive: object = (scalars, a, b, c)) -> None:
        function(*arguments)

    return run


def prepare(machine: Machine, problem: Problem) -> Case:
    xp, batch, n = machine.xp, problem.batch, problem.n
    left, right = (inputs.normal(xp, (batch, n, n), problem.dtype, seed) for seed in (0, 1))
    plain = "gemm" if batch == 1 else "gemmStridedBatched"

    def ours(a: Any, b: Any) -> Any:
        c = xp.empty_like(a)
        return partial(
            cholsolve.gemm, machine.ours(a), machine.ours(b), out=machine.ours(c)
        ), lambda _: c

    def vendor(name: str, a: Any, b: Any) -> Any:
        c = xp.empty_like(a)
        return cublas_gemm(machine, problem.prefix + name, c, a, b), lambda _: c

    def four_real(a: Any, b: Any) -> Any:
        """Splits the operands, multiplies the parts with cuBLAS, and interleaves the result."""
        c = xp.empty_like(a)
        ar, ai, br, bi, cr, ci = xp.empty((6, *a.shape), a.real.dtype)
        real = partial(cublas_gemm, machine, {"c": "s", "z": "d"}[problem.prefix] + plain)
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

    routes = [Route("ours", "ours", ours), Route("vendor", plain, partial(vendor, plain))]
    if "complex" in problem.dtype:
        routes.append(Route("four_real", "four real products", four_real))
        if batch == 1:
            routes.append(Route("vendor", "gemm3m", partial(vendor, "gemm3m")))
    routes.append(library_route("cupy", lambda a, b: a @ b))
    routes += torch_routes(machine, lambda _, a, b: a @ b)
    return Case((left, right), routes, residual, problem.flops(n**3), 3 * left.nbytes)
