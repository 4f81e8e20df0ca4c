"""Budgets on the instructions of the kernels that give a small matrix a thread or part of a warp.

These are PTX instructions, as the emulator counts them for each warp.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import cholsolve
from bench.counts.counters import Count, counted, fortran, total, worst
from cholsolve.measure import inputs
from cholsolve.tuning.table import DTYPES

_BATCH = 32  # Fills every warp.
_FACTOR = partial(cholsolve.cholesky, check=False)
_SOLVE = partial(cholsolve.solve, assume_a="pos", check=False)
_TRSM = partial(cholsolve.solve_triangular, upper=False, check=False)
# The call, its order and right-hand sides, and its budget for each of DTYPES.
_BUDGETS: dict[str, tuple[Callable[..., Any], int, int, tuple[int, ...]]] = {
    "Cholesky, n = 16": (_FACTOR, 16, 0, (250, 320, 410, 510)),
    "Cholesky, n = 31": (_FACTOR, 31, 0, (2600, 2900, 3950, 6400)),
    "Cholesky, n = 32": (_FACTOR, 32, 0, (1500, 2400, 2450, 4900)),
    "solve, n = 32, 1 column": (_SOLVE, 32, 1, (2100, 2700, 4000, 8100)),
    "solve, n = 32, 16 columns": (_SOLVE, 32, 16, (3150, 3650, 6950, 13900)),
    "trsm, n = 32, 32 columns": (_TRSM, 32, 32, (1650, 1850, 3850, 4300)),
}


def small_kernels() -> Iterator[Count]:
    for name, (call, n, columns, budgets) in _BUDGETS.items():
        for dtype, budget in zip(DTYPES, budgets, strict=True):
            a = inputs.positive_definite(np, _BATCH, n, dtype)
            b = [inputs.normal(np, (_BATCH, n, columns), dtype)] if columns else []
            figures = {
                f"{order} order": total(counted(call, stored, *b), "warps") / _BATCH
                for order, stored in (("C", a), ("F", fortran(a)))
            }
            yield worst(f"Instructions a matrix, {name}, {dtype}", figures, at_most=budget)
