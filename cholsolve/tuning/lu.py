"""The LU kernels. Rows of `getrf` limit n, and those of `gesv` n and columns. Other problems take
a row of `lu`, which limits the longest side of a matrix or panel.
"""

from dataclasses import dataclass, field

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Config, Small, SmallSolve, Tall

TALLEST_RESIDENT = 2**20  # The kernel keeps a row's number and its block's in one int.


class GetrfThread(Small):
    kernel, operation = "getrf_thread", "getrf"


class GetrfWarp(Small):
    kernel, operation = "getrf_warp", "getrf"


class GesvThread(SmallSolve):
    kernel, operation = "gesv_thread", "gesv"


class GesvWarp(SmallSolve):
    kernel, operation = "gesv_warp", "gesv"


@dataclass(frozen=True)
class InRegisters(Config):
    """A block holds 32 columns of `rows` rows in registers. Both widths are multiples of 32."""

    rows: int
    lane_rows: int  # That each thread holds.
    cols: int = field(default=64, kw_only=True)  # The most that one launch factors.
    width: int = field(default=0, kw_only=True)  # Of the panels of look-ahead; 0 for none.


class LuPanel(InRegisters):
    kernel, operation = "lu_panel", "lu"


class LuResident(InRegisters):
    kernel, operation = "lu_resident", "lu"


class LuTall(Tall):
    kernel, operation = "lu_tall", "lu"


def choices(card: Card) -> Choices:
    in_thread = 5 if card.complex else 8  # The largest order that leaves registers to spare.
    for n in (4, 5, 8):
        if n <= in_thread:
            yield GetrfThread(n, card.warps(32 * n * n)), {"n": n}
            yield GesvThread(n, n, card.warps(64 * n * n)), {"n": n, "columns": n}
    for n in (8, 16, 32):
        if n > in_thread:
            yield GetrfWarp(n, 4 if card.holds(128 * n) else 2), {"n": n}
        rhs = max(n, 16)
        yield GesvWarp(n, rhs, card.warps(32 * (n + rhs))), {"n": n, "columns": rhs}
    yield from _panels(card)
    yield LuTall(card.slab(32), 32, 8), {}


def _panels(card: Card) -> Choices:
    # Half of a multiprocessor's registers hold the rows, which also pass through shared memory.
    most = max(n for n in (64, 128, 256, 512, 1024) if n * card.size <= 4096 and card.holds(34 * n))
    for rows in sorted({min(n, most) for n in (64, 256, 512, 1024)}):
        lane_rows = 1 if rows <= 128 or card.size == 16 else max(2, rows // 256)
        # Past order 256, one block is too slow at the products.
        cols, width = rows if rows <= 256 else 64, 256 if rows > 512 else 0
        yield LuPanel(rows, lane_rows, cols=cols, width=width), {"longest": rows}
    for width, longest in (256, 8192), (512, TALLEST_RESIDENT):
        yield LuResident(most, lane_rows, width=width), {"longest": longest}
