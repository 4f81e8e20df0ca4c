"""The budgets of Cholesky in panels, and of the inverses: launches and arithmetic."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bench.counts import sass
from bench.counts.counters import SM, Count, Run, planned, total, worst
from cholsolve.measure import inputs
from cholsolve.runtime.compiler import compile_kernel
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.cholesky import PotrfPanel
from cholsolve.tuning.table import DTYPES, Row

_TASK_BUDGETS = (13000, 11500, 44000, 37000)  # For each of DTYPES.


def launches() -> Iterator[Count]:
    for limit, budget in (64, 1), (4096, 3):
        orders = [*range(1, 65), *range(65, limit, 31), limit]
        figures = {
            f"{d}, n = {n}": len(planned("cholesky", d, (2, n, n))) for d in DTYPES for n in orders
        }
        yield worst(
            f"Launches planned for a chunk, Cholesky, n <= {limit}", figures, at_most=budget
        )


def _multiply_adds(function: str, dtype: str, n: int) -> float:
    counts = Run(function, inputs.positive_definite(np, 1, n, dtype), upper=False).launches
    real = (
        total(counts, "lanes", "fma")
        + total(counts, "warps", r"mma.*m16n8k4.*f64") * 16 * 8 * 4
        + total(counts, "warps", r"mma.*tf32") * 16 * 8 * 8 / 3
    )
    return real / (4 if "complex" in dtype else 1)


def multiply_adds() -> Iterator[Count]:
    n = 1024
    for name, divisor in ("cholesky", 6), ("inv_triangular", 6), ("cho_inverse", 3):
        figures = {dtype: _multiply_adds(name, dtype, n) / (n**3 / divisor) for dtype in DTYPES}
        yield worst(f"Multiply-adds / (n^3 / {divisor}), {name}, n = {n}", figures, at_most=1.25)


def _panel_config(dtype: str) -> PotrfPanel:
    return default_table(SM).choose_as(PotrfPanel, np.dtype(dtype), n=1024, batch=1)


def _factored(dtype: str, config: PotrfPanel, tiles: int) -> Run:
    with preferring(SM, [Row(dtype, config)]):
        return Run("cholesky", inputs.positive_definite(np, 1, tiles * config.rows, dtype))


def _first_panel(dtype: str, down: int, across: int) -> int:
    """Its instructions, with its sizes in tiles."""
    config = _panel_config(dtype)
    counts = _factored(dtype, replace(config, width=across * config.cols), down).launches
    return total([next(c for c in counts if c.binary.kernel.startswith(config.kernel))], "warps")


def panel_tile() -> Iterator[Count]:
    for dtype, budget in zip(DTYPES, _TASK_BUDGETS, strict=True):
        # Another row of tiles adds the task of (3, 0), and in a wider panel that of (3, 1) too.
        narrow, wide = (_first_panel(dtype, 4, x) - _first_panel(dtype, 3, x) for x in (1, 2))
        name = f"Instructions of the panel's tile (3, 1), {dtype}"
        yield Count(name, wide - narrow, at_most=budget)


def critical_path() -> Iterator[Count]:
    """The diagonal tile of the panel kernel, whose columns come strictly one after another."""
    for dtype in DTYPES:
        config = _panel_config(dtype)
        counts = _factored(dtype, config, 1).launches
        code = sass.disassemble(compile_kernel(config.instantiate(np.dtype(dtype), True), SM))
        warps = config.warps_down * config.warps_across
        block = total(counts, "warps", r"bar\.sync") / warps / config.rows
        warp = total(counts, "warps", r"bar\.warp") / config.rows
        barriers = f"barriers per column: {block:.2f} block, {warp:.2f} warp"
        name = f"Instructions from pivot to pivot, panel kernel, {dtype}"
        yield Count(name, sass.mean_gap(code, "MUFU.RSQ"), barriers)
