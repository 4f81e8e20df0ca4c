"""The budgets of `eigh` past Jacobi's orders, and of it and the SVD just past a kernel's edge."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from bench.counts.counters import SM, Count, Run, runs, total, worst
from cholsolve.dispatch.planner import Planner
from cholsolve.emulator.device import Emulator
from cholsolve.measure.request import Request
from cholsolve.runtime.compiler import compile_kernel
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.eigh import SharedEigenvalues, SytrdPeers
from cholsolve.tuning.table import DTYPES, Row

# Thousands of instructions a matrix, in each of DTYPES.
_TRIDIAGONAL_FORM = 80, 105, 170, 220
_WHOLE_CALLS = {
    ("eigh", 33): (135, 155, 190, 235),
    ("eigh", 48): (185, 225, 285, 380),
    ("eigh", 64): (255, 325, 420, 585),
    ("eigvalsh", 64): (150, 255, 240, 370),
}
_BATCH = 2
# Instructions a matrix, in float32.
_PAST_EDGES = {("eigh", 5): 230, ("eigh", 9): 7200, ("eigh", 17): 47_000}
_PAST_EDGES |= {("svd", 5): 370, ("svd", 9): 7600, ("svd", 17): 50_000, ("svd", 33): 425_000}


@cache
def _of_many(function: str, dtype: str, n: int) -> Run:
    """With a lane for each eigenvalue, as a large batch has."""
    with preferring(SM, [Row(real, SharedEigenvalues(0)) for real in DTYPES[:2]]):
        return next(runs(function, dtype, [(_BATCH, n, n)], "C"))


def instructions() -> Iterator[Count]:
    for dtype, budget in zip(DTYPES, _TRIDIAGONAL_FORM, strict=True):
        run = _of_many("eigh", dtype, 64)
        figure = total(run.launches[:1], "warps") / _BATCH
        yield Count("Instructions, tridiagonal form, n = 64", figure, run.case, 1000 * budget)
    run = _of_many("eigh", "float32", 64)
    merges = [launch for launch in run.launches if "merge_block" in launch.binary.symbol]
    figure = total(merges[-1:], "warps") / _BATCH
    yield Count("Instructions, last merge of a large batch, n = 64", figure, run.case, 30_500)
    for (function, n), budgets in _WHOLE_CALLS.items():
        for dtype, budget in zip(DTYPES, budgets, strict=True):
            run, name = _of_many(function, dtype, n), f"Instructions a matrix, {function}, n = {n}"
            yield Count(name, run.instructions / _BATCH, run.case, 1000 * budget)


def past_edges() -> Iterator[Count]:
    for (function, n), budget in _PAST_EDGES.items():
        batch = 32 if n <= 8 else 4
        figures = {
            r.case: r.instructions / batch for r in runs(function, "float32", [(batch, n, n)])
        }
        yield worst(f"Instructions a matrix, {function}, n = {n}", figures, at_most=budget)


def _planned(function: str, dtype: str, batch: int, n: int) -> Planner:
    shapes = ((batch, n, n),) * (1 + function.endswith("generalized"))
    return Request(function, shapes, dtype, {"check": False}).plan(Emulator(SM))


def larger_orders() -> Iterator[Count]:
    calls = [("eigh", dtype) for dtype in DTYPES]
    calls += [(function, "float32") for function in ("eigvalsh", "eigh_generalized", "sqrtmh")]
    stops = {f"{f}, {d}": float(bool(_planned(f, d, 1, 2048).stopped_by)) for f, d in calls}
    yield worst("Synchronizations in eigh of order 2048", stops, at_most=0)

    def scratch(function: str, dtype: str) -> int:
        (planned,) = _planned(function, dtype, 170, 1024).plans
        return sum(planned.plan.scratch_sizes(lambda kernel: compile_kernel(kernel, SM)).values())

    sizes = {f"{f}, {d}": scratch(f, d) / 2**30 for f, d in calls}
    yield worst("GiB of scratch for eigh of 170 x 1024", sizes, at_most=1)

    # One matrix stands for those of a batch of 16, which get the most blocks that any does.
    n, table, dtype = 1024, default_table(SM), np.dtype("float32")
    streaming = table.choose_as(SytrdPeers, dtype, n=n, batch=16)
    rows = [
        Row("float32", table.choose("sytrd", dtype, n=128), {"n": 128}),
        Row("float32", streaming),
    ]
    with preferring(SM, rows):
        run = next(runs("eigvalsh", "float32", [(1, n, n)], "C"))
    *launches, _bisection = run.launches
    figure = 32 * total(launches, "sectors") / (dtype.itemsize * n**3 / 6)
    yield Count("Global bytes of the tridiagonal form / (n^3 / 6 elements)", figure, run.case, 1.5)
