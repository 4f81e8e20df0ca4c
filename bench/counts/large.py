"""The budgets of LU, QR and the tridiagonal form past order 32."""

import re
import time
from collections.abc import Iterator
from functools import cache

import numpy as np

from bench.counts.counters import SM, Count, Run, planned, runs, total, worst
from cholsolve.algorithms.lu import lu_factor
from cholsolve.algorithms.qr import geqrf
from cholsolve.dispatch.plans import enqueue
from cholsolve.emulator.device import Emulator, LaunchCounts
from cholsolve.launches.arguments import INDEX
from cholsolve.launches.lu import lu_panel
from cholsolve.measure import inputs
from cholsolve.runtime import Plan, View, ceil_div
from cholsolve.runtime.view import dense
from cholsolve.tuning.active import default_table
from cholsolve.tuning.lu import LuPanel
from cholsolve.tuning.table import DTYPES, Table

# The launches at order 4096, and orders just below a multiple of 32. At those a matrix has nearly
# the same work, and rows that are not aligned.
_FACTORIZATIONS = {
    "lu_factor": (400, (31, 63, 95, 240, 255, 287, 316, 319, 511)),
    "geqrf": (600, (63, 95, 127, 159, 191, 223, 240, 252, 255, 319, 511)),
}
_MAIL = r"(st|poll)\.relaxed.*\.u64"
_FENCE = r"fence|membar|.*\.(acquire|release|acq_rel)\b"


@cache
def _instructions(function: str, dtype: str, rows: int, cols: int) -> int:
    return Run(function, inputs.normal(np, (rows, cols), dtype)).instructions


def _over_aligned(function: str, dtype: str, n: int) -> float:
    whole = 32 * ceil_div(n, 32)
    return _instructions(function, dtype, n, n) / _instructions(function, dtype, whole, whole)


def square_matrices() -> Iterator[Count]:
    for function, (budget, orders) in _FACTORIZATIONS.items():
        plans = {dtype: planned(function, dtype, (4096, 4096)) for dtype in DTYPES}
        launches = {dtype: len(steps) for dtype, steps in plans.items()}
        yield worst(f"Launches of {function}, n = 4096", launches, at_most=budget)
        streams = {dtype: len({step.stream for step in steps}) for dtype, steps in plans.items()}
        yield worst("Streams that they are on", streams, min, at_least=2)

        figures = {f"{d}, n = {n}": _over_aligned(function, d, n) for d in DTYPES for n in orders}
        yield worst(f"Instructions of {function} / at next multiple of 32", figures, at_most=1.2)


def planning_time() -> Iterator[Count]:
    """Of the algorithms alone, since a Planner adds work of its own."""
    n, single = 65536, np.dtype("float32")
    a, factors = (dense(slot, single, (n, n)) for slot in (0, 1))
    for build, vector in (lu_factor, INDEX), (geqrf, single):
        plan, start = Plan(3, Emulator(SM).resident_limit), time.process_time()
        build(plan, default_table(SM), factors, dense(2, vector, (n, 1)), a)
        name = f"Seconds to plan {build.__name__}, n = {n} (aim: 2)"
        yield Count(name, time.process_time() - start)


def _lu_panel(plan: Plan, table: Table, panel: View, pivots: View) -> None:
    """No public function makes this launch alone."""
    config = table.choose_as(LuPanel, panel.dtype, longest=panel.rows)
    lu_panel(plan.main, config, panel, pivots, None)


def panels() -> Iterator[Count]:
    device, arrays = Emulator(SM), (inputs.normal(np, (1024, 32), "float32"), np.zeros(32, INDEX))
    with device.counting() as launches:
        enqueue(device, _lu_panel, [*map(device.upload, arrays)], (2, 1))
    figures = {"LU": total(launches, "warps"), "QR": _instructions("geqrf", "float32", 1024, 32)}
    for name, figure in figures.items():
        yield Count(
            f"Instructions of a panel of {name}, 1024 x 32, float32", figure, at_most=80_000
        )


def tall_qr() -> Iterator[Count]:
    launches = {dtype: len(planned("geqrf", dtype, (2**20, 32))) for dtype in DTYPES}
    yield worst("Launches of geqrf, 1048576 x 32", launches, at_most=12)
    figures = {
        run.case: run.global_bytes / size
        for dtype in DTYPES
        for size in (2**19, 5 * 2**20)  # For resident blocks, and for TSQR.
        for run in runs("geqrf", dtype, [(1, size // (32 * np.dtype(dtype).itemsize), 32)])
    }
    yield worst("Global bytes / input, geqrf of 32 columns", figures, at_most=4.5)


def _resident_launches(function: str, dtype: str, rows: int, cols: int) -> list[LaunchCounts]:
    run = Run(function, inputs.normal(np, (rows, cols), dtype))
    return [launch for launch in run.launches if launch.binary.cooperative]


def _fences(launch: LaunchCounts, within: str = "") -> float:
    """For each block, in the code that the file `within` runs."""
    sites = zip(launch.program.opcodes, launch.program.places, strict=True)
    chosen = [bool(re.match(_FENCE, opcode)) and within in place for opcode, place in sites]
    return int(launch.counters["lanes"][chosen].sum()) / launch.blocks


def resident_fences() -> Iterator[Count]:
    """Each call has one resident launch. LU also moves whole rows between its panels of 32
    columns, which takes release and acquire."""
    (lu,) = _resident_launches("lu_factor", "complex128", 320, 320)
    (qr,) = _resident_launches("geqrf", "float32", 2100, 32)
    (sytrd,) = _resident_launches("eigvalsh", "float32", 160, 160)
    figures = {
        "lu_resident": _fences(lu, "register_panel.cuh") / 64,
        "qr_resident": _fences(qr) / 32,
        "sytrd_resident": _fences(sytrd) / 160,
    }
    for kernel, figure in figures.items():
        yield Count(f"Fences for each column, {kernel}", figure, at_most=0)
    releases = total([lu], "lanes", r"st\.release|fence|membar") / lu.blocks
    yield Count("Releases for each block, lu_resident, 64 columns", releases, at_most=6)


def tridiagonal_form() -> Iterator[Count]:
    a, data, whole, blocks = inputs.positive_definite(np, 1, 512, "float32"), {}, {}, {}
    for run in (Run("eigvalsh", a, order=order) for order in "CF"):
        *launches, _bisection = run.launches
        sectors, of_mail = total(launches, "sectors"), total(launches, "sectors", _MAIL)
        whole[run.case], blocks[run.case] = 32 * sectors / 1e6, launches[-1].blocks
        data[run.case] = (
            32 * (sectors - of_mail / 2) / 1e6
        )  # Half of a word is the round polled for.
    name = "Tridiagonal form, n = 512, float32"
    yield worst(f"{name}: global MB, polls aside", data, at_most=16)
    yield worst(f"{name}: with the rounds of mail", whole, at_most=28)
    yield worst(f"{name}: blocks", blocks, min, at_least=8)
