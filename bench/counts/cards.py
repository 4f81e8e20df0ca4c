"""The budgets of cards with slow FP64. `make sweep` checks that their blocks fit."""

from collections.abc import Iterator

import numpy as np

from bench.counts.counters import Count, Run, total, worst
from cholsolve.measure import inputs
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.cholesky import PotrfPanel
from cholsolve.tuning.table import Row

SLOW_SM = 89
FP64 = r"(fma|mul|add|sub|div|rcp|sqrt|setp|min|max)\..*f64"


def _fp64_instructions(dtype: str, config: PotrfPanel, tiles: int) -> int:
    with preferring(SLOW_SM, [Row(dtype, config)]):
        run = Run(
            "cholesky", inputs.positive_definite(np, 1, tiles * config.rows, dtype), sm=SLOW_SM
        )
    return total(run.launches, "warps", FP64)


def slow_fp64_chain() -> Iterator[Count]:
    """A second row of tiles adds one step: a block solves tile (1, 0) and factors tile (1, 1)."""
    for dtype, budget in ("float64", 5000), ("complex128", 10000):
        figures = {}
        for row in default_table(SLOW_SM).rows:
            if row.dtype == dtype and isinstance(config := row.config, PotrfPanel):
                case = f"tiles of {config.cols}"
                if case not in figures:
                    one, two = (_fp64_instructions(dtype, config, tiles) for tiles in (1, 2))
                    figures[case] = (two - one) * 64 / config.cols
        name = f"sm_{SLOW_SM}: FP64 instructions, 64 columns of the chain, {dtype}"
        yield worst(name, figures, at_most=budget)
