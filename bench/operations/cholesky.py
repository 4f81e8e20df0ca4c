"""Cholesky, in place. The vendor is not charged for clearing the other triangle."""

from functools import partial
from typing import Any

import cholsolve
from bench import inputs
from bench.case import (
    LONGEST_LOOP,
    Case,
    Problem,
    Route,
    addresses,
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

    def vendor(batched: bool, fill_upper: int, work: Any) -> Any:
        # cuSOLVER is column-major, so its upper triangle is our lower one.
        potrf = machine.vendor("cusolver", f"{problem.prefix}potrf{'Batched' * batched}")
        starts, info, at = addresses(machine, work), xp.zeros(batch, "int32"), machine.address
        calls: list[tuple[int, ...]]
        if batched:
            extra = xp.asarray(starts)
            calls = [(fill_upper, n, at(extra), n, at(info), batch)]
        else:
            query = machine.vendor("cusolver", f"{problem.prefix}potrf_bufferSize")
            size = query(fill_upper, n, at(work), n)
            extra = xp.empty(size, work.dtype)
            calls = [
                (fill_upper, n, start, n, at(extra), size, at(info)) for start in starts.tolist()
            ]

        def run(alive: object = (work, extra, info)) -> None:
            for arguments in calls:
                potrf(*arguments)

        return run, lambda _: xp.tril(work if fill_upper else inputs.adjoint(work))

    def residual(factor: Any) -> float:
        (lower, rows), expected = sampled_rows(machine, factor), sampled_rows(machine, a)[0]
        error = lower @ inputs.adjoint(lower) - expected[:, :, rows]
        return float((frobenius(error) / frobenius(expected[:, :, rows])).max())

    routes = [Route("ours", "ours", ours)]
    for name, batched, usable in (
        ("potrf", False, batch <= LONGEST_LOOP),
        ("potrfBatched", True, n <= 4096),
    ):
        for fill_upper, fill in enumerate(("lower", "upper") if usable else ()):
            routes.append(Route("vendor", f"{name} {fill}", partial(vendor, batched, fill_upper)))
    # A stack of one would take the libraries' batched routes.
    routes.append(
        library_route(
            "cupy",
            lambda m: xp.linalg.cholesky(m[0])[None] if batch == 1 else xp.linalg.cholesky(m),
        )
    )
    routes += torch_routes(machine, lambda torch, m: torch.linalg.cholesky_ex(m).L)
    return Case((a,), routes, residual, problem.flops(n**3 / 6), 2 * a.nbytes)
