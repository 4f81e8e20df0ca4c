"""Budgets on the instructions of the kernels that give a tile or a matrix a block.

These are PTX instructions, as the emulator counts them for each warp.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bench.counts.counters import SM, Count, counted, total
from cholsolve import cholesky
from cholsolve.measure import inputs
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.cholesky import PotrfPanel
from cholsolve.tuning.table import DTYPES, Row

# For each of DTYPES. A complex128 matrix of order 128 does not fit a block.
_TASK_BUDGETS = (13000, 11500, 44000, 37000)
_BLOCK_BUDGETS = (22000, 23500, 59000)


def _panel(dtype: str, down: int, across: int) -> int:
    """The instructions of the first panel of a matrix, with its sizes in tiles."""
    config = default_table(SM).choose_as(PotrfPanel, np.dtype(dtype), n=1024, batch=1)
    a = inputs.positive_definite(np, 1, down * config.rows, dtype)
    with preferring(SM, [Row(dtype, replace(config, width=across * config.cols))]):
        counts = counted(cholesky, a, check=False)
    return total([next(c for c in counts if c.binary.kernel.startswith(config.kernel))], "warps")


def block_kernels() -> Iterator[Count]:
    for dtype, budget in zip(DTYPES, _TASK_BUDGETS, strict=True):
        # Another row of tiles adds the task of (3, 0), and in a wider panel that of (3, 1) too.
        narrow, wide = (_panel(dtype, 4, across) - _panel(dtype, 3, across) for across in (1, 2))
        name = f"Instructions of the panel's tile (3, 1), {dtype}"
        yield Count(name, wide - narrow, at_most=budget)
    for dtype, budget in zip(DTYPES, _BLOCK_BUDGETS, strict=False):
        counts = counted(cholesky, inputs.positive_definite(np, 1, 128, dtype), check=False)
        name = f"Instructions a matrix, Cholesky, n = 128, {dtype}"
        yield Count(name, total(counts, "warps"), at_most=budget)
