"""The budgets of QR past order 32. Instructions are PTX, as the emulator counts them for a warp."""

import time
from collections.abc import Iterator

import numpy as np

from bench.counts.counters import SM, Count, counted, fortran, total, worst
from cholsolve import geqrf
from cholsolve.algorithms import qr
from cholsolve.emulator.device import Emulator
from cholsolve.measure import inputs
from cholsolve.runtime.plan import Launch, Plan
from cholsolve.runtime.view import ceil_div, dense
from cholsolve.tuning.active import default_table
from cholsolve.tuning.table import DTYPES

# Just below a multiple of 32, a matrix has nearly the same work, and rows that are not aligned.
_ORDERS = (63, 95, 127, 159, 191, 223, 240, 252, 255, 319, 511)


def _launches(dtype: str, rows: int, cols: int) -> list[Launch]:
    plan = Plan(3, Emulator(SM).resident_limit)
    a, h = (dense(slot, np.dtype(dtype), (rows, cols)) for slot in (0, 1))
    qr.geqrf(plan, default_table(SM), h, dense(2, a.dtype, (cols, 1)), a)
    return [step for step in plan.steps if isinstance(step, Launch)]


def _instructions(dtype: str, rows: int, cols: int) -> int:
    return total(counted(geqrf, inputs.normal(np, (rows, cols), dtype)), "warps")


def _tall_traffic(dtype: str) -> Iterator[tuple[str, float]]:
    """By resident blocks at the first height, and by TSQR at the second."""
    for size in 2**19, 5 * 2**20:
        a = inputs.normal(np, (size // (32 * np.dtype(dtype).itemsize), 32), dtype)
        for order, stored in ("C", a), ("F", fortran(a)):
            moved = 32 * total(counted(geqrf, stored), "sectors")
            yield f"{dtype}, {len(a)} rows, {order} order", moved / a.nbytes


def large_qr() -> Iterator[Count]:
    square = {dtype: _launches(dtype, 4096, 4096) for dtype in DTYPES}
    figures = {dtype: float(len(steps)) for dtype, steps in square.items()}
    yield worst("Launches of geqrf, n = 4096", figures, at_most=600)
    figures = {dtype: len({step.stream for step in steps}) for dtype, steps in square.items()}
    yield worst("Streams that they are on", figures, min, at_least=2)
    figures = {dtype: len(_launches(dtype, 2**20, 32)) for dtype in DTYPES}
    yield worst("Launches of geqrf, 1048576 x 32", figures, at_most=12)

    figures = dict(case for dtype in DTYPES for case in _tall_traffic(dtype))
    yield worst("Global bytes / input, geqrf of 32 columns", figures, at_most=4.5)

    name = "Instructions of a QR panel, 1024 x 32, float32"
    yield Count(name, _instructions("float32", 1024, 32), at_most=80_000)
    figures = {
        f"{dtype}, n = {n}": _instructions(dtype, n, n) / _instructions(dtype, whole, whole)
        for dtype in DTYPES
        for n in _ORDERS
        for whole in [32 * ceil_div(n, 32)]
    }
    yield worst("Instructions of geqrf / those at the next multiple of 32", figures, at_most=1.2)

    start = time.process_time()
    _launches("float32", 65536, 65536)
    yield Count("Seconds to plan geqrf, n = 65536 (aim: 2)", time.process_time() - start)
