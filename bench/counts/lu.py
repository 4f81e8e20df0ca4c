"""The budgets of LU's solves, and of one LU on a card with slow FP64."""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from bench.counts.cards import FP64, SLOW_SM
from bench.counts.counters import SM, Count, Run, planned, total, worst
from cholsolve.algorithms.lu import solve_in_steps
from cholsolve.dispatch import Options
from cholsolve.dispatch.plans import enqueue
from cholsolve.emulator.device import Emulator, LaunchCounts
from cholsolve.measure import inputs
from cholsolve.measure.families import case_for
from cholsolve.measure.request import Request
from cholsolve.tuning.table import DTYPES

_ORDERS = 1, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 128
# By order and columns: the instructions of solve and of lu_solve for a matrix, in float32.
_BUDGETS = {
    (4, 1): (37, 33),
    (4, 16): (185, 185),
    (32, 1): (5200, 1650),
    (32, 16): (7100, 3500),
    (64, 1): (25_500, 4100),
    (128, 16): (133_000, 31_500),
}
_SPREAD = ("float64", 128, 15_000), ("float64", 256, 30_000), ("complex128", 128, 46_000)


def _shapes(function: str, batch: int, n: int, columns: int) -> list[tuple[int, ...]]:
    pivots = [(batch, n)] if function == "lu_solve" else []
    return [(batch, n, n), *pivots, (batch, n, columns)]


def launches() -> Iterator[Count]:
    forms: dict[str, list[Options]] = {
        "solve": [{}],
        "lu_solve": [{"trans": trans} for trans in "NTC"],
    }
    for function, every in forms.items():
        figures = {
            f"{dtype}, n = {n}, {columns} columns": max(
                len(planned(function, dtype, *_shapes(function, 3, n, columns), **options))
                for options in every
            )
            for dtype, n, columns in product(DTYPES, _ORDERS, (1, 16))
        }
        yield worst(f"Launches of {function}, n <= 128, 16 columns", figures, at_most=1)


def _in_steps(lu: Any, pivots: Any, b: Any) -> int:
    """No public function takes the steps at these orders."""
    device = Emulator(SM)
    with device.counting() as steps:
        arrays = [*map(device.upload, (0 * b, lu, pivots, b))]
        enqueue(device, solve_in_steps, arrays, (2, 2, 1, 2), options=("N", 0))
    return total(steps, "warps")


def instructions() -> Iterator[Count]:
    over_steps: dict[str, dict[str, float]] = {dtype: {} for dtype in DTYPES}
    for dtype, ((n, columns), budgets) in product(DTYPES, _BUDGETS.items()):
        batch = 32 if n <= 8 else 1
        request = Request("lu_solve", (*_shapes("lu_solve", batch, n, columns),), dtype, {})
        a, pivots, b = case_for(request, np).operands
        solving, factoring = _in_steps(a, pivots, b), Run("lu_factor", a).instructions
        calls = Run("solve", a, b), Run("lu_solve", a, pivots, b)
        each = zip(
            ("solve", "lu_solve"), calls, (factoring + solving, solving), budgets, strict=True
        )
        for function, run, steps, budget in each:
            over_steps[dtype][run.case] = run.instructions / steps
            if dtype == "float32":
                name = f"Instructions a matrix, {function}, n = {n}"
                yield Count(name, run.instructions / batch, run.case, at_most=budget)
    # The steps have tensor cores for many columns, whose one instruction is the work of many.
    for figures, most in zip(over_steps.values(), (1, 1.1, 1, 1.4), strict=True):
        yield worst("Instructions of a solve in one launch / in steps", figures, at_most=most)


def _of_busiest_block(launch: LaunchCounts) -> float:
    """A launch's blocks share its work evenly, but only the first of a panel's solves for U."""
    program = launch.program
    first_alone = sum(
        int(warps)
        for warps, opcode, place in zip(
            launch.counters["warps"], program.opcodes, program.places, strict=True
        )
        if re.match(FP64, opcode) and "row_moves.cuh" in place
    )
    return first_alone + (total([launch], "warps", FP64) - first_alone) / launch.blocks


def slow_fp64() -> Iterator[Count]:
    for dtype, n, budget in _SPREAD:
        run = Run("lu_factor", inputs.normal(np, (n, n), dtype), sm=SLOW_SM)
        figure = sum(map(_of_busiest_block, run.launches))
        name = f"sm_{SLOW_SM}: FP64 instructions of the busiest blocks, one LU"
        yield Count(name, figure, run.case, at_most=budget)
