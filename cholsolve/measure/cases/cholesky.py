"""Cholesky, in place. The vendor is not charged for clearing the other triangle."""

from functools import partial
from typing import Any

import cholsolve
from bench import inputs, vendor
from bench.case import (
    Case,
    Problem,
    Route,
    frobenius,
    library_route,
    sampled_rows,
    torch_routes,
)
from bench.machine import Machine

GATE = 4


def shapes(dtype: str) -> list[tuple[int, int]]:
    large = (8192, 16384, 32768) if dtype in ("float32", "complex64") else (8192, 16384)
    return [
        *((1048576, 4), (65536, 8), (16384, 16), (4096, 32), (1024, 64), (256, 128), (64, 256)),
        *((32, n) for n in (16, 64, 128)),
        *((640, 512), (60, 1024), (32, 3000), (16, 512), (4, 1024), (8, 2048), (2, 4096)),
        *((1, n) for n in (16, 64, 128, 256, 1024, 3000, 3072, 4096, *large)),
    ]


def prepare(machine: Machine, problem: Problem) -> Case:
    xp, batch, n = machine.xp, problem.batch, problem.n
    a = inputs.positive_definite(xp, batch, n, problem.dtype)

    def ours(work: Any) -> Any:
        view = machine.ours(work)
        return lambda: cholsolve.cholesky(view, out=view, check=False), lambda _: work

    def factor_in(work: Any, fill: int) -> Any:
        """The vendor has seen conj(A)."""
        return xp.tril(work if fill == vendor.UPPER else inputs.adjoint(work))

    def potrf(way: vendor.Way, fill: int, work: Any) -> Any:
        call = way.work(machine, partial(vendor.potrf, fill=fill), work)
        return call, lambda _: factor_in(work, fill)

    def xpotrf(fill: int, work: Any) -> Any:
        return vendor.xpotrf(machine, work, fill=fill), lambda _: factor_in(work, fill)

    def residual(factor: Any) -> float:
        (lower, rows), expected = sampled_rows(machine, factor), sampled_rows(machine, a)[0]
        error = lower @ inputs.adjoint(lower) - expected[:, :, rows]
        return float((frobenius(error) / frobenius(expected[:, :, rows])).max())

    routes = [Route("ours", "ours", ours)]
    for name, fill in vendor.FILLS.items():
        for way in vendor.ways(batch, n):
            routes.append(
                Route("vendor", way.label(f"potrf{{}} {name}"), partial(potrf, way, fill))
            )
        if batch <= vendor.LONGEST_LOOP:
            routes.append(Route("vendor", f"Xpotrf {name}", partial(xpotrf, fill)))
    # A stack of one would take the libraries' batched routes.
    routes.append(
        library_route(
            "cupy",
            lambda m: xp.linalg.cholesky(m[0])[None] if batch == 1 else xp.linalg.cholesky(m),
        )
    )
    routes += torch_routes(machine, lambda torch, m: torch.linalg.cholesky_ex(m).L)
    return Case((a,), routes, residual, problem.flops(n**3 / 6), 2 * a.nbytes)
