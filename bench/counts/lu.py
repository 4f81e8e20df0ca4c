"""The budgets of LU's panels and loops. Instructions are PTX, counted once for a warp."""

import time
from collections.abc import Iterator
from functools import cache

import numpy as np

from bench.counts.counters import SM, Count, counted, total, worst
from cholsolve import lu_factor
from cholsolve.algorithms import lu
from cholsolve.dispatch.plans import enqueue
from cholsolve.emulator.device import Emulator
from cholsolve.launches.arguments import INDEX
from cholsolve.launches.lu import lu_panel
from cholsolve.measure import inputs
from cholsolve.runtime.plan import Launch, Plan
from cholsolve.runtime.view import View, ceil_div, dense
from cholsolve.tuning.active import default_table
from cholsolve.tuning.lu import LuPanel
from cholsolve.tuning.table import DTYPES, Table

# Just below a multiple of 32, a matrix has nearly the same work, and rows that are not aligned.
_ORDERS = (31, 63, 95, 240, 255, 287, 316, 319, 511)


def _plan(dtype: str, n: int) -> Plan:
    plan = Plan(3, Emulator(SM).resident_limit)
    a, factors = (dense(slot, np.dtype(dtype), (n, n)) for slot in (0, 1))
    lu.lu_factor(plan, default_table(SM), factors, dense(2, INDEX, (n, 1)), a)
    return plan


def _one_panel(plan: Plan, table: Table, panel: View, pivots: View) -> None:
    config = table.choose_as(LuPanel, panel.dtype, longest=panel.rows)
    lu_panel(plan.main, config, panel, pivots, None)


def factor_panel(device: Emulator, rows: int, dtype: str) -> None:
    """One launch on rows x 32, which no public function makes alone."""
    arrays = inputs.normal(np, (rows, 32), dtype), np.zeros(32, INDEX)
    enqueue(device, _one_panel, [*map(device.upload, arrays)], (2, 1))


@cache
def _instructions(dtype: str, n: int) -> int:
    return total(counted(lu_factor, inputs.normal(np, (n, n), dtype)), "warps")


def large_lu() -> Iterator[Count]:
    launches, streams = {}, {}
    for dtype in DTYPES:
        steps = [step for step in _plan(dtype, 4096).steps if isinstance(step, Launch)]
        launches[dtype], streams[dtype] = float(len(steps)), float(len({s.stream for s in steps}))
    yield worst("Launches of LU, n = 4096", launches, at_most=400)
    yield worst("Streams that they are on", streams, min, at_least=2)

    device = Emulator(SM)
    with device.counting() as counts:
        factor_panel(device, 1024, "float32")
    name = "Instructions of an LU panel, 1024 x 32, float32"
    yield Count(name, total(counts, "warps"), at_most=80_000)

    figures = {
        f"{dtype}, n = {n}": _instructions(dtype, n) / _instructions(dtype, 32 * ceil_div(n, 32))
        for dtype in DTYPES
        for n in _ORDERS
    }
    yield worst("Instructions of LU / those at the next multiple of 32", figures, at_most=1.2)

    start = time.process_time()
    _plan("float32", 65536)
    yield Count("Seconds to plan LU, n = 65536 (aim: 2)", time.process_time() - start)
