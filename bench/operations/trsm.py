"""L X = B, in place, with everything in C order."""

from functools import partial
from typing import Any

import numpy as np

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
    sample,
    sampled_rows,
    torch_routes,
)
from bench.machine import Machine

GATE = 10


def shapes(dtype: str) -> list[tuple[int, int, int]]:
    return [(b, n, k) for b, n in ((4096, 32), (256, 128), (16, 512)) for k in (1, 16, n)]


def prepare(machine: Machine, problem: Problem) -> Case:
    xp, batch, n, columns = machine.xp, problem.batch, problem.n, problem.columns
    lower = inputs.triangular(xp, batch, n, problem.dtype)
    b = inputs.normal(xp, (batch, n, columns), problem.dtype, seed=1)
    one = np.ones(1, problem.dtype)

    def ours(a: Any, x: Any) -> Any:
        left, right = machine.ours(a), machine.ours(x)
        solve = partial(
            cholsolve.solve_triangular, left, right, upper=False, out=right, check=False
        )
        return solve, lambda _: x

    def vendor(batched: bool, as_vector: bool, a: Any, x: Any) -> Any:
        # cuBLAS is column-major and sees L^T, which is upper: X^T L^T = B^T. One column is also
        # column-major as it stands: (L^T)^T x = b.
        trsm = machine.vendor("cublas", f"{problem.prefix}trsm{'Batched' * batched}")
        head = (0, 1, 1, 0, n, 1) if as_vector else (1, 1, 0, 0, columns, n)
        starts = np.stack([addresses(machine, a), addresses(machine, x)])
        tables = xp.asarray(starts)
        pairs = [[machine.address(table) for table in tables]] if batched else starts.T.tolist()
        calls = [(*head, one.ctypes.data, p, n, q, head[4], *[batch] * batched) for p, q in pairs]

        def run(alive: object = (a, x, tables, one)) -> None:
            for arguments in calls:
                trsm(*arguments)

        return run, lambda _: x

    def with_cupy(a: Any, x: Any) -> Any:
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(a, x, lower=True, check_finite=False)

    def residual(x: Any) -> float:
        rows, expected = sampled_rows(machine, lower)[0], sampled_rows(machine, b)[0]
        solved = x[sample(machine, batch, len(rows))].astype(rows.dtype)
        error = frobenius(rows @ solved - expected)
        return float((error / (frobenius(rows) * frobenius(solved))).max())

    routes = [Route("ours", "ours", ours)]
    for batched in (True, False) if batch <= LONGEST_LOOP else (True,):
        for as_vector in (False, True) if columns == 1 else (False,):
            name = f"trsm{'Batched' * batched} {'left' if as_vector else 'right'}"
            routes.append(Route("vendor", name, partial(vendor, batched, as_vector)))
    if machine.real:
        routes.append(library_route("cupy", with_cupy))
    routes += torch_routes(
        machine, lambda torch, a, x: torch.linalg.solve_triangular(a, x, upper=False)
    )
    flops = problem.flops(n * n * columns / 2)
    return Case((lower, b), routes, residual, flops, lower.nbytes // 2 + 2 * b.nbytes)
