"""The LU kernels. Rows of `getrf` limit n, and those of `gesv` and `getrs` n and columns. Other
factorizations take a row of `lu`, which limits n, the batch and the longest side of a panel.
"""

from dataclasses import dataclass, field
from typing import Any, Self

from cholsolve.runtime import ceil_div
from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Config, Configs, Crossover, Small, SmallSolve
from cholsolve.tuning.trials import EDGE, Limits, Shape, Trial, square

TALLEST_RESIDENT = 2**20  # The kernel keeps a pivot's place and its block's number in one int.
_FEW = 8  # Matrices that leave most of a card idle, if each has one block.
# As in the kernels, the most columns that a block solves for, and the tallest `lu_panel` that can.
BLOCK_COLUMNS, LARGEST_SOLVE = 16, 256


class GetrfThread(Small):
    kernel, operation, function = "getrf_thread", "getrf", "lu_factor"


class GetrfWarp(Small):
    kernel, operation, function = "getrf_warp", "getrf", "lu_factor"


class GesvThread(SmallSolve):
    """Threads share a matrix that has more than `rhs` columns."""

    kernel, operation, function = "gesv_thread", "gesv", "solve"

    def trials(self, limits: Limits) -> list[Trial]:
        return [*super().trials(limits), Trial(5, self.order, 3 * self.rhs + 1)]


@dataclass(frozen=True)
class GesvWarp(SmallSolve):
    kernel, operation, function = "gesv_warp", "gesv", "solve"
    # The most factorizations of a broadcast A to repeat, and not spend more launches; 0 for any.
    repeats: int = field(default=0, kw_only=True)

    def fits(self, name: str, value: Any) -> bool:
        return value >= 0 if name == "repeats" else super().fits(name, value)


class GetrsBlock(Small):
    kernel, operation, function, loose = "getrs_block", "getrs", "lu_solve", ()

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield self.but(warps=2)

    def trials(self, limits: Limits) -> list[Trial]:
        return [Trial(2, self.order - 1, 3), Trial(2, self.order, BLOCK_COLUMNS)]

    def timed_shape(self, side: int, limits: Limits) -> Shape:
        return 2**24 // side**2, side, BLOCK_COLUMNS


