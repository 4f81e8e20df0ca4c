"""The budgets of LU's solves, and of one LU on a card with slow FP64."""

import re
from collections.abc import Iterator
from itertools import product

import numpy as np

from bench.counts.cards import FP64, SLOW_SM
from bench.counts.counters import Count, Run, planned, runs, total, worst
from cholsolve.emulator.device import LaunchCounts
from cholsolve.measure import inputs
from cholsolve.tuning.table import DTYPES

_ORDERS = 1, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 128
# A function, an order and a number of columns; and the instructions for a matrix in each of DTYPES.
_BUDGETS = [
    ("solve", 4, 16, (0, 0, 0, 0)),
    ("solve", 32, 16, (0, 0, 0, 0)),
    ("solve", 64, 1, (0, 0, 0, 0)),
    ("solve", 128, 16, (0, 0, 0, 0)),
    ("lu_solve", 4, 1, (0, 0, 0, 0)),
    ("lu_solve", 32, 1, (0, 0, 0, 0)),
    ("lu_solve", 64, 1, (0, 0, 0, 0)),
    ("lu_solve", 128, 16, (0, 0, 0, 0)),
]
_SPREAD = ("float64", 128, 15_000), ("float64", 256, 30_000), ("complex128", 128, 46_000)


def _shapes(function: str, batch: int, n: int, columns: int) -> list[tuple[int, ...]]:
    pivots = [(batch, n)] if function == "lu_solve" else []
    return [(batch, n, n), *pivots, (batch, n, columns)]


def launches() -> Iterator[Count]:
    forms = {"solve": [{}], "lu_solve": [{"trans": trans} for trans in "NTC"]}
    for function, every in forms.items():
        figures = {
            f"{dtype}, n = {n}, {columns} columns": max(
                len(planned(function, dtype, *_shapes(function, 3, n, columns), **options))
                for options in every
            )
            for dtype, n, columns in product(DTYPES, _ORDERS, (1, 16))
        }
        yield worst(f"Launches of {function}, n <= 128, 16 columns", figures, at_most=1)


def instructions() -> Iterator[Count]:
    for function, n, columns, budgets in _BUDGETS:
        batch = 32 if n <= 8 else 1
        for dtype, budget in zip(DTYPES, budgets, strict=True):
            each = runs(function, dtype, _shapes(function, batch, n, columns))
            figures = {run.case: run.instructions / batch for run in each}
            yield worst(f"Instructions a matrix, {function}, n = {n}", figures, at_most=budget)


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
