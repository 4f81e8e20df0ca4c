"""The budgets of Cholesky and what uses its factor: launches, traffic and arithmetic."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

import cholsolve
from bench.counts import sass
from bench.counts.counters import SM, SMALL_ORDERS, Count, conflicts, counted, fortran, total, worst
from cholsolve.algorithms.cholesky import cholesky
from cholsolve.emulator.device import LaunchCounts
from cholsolve.measure import inputs
from cholsolve.runtime.compiler import compile_kernel
from cholsolve.runtime.plan import Launch, Plan
from cholsolve.runtime.view import dense
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.cholesky import PotrfPanel
from cholsolve.tuning.table import DTYPES, Row

# One for each kernel, at the sizes that the benchmark times.
TIMED_ORDERS = (4, 8, 16, 32, 64, 128, 256)


def _factorizations(orders: Iterable[int]) -> Iterator[tuple[str, Any, list[LaunchCounts]]]:
    for dtype, n, upper, order in itertools.product(DTYPES, orders, (False, True), "CF"):
        a = inputs.positive_definite(np, 64 if n <= 32 else 8 if n <= 64 else 1, n, dtype)
        a = a if order == "C" else fortran(a)
        case = f"{dtype}, n = {n}, {'upper' if upper else 'lower'}, {order} order"
        yield case, a, counted(cholsolve.cholesky, a, upper=upper, check=False)


def launches() -> Iterator[Count]:
    def launches_for(dtype: str, n: int) -> int:
        plan = Plan(3)
        a, factor = (dense(slot, np.dtype(dtype), (2, n, n)) for slot in (0, 1))
        cholesky(plan, default_table(SM), factor, a, dense(2, np.dtype("int32"), (2, 1, 1)))
        return sum(isinstance(step, Launch) for step in plan.steps)

    for limit, budget in (64, 1), (4096, 3):
        orders = [*range(1, 65), *range(65, limit, 31), limit]
        figures = {f"{d}, n = {n}": float(launches_for(d, n)) for d in DTYPES for n in orders}
        yield worst(f"Launches per chunk, Cholesky, n <= {limit}", figures, at_most=budget)


def global_bytes() -> Iterator[Count]:
    figures = {
        case: 32 * total(counts, "sectors") / (2 * a.nbytes)
        for case, a, counts in _factorizations(SMALL_ORDERS)
    }
    yield worst("Global bytes / (input + result), Cholesky, n <= 64", figures, at_most=1.1)


def bank_conflicts() -> Iterator[Count]:
    figures = {case: conflicts(counts) for case, _, counts in _factorizations(TIMED_ORDERS)}
    yield worst("Shared wavefronts / conflict-free, Cholesky", figures, at_most=1.15)


def _solves(orders: Iterable[int]) -> Iterator[tuple[str, int, list[LaunchCounts]]]:
    for dtype, n, columns, upper in itertools.product(DTYPES, orders, (1, 3, 16), (False, True)):
        a = inputs.positive_definite(np, 32 if n <= 32 else 4, n, dtype)
        b = inputs.normal(np, (len(a), n, columns), dtype)
        case = f"{dtype}, n = {n}, {columns} columns, {'upper' if upper else 'lower'}"
        counts = counted(cholsolve.solve, a, b, assume_a="pos", upper=upper, check=False)
        yield case, a.nbytes + 2 * b.nbytes, counts


def fused_solve() -> Iterator[Count]:
    runs = list(_solves(SMALL_ORDERS))
    figures = {case: float(len(counts)) for case, _, counts in runs}
    yield worst("Launches per chunk, fused solve, n <= 64", figures, at_most=1)
    figures = {case: 32 * total(counts, "sectors") / size for case, size, counts in runs}
    yield worst("Global bytes / (inputs + result), fused solve, n <= 64", figures, at_most=1.1)
    figures = {case: conflicts(counts) for case, _, counts in _solves(TIMED_ORDERS[:-1])}
    yield worst("Shared wavefronts / conflict-free, fused solve", figures, at_most=1.15)


def _multiply_adds(counts: list[LaunchCounts], dtype: str) -> float:
    real = (
        total(counts, "lanes", "fma")
        + total(counts, "warps", r"mma.*m16n8k4.*f64") * 16 * 8 * 4
        + total(counts, "warps", r"mma.*tf32") * 16 * 8 * 8 / 3
    )
    return real / (4 if "complex" in dtype else 1)


def multiply_adds() -> Iterator[Count]:
    n = 1024
    calls: list[tuple[str, Callable[..., Any], int]] = [
        ("Cholesky", cholsolve.cholesky, 6),
        ("inv_triangular", partial(cholsolve.inv_triangular, upper=False), 6),
        ("cho_inverse", cholsolve.cho_inverse, 3),
    ]
    for name, call, divisor in calls:
        figures = {
            dtype: _multiply_adds(counted(call, inputs.positive_definite(np, 1, n, dtype)), dtype)
            / (n**3 / divisor)
            for dtype in DTYPES
        }
        yield worst(f"Multiply-adds / (n^3 / {divisor}), {name}, n = {n}", figures, at_most=1.25)


def critical_path() -> Iterator[Count]:
    """The diagonal tile of the panel kernel, whose columns come strictly one after another."""
    for dtype in DTYPES:
        config = default_table(SM).choose_as(PotrfPanel, np.dtype(dtype), n=1024, batch=1)
        a = inputs.positive_definite(np, 1, config.rows, dtype)
        with preferring(SM, [Row(dtype, config)]):
            counts = counted(cholsolve.cholesky, a)
        code = sass.disassemble(compile_kernel(config.instantiate(np.dtype(dtype), True), SM))
        warps = config.warps_down * config.warps_across
        block = total(counts, "warps", r"bar\.sync") / warps / config.rows
        warp = total(counts, "warps", r"bar\.warp") / config.rows
        barriers = f"barriers per column: {block:.2f} block, {warp:.2f} warp"
        name = f"Instructions from pivot to pivot, panel kernel, {dtype}"
        yield Count(name, sass.mean_gap(code, "MUFU.RSQ"), barriers)