@dataclass(frozen=True)
class InRegisters(Config):
    """A block holds `rows` x 32 entries in registers. Both widths are multiples of 32."""

    operation, function, loose = "lu", "lu_factor", ("width",)
    rows: int
    lane_rows: int  # That each thread holds.
    cols: int = field(default=64, kw_only=True)  # The most that one launch factors.
    width: int = field(default=0, kw_only=True)  # Of the panels of look-ahead; 0 for none.

    def alternatives(self, size: int, limits: Limits) -> Configs:
        if self.rows > 64 or self.width:
            yield self.but(cols=128 if self.cols == 64 else 64)
            yield from (self.but(width=width) for width in (self.width // 2, self.width * 2))

    def narrowed(self) -> Self:
        return self.but(width=self.width and 160)  # More swaps than swap_rows lists at once.

    def trials(self, limits: Limits) -> list[Trial]:
        whole = square(1 if self.width else 2, min(self.rows - 3, (self.width or 64) + 13))
        # Only a panel is tall enough to use every warp, or several blocks, at a small cost.
        m = 5 * self.rows // 2 if isinstance(self, LuResident) else self.rows
        return [whole, Trial(2, m, min(m, 96))]


class LuPanel(InRegisters):
    kernel = "lu_panel"

    def takes_whole(self, n: int) -> bool:
        return n <= self.cols and self.rows <= LARGEST_SOLVE


@dataclass(frozen=True)
class LuResident(InRegisters):
    kernel, needs_limits = "lu_resident", True
    # Where the card has blocks to spare, each takes only a multiple of this many rows; 0 for all.
    spread: int = field(default=0, kw_only=True)

    def slab_for(self, m: int, blocks: int) -> int:
        """The rows that each block takes of a panel of m, if so many blocks are to be had."""
        step = self.spread or self.rows
        return min(self.rows, step * ceil_div(m, step * blocks))


@dataclass(frozen=True)
class LuTall(Config):
    """A panel of any height, in slabs of `rows` x `cols`."""

    kernel, operation, function = "lu_tall", "lu", "lu_factor"
    rows: int
    cols: int
    warps: int

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield self.but(rows=self.rows // 2)

    def trials(self, limits: Limits) -> list[Trial]:
        return [Trial(2, 2 * self.rows + EDGE, self.cols)]


class LuLookAhead(Crossover):
    """The largest batch that looks ahead. The panels of a larger one fill a card by themselves."""

    operation, function, values = "lu_look_ahead", "lu_factor", (32, 16, 64, 8, 128)
    shapes = tuple((batch, 1024, 1024) for batch in values)


def choices(card: Card) -> Choices:
    in_thread = 5 if card.complex else 8  # The largest order that leaves registers to spare.
    threads = [GesvThread(n, n, card.warps(64 * n * n)) for n in (4, 5, 8) if n <= in_thread]
    for thread in threads:
        n = thread.order
        yield GetrfThread(n, card.warps(32 * n * n)), {"n": n}
        yield thread, {"n": n, "columns": n}
    for thread in threads[:2]:  # Up to 16 threads share a matrix.
        yield thread, {"n": thread.order, "columns": 16 * thread.rhs}
    for n in (8, 16, 32):
        if n > in_thread:
            yield GetrfWarp(n, 4 if card.holds(128 * n) else 2), {"n": n}
        rhs = max(n, 16)
        # Two more launches take about as long as this many factorizations.
        warp = GesvWarp(n, rhs, card.warps(32 * (n + rhs)), repeats=2**20 // n**2)
        if n <= in_thread:
            others: list[Config] = [warp, *warp.alternatives(card.size, {})]
            yield threads[-1], {"n": n, "columns": rhs}, *others
            yield threads[-1], {"n": n, "columns": 16 * n}
        else:
            yield warp, {"n": n, "columns": rhs}
    yield from _block_solves(card)
    yield from _panels(card)
    yield LuTall(card.slab(32), 32, 8), {}
    yield LuLookAhead(32), {}


def _block_solves(card: Card) -> Choices:
    """Past these limits the tiled solves take fewer instructions, and sooner on tensor cores."""
    n = 256 if card.holds(256 * 27) and card.size < 16 else 128
    small, large = GetrsBlock(64, 1), GetrsBlock(n, 4 if card.holds(2 * 32 * 32 + 18 * n) else 2)
    if card.engine == "fp64":
        yield from ((small, {"n": 48}), (small, {"n": 64, "columns": BLOCK_COLUMNS}))
        yield large, {"n": n, "columns": BLOCK_COLUMNS}
    else:
        yield from ((small, {"n": 64}), (large, {"n": 96}), (large, {"n": n, "columns": 32}))


def _panels(card: Card) -> Choices:
    # Half of a multiprocessor's registers hold the panel, which also passes through shared memory.
    most = max(n for n in (64, 128, 256, 512, 1024) if n * card.size <= 4096 and card.holds(34 * n))
    heights = sorted({min(n, most) for n in (64, 256, 512, 1024)})
    panels = [_panel(card, m) for m in heights]
    yield panels[0], {"longest": 64}
    if card.slow_fp64:  # Each further warp of rows costs a block about as much as an exchange.
        for panel in panels[1:2]:  # Up to here the launches would take what spreading saves.
            yield panel, {"n": 127, "batch": _FEW}
        for width, longest in (0, 512), (256, 2048):
            spread = LuResident(min(most, 128), 1, width=width, spread=32)
            yield spread, {"longest": longest, "batch": _FEW}
    yield from ((panel, {"longest": panel.rows}) for panel in panels[1:])
    for width, longest in (256, 8192), (512, TALLEST_RESIDENT):
        full = LuResident(most, panels[-1].lane_rows, width=width)
        spread = full.but(spread=32 * full.lane_rows)
        yield spread if card.slow_fp64 else full, {"longest": longest}, full


def _panel(card: Card, m: int) -> LuPanel:
    lane_rows = 1 if m <= 128 or card.size == 16 else max(2, m // 256)
    # Past order 256, one block is too slow at the products.
    return LuPanel(m, lane_rows, cols=m if m <= 256 else 64, width=256 if m > 512 else 0)
